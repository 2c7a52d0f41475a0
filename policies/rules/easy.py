"""`easy`: first come, first served, with EASY backfilling."""

import math

import numpy as np

from policies.ordering import plan_by_job
from policies.reservation import room_expected_at_s
from sim.compiled import subkernel
from sim.plan import Plan
from sim.snapshot import Snapshot


@subkernel
def easy(snapshot: Snapshot) -> Plan:
    plan = plan_by_job(snapshot, np.zeros(len(snapshot.jobs)))
    for entry in plan.entries:
        stage, demand = snapshot.stages[entry.stage], snapshot.demands[entry.stage]
        entry.reserved_at_s = room_expected_at_s(snapshot, stage, demand)
        if snapshot.now_s < entry.reserved_at_s < math.inf:
            break
    return plan
