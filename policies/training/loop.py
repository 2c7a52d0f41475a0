"""The training loop: step a learner within a budget, and keep the weights that validate best."""

import json
import math
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from schedd.policies.training.checkpoint import Checkpoint, State, Validation
from schedd.policies.weights import WeightsFormat
from schedd.sim.compiled import Floats32


class Learner(Protocol):
    state: State
    """What a checkpoint saves. The loop restores it in place."""

    def step(self, done: int) -> None:
        """`done` counts the steps before this one."""

    def weights(self) -> Floats32:
        """A copy of those that it would serve now."""


@dataclass(frozen=True)
class TrainBudget:
    """A run ends when it has spent either. What it spent before it was resumed counts."""

    steps: float = math.inf
    seconds: float = math.inf

    def spent(self, run: Checkpoint) -> float:
        """From 0 to 1."""
        pairs = (run.steps, self.steps), (run.spent_s, self.seconds)
        return max(used / allowed if used < allowed else 1.0 for used, allowed in pairs)


class Output(NamedTuple):
    """The file that holds the best weights so far. The checkpoint is beside it."""

    path: Path
    format: WeightsFormat
    recipe: Mapping[str, object]
    versions: tuple[object, ...]
    """A run is resumed only if these and the recipe are the same."""
    whole: Callable[[Floats32], Floats32] = np.asarray
    """All that the file holds, given the learner's weights."""

    @property
    def checkpoint(self) -> Path:
        return self.path.with_name(f"{self.path.name}.checkpoint")


OnStep: TypeAlias = Callable[[Checkpoint], None]
Watch: TypeAlias = Callable[[TrainBudget, Path, str], AbstractContextManager[OnStep]]
"""Shows a run's progress, given its budget, its output and the rule that it is scored against."""


class TrainingLoop:
    def __init__(self, learner: Learner, output: Output | None = None) -> None:
        """Resumes from the output's checkpoint, if there is one."""
        self._learner, self._output = learner, output
        settings = json.dumps([*output.versions, output.recipe]) if output else ""
        self._run = Checkpoint(settings, learner.state, learner.weights())
        if output and output.checkpoint.exists():
            self._run.restore(output.checkpoint)

    def run(
        self,
        budget: TrainBudget,
        cost: Callable[[Floats32], float],
        validates_at: Callable[[int], bool],
        on_step: OnStep = lambda _: None,
    ) -> Checkpoint:
        """`cost` is on the validation data. The first and the last weights are always validated."""
        run = self._run
        if not run.validations:
            self._validate(cost)
        while budget.spent(run) < 1:
            started_s = time.monotonic()
            self._learner.step(run.steps)
            run.steps += 1
            if validates_at(run.steps):
                self._validate(cost)
            run.spent_s += time.monotonic() - started_s
            self._save(on_step)
        self._validate(cost)
        self._save(on_step)
        return run

    def _validate(self, cost: Callable[[Floats32], float]) -> None:
        run, output, weights = self._run, self._output, self._learner.weights()
        if not run.validations or run.validations[-1].step != run.steps:
            run.validations.append(Validation(run.steps, cost(weights)))
        if run.kept.step == run.steps:
            run.best = weights
        if output:
            recipe = {**output.recipe, "steps": run.steps, "kept": run.kept.step}
            output.format.save(output.path, output.whole(run.best), recipe)

    def _save(self, on_step: OnStep) -> None:
        if self._output:
            self._run.save(self._output.checkpoint)
        on_step(self._run)
