"""Carries a plan out: the simulator's counterpart of the Spark plugin and the Kubernetes loop."""

import math

from schedd.sim.compiled import Floats, Row, inlined
from schedd.sim.engine.capacity import fits_when_idle, starting_together
from schedd.sim.engine.fit import add, choose_node, is_full, tasks_that_fit
from schedd.sim.engine.lifecycle import launch_task
from schedd.sim.engine.reservation import reserve
from schedd.sim.engine.slots import kept_by_all
from schedd.sim.engine.world import NO_TIER, World
from schedd.sim.plan import SOONEST

UNDER_SOFT_LIMIT, UNDER_HARD_LIMIT, PAST_QUEUE_SHARE = range(3)
SHARE_SLACK = 1e-6
ABOVE_ALL_TIERS = -1


@inlined
def follow(world: World) -> None:
    """Launch all that the standing plan allows."""
    clock = world.clock[0]
    clock.reserved_pools, clock.held_by_headroom, clock.wake_at_s = 0, 0, math.inf
    for queue in range(len(world.queues) if clock.has_maximums else 0):
        world.held_by_maximum[queue] = 0
    clock.kept_from_tier = NO_TIER
    clock.passes += 1
    walks = PAST_QUEUE_SHARE + clock.has_queue_shares
    tier_start = clock.entries if is_full(world) else 0
    while tier_start < clock.entries:
        tier, index = world.entries[tier_start].tier, tier_start
        is_limited = False
        for walk in range(walks):
            if walk == UNDER_HARD_LIMIT and not is_limited:
                continue
            index = tier_start
            while index < clock.entries and world.entries[index].tier == tier:
                entry, index = world.entries[index], index + 1
                stage = world.stages[entry.stage]
                job = world.jobs[stage.job]
                limit = job.soft_limit if walk == UNDER_SOFT_LIMIT else job.hard_limit
                if stage.ready and entry.not_before_s > clock.now_s:
                    clock.wake_at_s = min(clock.wake_at_s, entry.not_before_s)
                elif (stage.ready > 0) & (job.running < limit) and entry.reserved_in < clock.passes:
                    launched = clock.launched
                    _serve(world, entry, walk, limit)
                    if launched != clock.launched and is_full(world):
                        return
                is_limited |= job.running >= limit
        tier_start = index


@inlined
def _serve(world: World, entry: Row, walk: int, limit: int) -> None:
    clock, packed = world.clock[0], world.packed
    stage = world.stages[entry.stage]
    job = world.jobs[stage.job]
    demand = packed.demands[stage.spec]
    every_pool = (1 << len(world.pools)) - 1
    kept = _kept_from(world, entry, stage)
    respects_kept_slots = packed.move_delay_s > 0 and entry.reserved_at_s == math.inf
    tier = job.tier if respects_kept_slots else ABOVE_ALL_TIERS

    while stage.ready > 0 and entry.tasks > 0 and job.running < limit:
        barred = packed.stages[stage.spec].barred
        if walk != PAST_QUEUE_SHARE and clock.has_queue_shares:
            barred |= _pools_at_share(world, job.queue)
        together = starting_together(world, stage)
        if job.running and job.running + together > job.parallelism:
            return
        if (clock.has_maximums or clock.has_headroom) and not job.urgent:
            barred |= _pools_at_cap(world, entry, barred, together)
        if barred == every_pool:
            return
        fits = tasks_that_fit(world, world.free, demand, barred, kept, together) >= together
        if not fits or _all_kept(world, job, tier, together):
            barred |= clock.reserved_pools
            may_reserve = entry.reserved_at_s < math.inf and barred != every_pool
            if may_reserve and fits_when_idle(world, stage, barred):
                reserve(world, demand, barred, together, entry.reserved_at_s)
                if entry.reserved_at_s == SOONEST and not clock.has_queue_shares:
                    entry.reserved_in = clock.passes  # A later walk could only block more pools.
            return
        for _ in range(together):
            node = choose_node(world, demand, stage.task_s, barred, kept)
            launch_task(world, entry.stage, node, tier)
            if kept >> packed.node_pools[node] & 1:
                add(world.spare[node], demand, -1.0)
        entry.tasks -= together
        clock.kept_from_tier = NO_TIER


@inlined
def _kept_from(world: World, entry: Row, stage: Row) -> int:
    """The pools whose reservation binds the entry: not its own, nor one that it ends before."""
    clock, pools = world.clock[0], 0
    for pool in range(len(world.pools) if clock.reserved_pools else 0):
        at_s = world.reserved_at_s[pool]
        if clock.now_s + stage.task_s > at_s and entry.reserved_at_s != at_s:
            pools |= 1 << pool
    return int(pools & clock.reserved_pools)


@inlined
def _pools_at_share(world: World, queue: int) -> int:
    pools = 0
    for pool in range(len(world.pools)):
        share = world.queue_shares[queue, pool] - SHARE_SLACK
        for resource, total in enumerate(world.pools[pool]):
            if total > 0 and world.queue_use[queue, pool, resource] >= share * total:
                pools |= 1 << pool
    return pools


@inlined
def _pools_at_cap(world: World, entry: Row, barred: int, tasks: int) -> int:
    """Those in which the tasks would pass their queue's maximum, or take from the headroom.

    A cap that holds a reservation back holds later entries too, or they would keep it reached.
    """
    clock, stage = world.clock[0], world.stages[entry.stage]
    job, demand = world.jobs[stage.job], world.packed.demands[stage.spec]
    at_maximum = world.held_by_maximum[job.queue] if clock.has_maximums else 0
    at_headroom = 0 if job.uses_headroom else clock.held_by_headroom
    for pool, capacity in enumerate(world.pools):
        use, maximum = world.queue_use[job.queue, pool], world.queue_maximums[job.queue, pool]
        at_maximum |= int(_would_pass(use, demand, tasks, maximum, capacity)) << pool
        if world.headroom[pool] > 0 and not (job.uses_headroom or at_maximum >> pool & 1):
            use, left = world.plain_use[pool], 1.0 - world.headroom[pool]
            at_headroom |= int(_would_pass(use, demand, tasks, left, capacity)) << pool
    if entry.reserved_at_s < math.inf:
        world.held_by_maximum[job.queue] |= at_maximum & ~barred
        clock.held_by_headroom |= at_headroom & ~barred
    return int(at_maximum | at_headroom)


@inlined
def _would_pass(use: Floats, demand: Floats, tasks: int, share: float, capacity: Floats) -> bool:
    """Never if nothing is in use, or a task that is larger than the share could not run at all."""
    is_used = passes = False
    for resource, total in enumerate(capacity):
        is_used |= use[resource] > SHARE_SLACK * total
        wanted = use[resource] + tasks * demand[resource]
        passes |= demand[resource] > 0 and wanted > (share + SHARE_SLACK) * total
    return is_used and passes


@inlined
def _all_kept(world: World, job: Row, tier: int, wanted: int) -> bool:
    """Whether too many of the free slots are kept by jobs that wait at a stage barrier."""
    if tier == ABOVE_ALL_TIERS or not world.packed.slotted or job.warm_slots >= wanted:
        return False
    clock = world.clock[0]
    if world.free[0, 0] - clock.warm_slots >= wanted:
        return False
    if clock.kept_from_tier != tier:
        clock.kept_slots, clock.kept_from_tier = kept_by_all(world.jobs, clock, tier), tier
    return bool(world.free[0, 0] - clock.kept_slots < wanted)
