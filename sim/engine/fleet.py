"""An elastic cluster: nodes of one shape that boot, drain before they stop, and run up a bill."""

import math
from typing import NamedTuple

import numpy as np

from schedd.sim.compiled import FLAG, KEY, REAL, Floats, Table, columns, inlined, subkernel
from schedd.sim.engine.capacity import recount_capacity
from schedd.sim.engine.fit import time_until_empty
from schedd.sim.engine.follower import follow
from schedd.sim.engine.loop import move_to, next_change_s
from schedd.sim.engine.world import World
from schedd.sim.placer import BY_END

EMPTY = 1e-6
"""Rounding can leave this much of a node in use once its tasks have ended."""

BILL = columns(
    closed=FLAG,  # every job has ended
    # So far, in node-seconds.
    node_s=REAL,
    busy_s=REAL,
    delay_s=REAL,  # in job-seconds
    booting_s=REAL,
    # At present.
    ready=KEY,
    booting=KEY,
)


class Node(NamedTuple):
    size: Floats
    """[resource]"""
    pooled: bool
    """The nodes make one row of the world. A task may span them, and all pack without gaps."""


class Fleet(NamedTuple):
    node: Node
    boot_s: float
    bill: Table
    """One row of BILL."""
    up_at_s: Floats
    """[node]: when each booting node will be ready, soonest first."""
    waits_s: Floats
    """[job]: how long it has had a task that was ready and had not started."""
    left_s: Floats
    """[node]: room to work out how long each has until it empties."""


def new_fleet(world: World, node: Node, ready: int, boot_s: float) -> Fleet:
    """Shrinks a new world from its largest size to `ready` nodes, at its first arrival."""
    most = round((world.capacity.sum() / node.size.sum()).item())
    world.nodes[:] = world.free[:] = 0.0
    if node.pooled:
        world.nodes[0] = world.free[0] = ready * node.size
    else:
        world.nodes[:ready] = world.free[:ready] = node.size
    world.clock["now_s"] = world.packed.arrivals["arrival_s"][0]
    bill = np.zeros(1, BILL)
    bill["ready"] = ready
    waits_s, left_s = np.zeros(len(world.outcomes)), np.zeros(len(world.nodes))
    return Fleet(node, float(boot_s), bill, np.zeros(most), waits_s, left_s)


@subkernel
def resize_fleet(world: World, fleet: Fleet, nodes: int) -> None:
    """To grow, take back draining nodes, then boot. To shrink, cancel boots, then drain."""
    bill = fleet.bill[0]
    bill.booting = max(0, min(bill.booting, nodes - bill.ready))
    ready = min(nodes - bill.booting, bill.ready + _draining(world, fleet))
    is_new = world.clock[0].arrived == 0  # Its capacity is yet to be counted.
    if ready != bill.ready or is_new:
        _set_ready(world, fleet, ready)
    while bill.ready + bill.booting < nodes:
        fleet.up_at_s[bill.booting] = world.clock[0].now_s + fleet.boot_s
        bill.booting += 1


@subkernel
def advance_until(world: World, fleet: Fleet, until_s: float) -> bool:
    """Follow the standing plan until a new one is due, which is True, or until that time."""
    return _advance_until(world, fleet, until_s)


@subkernel
def occupancy(world: World, node: Node) -> tuple[float, float]:
    """The nodes that run any task, and the nodes' worth that their tasks use."""
    occupied = used = 0.0
    for row in range(len(world.nodes)):
        use = _use(world, node, row)
        occupied, used = occupied + math.ceil(use - EMPTY), used + use
    return occupied, used


@inlined
def _advance_until(world: World, fleet: Fleet, until_s: float) -> bool:
    clock, bill = world.clock[0], fleet.bill[0]
    while not clock.needs_plan:
        follow(world)
        bill.closed = clock.jobs == 0 and clock.arrived == len(world.packed.arrivals)
        if bill.closed:
            return False
        booted_s = fleet.up_at_s[0] if bill.booting else math.inf
        next_s = min(next_change_s(world), clock.replan_at_s, clock.wake_at_s, booted_s)
        _charge(world, fleet, min(next_s, until_s) - clock.now_s)
        if next_s > until_s:
            clock.now_s = until_s
            return False
        move_to(world, next_s)
        _finish_booting(world, fleet)
    clock.needs_plan = False
    return True


