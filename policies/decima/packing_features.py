"""What the packing network sees. As in `features`, none has a unit, and most lie near zero.

A resource's *price* is its part of the work that is left, squared, so the scarcest counts most.
No feature of a stage says whether it is ready, since the search ranks later stages with the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from schedd.policies.plans.by_key import sorted_rows
from schedd.policies.plans.sizes import claim
from schedd.sim.compiled import TINY, Floats, Floats32, Row, inlined, kernel
from schedd.sim.snapshot import Snapshot

PACKING_JOB_FEATURES = 10
(
    SIZE,  # its work against the other jobs'
    NARROWNESS,  # its longest path against its work
    PRICED,  # its work at the resources' prices against its work
    AHEAD,  # how many have less work
    BEHIND,
    WORK_AHEAD,  # against its own
    LATENESS,
    DEMAND,
    USED,
    DOUBT,  # in its estimates
) = range(PACKING_JOB_FEATURES)

PACKING_STAGE_FEATURES = 13
(
    CLAIM,  # against the typical one
    CLAIM_SHARE,
    CRITICALITY,  # the longest path through it against its job's
    SLACK,  # in its own tasks, if its job ends after those with less work
    TASK_LENGTH,  # against the typical one
    TASK_OVER_JOB,  # against the time until its job should end
    TASK_OVER_FIRST,  # against the time until any should
    PART_OF_WORK,
    BREADTH,  # the share that its waiting tasks would take, all at once
    PART_STARTED,
    IS_GANG,
    ROOM,  # that is free, in its claims
    PRICE,  # of a task against its share
) = range(PACKING_STAGE_FEATURES)


class _Cluster(NamedTuple):
    prices: Floats
    free: Floats
    """[resource], as shares."""
    log_claim: float
    log_task_s: float
    first_end_s: float


@kernel
def packing_features(snapshot: Snapshot) -> tuple[Floats32, Floats32]:
    """Returns [job, PACKING_JOB_FEATURES] and [stage, PACKING_STAGE_FEATURES]."""
    count = len(snapshot.jobs)
    of_jobs = np.zeros((count, PACKING_JOB_FEATURES), np.float32)
    of_stages = np.zeros((len(snapshot.stages), PACKING_STAGE_FEATURES), np.float32)
    works, starts_s = np.empty(count), np.zeros(len(snapshot.stages))
    mean_log_work, first_end_s = 0.0, math.inf
    for row, job in enumerate(snapshot.jobs):
        works[row] = job.work
        mean_log_work += math.log(job.work) / count
        first_end_s = min(first_end_s, max(job.work, job.path_s))
    prices, free = np.zeros(len(snapshot.capacity)), np.zeros(len(snapshot.capacity))
    log_claim, log_task_s = _survey(snapshot, prices, free)
    cluster = _Cluster(prices, free, log_claim, log_task_s, first_end_s)

    ahead = 0.0
    for rank, row in enumerate(sorted_rows(works)):
        job, out = snapshot.jobs[row], of_jobs[row]
        end_s = max(ahead + job.work, job.path_s)
        _find_starts(snapshot, job, starts_s)
        priced = _describe_stages(snapshot, cluster, job, end_s, starts_s, of_stages)
        out[SIZE] = 0.5 * (math.log(job.work) - mean_log_work)
        out[NARROWNESS] = _log_within(0.3 + job.path_s / job.work, 3.0) - 0.3
        out[PRICED] = _log_within(0.05 + priced / job.work, 3.0) + 0.3
        out[AHEAD] = 2.5 * rank / (rank + 2.0) - 1.0
        behind = count + snapshot.parked - 1 - rank
        out[BEHIND] = 2.5 * behind / (behind + 2.0) - 1.0
        out[WORK_AHEAD] = _log_within(1.0 + ahead / job.work, 2.5) - 0.6
        age_s = max(0.0, snapshot.now_s - job.submitted_s)
        out[LATENESS] = 0.7 * _log_within(1.0 + age_s / job.alone_s, 4.0) - 0.7
        out[DEMAND] = math.sqrt(min(4.0, job.demand)) - 1.0
        out[USED] = 2.0 * math.sqrt(min(1.0, job.used)) - 0.7
        out[DOUBT] = 2.0 * job.spread - 0.5
        ahead += job.work
    return of_jobs, of_stages


@inlined
def _survey(snapshot: Snapshot, prices: Floats, free: Floats) -> tuple[float, float]:
    """Returns the logarithms of the typical claim and task, as means over the work."""
    claims = lengths_s = work = TINY * TINY
    for row, stage in enumerate(snapshot.stages):
        work += stage.work
        claims, lengths_s = (
            claims + stage.work * claim(stage),
            lengths_s + stage.work * stage.task_s,
        )
        for resource, total in enumerate(snapshot.capacity):
            share = snapshot.demands[row, resource] / total if total > 0 else 0.0
            prices[resource] += share * stage.work / stage.task_share
            free[resource] -= share * stage.running
    squares = TINY * TINY
    for price in prices:
        squares += price * price
    for resource, price in enumerate(prices):
        prices[resource], free[resource] = price * price / squares, 1.0 + free[resource]
    return math.log(claims / work), math.log(lengths_s / work)


@inlined
def _find_starts(snapshot: Snapshot, job: Row, starts_s: Floats) -> None:
    """The earliest, with the cluster to each stage."""
    for row in range(job.first_stage, job.first_stage + job.stage_count):
        stage = snapshot.stages[row]
        first_edge = job.first_edge + stage.first_parent
        for place in snapshot.parents[first_edge : first_edge + stage.parent_count]:
            parent = snapshot.stages[job.first_stage + place]
            waits = parent.tasks > parent.running + parent.finished
            span_s = max(parent.work, parent.task_s if waits else parent.running_left_s)
            starts_s[row] = max(starts_s[row], starts_s[job.first_stage + place] + span_s)


@inlined
def _describe_stages(
    snapshot: Snapshot,
    cluster: _Cluster,
    job: Row,
    end_s: float,
    starts_s: Floats,
    of_stages: Floats32,
) -> float:
    """Returns the job's work at the resources' prices."""
    priced = 0.0
    for row in range(job.first_stage, job.first_stage + job.stage_count):
        stage, out = snapshot.stages[row], of_stages[row]
        if stage.finished == stage.tasks:
            continue
        price, room = 0.0, math.inf
        for resource, total in enumerate(snapshot.capacity):
            if total > 0 and snapshot.demands[row, resource] > 0:
                share = snapshot.demands[row, resource] / total
                price += cluster.prices[resource] * share / stage.task_share
                room = min(room, max(0.0, cluster.free[resource]) / share)
        room *= stage.task_share / claim(stage)
        priced += price * stage.work

        task_s, through_s = stage.task_s + TINY, starts_s[row] + stage.path_s
        waiting = stage.tasks - stage.running - stage.finished
        out[CLAIM] = max(-2.0, min(2.0, 0.7 * (math.log(claim(stage)) - cluster.log_claim) + 0.3))
        out[CLAIM_SHARE] = 3.0 * math.sqrt(min(1.0, claim(stage))) - 1.0
        out[CRITICALITY] = 3.0 * min(1.0, through_s / (job.path_s + TINY)) - 2.3
        out[SLACK] = 0.7 * _log_within(1.0 + max(0.0, end_s - through_s) / task_s, 4.0) - 1.0
        out[TASK_LENGTH] = max(-2.0, min(2.0, 0.6 * (math.log(task_s) - cluster.log_task_s) + 0.4))
        out[TASK_OVER_JOB] = 3.0 * math.sqrt(min(1.0, task_s / end_s)) - 1.2
        out[TASK_OVER_FIRST] = 3.0 * task_s / (task_s + cluster.first_end_s) - 1.0
        out[PART_OF_WORK] = 2.0 * math.sqrt(stage.work / job.work) - 1.0
        out[BREADTH] = 1.5 * math.sqrt(min(3.0, waiting * stage.task_share)) - 1.0
        out[PART_STARTED] = 2.0 * (1.0 - waiting / stage.tasks) - 0.3
        out[IS_GANG] = stage.gang > 1
        out[ROOM] = 3.0 * min(room, 20.0) / (min(room, 20.0) + 1.5) - 1.0
        out[PRICE] = 2.0 * price - 1.3
    return priced


@inlined
def _log_within(value: float, most: float) -> float:
    return min(most, math.log(value))
