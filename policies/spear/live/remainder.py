"""What is left of a snapshot's foremost jobs, packed for the engine, whose clock starts now."""

import math
from typing import NamedTuple

import numpy as np

from schedd.policies.defaults import MOST_SEARCHED_TASKS
from schedd.sim.compiled import (
    COUNT,
    FLAG,
    KEY,
    REAL,
    Floats,
    Indices,
    Row,
    Table,
    columns,
    inlined,
    kernel,
)
from schedd.sim.engine.node_table import NODE_CHANGE
from schedd.sim.engine.packed import ARRIVAL, CELL, DAG, STAGE_SPEC, PackedWorkload
from schedd.sim.keys import lognormal, mix, normal
from schedd.sim.occupancy import PLACED_TASK, Occupancy
from schedd.sim.plan import Plan
from schedd.sim.snapshot import Snapshot

MOST_JOBS, MOST_STAGES = 12, 400
"""Jobs further back wait for long enough that today's plan for them would not last."""
MOST_UNSEEN_TASKS = 64
USUAL_SIGMA, USUAL_SIGMA_WORTH = 0.25, 4.0
"""How a stage's tasks are taken to vary, and how many finished tasks that guess is worth."""
MOST_SIGMA = 2.0
UNSEEN = UNKNOWN_NODE = -1

SEARCHED_JOB = columns(
    row=COUNT,  # of the snapshot
    is_whole=FLAG,  # else only its running tasks are here, and its end costs nothing
    tier=COUNT,
    urgent=FLAG,
    uses_headroom=FLAG,
    spread=REAL,
    due_s=REAL,
)
SEARCHED_STAGE = columns(
    id=KEY,  # the same from one snapshot to the next
    row=COUNT,  # of the snapshot, or UNSEEN
    job=COUNT,
    running=COUNT,
    drawn=COUNT,  # of those, how many have their time left in the present draw
    ready=COUNT,
    task_share=REAL,
    path_s=REAL,
    span_s=REAL,  # its own part of that
)


class Remainder(NamedTuple):
    packed: PackedWorkload
    """Its samples are [draw, task], and a stage's running tasks come first."""
    jobs: Table
    """[job] of SEARCHED_JOB"""
    stages: Table
    """[stage] of SEARCHED_STAGE"""
    running: Table
    """[task] of PLACED_TASK, by these stages and this clock."""


@kernel
def foremost_jobs(snapshot: Snapshot, order: Indices) -> Indices:
    """None if even the first, or all that is running, is too large to search."""
    rows, count, stages, tasks = order[:MOST_JOBS].copy(), 0, 0, 0
    for stage in snapshot.stages:
        stages, tasks = stages + (stage.running > 0), tasks + stage.running
    for row in order[:MOST_JOBS]:
        job = snapshot.jobs[row]
        for stage in snapshot.stages[job.first_stage : job.first_stage + job.stage_count]:
            stages += not stage.is_done and not stage.running
            tasks += stage.tasks - stage.running - stage.finished
        if stages > MOST_STAGES or tasks > MOST_SEARCHED_TASKS:
            break
        if not job.blocked and job.ready + job.running and len(snapshot.capacity):
            rows[count], count = row, count + 1
    return rows[:count]


