"""Every placement, by name, as the vector that `sim.placer` scores nodes with."""

from pathlib import Path

import numpy as np

from schedd.policies.weights import WeightsFormat
from schedd.sim.compiled import Floats, Floats32, Indices, kernel
from schedd.sim.errors import InputError
from schedd.sim.placer import ALIGNMENT, FEATURE_VERSION, FULLNESS, RULES, SHAPES, SPREAD, best_node

_RULES = {"best-fit": FULLNESS, "least-allocated": SPREAD, "alignment": ALIGNMENT}
PLACEMENTS = (*_RULES, "by-end", "learned")
DEFAULT_PLACEMENT = "best-fit"

WEIGHTS = WeightsFormat("placement", FEATURE_VERSION, SHAPES)
SHIPPED = Path(__file__).with_name("placement.safetensors")


def load_placer(name: str | None = None) -> Floats32:
    """`name` is one of PLACEMENTS, `learned:PATH` for other weights, or None for the default."""
    name = DEFAULT_PLACEMENT if name is None else name
    if name in _RULES:
        return np.array([rule == _RULES[name] for rule in range(RULES)], np.float32)
    if name == "by-end":
        return np.append(load_placer("best-fit"), np.float32(1))
    family, _, path = name.partition(":")
    if family == "learned":
        return WEIGHTS.load(Path(path).expanduser() if path else SHIPPED)
    choices = ", ".join(PLACEMENTS)
    raise InputError(f"unknown placement {name!r}; choose from {choices} or learned:PATH")


@kernel
def place(
    placer: Floats32, nodes: Floats, free: Floats, demand: Floats, candidates: Indices
) -> int:
    """`best_node`, for Python to call."""
    return best_node(placer, nodes, free, demand, candidates)


def compile_placer() -> None:
    """So that no pod waits for the compiler."""
    one_node = np.ones((1, 1))
    place(load_placer("best-fit"), one_node, one_node, np.ones(1), np.zeros(1, np.int64))
