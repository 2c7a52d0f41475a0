"""The packing network as the search's guide: a first plan, which edits to try, how far to look."""

import numpy as np

from schedd.policies.decima.architecture import MOST_ACTIVATION, PACKING_START
from schedd.policies.decima.network import Pass, packing_forward
from schedd.policies.decima.weights import PACKING
from schedd.sim.compiled import Floats32, Indices
from schedd.sim.snapshot import Snapshot


class Guide:
    def __init__(self, parameters: Floats32) -> None:
        """`parameters` are all of `decima`'s."""
        self._packing = parameters[PACKING_START:]
        self._tensors = PACKING.split(self._packing)

    def read(self, snapshot: Snapshot) -> Pass:
        return packing_forward(snapshot, self._packing, np.True_)

    def edit_scores(
        self, found: Pass, stages: Indices, jobs: Indices, of_plan: Floats32
    ) -> Floats32:
        """[stage, EDIT_KINDS]: the higher, the more an edit is expected to gain."""
        of_stages = found.of_stages[stages], found.stages[stages], found.jobs[jobs]
        return self._head("edit_head", np.hstack([*of_stages, _of_jobs(found, jobs), of_plan]))

    def log_stretches(self, found: Pass, jobs: Indices) -> Floats32:
        """[job]: the logarithm of its time left over what its path and the work ahead of it say."""
        return self._head("value_head", _of_jobs(found, jobs))[:, 0]

    def _head(self, name: str, inputs: Floats32) -> Floats32:
        tensors = self._tensors
        hidden = inputs @ tensors[f"{name}.hidden_weight"] + tensors[f"{name}.hidden_bias"]
        hidden = np.minimum(np.maximum(hidden, 0), MOST_ACTIVATION)
        outputs: Floats32 = hidden @ tensors[f"{name}.output_weight"]
        return outputs + tensors[f"{name}.output_bias"]


def _of_jobs(found: Pass, jobs: Indices) -> Floats32:
    return np.hstack([found.of_jobs[jobs], found.jobs[jobs], found.jobs[[-1] * len(jobs)]])
