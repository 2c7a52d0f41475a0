"""Builds plans from sort keys. Lower keys go first, and ties go to the older job."""

import math

import numpy as np

from schedd.sim.compiled import Floats, Indices, Table, inlined, subkernel
from schedd.sim.plan import ENTRY, LIMITS, UNLIMITED, Plan
from schedd.sim.snapshot import Snapshot


@subkernel
def plan_by_stage(snapshot: Snapshot, job_keys: Floats, stage_keys: Floats) -> Plan:
    """List the ready stages by their own keys, so that jobs may interleave. No limits are set."""
    ready, keys = np.empty(len(stage_keys), np.int64), np.empty(len(stage_keys))
    count = 0
    for row, stage in enumerate(snapshot.stages):
        if stage.ready:
            ready[count], keys[count] = row, stage_keys[row]
            count += 1

    entries = np.empty(count, ENTRY)
    for index, source in enumerate(sorted_rows(keys[:count])):
        entry = entries[index]
        entry.stage, entry.tasks = ready[source], UNLIMITED
        entry.not_before_s, entry.reserved_at_s = -math.inf, math.inf
    limits: Table = np.empty(len(snapshot.jobs), LIMITS)
    for limit in limits:
        limit.soft = limit.hard = UNLIMITED
        limit.tier = 0
        limit.overdue = limit.urgent = limit.pressed = limit.has_slack = limit.uses_headroom = False
    shares = np.empty((2, len(snapshot.queues), len(snapshot.pools)))
    shares[:] = math.inf
    headroom = np.zeros(len(snapshot.pools))
    return Plan(entries, sorted_rows(job_keys), limits, shares[0], shares[1], headroom, math.inf)


@subkernel
def plan_by_job(snapshot: Snapshot, job_keys: Floats) -> Plan:
    """List one job after another, and within each the stage with the longest path first."""
    stage_keys = np.empty(len(snapshot.stages))
    for row, stage in enumerate(snapshot.stages):
        stage_keys[row] = -stage.path_s
    return plan_job_by_job(snapshot, job_keys, stage_keys)


@subkernel
def plan_job_by_job(snapshot: Snapshot, job_keys: Floats, stage_keys: Floats) -> Plan:
    plan = plan_by_stage(snapshot, job_keys, stage_keys)
    ranks = np.empty(len(job_keys))
    for rank, row in enumerate(plan.order):
        ranks[row] = rank
    return regrouped(snapshot, plan, ranks)


@subkernel
def regrouped(snapshot: Snapshot, plan: Plan, job_keys: Floats) -> Plan:
    """The plan sorted by a key for each job. Jobs with equal keys keep their present order."""
    keys = np.empty(len(plan.entries))
    for index, entry in enumerate(plan.entries):
        keys[index] = job_keys[snapshot.stages[entry.stage].job]
    entries = np.empty(len(plan.entries), ENTRY)
    for index, source in enumerate(sorted_rows(keys)):
        entries[index] = plan.entries[source]

    keys = np.empty(len(plan.order))
    for rank, row in enumerate(plan.order):
        keys[rank] = job_keys[row]
    order = sorted_rows(keys)
    for rank in range(len(order)):
        order[rank] = plan.order[order[rank]]
    return Plan(entries, order, *plan[2:])


@subkernel
def replanned_by(plan: Plan, at_s: float) -> Plan:
    return Plan(*plan[:-1], min(plan.replan_at_s, at_s))


@subkernel
def sorted_rows(keys: Floats) -> Indices:
    return np.argsort(keys, kind="mergesort")


@inlined
def as_limit(tasks: float) -> int:
    """The nearest whole number of tasks, and at least one."""
    return max(1, int(tasks + 0.5)) if tasks < UNLIMITED - 1 else UNLIMITED
