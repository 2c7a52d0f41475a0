"""Where a task fits.

A task may not use the pools in `barred`, and in those in `kept` only what is `spare`.
"""

import numpy as np

from schedd.sim.compiled import (
    TINY,
    Floats,
    Floats32,
    Indices,
    Table,
    constants,
    inlined,
    subkernel,
)
from schedd.sim.engine.world import NO_NODE, World
from schedd.sim.placer import BY_END, LEAST_LEFT, best_node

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
def choose_node(world: World, demand: Floats, task_s: float, barred: int, kept: int) -> int:
    """The node that the world's placer gives the task. It must fit on some node."""
    if len(world.free) == 1:
        return 0
    room = world.nodes, world.packed.node_pools, world.free, world.spare
    clock = world.clock[0]
    running = world.events[: clock.events], clock.now_s
    return _best_that_fits(world.placer, room, running, demand, task_s, barred, kept)


@inlined
def time_until_empty(events: Table, now_s: float, left_s: Floats) -> None:
    """Fill in [node]. A task that has outlived its estimate is expected to overrun as far again."""
    for node in range(len(left_s)):
        left_s[node] = 0.0
    for event in events:
        if event.node != NO_NODE:
            least_s = LEAST_LEFT * (event.expected_end_s - event.start_s)
            left_s[event.node] = max(left_s[event.node], abs(event.expected_end_s - now_s), least_s)


@subkernel
def _best_that_fits(
    placer: Floats32,
    room: tuple[Floats, Indices, Floats, Floats],
    running: tuple[Table, float],
    demand: Floats,
    task_s: float,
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
    if len(placer) == BY_END:
        left_s = np.empty(len(nodes))
        time_until_empty(running[0], running[1], left_s)
        count = _keep_longest_lasting(fitting[:count], left_s, task_s)
    return best_node(placer, nodes, free, demand, fitting[:count])


@inlined
def _keep_longest_lasting(candidates: Indices, left_s: Floats, task_s: float) -> int:
    """Move to the front, and count, those that would be on anyway for most of the task's time."""
    count, most_s = 0, 0.0
    for node in candidates:
        shared_s = min(left_s[node], task_s)
        if shared_s > most_s:
            count, most_s = 0, shared_s
        if shared_s == most_s:
            candidates[count] = node
            count += 1
    return count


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
