"""Answers RouteJob, and follows each routed job through its cluster's reports to its end."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from schedd import limits
from schedd.core.checks import check_names
from schedd.core.job import ActiveJob
from schedd.policies.routing.loads import Load, Route, Size, slots_in
from schedd.policies.routing.routers import DEFAULT_ROUTER, Router, new_router
from schedd.runtime.fair_queue import OWN_WORK, Call
from schedd.scheduling.clusters import ClusterTable, ConnectedCluster
from schedd.security.tenants import tenant_of
from schedd.sim.cluster import SLOTS, check_size
from schedd.sim.errors import InputError
from schedd.sim.keys import key_of
from schedd.sim.literals import without_literals
from schedd.sim.workload import Stage
from schedd.v1 import scheduler_pb2 as pb

_MOST_FOLLOWED = limits.ROUTED_JOBS.most

_log = logging.getLogger(__name__)


class NoClusterError(InputError):
    pass


class _Sent(NamedTuple):
    names: frozenset[int]
    """The keys of what the job may be called."""
    at_s: float
    router: Router
    route: Route


@dataclass
class _Traffic:
    on_their_way: deque[_Sent] = field(default_factory=lambda: deque(maxlen=_MOST_FOLLOWED))
    arrived: dict[str, _Sent] = field(default_factory=dict)
    """By the job's id."""

    def forget_lost(self, cluster: str) -> None:
        coming, lost = self.on_their_way, 0
        while coming and coming[0].at_s <= time.monotonic() - limits.ON_ITS_WAY.most:
            coming.popleft()
            lost += 1
        if lost:
            problem = "%d routed jobs were never reported under the names given to RouteJob"
            _log.warning(problem, lost, extra={"cluster": cluster})


class Routing:
    def __init__(self, clusters: ClusterTable) -> None:
        self._clusters = clusters
        self._traffic: WeakKeyDictionary[ConnectedCluster, _Traffic] = WeakKeyDictionary()
        # Tenants learn apart, so that no answer depends on another's jobs.
        self._router_of = lru_cache(limits.ROUTERS.most)(lambda _, name: new_router(name))

    async def route(
        self, request: pb.RouteJobRequest, call: Call = OWN_WORK
    ) -> pb.RouteJobResponse:
        _check(request)
        candidates = await self._candidates(set(request.clusters), call)
        tenants = {tenant_of(name) for name in candidates}
        tenant = tenants.pop() if len(tenants) == 1 else ""
        router = self._router_of(tenant, request.policy or DEFAULT_ROUTER)
        if not candidates:
            among = f" among {', '.join(map(repr, request.clusters)):.400}" * bool(request.clusters)
            raise NoClusterError(f"no cluster is connected{among}")

        # There is no pause from here on, so that the next call sees this job on its way.
        masked = without_literals(request.job)
        told = Size(request.work_s, request.path_s) if request.work_s else None
        loads = list(map(self._load, candidates.values()))
        route = router.route(key_of(request.kind or masked), told, loads)
        cluster, names = candidates[route.cluster], frozenset(map(key_of, (request.job, masked)))
        self._traffic[cluster].on_their_way.append(_Sent(names, time.monotonic(), router, route))
        return pb.RouteJobResponse(cluster=cluster.name, group=cluster.state.group)

    async def follow(self, cluster: ConnectedCluster, call: Call) -> None:
        """Call it after each report that is applied."""
        if not (traffic := self._traffic.get(cluster)):
            return
        state, arrived = cluster.state, traffic.arrived
        traffic.forget_lost(cluster.name)
        for job in state.submitted if traffic.on_their_way else ():
            keys = set(map(key_of, (job.id, job.name, *job.aliases)))
            sent = next((each for each in traffic.on_their_way if each.names & keys), None)
            if sent and job.id not in arrived:
                traffic.on_their_way.remove(sent)
                arrived[job.id] = sent
                if len(arrived) > _MOST_FOLLOWED:  # A whole state can drop a job with no end.
                    del arrived[next(iter(arrived))]
            await call.pause()
        for job, ended_s, outcome in state.ended:
            sent = arrived.pop(job.id, None)
            if sent and outcome == pb.OUTCOME_SUCCEEDED and not job.continuous:
                sent.router.succeeded(sent.route, Size.of(_as_run(job)), ended_s - job.submitted_s)
                await call.pause()

    async def _candidates(self, names: set[str], call: Call) -> dict[str, ConnectedCluster]:
        heard_since_s, candidates = time.monotonic() - limits.ROUTING_SILENCE.most, {}
        for each in list(self._clusters):
            state = each.state
            is_named = not names or names & {each.name, state.group, tenant_of(each.name)} - {""}
            takes_jobs = state.can_run_tasks and not state.is_replay
            if is_named and takes_jobs and each.heard_at_s > heard_since_s and each.status:
                candidates[each.name] = each
                await call.pause()  # The first look at the status of a long backlog is slow.
        return candidates

    def _load(self, cluster: ConnectedCluster) -> Load:
        traffic, status = self._traffic.setdefault(cluster, _Traffic()), cluster.status
        assert status
        traffic.forget_lost(cluster.name)
        is_first_come = not status.enforced and cluster.state.own_order != "fair"
        slots = max(slots_in(status.nodes.capacity), limits.LEAST_AMOUNT)
        routes = (sent.route for sent in traffic.on_their_way)
        return Load.of(cluster.name, slots, status.view.snapshot, routes, is_first_come)


def _check(request: pb.RouteJobRequest) -> None:
    if not request.job:
        raise InputError("the request names no job")
    check_names(request, "job", "kind", "policy")
    limits.CLUSTERS_NAMED.check(len(request.clusters))
    check_size("work_s", request.work_s)
    check_size("path_s", request.path_s)


def _as_run(job: ActiveJob) -> Iterator[Stage]:
    rows = job.stages[["finished", "finished_work_s"]].tolist()
    for names, (finished, work_s) in zip(job.stage_names, rows, strict=True):
        # A client may skip a stage, or report one that needs nothing.
        tasks, needs = max(1, finished), {SLOTS: slots_in(names.resources)}
        yield Stage(names.id, work_s / tasks, tasks, names.parents, needs)
