"""Which memory request a live pod gets: what `learned` says, where that is known to be safe."""

import math
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from schedd.limits import SIZED_STAGES
from schedd.policies.sizing.learned import Learned
from schedd.policies.sizing.rules import LEAST_SAMPLES
from schedd.sim.limits import MIB
from schedd.sim.memory_use import MemoryUse

HEADROOM = 1.1
"""Over a stage's largest peak, since readings miss what happens between them."""
SETBACK_S = 86_400.0
STEPS = 32
"""Requests are multiples of this part of the original, so that a stage's pods stay alike."""


class RequestBounds(NamedTuple):
    least_bytes: float
    least_share: float
    """Of the original request."""


class Setback(NamedTuple):
    """A container was killed or evicted, or used more than its lowered request."""

    stage: str
    requested: float
    at_s: float


@dataclass(slots=True)
class _Trust:
    owed: int = LEAST_SAMPLES
    """This many more of its tasks must succeed before a stage is sized."""
    setback_s: float = -math.inf


class RequestAdvice:
    """A stage whose owner changes its request starts afresh."""

    def __init__(self, bounds: RequestBounds) -> None:
        self._bounds = bounds
        self._sizer = Learned(bounds.least_bytes)
        self._stages: OrderedDict[str, _Trust] = OrderedDict()

    def learn(self, event: MemoryUse | Setback) -> None:
        key = _key(event.stage, event.requested)
        trust = self._stages[key] = self._stages.pop(key, _Trust())
        if isinstance(event, MemoryUse):
            self._sizer.observe(event._replace(stage=key))
            trust.owed = max(0, trust.owed - 1)
        elif event.at_s > trust.setback_s:
            trust.owed, trust.setback_s = LEAST_SAMPLES, event.at_s
        if len(self._stages) > SIZED_STAGES.most:
            self._sizer.forget(self._stages.popitem(last=False)[0])

    def doubt(self, stage: str, requested: float) -> None:
        """Something may have gone unseen, so the stage is not sized until one more task is read."""
        if trust := self._stages.get(_key(stage, requested)):
            trust.owed = max(1, trust.owed)

    def is_sized(self, stage: str, requested: float, now_s: float) -> bool:
        trust = self._stages.get(_key(stage, requested))
        return trust is not None and not trust.owed and now_s >= trust.setback_s + SETBACK_S

    def request_for(self, stage: str, requested: float, floor: float, now_s: float) -> float:
        """In whole MiB, unless it stays as requested."""
        if not self.is_sized(stage, requested, now_s):
            return requested
        key = _key(stage, requested)
        needed = max(self._sizer.request_for(key, requested), HEADROOM * self._sizer.peak_of(key))
        share = max(needed / requested, floor / requested, self._bounds.least_share)
        stepped = requested * math.ceil(STEPS * share) / STEPS
        return min(requested, MIB * math.ceil(stepped / MIB))


def _key(stage: str, requested: float) -> str:
    return f"{requested:.0f}:{stage}"
