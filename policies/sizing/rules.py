"""What a sizer is, and the rules that are in common use."""

from bisect import insort
from collections import defaultdict

from schedd.sim.limits import MIB
from schedd.sim.memory_use import MemoryUse

LEAST_BYTES = 250 * MIB
LEAST_SAMPLES = 3
MARGIN = 1.15


class Sizer:
    """This one keeps every request."""

    def __init__(self, least_bytes: float = LEAST_BYTES) -> None:
        self._least_bytes = least_bytes

    def observe(self, task: MemoryUse) -> None:
        """It has ended."""

    def request_for(self, stage: str, requested: float) -> float:
        """Never more than its owner asked for."""
        return min(requested, max(self._least_bytes, self._propose(stage, requested)))

    def _propose(self, stage: str, requested: float) -> float:
        return requested


class Percentile(Sizer):
    """That percentile of a stage's peaks, and a margin. KRR takes the 100th, and VPA the 90th."""

    def __init__(self, percent: float) -> None:
        super().__init__()
        self._share = percent / 100
        self._peaks: defaultdict[str, list[float]] = defaultdict(list)

    def observe(self, task: MemoryUse) -> None:
        insort(self._peaks[task.stage], task.peak)

    def _propose(self, stage: str, requested: float) -> float:
        if len(peaks := self._peaks[stage]) < LEAST_SAMPLES:
            return requested
        rank, part = divmod(self._share * (len(peaks) - 1), 1)
        low, high = peaks[int(rank)], peaks[int(rank) + (part > 0)]
        return MARGIN * (low + part * (high - low))
