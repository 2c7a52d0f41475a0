"""Turns a plan, which speaks of a snapshot's rows, into the list that the follower walks."""

import math

import numpy as np

from schedd.sim.compiled import Indices, Row, inlined, kernel
from schedd.sim.compiler.intrinsics import borrowed
from schedd.sim.engine.fit import add
from schedd.sim.engine.world import NO_NODE, World
from schedd.sim.plan import UNLIMITED, Plan
from schedd.sim.snapshot import Snapshot


@kernel
def adopt(world: World, snapshot: Snapshot, plan: Plan) -> None:
    """Replace the standing plan with one made from `snapshot`, the last that was observed."""
    (snapshot, plan), clock = borrowed((snapshot, plan)), world.clock[0]
    if len(plan.entries) + len(snapshot.stages) > len(world.entries):
        raise ValueError("the plan has more entries than the workload has stages")
    clock.replan_at_s, clock.needs_plan = plan.replan_at_s, False

    live_row = np.empty(len(snapshot.stages), np.int64)
    for row, seen in enumerate(snapshot.jobs):
        job = world.jobs[row]
        if math.isnan(world.outcomes[job.serial].estimated_s):
            world.outcomes[job.serial].estimated_s = _estimated_s(snapshot, seen)
        job.last_entry, job.unplanned_ends = -1, 0
        job.tier, job.hard_limit = plan.limits[row].tier, plan.limits[row].hard
        job.urgent, job.uses_headroom = plan.limits[row].urgent, plan.limits[row].uses_headroom
        job.soft_limit = min(plan.limits[row].soft, job.hard_limit)
        for stage in range(job.first_stage, job.first_stage + job.stage_count):
            live = world.stages[stage]
            live.listed = False
            if live.shown_at >= 0:
                live_row[seen.first_stage + live.shown_at] = stage
                shown = snapshot.stages[seen.first_stage + live.shown_at]
                live.task_s, live.path_s = shown.task_s, shown.path_s
    _list_entries(world, plan, live_row)
    _load_bounds(world, plan)
    note_bounds(world)


@inlined
def _load_bounds(world: World, plan: Plan) -> None:
    for pool in range(len(world.pools)):
        world.headroom[pool] = plan.headroom[pool]
        for queue in range(len(world.queues)):
            world.queue_shares[queue, pool] = plan.queue_shares[queue, pool]
            world.queue_maximums[queue, pool] = plan.queue_maximums[queue, pool]


@inlined
def note_bounds(world: World) -> None:
    """Which kinds there are, so that the follower can skip the rest."""
    clock = world.clock[0]
    clock.has_queue_shares = clock.has_maximums = clock.has_headroom = False
    for pool in range(len(world.pools)):
        clock.has_headroom |= world.headroom[pool] > 0
        for queue in range(len(world.queues)):
            clock.has_queue_shares |= world.queue_shares[queue, pool] < math.inf
            clock.has_maximums |= world.queue_maximums[queue, pool] < math.inf
    if clock.has_headroom:
        _count_plain_use(world)


@inlined
def _count_plain_use(world: World) -> None:
    for pool in range(len(world.pools)):
        for resource in range(len(world.capacity)):
            world.plain_use[pool, resource] = 0.0
    for event in world.events[: world.clock[0].events]:
        stage = world.stages[event.stage]
        if event.node != NO_NODE and not world.jobs[stage.job].uses_headroom:
            pool = world.packed.node_pools[event.node]
            add(world.plain_use[pool], world.packed.demands[stage.spec], 1.0)


@inlined
def _estimated_s(snapshot: Snapshot, job: Row) -> float:
    work_s: float = job.unseen_s
    for stage in snapshot.stages[job.first_stage : job.first_stage + job.stage_count]:
        work_s += stage.tasks * stage.task_s
    return work_s


@inlined
def _list_entries(world: World, plan: Plan, live_row: Indices) -> None:
    """Copy the plan's entries, and give each stage that it leaves out its job's rank."""
    for rank in range(len(plan.order)):
        world.jobs[plan.order[rank]].rank = rank
    for index in range(len(plan.entries)):
        stage = world.stages[live_row[plan.entries[index].stage]]
        stage.listed = True
        world.jobs[stage.job].last_entry = index

    world.clock[0].entries = next_rank = 0
    for index in range(len(plan.entries)):
        planned = plan.entries[index]
        job = world.jobs[world.stages[live_row[planned.stage]].job]
        _list_jobs_without_entries(world, plan.order[next_rank : job.rank])
        next_rank = max(next_rank, job.rank)
        entry = _append(world, live_row[planned.stage])
        entry.tasks = planned.tasks
        entry.not_before_s, entry.reserved_at_s = planned.not_before_s, planned.reserved_at_s
        if job.last_entry == index:
            _list_stages_left_out(world, job)
    _list_jobs_without_entries(world, plan.order[next_rank:])


@inlined
def _list_jobs_without_entries(world: World, jobs: Indices) -> None:
    for row in jobs:
        if world.jobs[row].last_entry < 0:
            _list_stages_left_out(world, world.jobs[row])


@inlined
def _list_stages_left_out(world: World, job: Row) -> None:
    for row in range(job.first_stage, job.first_stage + job.stage_count):
        stage = world.stages[row]
        if not stage.listed and stage.parents_left == 0 and (stage.ready > 0 or stage.peak == 0):
            _append(world, row)


@inlined
def _append(world: World, stage: int) -> Row:
    return _insert(world, world.clock[0].entries, stage)


@inlined
def list_by_path(world: World, row: int) -> bool:
    """Put a stage among its job's entries, longest path first. False if the job has none."""
    stage, place = world.stages[row], -1
    for index in range(world.clock[0].entries):
        other = world.stages[world.entries[index].stage]
        if other.job == stage.job:
            place = index + (other.path_s >= stage.path_s)
            if place == index:
                break
    if place >= 0:
        _insert(world, place, row)
    return place >= 0


@inlined
def _insert(world: World, place: int, stage: int) -> Row:
    clock = world.clock[0]
    for index in range(clock.entries, place, -1):
        world.entries[index] = world.entries[index - 1]
    clock.entries += 1
    entry = world.entries[place]
    entry.stage, entry.tasks = stage, UNLIMITED
    entry.tier = world.jobs[world.stages[stage].job].tier
    entry.not_before_s, entry.reserved_at_s = -math.inf, math.inf
    return entry
