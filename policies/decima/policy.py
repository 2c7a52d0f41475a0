"""From the networks' outputs to a plan."""

import math

import numpy as np

from schedd.policies.decima.architecture import BORROW, GROW, KEEP, KEY, PACKING_START, RESERVES
from schedd.policies.decima.features import width_is_free
from schedd.policies.decima.network import forward, packing_forward
from schedd.policies.estimation.batch_jobs import wide_batch_job_waits
from schedd.policies.plans.by_key import as_limit, plan_by_stage, replanned_by
from schedd.policies.plans.reservation import reserve_for_first_blocked
from schedd.policies.plans.sizes import claim_range, may_reserve_node
from schedd.policies.rules.srpt import plan_by_work
from schedd.policies.safety.idle_bound import PATIENCE_IN_MOVES, least_hard_limit
from schedd.sim.compiled import TINY, Floats32, Row, inlined, kernel, subkernel
from schedd.sim.plan import SOONEST, Plan
from schedd.sim.snapshot import Snapshot


@subkernel
def decima(snapshot: Snapshot, parameters: Floats32) -> Plan:
    has_packing = len(parameters) > PACKING_START
    backfills = wide_batch_job_waits(snapshot)
    if has_packing and not backfills and is_packing(snapshot):
        return _packing_plan(snapshot, parameters[PACKING_START:])

    outputs, stage_keys = forward(snapshot, parameters)
    by_rule = backfills and has_packing  # The rule does better on batch jobs.
    job_keys = np.empty(len(outputs))
    for row, job in enumerate(snapshot.jobs):
        job_keys[row] = job.work if by_rule else outputs[row, KEY]
    if by_rule:
        plan = plan_by_work(snapshot, job_keys, 0.0)
    else:
        plan = plan_by_stage(snapshot, job_keys, stage_keys)
        if backfills:
            reserve_for_first_blocked(snapshot, plan.entries)

    replan_at_s = math.inf
    for row, job in enumerate(snapshot.jobs):
        limit = plan.limits[row]
        if not width_is_free(snapshot, job):
            _set_limits(snapshot, job, outputs[row], limit)
        if limit.hard < job.running + job.ready:
            # Its ready stages should have ended by then. If not, the estimates were wrong.
            replan_at_s = snapshot.now_s + max(1e-3, PATIENCE_IN_MOVES * snapshot.move_delay_s)
    return replanned_by(plan, replan_at_s)


@kernel
def is_packing(snapshot: Snapshot) -> bool:
    """Whether the choice is among tasks of mixed sizes, and not of widths."""
    for job in snapshot.jobs:
        if not width_is_free(snapshot, job):
            return False
    least, greatest = claim_range(snapshot)
    return greatest > least + TINY


@subkernel
def _packing_plan(snapshot: Snapshot, parameters: Floats32) -> Plan:
    scored = packing_forward(snapshot, parameters, np.bool_(False))
    plan = plan_by_stage(snapshot, scored.job_keys, scored.stage_keys)
    least = claim_range(snapshot)[0]
    for entry in plan.entries:
        wanted = scored.stage_outputs[entry.stage, RESERVES] > 0
        if wanted and may_reserve_node(snapshot.stages[entry.stage], least):
            entry.reserved_at_s = SOONEST
    return plan


@inlined
def _set_limits(snapshot: Snapshot, job: Row, outputs: Floats32, limit: Row) -> None:
    grow, keep, borrow = math.exp(outputs[GROW]), math.exp(outputs[KEEP]), math.exp(outputs[BORROW])
    least = (least_hard_limit(snapshot, job) + 0.5) * job.task_share  # The half rounds it up.
    hard = max(borrow, job.held, least)
    soft = min(hard, max(grow, min(job.held, keep)))
    if soft < 1.0:
        limit.soft = as_limit(soft / job.task_share)
    if hard < 1.0:
        limit.hard = as_limit(hard / job.task_share)
