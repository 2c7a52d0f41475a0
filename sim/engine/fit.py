"""Where a task fits.

A task may not use the pools in `barred`, and in those in `kept` only what is `spare`.
"""

import numpy as np

from schedd.sim.compiled import TINY, Floats, Floats32, Indices, constants, inlined, subkernel
from schedd.sim.engine.world import World
from schedd.sim.placer import best_node

(NO_POOLS,) = constants(0)


@inlined
def tasks_that_fit(
    world: World, free: Floats, demand: Floats, barred: int, kept: int, wanted: int
) -> int:
    """The count stops once `wanted` do."""
    if world.packed.slotted and not barred | kept:
        return int(free[0, 0] + TINY)
    total = 0
    for node in range(len(free)):
        pool = 1 << world.packed.node_pools[node]
        if not barred & pool:
            total += _fit_on_node(free, world.spare if kept & pool else free, node, demand, wanted)
            if total >= wanted:
                break
    return total


@inlined
def is_full(world: World) -> bool:
    """Whether no node has room for even the smallest task."""
    if world.packed.slotted:
        return bool(world.free[0, 0] < 1)
    for node in range(len(world.free)):
        if has_room(world.free, world.free, node, world.packed.least_demand):
            return False
    return True


@inlined
def choose_node(world: World, demand: Floats, barred: int, kept: int) -> int:
    """The node that the world's placer gives the task. It must fit on some node."""
    if len(world.free) == 1:
        return 0
    room = world.nodes, world.packed.node_pools, world.free, world.spare
    return _best_that_fits(world.placer, room, demand, barred, kept)


@subkernel
def _best_that_fits(
    placer: Floats32,
    room: tuple[Floats, Indices, Floats, Floats],
    demand: Floats,
    barred: int,
    kept: int,
) -> int:
    nodes, node_pools, free, spare = room
    fitting, count = np.empty(len(nodes), np.int64), 0
    for node in range(len(nodes)):
        pool = 1 << node_pools[node]
        fits = not barred & pool and has_room(free, free, node, demand)
        if fits and (not kept & pool or has_room(spare, spare, node, demand)):
            fitting[count] = node
            count += 1
    return best_node(placer, nodes, free, demand, fitting[:count])


@inlined
def add(amounts: Floats, demand: Floats, times: float) -> None:
    amounts[0] += times * demand[0]  # Most often the only one, which then needs no loop.
    for resource in range(1, len(demand)):
        amounts[resource] += times * demand[resource]


@inlined
def _fit_on_node(free: Floats, spare: Floats, node: int, demand: Floats, most: int) -> int:
    if not has_room(free, spare, node, demand):
        return 0
    count = float(most)
    for resource in range(len(demand)):
        if demand[resource] > 0:
            room = min(free[node, resource], spare[node, resource])
            count = min(count, room / demand[resource] + TINY)
    return max(1, int(count))


@inlined
def has_room(free: Floats, spare: Floats, node: int, demand: Floats) -> bool:
    for resource in range(len(demand)):
        room = min(free[node, resource], spare[node, resource])
        if demand[resource] > 0 and room < (1 - TINY) * demand[resource]:
            return False
    return True