@kernel
def remainder_of(
    snapshot: Snapshot,
    occupancy: Occupancy,
    promises: Plan,
    foremost: Indices,
    draws: int,
    seed: int,
) -> Remainder:
    """`promises` is a guarded plan."""
    is_whole = np.zeros(len(snapshot.jobs), np.bool_)
    for row in foremost:
        is_whole[row] = True
    most, resources = MOST_STAGES + 2 * MOST_JOBS, len(snapshot.capacity)
    jobs, stages = np.zeros(most, SEARCHED_JOB), np.zeros(most, SEARCHED_STAGE)
    specs: Table = np.zeros(most, STAGE_SPEC)
    arrivals, dags = np.zeros(most, ARRIVAL), np.zeros(most, DAG)
    demands = np.zeros((most, resources))
    places = np.empty(len(snapshot.stages), np.int64)

    job_count = count = 0
    for row, seen in enumerate(snapshot.jobs):
        if is_whole[row] or seen.running:
            job, dag, limit = jobs[job_count], dags[job_count], promises.limits[row]
            job.row, job.is_whole, job.spread = row, is_whole[row], seen.spread
            job.tier, job.urgent, job.uses_headroom = limit.tier, limit.urgent, limit.uses_headroom
            job.due_s = seen.due_s - snapshot.now_s
            arrival = arrivals[job_count]
            arrival.dag, arrival.queue, arrival.parallelism = (
                job_count,
                seen.queue,
                seen.parallelism,
            )
            dag.first_stage = count
            count = _add_stages(snapshot, job, job_count, count, places, stages, specs, demands)
            dag.stage_count, job_count = count - dag.first_stage, job_count + 1

    jobs, stages, specs, demands = jobs[:job_count], stages[:count], specs[:count], demands[:count]
    children = np.empty(len(snapshot.parents) + count, np.int64)
    _link(snapshot, jobs, dags, stages, places, specs, children)
    least_demand, task_count, running_count = demands[0].copy(), 0, 0
    for index, spec in enumerate(specs):
        spec.first_recorded, task_count = task_count, task_count + spec.tasks
        running_count += stages[index].running
        dags[stages[index].job].tasks += spec.tasks
        for resource in range(resources):
            least_demand[resource] = min(least_demand[resource], demands[index, resource])

    packed = PackedWorkload(
        arrivals[:job_count],
        dags[:job_count],
        specs,
        demands,
        children[:0],
        children,
        least_demand,
        np.zeros(0, CELL),
        np.empty(draws * task_count),
        snapshot.queues,
        snapshot.bounds,
        np.zeros((len(snapshot.queues), len(snapshot.pools), 2, resources)),
        occupancy.nodes,
        occupancy.node_pools,
        snapshot.capacity,
        snapshot.pools,
        np.zeros(0, NODE_CHANGE),
        np.zeros((0, resources)),
        0.0,
        False,
    )
    left = Remainder(packed, jobs, stages, np.empty(running_count, PLACED_TASK))
    _list_running(snapshot, occupancy, left, places, np.zeros(count, np.int64))
    for draw in range(draws):
        samples = packed.samples[draw * task_count : (draw + 1) * task_count]
        _draw_durations(left, samples, mix(seed, draw // 2), 1.0 - 2.0 * (draw % 2))
    return left


@inlined
def _add_stages(
    snapshot: Snapshot,
    job: Row,
    number: int,
    count: int,
    places: Indices,
    stages: Table,
    specs: Table,
    demands: Floats,
) -> int:
    """Returns the new count. Unseen work is one more stage, like the job's last."""
    seen_job, sigma = snapshot.jobs[job.row], _sigma(snapshot, snapshot.jobs[job.row])
    end = seen_job.first_stage + seen_job.stage_count
    for row in range(seen_job.first_stage, end + (job.is_whole and seen_job.unseen_s > 0)):
        seen, stage, spec = snapshot.stages[min(row, end - 1)], stages[count], specs[count]
        if row < end:
            places[row] = -1
            spec.tasks = seen.tasks - seen.finished if job.is_whole else seen.running
            if not spec.tasks:
                continue
            places[row], spec.estimate_s, spec.gang = count, seen.task_s, seen.gang - seen.finished
            stage.row, stage.running, stage.path_s = row, seen.running, seen.path_s
            waits = seen.tasks > seen.running + seen.finished
            stage.span_s = max(seen.work, seen.task_s if waits else seen.running_left_s)
            stage.ready = seen.startable if job.is_whole else 0
        else:
            spec.tasks = max(1, min(MOST_UNSEEN_TASKS, seen_job.unseen_s / (seen.task_s + 1e-9)))
            spec.estimate_s, stage.row = seen_job.unseen_s / spec.tasks, UNSEEN
        stage.id = mix(seen_job.serial, row - seen_job.first_stage)
        stage.job, stage.task_share = number, seen.task_share
        spec.barred, spec.limit_s, spec.sigma = seen.barred, math.inf, sigma
        for resource in range(demands.shape[1]):
            demands[count, resource] = snapshot.demands[min(row, end - 1), resource]
        count += 1
    return count


@inlined
def _sigma(snapshot: Snapshot, job: Row) -> float:
    variance, worth = USUAL_SIGMA**2 * USUAL_SIGMA_WORTH, USUAL_SIGMA_WORTH
    for stage in snapshot.stages[job.first_stage : job.first_stage + job.stage_count]:
        if stage.finished > 1 and stage.finished_work_s > 0:
            squared = stage.finished * stage.finished_work_squares / stage.finished_work_s**2
            variance += stage.finished * math.log(max(1.0, squared))
            worth += stage.finished - 1
    return min(MOST_SIGMA, math.sqrt(variance / worth))


@inlined
def _link(
    snapshot: Snapshot,
    jobs: Table,
    dags: Table,
    stages: Table,
    places: Indices,
    specs: Table,
    children: Indices,
) -> None:
    """It counts each stage's children, and then lists them."""
    for is_listing in (False, True):
        for index, stage in enumerate(stages):
            job, first = snapshot.jobs[jobs[stage.job].row], dags[stage.job].first_stage
            seen = snapshot.stages[stage.row]
            count = (
                index - first if stage.row == UNSEEN else seen.parent_count * (not stage.running)
            )
            for edge in range(count):
                parent = first + edge
                if stage.row != UNSEEN:
                    place = snapshot.parents[job.first_edge + seen.first_parent + edge]
                    parent = places[job.first_stage + place]
                if parent >= 0:
                    spec = specs[parent]
                    if is_listing:
                        children[spec.first_child + spec.child_count] = index - first
                        specs[index].parent_count += 1
                    spec.child_count += 1
        edges = 0
        for spec in specs[: 0 if is_listing else len(specs)]:
            spec.first_child, edges, spec.child_count = edges, edges + spec.child_count, 0


@inlined
def _list_running(
    snapshot: Snapshot, occupancy: Occupancy, left: Remainder, places: Indices, listed: Indices
) -> None:
    """Those whose nodes are known come first."""
    count = 0
    for placed in occupancy.tasks:
        seen, index = snapshot.stages[placed.stage], places[placed.stage]
        if seen.running and listed[index] < seen.running:
            task, listed[index], count = left.running[count], listed[index] + 1, count + 1
            task.stage, task.node = index, placed.node
            task.started_s = min(0.0, placed.started_s - snapshot.now_s)
    for index, stage in enumerate(left.stages):
        for _ in range(listed[index], stage.running):
            task, count = left.running[count], count + 1
            task.stage, task.node = index, UNKNOWN_NODE
            task.started_s = min(0.0, snapshot.stages[stage.row].running_since_s - snapshot.now_s)


@inlined
def _draw_durations(left: Remainder, samples: Floats, key: int, sign: float) -> None:
    """Draws come in pairs of opposite luck, whose mean is steadier than that of two at random."""
    for index, spec in enumerate(left.packed.stages):
        number = left.stages[index].job
        spread, sigma = left.jobs[number].spread, spec.sigma
        # The estimator's range is for the job's whole work. Its stages err partly each by itself.
        error = 0.7 * (normal(mix(key, -1 - number)) + normal(mix(key, index)))
        spec.duration_s = spec.estimate_s * math.exp(spread * (sign * error - 0.5 * spread))
        for task in range(spec.first_recorded, spec.first_recorded + spec.tasks):
            luck = sign * normal(mix(key, len(left.stages) + task))
            samples[task] = spec.duration_s * math.exp(sigma * (luck - 0.5 * sigma))
        left.stages[index].drawn = 0

    for task in left.running:
        spec, stage = left.packed.stages[task.stage], left.stages[task.stage]
        row, stage.drawn = spec.first_recorded + stage.drawn, stage.drawn + 1
        for attempt in range(4):
            if samples[row] <= -task.started_s:
                samples[row] = spec.duration_s * lognormal(mix(mix(key, row), attempt), spec.sigma)
        samples[row] = abs(samples[row] + task.started_s) + 1e-9
