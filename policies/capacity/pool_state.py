"""All that a capacity policy may know: a snapshot, summed up in nodes."""

import math
from typing import NamedTuple

import numpy as np

from schedd.sim.compiled import TINY, Floats, Row, Table, inlined, kernel
from schedd.sim.engine.fleet import Node
from schedd.sim.snapshot import Snapshot


class PoolState(NamedTuple):
    """Demand is in nodes, and work in node-seconds by the estimator's predictions."""

    now_s: float
    ready: float
    """The nodes that take tasks."""
    booting: float
    occupied: float
    """The nodes that run any task."""
    used: float
    """Each node's use of its dominant resource, summed. Unlike tasks share a node well, so this
    can be less than `running`."""
    running: float
    """The demand of running tasks."""
    waiting: float
    """The demand of tasks that could start, and have not."""
    waiting_jobs: float
    widest: float
    """The nodes without which some waiting task or gang can never start."""
    ending: float
    """The part of `running` that should end before a new node could boot."""
    waiting_work: float
    """Of the waiting tasks."""
    work: float
    """All that is left, with stages that are not yet ready or revealed."""
    arrived: float
    """The demand with which jobs arrived since the last observation."""
    arrived_work: Floats
    """[job]: the whole work of each of those."""


@kernel
def pool_state_of(
    snapshot: Snapshot, node: Node, ready: float, booting: float, since_s: float, boot_s: float
) -> PoolState:
    """Of an assessed snapshot. Its jobs that were submitted after `since_s` count as arrivals."""
    running = waiting = widest = ending = waiting_work = work = 0.0
    for row, stage in enumerate(snapshot.stages):
        size = _task_nodes(snapshot.demands[row], node)
        running += size * stage.running
        waiting += size * stage.startable
        waiting_work += size * stage.startable * stage.typical_s
        work += size * _left_s(stage)
        if stage.running_left_s <= boot_s:
            ending += size * stage.running
        if stage.ready:
            widest = max(widest, size * max(1, stage.gang - stage.running - stage.finished))

    waiting_jobs = arrived = 0.0
    arrived_work, arrivals = np.empty(len(snapshot.jobs)), 0
    for job in snapshot.jobs:
        demand, whole_work, unseen_work = job_in_nodes(snapshot, job, node)
        waiting_jobs += job.ready > 0
        work += unseen_work
        if job.submitted_s > since_s:
            arrived += demand
            arrived_work[arrivals] = whole_work
            arrivals += 1
    return PoolState(
        snapshot.now_s,
        ready,
        booting,
        running,  # A snapshot has no nodes, so whoever knows them corrects these two.
        running,
        running,
        waiting,
        waiting_jobs,
        widest,
        ending,
        waiting_work,
        work,
        arrived,
        arrived_work[:arrivals],
    )


@kernel
def widest_of(demands: Floats, stages: Table, node: Node) -> float:
    """The nodes that the widest task or gang needs. `demands` is [stage, resource]."""
    widest = 0.0
    for row in range(len(demands)):
        widest = max(widest, _task_nodes(demands[row], node) * max(1, stages[row].gang))
    return widest


@inlined
def job_in_nodes(snapshot: Snapshot, job: Row, node: Node) -> tuple[float, float, float]:
    """Its present demand, its whole work, and the part of that which is yet to be revealed."""
    demand = work = size = 0.0
    for row in range(job.first_stage, job.first_stage + job.stage_count):
        stage, size = snapshot.stages[row], _task_nodes(snapshot.demands[row], node)
        demand += size * (stage.running + stage.startable)
        work += size * stage.tasks * stage.typical_s
    return demand, work + size * job.unseen_s, size * job.unseen_s


@inlined
def _task_nodes(demand: Floats, node: Node) -> float:
    """By its dominant resource. Outside a pool, the room that is too small for another counts."""
    share = 0.0
    for resource in range(len(demand)):
        if node.size[resource] > 0:
            share = max(share, demand[resource] / node.size[resource])
    if node.pooled or not TINY < share < 1:
        return share
    return 1.0 / math.floor(1.0 / share + TINY)


@inlined
def _left_s(stage: Row) -> float:
    unstarted = stage.tasks - stage.running - stage.finished
    return float(unstarted * stage.typical_s + stage.running * stage.running_left_s)
