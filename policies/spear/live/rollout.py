"""Runs a plan in a copy of the engine, with no further planning, and says what it costs."""

import math
from typing import NamedTuple

import numpy as np

from schedd.policies.spear.live.remainder import UNKNOWN_NODE, Remainder
from schedd.sim.compiled import COUNT, FLAG, Floats, Table, columns, constants, inlined, kernel
from schedd.sim.engine import Knowledge, World, new_world
from schedd.sim.engine.fit import NO_POOLS, choose_node, tasks_that_fit
from schedd.sim.engine.follower import ABOVE_ALL_TIERS, follow
from schedd.sim.engine.lifecycle import launch_task
from schedd.sim.engine.load_plan import note_bounds
from schedd.sim.engine.loop import move_to, next_change_s
from schedd.sim.engine.world import EVENT
from schedd.sim.plan import SOONEST, UNLIMITED, Plan

LATENESS = 4.0
"""What a second past a deadline or target adds to the cost, in seconds of JCT."""

_ONE, _ANY_TIER = constants(1, ABOVE_ALL_TIERS)

STEP = columns(
    stage=COUNT,  # a row of the remainder
    tasks=COUNT,  # launch at most this many before some stage ends
    reserves=FLAG,
)
"""A plan, to the search, is a step for each unfinished stage, first served first."""

SEEN = columns(at_once=COUNT, before_an_end=COUNT, reserved=FLAG)
"""How many of a stage's tasks a rollout launched, and whether it had a node reserved at first."""


class Bench(NamedTuple):
    """One search's copy of the engine, and what its last rollout left."""

    world: World
    left: Remainder
    stretches: Floats
    """[job]: how many times longer than its work and path say a job is expected to take."""
    seen: Table
    """[stage] of SEEN"""
    ends_s: Floats
    """[job]"""
    works: Floats
    """[job]: scratch."""


def new_bench(left: Remainder, promises: Plan, stretches: Floats) -> Bench:
    with np.errstate(all="ignore"):
        world = new_world(left.packed, Knowledge.DECLARED, 0)
    # A client may say that more runs than fits.
    world = world._replace(events=np.zeros(left.packed.dags["tasks"].sum() + 1, EVENT))
    world.queue_shares[:], world.queue_maximums[:] = promises.queue_shares, promises.queue_maximums
    world.headroom[:] = promises.headroom
    ends_s, works = np.zeros((2, len(left.jobs)))
    return Bench(world, left, stretches, np.zeros(len(left.stages), SEEN), ends_s, works)


@kernel
def roll_out(bench: Bench, steps: Table, horizon_s: float, first_draw: int, costs: Floats) -> int:
    """Fills in a cost for each draw from the first on. Returns how many tasks were launched."""
    launched = 0
    for index in range(len(costs)):
        _restart(bench.world, bench.left, first_draw + index)
        _load(bench.world, bench.left, steps)
        costs[index] = _cost(bench) if _run(bench, horizon_s) else math.inf
        launched += bench.world.clock[0].launched
    return launched


@inlined
def _restart(world: World, left: Remainder, draw: int) -> None:
    clock, packed = world.clock[0], world.packed
    clock.arrived = clock.launched = clock.jobs = clock.stages = clock.events = clock.entries = 0
    for resource in range(len(world.capacity)):
        for node in range(len(world.nodes)):
            world.free[node, resource] = world.nodes[node, resource]
        for pool in range(len(world.pools)):
            for queue in range(len(world.queues)):
                world.queue_use[queue, pool, resource] = 0.0
    task_count = 0
    for spec in packed.stages:
        task_count += spec.tasks
    moved_by = draw * task_count - packed.stages[0].first_recorded
    for spec in packed.stages:
        spec.first_recorded += moved_by

    move_to(world, 0.0)
    for task in left.running:
        stage, node, demand = world.stages[task.stage], task.node, packed.demands[task.stage]
        if node == UNKNOWN_NODE:
            barred = packed.stages[task.stage].barred
            fits = tasks_that_fit(world, world.free, demand, barred, NO_POOLS, _ONE)
            node = choose_node(world, demand, stage.hint_s, barred, NO_POOLS) if fits else 0
        stage.task_s = stage.hint_s + task.started_s  # So that its expected end is right.
        launch_task(world, task.stage, node, _ANY_TIER)
        stage.task_s = stage.hint_s


