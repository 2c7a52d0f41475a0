"""Finds the applications that share a master, and shares out a standalone master's cores."""

import time
from collections.abc import Sequence

import numpy as np

from schedd import limits
from schedd.core.job import Pause
from schedd.core.state import ClusterState, NamedSnapshot
from schedd.policies.pipeline import assess
from schedd.scheduling.applications import Application, take_drivers_word
from schedd.scheduling.clusters import ClusterTable, ConnectedCluster
from schedd.scheduling.reclaim import Executor, Need, Reclaimer, Room, Walk
from schedd.security.tenants import tenant_of
from schedd.sim.plan import Plan
from schedd.v1 import scheduler_pb2 as pb

_SILENCE_S = 5.0
"""An application that has not called for this long may have died, and its word no longer counts."""
_ROUND_S = 0.5

_Member = tuple[ConnectedCluster, Application]


async def answer(
    clusters: ClusterTable,
    caller: ConnectedCluster,
    request: pb.SyncRequest,
    policy: str,
    pause: Pause,
) -> None:
    """Note what the caller says of its executors, and add what it is to do to its response."""
    response = caller.response
    if not (request.HasField("application") and response and caller.status):
        caller.application = None
        return
    application = caller.application = caller.application or Application()
    queries, is_on = caller.status.view.snapshot, response.mode == pb.MODE_ON
    application.update(request.application, caller.state, queries, is_on)
    if is_on and application.report.master and time.monotonic() >= application.limit_due_s:
        await _share_cores(clusters, caller, application.report.master, policy, pause)
    application.answer(response)


def on_kubernetes(
    clusters: ClusterTable, host: ConnectedCluster, view: NamedSnapshot
) -> dict[int, Application]:
    """By row of the host's snapshot. There are none unless it is the daemon's own Kubernetes."""
    if host.state.source != pb.SOURCE_KUBERNETES or tenant_of(host.name):
        return {}
    by_job = {}
    for cluster, application in reversed(_live(clusters)):  # The first to claim a name keeps it.
        if namespace := application.report.namespace:
            name = cluster.name.removeprefix(tenant_of(cluster.name))
            by_job[f"{namespace}/{name}/spark"] = application
    rows = enumerate(view.jobs if by_job else ())
    return {row: by_job[job.id] for row, job in rows if job.id in by_job}


async def _share_cores(
    clusters: ClusterTable, caller: ConnectedCluster, master: str, policy: str, pause: Pause
) -> None:
    """Set the limit of each application that the caller's tenant has under this master.

    The master serves its oldest application first, so only limits can steer a core that frees.
    """
    tenant = tenant_of(caller.name)
    members = [
        (cluster, application)
        for cluster, application in _live(clusters)
        if application.report.master == master and tenant_of(cluster.name) == tenant
    ]
    if not members:  # The caller's own plan was so slow that it counts as silent.
        return
    for _, application in members:
        application.limit_due_s = time.monotonic() + _ROUND_S
    info = pb.ClusterInfo(elastic=True, group=tenant + "standalone")
    events = _events(members, caller.state.now_s)
    state = await ClusterState("", info).with_events(
        events, caller.state.now_s, pause, caller.state.rules
    )
    view = state.view()
    applications = {row: members[int(job.id)][1] for row, job in enumerate(view.jobs)}
    assess(view.snapshot, caller.history.memory)
    take_drivers_word(view, applications)
    _set_limits(view, caller.runner.replan(policy, view.snapshot), applications)


def _live(clusters: ClusterTable) -> list[_Member]:
    since_s = time.monotonic() - _SILENCE_S
    return [(c, c.application) for c in clusters if c.application and c.heard_at_s > since_s]


def _events(members: Sequence[_Member], now_s: float) -> list[pb.Event]:
    """Each application is a job whose tasks are executors, on the terms of its first query."""
    reports = [application.report for _, application in members]
    held = sum(len(report.executors) * report.executor_cores for report in reports)
    cores = max(held, *(report.shared_cores for report in reports))
    nodes = pb.NodeGroup(count=1, resources={"slots": cores})
    events = [pb.Event(capacity_set=pb.CapacitySet(node_groups=[nodes]))]
    for number, (cluster, application) in enumerate(members):
        report, running = application.report, len(application.staying)
        fitting = min(cores // report.executor_cores, int(limits.EXECUTORS.most))
        tasks = max(running, min(report.wanted_executors, fitting))
        stage = pb.Stage(id="executor", tasks=tasks, resources={"slots": report.executor_cores})
        job = pb.JobSubmitted(job=str(number), name=cluster.name, stages=[stage], open=True)
        job.submitted_s = now_s - application.age_s
        if (status := cluster.status) and status.view.jobs:
            query = status.view.jobs[status.row(0)]
            job.queue, job.user = query.asked_queue, query.user
            job.priority = int(query.row["priority"][0])
        progress = pb.StageProgressed(job=job.job, stage=stage.id, running=running)
        events += [pb.Event(job_submitted=job), pb.Event(stage_progressed=progress)]
    return events


def _set_limits(view: NamedSnapshot, plan: Plan, applications: dict[int, Application]) -> None:
    snapshot, anywhere = view.snapshot, np.ones(1, bool)
    jobs, cores, size = snapshot.jobs, snapshot.demands, snapshot.capacity[:, None]
    shares, running = np.zeros((len(view.queues), 1)), np.zeros(len(jobs), np.int64)
    room, offered = Room(size.copy(), np.zeros(1, np.int64), size, shares, running), []
    for row, application in applications.items():
        room.take(row, jobs["queue"][row], 0, cores[row], jobs["running"][row])
        offered += [
            Executor(row, e.id, e.running_tasks, 0, cores[row]) for e in application.offered
        ]
    reclaimer = Reclaimer(view, plan, applications, room, offered)

    wanted = snapshot.stages["tasks"]
    turns = [(row, walk) for walk in Walk for row in plan.order.tolist()]
    for row, walk in sorted(turns, key=lambda turn: plan.limits["tier"][turn[0]]):
        need = [Need(cores[row], anywhere)]
        while running[row] < wanted[row] and reclaimer.grant(row, need, walk):
            pass
    is_contended = (running < wanted).any()
    for row, application in applications.items():
        application.limit = int(running[row]) if is_contended else None
