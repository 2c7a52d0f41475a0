"""The weights that training starts from."""

from collections.abc import Mapping

import numpy as np

from schedd.policies.decima import features, packing_features
from schedd.policies.decima.architecture import (
    BLOCKS,
    BORROW,
    GROW,
    GUIDE_BLOCKS,
    KEEP,
    KEY,
    PACKING_BLOCKS,
    PACKING_SHAPES,
    RESERVES,
)
from schedd.policies.decima.weights import PACKING, WEIGHTS
from schedd.policies.weights import WeightsFormat
from schedd.sim.compiled import Floats, Floats32

_JOB_SHORTCUT = {
    (features.SIZE, KEY): 2.0,
    (features.SETTLED, KEY): -0.18,
    (features.BATCH_RUN, KEY): 2.0,
    (features.BATCH_WIDTH, KEY): -1.0,
    (features.BATCH_WAIT, KEY): -2.0,
    (features.WORTH_MOVING, GROW): 1.0,
    (features.WORTH_KEEPING, KEEP): 1.0,
    (features.WORTH_BORROWING, BORROW): 2.0,
}


def blank(seed: int) -> Floats32:
    """Random hidden layers and silent heads: every job and stage scores the same."""
    return _blank(WEIGHTS, BLOCKS, seed)


def _blank(form: WeightsFormat, blocks: Mapping[str, tuple[int, int, int]], seed: int) -> Floats32:
    random = np.random.default_rng(seed)
    parameters = np.zeros(form.size, np.float32)
    tensors = form.split(parameters)
    for block, (inputs, hidden, outputs) in blocks.items():
        tensors[f"{block}.hidden_weight"][:] = random.normal(0, 1.4 / inputs**0.5, (inputs, hidden))
        tensors[f"{block}.hidden_bias"][:] = random.normal(0.1, 0.2, hidden)
        if not block.endswith("head"):
            tensors[f"{block}.output_weight"][:] = random.normal(0, hidden**-0.5, (hidden, outputs))
    return parameters


def textbook(seed: int) -> Floats32:
    """The formulas behind `srpt`, nearly, written into the shortcuts.

    It is what imitating the rule would aim at, and takes no time.
    """
    parameters = blank(seed)
    tensors = WEIGHTS.split(parameters)
    for (feature, output), weight in _JOB_SHORTCUT.items():
        tensors["job_shortcut"][feature, output] = weight
    tensors["job_head.output_bias"][[GROW, KEEP, BORROW]] = -1.3
    tensors["stage_shortcut"][features.PART_OF_PATH] = -0.5
    return parameters


def packing_textbook(seed: int) -> Floats32:
    """The packing network as `srpt`, nearly, with a guide that favours no edit."""
    parameters = _blank(PACKING, PACKING_BLOCKS | GUIDE_BLOCKS, seed)
    tensors = PACKING.split(parameters)
    tensors["job_shortcut"][packing_features.SIZE, KEY] = 2.0
    tensors["stage_shortcut"][[packing_features.CLAIM, packing_features.CRITICALITY], KEY] = -0.1
    tensors["stage_head.output_bias"][RESERVES] = 0.3
    return parameters


def packing_reach() -> Floats:
    """How far evolution moves each weight: the shortcuts most, and the guide's not at all."""
    reach = np.zeros(PACKING.size, np.float32)
    for name in PACKING_SHAPES:
        PACKING.split(reach)[name][:] = 2 if name.endswith("shortcut") else 1
    return reach.astype(float)
