"""Releases only empty nodes, and learns how many of those to keep.

After Tan (2009), Wang (2011) and Liu (2017), whose cost is also power plus a price for delay. It
drains no node, since the placement `by-end` lets nodes empty by themselves.
"""

import math
from dataclasses import dataclass

from schedd.policies.capacity.config import CapacityConfig
from schedd.policies.capacity.pool_state import PoolState
from schedd.sim.compiled import TINY

LEARNING_RATE = 0.01
MOST_HEADROOM = 4.0
"""Or it would grow without end while work waits at the maximum size."""


@dataclass
class WhenEmpty:
    config: CapacityConfig
    headroom: float = 1.0
    """The free room to keep, as a multiple of the square root of the room in use."""

    def want(self, pool: PoolState) -> float:
        self._learn(pool)
        # Queued work justifies a boot if it would keep the node busy for as long again.
        for_the_queue = min(pool.waiting, pool.waiting_work / max(self.config.boot_s, TINY))
        with_headroom = pool.used + self.headroom * math.sqrt(pool.used)
        return max(pool.occupied, with_headroom) + max(for_the_queue, pool.widest)

    def _learn(self, pool: PoolState) -> None:
        """Gradient descent: one more node would cost 1, and serve a node's worth of the queue."""
        if pool.used or pool.waiting:
            price = self.config.delay_in_nodes
            served_jobs = pool.waiting_jobs / max(1.0, pool.waiting)
            step = LEARNING_RATE * (price * served_jobs - 1) / (price + 1)
            self.headroom = min(max(0.0, self.headroom + step), MOST_HEADROOM)
