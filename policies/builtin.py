"""The policies that run inside the compiled loop."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from schedd.policies.decima.policy import decima
from schedd.policies.decima.weights import load_weights
from schedd.policies.rules.deadline import edf
from schedd.policies.rules.easy import easy
from schedd.policies.rules.fair import weighted_fair
from schedd.policies.rules.queueing import critical_path, fifo, oldest_task, sjf_cp
from schedd.policies.rules.srpt import CONSTANTS, srpt
from schedd.policies.rules.tetris import WORK_WEIGHT, tetris
from schedd.policies.weights import digest_of
from schedd.sim.compiled import Floats32, kernel
from schedd.sim.plan import Plan
from schedd.sim.snapshot import Snapshot

BUILTIN_NAMES = (
    "fifo",
    "oldest-task",
    "fair",
    "weighted-fair",
    "sjf-cp",
    "critical-path",
    "tetris",
    "easy",
    "srpt",
    "decima",
    "edf",
)
FIFO, OLDEST_TASK, FAIR, WEIGHTED_FAIR, SJF_CP, CRITICAL_PATH, TETRIS, EASY, SRPT, DECIMA, EDF = (
    range(len(BUILTIN_NAMES))
)

TUNED_CONSTANTS = Path(__file__).parent / "rules" / "constants.json"


@dataclass(frozen=True, eq=False)
class Builtin:
    """A compiled policy: which kernel, and its constants or weights."""

    name: str
    kind: int
    parameters: Floats32

    @property
    def guarded(self) -> bool:
        return self.kind in (SRPT, DECIMA)

    @property
    def digest(self) -> str:
        return digest_of(self.parameters)

    def plan(self, snapshot: Snapshot) -> Plan:
        return propose(snapshot, self.kind, self.parameters)


def builtin(name: str, parameters: Iterable[float]) -> Builtin:
    kind = BUILTIN_NAMES.index(name.partition(":")[0])
    return Builtin(name, kind, np.fromiter(parameters, np.float32))


def load_builtin(name: str) -> Builtin:
    """`name` is one of BUILTIN_NAMES, or `decima:PATH` for other weights than the shipped ones."""
    family, _, path = name.partition(":")
    if family == "decima":
        return builtin(name, load_weights(Path(path).expanduser() if path else None))
    return tuned_rule(name, _shipped_constants(name))


def _shipped_constants(name: str) -> dict[str, float]:
    return dict(json.loads(TUNED_CONSTANTS.read_text()).get(name, {}))


def tuned_rule(name: str, constants: Mapping[str, float]) -> Builtin:
    """The rule with these constants. Those that have none ignore what they are given."""
    if name == "srpt":
        constants = {**_shipped_constants(name), **constants}
        return builtin(name, (constants[constant] for constant in CONSTANTS))
    if name == "edf":
        return builtin(name, load_builtin("srpt").parameters)
    if name == "tetris":
        return builtin(name, [constants.get("work_weight", WORK_WEIGHT)])
    return builtin(name, [constants.get("exponent", 0.0), constants.get("lends", True)])


@kernel
def propose(snapshot: Snapshot, kind: int, parameters: Floats32) -> Plan:
    if kind == DECIMA:
        return decima(snapshot, parameters)
    if kind == SRPT:
        return srpt(snapshot, parameters)
    if kind == EDF:
        return edf(snapshot, parameters)
    if kind == SJF_CP:
        return sjf_cp(snapshot)
    if kind == CRITICAL_PATH:
        return critical_path(snapshot)
    if kind == TETRIS:
        return tetris(snapshot, float(parameters[0]))
    if kind == EASY:
        return easy(snapshot)
    if kind == OLDEST_TASK:
        return oldest_task(snapshot)
    if kind == FIFO:
        return fifo(snapshot)
    return weighted_fair(snapshot, float(parameters[0]), parameters[1] > 0)
