"""Requests what costs least in expectation, counting memory held and a price for each failure.

A stage's next peak passes its last n with a chance of 1 in n + 1. The logarithm of such a record's
excess is exponential. Its mean has an inverse gamma prior, which other stages supply and the gaps
between the stage's own largest peaks update. So a stage with few or scattered peaks gets a wide
margin, and a steady one a narrow one.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from statistics import median
from typing import NamedTuple

import numpy as np

from schedd.policies.sizing.rules import LEAST_BYTES, Sizer
from schedd.sim.memory_use import MemoryUse

WINDOW = 100
"""A stage is judged by this many of its latest tasks."""
TOP = 8
"""How many of the largest peaks tell the shape of the tail."""
RELATED = 50
"""The prior comes from this many of the stages that last ended a task."""
USUAL_GAP = 0.05
PRIOR_WEIGHT = 2
"""In gaps of the stage's own, and also the number of stages that USUAL_GAP stands for."""
OWN_PRICE, FLAT_PRICE = 2.0, 1.0
"""A failure costs this many times the byte-seconds that its task requested, and that an average
task did. The flat part makes margins widest where they are cheapest."""

# The tail as points: each one's weight, and the chance of a still larger record.
_EDGES = np.linspace(0, 1, 25) ** 3
_TAIL_WEIGHTS = np.diff(_EDGES)
_TAIL_SURVIVAL = _EDGES[:-1] + _TAIL_WEIGHTS / 4


class _Sample(NamedTuple):
    peak: float
    run_s: float


@dataclass(slots=True)
class _Stage:
    samples: deque[_Sample] = field(default_factory=lambda: deque(maxlen=WINDOW))
    gaps: int = 0
    gaps_sum: float = 0.0
    """The excess, in logarithms, of its `gaps` largest peaks over the next one."""
    answer: tuple[float, float] | None = None
    """A request, and what was last proposed for it."""


class Learned(Sizer):
    def __init__(self, least_bytes: float = LEAST_BYTES) -> None:
        super().__init__(least_bytes)
        self._stages: dict[str, _Stage] = {}
        """The latest to end a task is last."""
        self._tasks, self._requested_byte_s = 0, 0.0

    def observe(self, task: MemoryUse) -> None:
        stage = self._stages[task.stage] = self._stages.pop(task.stage, _Stage())
        stage.samples.append(_Sample(max(1.0, task.peak), task.run_s + 1))
        *top, below = sorted((each.peak for each in stage.samples), reverse=True)[: TOP + 1]
        stage.gaps, stage.gaps_sum = len(top), sum(math.log(peak / below) for peak in top)
        stage.answer = None
        self._tasks += 1
        self._requested_byte_s += task.requested * task.run_s

    def peak_of(self, stage: str) -> float:
        """The largest of its recent ones."""
        return max(self._stages[stage].samples).peak

    def forget(self, stage: str) -> None:
        self._stages.pop(stage, None)

    def _propose(self, stage: str, requested: float) -> float:
        if not (known := self._stages.get(stage)):
            return requested  # A wrong guess would fail its whole first wave of tasks.
        if not known.answer or known.answer[0] != requested:
            known.answer = requested, self._cheapest(known, requested)
        return known.answer[1]

    def _cheapest(self, stage: _Stage, requested: float) -> float:
        largest = max(stage.samples)
        scale = PRIOR_WEIGHT * self._usual_gap(stage) + stage.gaps_sum
        excess = scale * (_TAIL_SURVIVAL ** (-1 / (PRIOR_WEIGHT + stage.gaps)) - 1)
        records = np.minimum(largest.peak * np.exp(np.minimum(excess, 50)), requested)
        requests = np.maximum([*records, largest.peak, requested], self._least_bytes)

        # [request, record]. A task that fails is run again with twice as much, until it fits.
        failures = np.ceil(np.log2(np.maximum(records / requests[:, None], 1)))
        held = requests[:, None] * (2 ** (failures + 1) - 1) * largest.run_s
        usual_byte_s = self._requested_byte_s / self._tasks
        price = OWN_PRICE * requested * largest.run_s + FLAT_PRICE * usual_byte_s
        record_cost = (held + (failures > 0) * price) @ _TAIL_WEIGHTS
        other_cost = requests * sum(each.run_s for each in stage.samples)
        return float(requests[(other_cost + record_cost).argmin()])

    def _usual_gap(self, but: _Stage) -> float:
        related = islice(reversed(self._stages.values()), RELATED)
        gaps = [s.gaps_sum / s.gaps for s in related if s is not but and s.gaps > 1]
        return median([*gaps, *[USUAL_GAP] * PRIOR_WEIGHT])
