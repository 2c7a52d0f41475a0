"""`srpt`: least remaining work first, with each job only as wide as is worth its cost.

Widening a job shortens it by W / w^2 per slot, and delays each of the n jobs in the system by
the work that the slot adds, c * W, spread over N slots. The two balance at w = sqrt(N / (n * c)).
The rule is that formula with tuned exponents. It has no unit of time or size, and where neither
width nor moving a slot costs anything, it sets no limit.

Where tasks differ in size, small ones would take every gap. So within a job, large tasks go before
small ones with a somewhat longer path, and the first that does not fit has a node reserved.

A batch job has no width to choose. It goes by its run time and the root of its width, gains rank
as it waits, and has room reserved once it is first.
"""

import math

import numpy as np

from schedd.policies.estimation.batch_jobs import (
    is_batch_job,
    narrowest_share,
    wide_batch_job_waits,
)
from schedd.policies.estimation.derived import typical_alone_s
from schedd.policies.plans.by_key import as_limit, plan_job_by_job
from schedd.policies.plans.reservation import reserve_for_first_blocked
from schedd.policies.plans.sizes import claim, claim_range, may_reserve_node
from schedd.sim.compiled import TINY, Floats, Floats32, Row, inlined, subkernel
from schedd.sim.plan import SOONEST, Plan
from schedd.sim.snapshot import Snapshot

CONSTANTS = ("width_scale", "width_exponent", "crowd_exponent", "stickiness", "size_exponent")
NO_PACKING = {"size_exponent": -1.0}
"""With these constants, sizes play no part and no node is reserved."""
AGEING = 2.0
"""How fast a batch job as wide as the cluster gains rank, for each typical run that it waits."""


@subkernel
def srpt(snapshot: Snapshot, constants: Floats32) -> Plan:
    scale, width_exponent, crowd_exponent, stickiness = constants[:4]
    crowd = (len(snapshot.jobs) + snapshot.parked) ** float(crowd_exponent)
    keys, widths = np.zeros(len(snapshot.jobs)), np.zeros(len(snapshot.jobs))
    for row, job in enumerate(snapshot.jobs):
        room = 1.0 / (job.task_share * crowd)
        cost = job.widening + TINY * TINY
        worth_keeping = scale * (room / cost) ** width_exponent
        worth_moving = scale * (room / (cost + _move_cost(snapshot, job))) ** width_exponent
        held = job.held / job.task_share
        widths[row] = max(worth_moving, min(held, worth_keeping))
        keys[row] = job.work
        if snapshot.move_delay_s > 0:
            # A job that has its slots already is cheaper to finish than it looks.
            keys[row] *= 1.0 - stickiness * min(1.0, held / widths[row])

    plan = plan_by_work(snapshot, keys, float(constants[4]))
    for row, job in enumerate(snapshot.jobs):
        if widths[row] * job.task_share < 1.0:
            plan.limits[row].soft = as_limit(widths[row])
    return plan


@subkernel
def plan_by_work(snapshot: Snapshot, works: Floats, size_exponent: float) -> Plan:
    """The order and the reservations, with no limits. It overwrites the works of batch jobs."""
    _rank_batch_jobs(snapshot, works)
    least, greatest = claim_range(snapshot)
    packs = size_exponent >= 0 and greatest > least + TINY
    stage_keys = np.empty(len(snapshot.stages))
    for row, stage in enumerate(snapshot.stages):
        size = claim(stage) ** size_exponent if packs and stage.ready else 1.0
        stage_keys[row] = -stage.path_s * size
    plan = plan_job_by_job(snapshot, works, stage_keys)
    if wide_batch_job_waits(snapshot):
        reserve_for_first_blocked(snapshot, plan.entries)
    elif packs:
        for entry in plan.entries:
            if may_reserve_node(snapshot.stages[entry.stage], least):
                entry.reserved_at_s = SOONEST
    return plan


@inlined
def _rank_batch_jobs(snapshot: Snapshot, keys: Floats) -> None:
    """The narrowest jobs keep their keys' scale and do not age: they find gaps by themselves."""
    narrowest, usual_s = narrowest_share(snapshot), math.nan
    for row in range(len(keys)):
        job = snapshot.jobs[row]
        if job.ready and is_batch_job(snapshot, job):
            if math.isnan(usual_s):
                usual_s = typical_alone_s(snapshot)
            waited = (snapshot.now_s - job.submitted_s) / usual_s
            age = 1.0 + AGEING * max(0.0, waited) * (job.demand - narrowest)
            run_s = snapshot.stages[job.first_stage].typical_s
            keys[row] = run_s * math.sqrt(job.demand * narrowest) / (age * age)


@inlined
def _move_cost(snapshot: Snapshot, job: Row) -> float:
    """The time lost in moving one more slot to the job, as a fraction of its remaining work."""
    return float(snapshot.move_delay_s * job.task_share / job.work)
