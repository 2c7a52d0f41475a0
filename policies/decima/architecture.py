"""The shapes of the two networks, and how their tensors are laid end to end in one vector.

The first orders tasks of one size and chooses widths. The *packing* network orders tasks of mixed
sizes and reserves nodes. They pass messages alike, and differ in their features and outputs.
"""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple, TypeAlias

from schedd.policies.decima.features import JOB_FEATURES, STAGE_FEATURES
from schedd.policies.decima.packing_features import PACKING_JOB_FEATURES, PACKING_STAGE_FEATURES
from schedd.sim.compiled import constants

EMBEDDING = 4
MOST_ACTIVATION = 4.0
"""Hidden units saturate, so a DAG far deeper or wider than any in training cannot swamp a key."""
STAGE_SPREAD = 0.1
"""A stage's score moves it this far from its job's key, so jobs interleave only on a close call."""

JOB_OUTPUTS = 4
KEY, GROW, KEEP, BORROW = range(JOB_OUTPUTS)
"""A job's place in the order, and the logs of three shares of the cluster: up to which it takes
slots from later jobs, keeps those that it has, and takes those that nobody wants."""

BLOCKS = {
    "lift": (STAGE_FEATURES, 8, EMBEDDING),
    "send": (EMBEDDING, 4, EMBEDDING),
    "receive": (EMBEDDING, 4, EMBEDDING),
    "job": (JOB_FEATURES + EMBEDDING, 8, EMBEDDING),
    "job_head": (JOB_FEATURES + 2 * EMBEDDING, 16, JOB_OUTPUTS),
    "stage_head": (STAGE_FEATURES + 2 * EMBEDDING, 8, 1),
}
"""Each block is a perceptron with one hidden layer: its inputs, hidden units and outputs."""

RESERVES = 1
"""The packing network's second output for a stage. If it is positive, a node is reserved."""
PACKING_SPREAD = 0.5
PACKING_BLOCKS = BLOCKS | {
    "lift": (PACKING_STAGE_FEATURES, 8, EMBEDDING),
    "job": (PACKING_JOB_FEATURES + EMBEDDING, 8, EMBEDDING),
    "job_head": (PACKING_JOB_FEATURES + 2 * EMBEDDING, 8, 1),
    "stage_head": (PACKING_STAGE_FEATURES + 2 * EMBEDDING, 12, 2),
}

EDIT_KINDS, PLAN_FEATURES = 7, 6
GUIDE_BLOCKS = {
    "edit_head": (
        PACKING_BLOCKS["stage_head"][0] + PACKING_BLOCKS["job_head"][0] + PLAN_FEATURES,
        32,
        EDIT_KINDS,
    ),
    "value_head": (PACKING_BLOCKS["job_head"][0], 8, 1),
}
"""Two more heads of the packing network, which only the search runs."""

Block: TypeAlias = tuple[int, ...]
"""Where it starts, and its three sizes."""
Shapes: TypeAlias = dict[str, tuple[int, ...]]


class Offsets(NamedTuple):
    lift: Block
    send: Block
    receive: Block
    job: Block
    job_head: Block
    stage_head: Block
    job_shortcut: int
    stage_shortcut: int


def _shapes_of(blocks: Mapping[str, tuple[int, int, int]]) -> Shapes:
    return {
        f"{block}.{tensor}": shape
        for block, (inputs, hidden, outputs) in blocks.items()
        for tensor, shape in {
            "hidden_weight": (inputs, hidden),
            "hidden_bias": (hidden,),
            "output_weight": (hidden, outputs),
            "output_bias": (outputs,),
        }.items()
    }


def _lay_out(blocks: Mapping[str, tuple[int, int, int]]) -> tuple[Shapes, Offsets]:
    """A shortcut adds a linear function of the features to its head. Most features are
    logarithms, so that is a power law, which holds far from the training data."""
    shapes = _shapes_of(blocks)
    for level in ("job", "stage"):
        inputs, _, outputs = blocks[f"{level}_head"]
        shapes[f"{level}_shortcut"] = (inputs - 2 * EMBEDDING, outputs)
    sizes = map(math.prod, shapes.values())
    starts = dict(zip(shapes, accumulate(sizes, initial=0), strict=False))
    offsets = [constants(starts[f"{name}.hidden_weight"], *each) for name, each in blocks.items()]
    shortcuts = constants(starts["job_shortcut"], starts["stage_shortcut"])
    return shapes, Offsets._make([*offsets, *shortcuts])


SHAPES, OFFSETS = _lay_out(BLOCKS)
PACKING_SHAPES, PACKING_OFFSETS = _lay_out(PACKING_BLOCKS)
GUIDE_SHAPES = _shapes_of(GUIDE_BLOCKS)
PACKING_START = sum(map(math.prod, SHAPES.values()))
"""Weights that end here have no packing network."""
