"""When a task that does not fit now can expect its room."""

import math

import numpy as np

from policies.ordering import sorted_rows
from sim.compiled import TINY, Floats, Row, subkernel
from sim.snapshot import Snapshot


@subkernel
def room_expected_at_s(snapshot: Snapshot, wanting: Row, demand: Floats) -> float:
    """When running tasks will have freed enough for the stage's next task or gang, if ever."""
    together = max(1, wanting.gang - wanting.running - wanting.finished)
    short, left_s = np.zeros(len(demand)), np.zeros(len(snapshot.stages))
    for resource in range(len(demand)):
        short[resource] = together * demand[resource] - snapshot.capacity[resource]
        if short[resource] > TINY:
            return math.inf
    for row, stage in enumerate(snapshot.stages):
        left_s[row] = stage.running_left_s
        for resource in range(len(demand)):
            short[resource] += stage.running * snapshot.demands[row, resource]

    wait_s = 0.0
    for row in sorted_rows(left_s):
        for resource in range(len(demand)):
            if short[resource] > TINY and demand[resource] > 0:
                wait_s = left_s[row]
            short[resource] -= snapshot.stages[row].running * snapshot.demands[row, resource]
    return snapshot.now_s + wait_s
