"""The network that says which stages belong early in an order.

A stage's key is a weighted sum of times, so that it grows with the DAG, plus an offset of its own.
One hidden layer gives the offset, and its mean over all stages gives the weights. It runs once
for each problem, since a pass costs more than building a schedule does.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from schedd.policies.layers import dot
from schedd.policies.schedules.problem import Problem
from schedd.policies.spear.features import (
    FEATURE_VERSION,
    SPAN,
    TAIL,
    TERMS,
    TRAIT_COUNT,
    describe,
    typical_span_s,
)
from schedd.policies.weights import WeightsFormat
from schedd.sim.compiled import Floats, Floats32, kernel

HIDDEN = 16
HEADS = ROLLOUT, EXPANSION = 0, 1
SHIPPED = Path(__file__).with_name("guide.safetensors")
WEIGHTS = WeightsFormat(
    "spear",
    FEATURE_VERSION,
    {
        "hidden_weight": (HIDDEN, TRAIT_COUNT),
        "hidden_bias": (HIDDEN,),
        "gate_weight": (len(HEADS), len(TERMS), HIDDEN),
        "gate_bias": (len(HEADS), len(TERMS)),
        "offset_weight": (len(HEADS), HIDDEN),
    },
)


class Guide(NamedTuple):
    hidden_weight: Floats32
    hidden_bias: Floats32
    gate_weight: Floats32
    gate_bias: Floats32
    offset_weight: Floats32


def guide_of(parameters: Floats32) -> Guide:
    return Guide(**WEIGHTS.split(parameters))


def learned_guide() -> Guide:
    return guide_of(WEIGHTS.load(SHIPPED))


def no_guide() -> Guide:
    return guide_of(np.zeros(WEIGHTS.size, np.float32))


def critical_path_guide() -> Guide:
    guide = no_guide()
    guide.gate_bias[ROLLOUT, [TAIL, SPAN]] = -1.0
    return guide


@kernel
def keys_of(problem: Problem, guide: Guide) -> Floats:
    """[head, stage], in seconds. Lower goes first."""
    terms, traits = describe(problem)
    count, unit_s = len(problem.stages), typical_span_s(problem)
    keys, hidden, pooled = np.zeros((len(HEADS), count)), np.zeros(HIDDEN), np.zeros(HIDDEN)
    for row in range(count):
        for unit in range(HIDDEN):
            total = guide.hidden_bias[unit] + dot(guide.hidden_weight[unit], traits[row], 0.0)
            hidden[unit] = math.tanh(total)
            pooled[unit] += hidden[unit] / count
        for head in HEADS:
            keys[head, row] = unit_s * dot(guide.offset_weight[head], hidden, 0.0)
    for head in HEADS:
        for term in range(len(TERMS)):
            gate = guide.gate_bias[head, term] + dot(guide.gate_weight[head, term], pooled, 0.0)
            for row in range(count):
                keys[head, row] += gate * terms[row, term]
    return keys
