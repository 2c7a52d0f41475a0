"""Runs an elastic cluster from one observation to the next, in compiled code."""

import math
from typing import NamedTuple

from schedd.policies.builtin import propose
from schedd.policies.capacity.pool_state import job_in_nodes, pool_state_of
from schedd.policies.estimation.memory import learn
from schedd.policies.pipeline import assess
from schedd.policies.safety.guard import Guard, enforce
from schedd.sim.compiled import Floats, Floats32, Table, kernel, subkernel
from schedd.sim.engine import Knowledge, World, adopt, observe
from schedd.sim.engine.fleet import Fleet, advance_until, occupancy, resize_fleet


class OrderingState(NamedTuple):
    """A built-in policy that orders the work, and what it has predicted."""

    kind: int
    parameters: Floats32
    guard: Guard
    memory: Table
    demands: Floats
    """[job]: the nodes that it asked for when it arrived."""
    works: Floats
    """[job]: the node-seconds that were expected of it then."""


@kernel
def step(
    world: World, fleet: Fleet, ordering: OrderingState, nodes: int, until_s: float
) -> tuple[tuple[float, ...], int, int]:
    """Ask for this many nodes, and run until that time or the last job's end.

    Returns a PoolState but for its last field, and the range of jobs that arrived. To return a
    named tuple or an array, Numba runs Python code, and crashes if Ctrl-C interrupts that.
    """
    clock, bill = world.clock[0], fleet.bill[0]
    first_arrival = clock.arrived
    resize_fleet(world, fleet, nodes)
    while advance_until(world, fleet, until_s):
        _plan(world, fleet, ordering)

    # No job has ended since the last plan, so looking leaves that plan in force.
    _, active = observe(world)
    assess(active, ordering.memory)
    ready, booting = float(bill.ready), float(bill.booting)
    seen = pool_state_of(active, fleet.node, ready, booting, math.inf, fleet.boot_s)

    # Jobs that came and went within the interval are in no snapshot now.
    arrived = 0.0
    for serial in range(first_arrival, clock.arrived):
        arrived += ordering.demands[serial]
    figures = *seen[:3], *occupancy(world, fleet.node), *seen[5:-2], arrived
    return figures, first_arrival, clock.arrived


@subkernel
def _plan(world: World, fleet: Fleet, ordering: OrderingState) -> None:
    ended, active = observe(world)
    if world.clock[0].knowledge >= Knowledge.DECLARED.value:
        learn(ordering.memory, ended)
    assess(active, ordering.memory)
    for job in active.jobs:
        if math.isnan(ordering.works[job.serial]):
            demand, work, _ = job_in_nodes(active, job, fleet.node)
            ordering.demands[job.serial], ordering.works[job.serial] = demand, work
    proposal = propose(active, ordering.kind, ordering.parameters)
    adopt(world, active, enforce(active, proposal, ordering.guard))
