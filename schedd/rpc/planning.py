"""The PlanWorkload call: one search at a time, on one thread, so that Sync keeps a core."""

import asyncio
import math
import threading
import time

from schedd.background import off_the_loop
from schedd.v1 import scheduler_pb2 as pb
from sim.cluster import ONE_SLOT, Cluster, NodeGroup
from sim.errors import InputError, located
from sim.workload import Dag, Job, Stage, Workload

POLICIES = ("spear", "graphene")
DEFAULT_BUDGET_S, LONGEST_BUDGET_S = 1.0, 600.0
SHARE_OF_DEADLINE, REPLY_S = 0.9, 0.05
"""The rest of a call's time is left for the answer to travel in."""


class PlanningDesk:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def plan(
        self, request: pb.PlanWorkloadRequest, time_left_s: float | None
    ) -> pb.PlanWorkloadResponse:
        """Raises InputError. Cancelling it stops the search."""
        left_s = math.inf if time_left_s is None else time_left_s * SHARE_OF_DEADLINE - REPLY_S
        due_s, cancelled = time.monotonic() + left_s, threading.Event()
        await self._turn.acquire()
        work = asyncio.ensure_future(off_the_loop(lambda: _plan(request, due_s, cancelled)))
        work.add_done_callback(lambda _: self._turn.release())
        try:
            return await asyncio.shield(work)
        finally:
            cancelled.set()


def _plan(
    request: pb.PlanWorkloadRequest, due_s: float, cancelled: threading.Event
) -> pb.PlanWorkloadResponse:
    from policies.planning import plan_workload, prepare
    from policies.schedules.budget import Budget

    policy = request.policy or POLICIES[0]
    if policy not in POLICIES:
        raise InputError(f"policy must be {' or '.join(POLICIES)}, but is {policy!r}")
    if not 0 <= request.budget_s <= LONGEST_BUDGET_S:
        raise InputError(f"budget_s must be from 0 to {LONGEST_BUDGET_S:g}, not {request.budget_s}")
    if len({job.job for job in request.jobs}) < len(request.jobs):
        raise InputError("two jobs have the same id")
    workload = Workload("", list(map(_job, request.jobs)))
    cluster = Cluster(tuple(NodeGroup(g.count, dict(g.resources)) for g in request.node_groups))

    prepare(policy)
    seconds = min(request.budget_s or DEFAULT_BUDGET_S, due_s - time.monotonic())
    schedule = plan_workload(workload, cluster, policy, Budget(seconds, cancelled=cancelled))
    stages = (
        pb.PlannedStage(
            job=each.job.name, stage=each.stage.id, starts_s=each.starts_s, nodes=each.nodes
        )
        for each in schedule.stages()
    )
    return pb.PlanWorkloadResponse(
        makespan_s=schedule.makespan_s, lower_bound_s=schedule.lower_bound_s, stages=stages
    )


def _job(job: pb.JobSubmitted) -> Job:
    with located(f"job {job.job!r}"):
        return Job(job.job, job.submitted_s, Dag(tuple(map(_stage, job.stages))))


def _stage(stage: pb.Stage) -> Stage:
    with located(f"stage {stage.id!r}"):
        parents, resources = tuple(stage.parents), dict(stage.resources) or ONE_SLOT
        return Stage(
            stage.id, stage.task_estimate_s, stage.tasks, parents, resources, gang=stage.gang
        )
