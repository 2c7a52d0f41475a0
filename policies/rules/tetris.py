"""`tetris`: the task that best matches the free room goes first."""

import numpy as np

from policies.ordering import plan_by_stage
from sim.compiled import TINY, subkernel
from sim.plan import Plan
from sim.snapshot import Snapshot


@subkernel
def tetris(snapshot: Snapshot) -> Plan:
    keys = np.zeros(len(snapshot.stages))
    for resource, total in enumerate(snapshot.capacity):
        free = total
        for row, stage in enumerate(snapshot.stages):
            free -= stage.running * snapshot.demands[row, resource]
        for row in range(len(keys)):
            keys[row] -= free * snapshot.demands[row, resource] / (total * total + TINY)
    return plan_by_stage(snapshot, np.zeros(len(snapshot.jobs)), keys)
