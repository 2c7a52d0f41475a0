"""The file formats of decima's weights, and the weights that ship."""

from pathlib import Path

import numpy as np

from schedd.policies.decima.architecture import GUIDE_SHAPES, PACKING_SHAPES, PACKING_START, SHAPES
from schedd.policies.decima.features import FEATURE_VERSION
from schedd.policies.weights import WeightsFormat, feature_version_in
from schedd.sim.compiled import Floats32

SHIPPED = Path(__file__).with_name("decima.safetensors")
WEIGHTS = WeightsFormat("decima", FEATURE_VERSION, SHAPES)
"""The first network. Loaded alone, it plans for tasks of mixed sizes too."""

SHIPPED_PACKING = SHIPPED.with_name("packing.safetensors")
PACKING = WeightsFormat("packing", 1, PACKING_SHAPES | GUIDE_SHAPES)
"""The part of a vector from PACKING_START on."""

BOTH = WeightsFormat(
    "decima", 3, SHAPES | {f"packing.{name}": shape for name, shape in PACKING.shapes.items()}
)
"""Raise both versions whenever a packing feature changes."""


def load_weights(path: Path | None) -> Floats32:
    """None for the shipped ones."""
    if path is None:
        return with_packing(WEIGHTS.load(SHIPPED), PACKING.load(SHIPPED_PACKING))
    return (BOTH if feature_version_in(path) == str(BOTH.feature_version) else WEIGHTS).load(path)


def with_packing(parameters: Floats32, packing: Floats32) -> Floats32:
    """These weights, with another packing network."""
    return np.concatenate([parameters[:PACKING_START], packing])
