"""The room that a reservation keeps."""

import math

from schedd.sim.compiled import TINY, Floats, Row, inlined
from schedd.sim.engine.fit import NO_POOLS, add, has_room, tasks_that_fit
from schedd.sim.engine.world import NO_NODE, World
from schedd.sim.plan import SOONEST


@inlined
def reserve(world: World, demand: Floats, barred: int, tasks: int, at_s: float) -> None:
    """Set `world.spare` to what will be free at `at_s` once these tasks have their room.

    A pool holds one reservation, so `barred` includes those that have theirs.
    """
    clock, node_pools = world.clock[0], world.packed.node_pools
    late_from_s = -math.inf  # A plan that names a time has allowed for late tasks.
    if at_s == SOONEST:
        late_from_s, at_s = clock.now_s, _soonest_room_s(world, demand, barred, tasks)
    _foresee_room(world, barred, at_s, late_from_s)
    for _ in range(tasks):
        node = _least_short(world, demand, barred)
        add(world.spare[node], demand, -1.0)
        clock.reserved_pools |= 1 << node_pools[node]
        world.reserved_at_s[node_pools[node]] = at_s


@inlined
def _soonest_room_s(world: World, demand: Floats, barred: int, tasks: int) -> float:
    """By bisection over the running tasks' ends. The heap's last is as good as one at random."""
    clock = world.clock[0]
    too_soon_s, soonest_s = -math.inf, math.inf
    for index in range(clock.events - 1, -1, -1):
        event = world.events[index]
        end_s = _expected_end_s(event, clock.now_s)
        if event.node != NO_NODE and too_soon_s < end_s < soonest_s:
            _foresee_room(world, barred, end_s, clock.now_s)
            if tasks_that_fit(world, world.spare, demand, barred, NO_POOLS, tasks) >= tasks:
                soonest_s = end_s
            else:
                too_soon_s = end_s
    return soonest_s


@inlined
def _foresee_room(world: World, barred: int, at_s: float, late_from_s: float) -> None:
    spare, node_pools = world.spare, world.packed.node_pools
    for node in range(len(spare)):
        for resource in range(0 if barred >> node_pools[node] & 1 else spare.shape[1]):
            spare[node, resource] = world.free[node, resource]
    for event in world.events[: world.clock[0].events]:
        in_time = event.node != NO_NODE and _expected_end_s(event, late_from_s) <= at_s + TINY
        if in_time and not barred >> node_pools[event.node] & 1:
            add(spare[event.node], world.packed.demands[world.stages[event.stage].spec], 1.0)


@inlined
def _expected_end_s(event: Row, now_s: float) -> float:
    """A task that is late is expected to be as late again."""
    end_s: float = event.expected_end_s
    return end_s if end_s >= now_s else 2 * now_s - end_s


@inlined
def _least_short(world: World, demand: Floats, barred: int) -> int:
    """Of the nodes that are large enough, the one that comes nearest to having the room."""
    nodes, spare = world.nodes, world.spare
    best, least_short = NO_NODE, math.inf
    for node in range(len(nodes)):
        may_use = not barred >> world.packed.node_pools[node] & 1
        if may_use and has_room(nodes, nodes, node, demand):
            short = 0.0
            for resource in range(len(demand)):
                if demand[resource] > 0:
                    short = max(short, 1.0 - spare[node, resource] / demand[resource])
            if short < least_short:
                best, least_short = node, short
    return best