@inlined
def _load(world: World, left: Remainder, steps: Table) -> None:
    clock = world.clock[0]
    for row, job in enumerate(left.jobs):
        live = world.jobs[row]
        live.soft_limit = live.hard_limit = UNLIMITED
        live.tier, live.urgent, live.uses_headroom = job.tier, job.urgent, job.uses_headroom
        live.unplanned_ends, world.outcomes[row].end_s = 0, math.inf
    for index, step in enumerate(steps):
        entry = world.entries[index]
        entry.stage, entry.tasks, entry.not_before_s = step.stage, step.tasks, -math.inf
        entry.tier = left.jobs[left.stages[step.stage].job].tier
        entry.reserved_at_s = SOONEST if step.reserves else math.inf
    clock.entries = len(steps)
    note_bounds(world)


@inlined
def _run(bench: Bench, horizon_s: float) -> bool:
    """False if the plan holds work back while nothing runs."""
    world, clock = bench.world, bench.world.clock[0]
    is_first_pass = is_holding = True
    while True:
        follow(world)
        if is_holding:
            _note_launches(bench, is_first_pass)
        is_first_pass, next_s = False, next_change_s(world)
        if not next_s < horizon_s:
            clock.now_s = min(horizon_s, next_s) if next_s < math.inf else clock.now_s
            return not (is_holding and next_s == math.inf)
        move_to(world, next_s)
        if is_holding and clock.needs_plan:
            is_holding = False
            for entry in world.entries[: clock.entries]:
                entry.tasks = UNLIMITED


@inlined
def _note_launches(bench: Bench, is_first_pass: bool) -> None:
    world = bench.world
    for entry in world.entries[: world.clock[0].entries]:
        stage, seen = world.stages[entry.stage], bench.seen[entry.stage]
        seen.before_an_end = stage.running + stage.finished - bench.left.stages[entry.stage].running
        if is_first_pass:
            seen.at_once = seen.before_an_end
            seen.reserved = entry.reserved_in == world.clock[0].passes


@inlined
def _cost(bench: Bench) -> float:
    """The sum of the jobs' ends. Those past the horizon go by the work ahead of them."""
    world, left, works, now_s = bench.world, bench.left, bench.works, bench.world.clock[0].now_s
    for row in range(len(left.jobs)):
        works[row] = bench.ends_s[row] = 0.0
    for event in world.events[: world.clock[0].events]:
        stage = left.stages[event.stage]
        works[stage.job] += stage.task_share * (event.time_s - now_s)
        after_s = stage.path_s - stage.span_s + event.time_s - now_s
        bench.ends_s[stage.job] = max(bench.ends_s[stage.job], after_s)
    for row, stage in enumerate(left.stages):
        live = world.stages[row]
        waiting = world.packed.stages[row].tasks - live.running - live.finished
        if waiting:
            work = waiting * stage.task_share * live.task_s
            works[stage.job] += work
            after_s = stage.path_s - stage.span_s + max(work, live.task_s)
            bench.ends_s[stage.job] = max(bench.ends_s[stage.job], after_s)

    cost = 0.0
    for row, job in enumerate(left.jobs):
        end_s = world.outcomes[row].end_s
        if end_s == math.inf:
            ahead = 0.0
            for other, work in enumerate(works):
                ahead += work if work < works[row] or (work == works[row] and other <= row) else 0.0
            end_s = now_s + bench.stretches[row] * max(ahead, bench.ends_s[row])
        bench.ends_s[row] = end_s
        if job.is_whole:
            cost += end_s + LATENESS * max(0.0, end_s - job.due_s)
    return cost