@inlined
def _charge(world: World, fleet: Fleet, seconds: float) -> None:
    bill = fleet.bill[0]
    bill.node_s += seconds * (bill.ready + bill.booting + _draining(world, fleet))
    bill.booting_s += seconds * bill.booting
    bill.busy_s += seconds * _busy(world, fleet.node)
    for job in world.jobs[: world.clock[0].jobs]:
        if job.ready:
            fleet.waits_s[job.serial] += seconds
            bill.delay_s += seconds


@inlined
def _finish_booting(world: World, fleet: Fleet) -> None:
    bill, up_at_s, booted = fleet.bill[0], fleet.up_at_s, 0
    while booted < bill.booting and up_at_s[booted] <= world.clock[0].now_s:
        booted += 1
    if booted:
        bill.booting -= booted
        for place in range(bill.booting):
            up_at_s[place] = up_at_s[place + booted]
        _set_ready(world, fleet, bill.ready + booted)


@inlined
def _set_ready(world: World, fleet: Fleet, ready: int) -> None:
    """Of separate nodes, the emptiest leaves first, and the fullest that drains comes back.

    Where tasks are placed by their ends, that is the first and the last that should be empty.
    """
    clock, bill, node = world.clock[0], fleet.bill[0], fleet.node
    by_end = len(world.placer) == BY_END
    if by_end:
        time_until_empty(
            world.events[: clock.events], clock.now_s, fleet.left_s[: len(world.nodes)]
        )
    if node.pooled:
        _resize_row(world, node, 0, ready)
    for _ in range(0 if node.pooled else abs(ready - bill.ready)):
        grows = ready > bill.ready
        chosen, best = 0, -math.inf
        for row in range(len(world.nodes)):
            score = (fleet.left_s[row] if by_end else _use(world, node, row)) * (1 if grows else -1)
            if _is_ready(world, row) != grows and score > best:
                chosen, best = row, score
        _resize_row(world, node, chosen, 1 if grows else 0)
    bill.ready = ready
    recount_capacity(world)


@inlined
def _resize_row(world: World, node: Node, row: int, nodes: int) -> None:
    for resource in range(len(node.size)):
        size = nodes * node.size[resource]
        world.free[row, resource] += size - world.nodes[row, resource]
        world.nodes[row, resource] = size


@inlined
def _draining(world: World, fleet: Fleet) -> int:
    if fleet.node.pooled:
        return max(0, math.ceil(_use(world, fleet.node, 0) - EMPTY) - int(fleet.bill[0].ready))
    count = 0
    for row in range(len(world.nodes)):
        count += not _is_ready(world, row) and _use(world, fleet.node, row) > 0
    return count


@inlined
def _busy(world: World, node: Node) -> float:
    """The nodes' worth that tasks use of the most used resource."""
    busy = 0.0
    for resource in range(len(node.size)):
        used = 0.0
        for queue in range(len(world.queue_use)):
            used += world.queue_use[queue, 0, resource]
        if node.size[resource] > 0:
            busy = max(busy, used / node.size[resource])
    return busy


@inlined
def _use(world: World, node: Node, row: int) -> float:
    """The nodes' worth that a row's tasks use, by their dominant resource."""
    use = 0.0
    for resource in range(len(node.size)):
        if node.size[resource] > 0:
            used = world.nodes[row, resource] - world.free[row, resource]
            use = max(use, used / node.size[resource])
    return use if use > EMPTY else 0.0


@inlined
def _is_ready(world: World, row: int) -> bool:
    ready = False
    for resource in range(world.nodes.shape[1]):
        ready |= world.nodes[row, resource] > 0
    return ready
