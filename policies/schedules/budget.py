"""When a search has to stop."""

import math
import threading
import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Budget:
    """The time runs from construction. However small it is, a search yields one schedule."""

    seconds: float = math.inf
    iterations: int = 2**62
    """Over all threads. With no bound on time, the result then repeats."""
    threads: int = 1
    seed: int = 0
    cancelled: threading.Event = field(default_factory=threading.Event)
    _started_s: float = field(default_factory=time.perf_counter, init=False)

    @property
    def spent_s(self) -> float:
        return time.perf_counter() - self._started_s

    @property
    def left_s(self) -> float:
        return 0.0 if self.cancelled.is_set() else self.seconds - self.spent_s
