"""Answers Sync: apply the events, record the jobs that ended, make a plan, write it out."""

import logging
import time
from collections import deque
from collections.abc import Iterable

from schedd import limits
from schedd.core.checks import check_names
from schedd.core.occupancy import read_occupancy
from schedd.core.status import ClusterStatus
from schedd.core.wire import write_plan
from schedd.metrics import DaemonMetrics, source_label
from schedd.modes import WIRE_MODES
from schedd.policies.pipeline import Decision, assess
from schedd.policies.registry import load_policy
from schedd.policies.safety.guard import Guard
from schedd.runtime.fair_queue import OWN_WORK, Call, Locks
from schedd.scheduling import masters
from schedd.scheduling.applications import check_application, take_drivers_word
from schedd.scheduling.arms import Arms
from schedd.scheduling.clusters import ClusterTable, ConnectedCluster
from schedd.scheduling.queue_service import QueueService
from schedd.scheduling.routing import Routing
from schedd.sim.errors import InputError
from schedd.v1 import scheduler_pb2 as pb

_WARNINGS_A_MINUTE = 10
"""Of refused requests. A client may repeat one twice a second."""

_log = logging.getLogger(__name__)


class Scheduler:
    """Belongs to one event loop."""

    def __init__(
        self,
        clusters: ClusterTable,
        arms: Arms,
        queues: QueueService,
        routing: Routing,
        metrics: DaemonMetrics,
        guard: Guard,
    ) -> None:
        self._clusters, self._arms, self._queues = clusters, arms, queues
        self._routing, self._metrics, self._guard = routing, metrics, guard
        self._locks = Locks()
        self._warnings: deque[tuple[float, str, str]] = deque()
        """The last minute's: when, of which cluster, and why."""
        self._own_orders = {name: load_policy(name) for name in ("fifo", "fair", "oldest-task")}

    async def sync(self, request: pb.SyncRequest, call: Call = OWN_WORK) -> pb.SyncResponse:
        """Raises InputError, having changed nothing, if the request is invalid."""
        try:
            if not request.cluster:
                raise InputError("the request names no cluster")
            check_names(request, "cluster", "session")
            check_application(request)
            async with self._locks[request.cluster]:
                await call.pause()
                return await self._answer(request, call)
        except InputError as error:
            self._metrics.refusals.inc()
            self._warn_of_refusal(request.cluster[:200], str(error)[:1000])
            raise

    def _warn_of_refusal(self, cluster: str, cause: str) -> None:
        now_s, recent = time.monotonic(), self._warnings
        while recent and recent[0][0] <= now_s - 60:
            recent.popleft()
        if len(recent) < _WARNINGS_A_MINUTE and all(
            each[1:] != (cluster, cause) for each in recent
        ):
            recent.append((now_s, cluster, cause))
            _log.warning("a report is refused: %s", cause, extra={"cluster": cluster})

    async def _answer(self, request: pb.SyncRequest, call: Call) -> pb.SyncResponse:
        cluster = self._clusters.already_applied(request)
        if cluster is None:
            cluster = await self._clusters.apply(request, call, self._queues.rules)
            if cluster is None:
                return pb.SyncResponse(whole_state_required=True)
            self._queues.check(cluster)
            await self._record(cluster, call)
            await self._routing.follow(cluster, call)
        # No response yet if the call is new, or if its first try was cancelled.
        if cluster.response is None and not request.incomplete:
            cluster.response = await self._plan(cluster, request.placed_tasks, call)
            policy = self._arms.of(cluster, cluster.state.now_s).policy
            await masters.answer(self._clusters, cluster, request, policy, call.pause)
        self._clusters.close_if_displaced(cluster)
        return cluster.response or pb.SyncResponse()

    async def _record(self, cluster: ConnectedCluster, call: Call) -> None:
        state = cluster.state
        cluster.history.note_setup(cluster.name, state, cluster.setups)
        for ended in state.ended:
            mode, policy, *_ = self._arms.of(cluster, ended.ended_s)
            ran_under = policy if mode == "on" else state.own_order
            if cluster.history.add(cluster.name, state, ended, ran_under):
                self._metrics.job_ended(cluster.name, state, ended)
            if ended.outcome == pb.OUTCOME_SUCCEEDED:
                cluster.ranges.succeeded(int(ended.job.row["serial"][0]), ended.ended_s)
            await call.pause()

    async def _plan(
        self, cluster: ConnectedCluster, placed: Iterable[pb.PlacedTask], call: Call
    ) -> pb.SyncResponse:
        started_s, state = time.perf_counter(), cluster.state
        mode, policy, until_s = self._arms.begin(cluster)
        shown = "fifo" if mode == "off" else policy  # With `off`, only so that jobs can be listed.
        view, others = cluster.backlog.view(
            state, cluster.runner.reach(shown), cluster.history.memory
        )
        assess(view.snapshot, cluster.history.memory)
        take_drivers_word(view, masters.on_kubernetes(self._clusters, cluster, view))
        response = pb.SyncResponse(mode=WIRE_MODES[mode])
        expected, guarded = self._own_orders[state.own_order], False
        if mode == "off":
            cluster.runner.close()
            plan = self._own_orders[shown].plan(view.snapshot)
        else:
            decision = await cluster.runner.decide(
                policy, view.snapshot, lambda _: read_occupancy(state.cluster, view, placed)
            )
            self._report_fallback(cluster, policy, decision)
            plan, shown = decision.plan, decision.policy
            await write_plan(view, decision, response.plan, call.pause)
            if not state.is_replay:
                latest_s = state.now_s + limits.PLAN_LIFE.most
                response.plan.replan_at_s = min(plan.replan_at_s, latest_s, until_s)
            response.plan.MergeFromString(others)
            took_s = time.perf_counter() - started_s
            self._metrics.decision.labels(source_label(state)).observe(took_s)
            if mode == "on":
                expected, guarded = cluster.runner.to_simulate(decision.policy), decision.guarded
        guard = self._guard._replace(enabled=guarded)
        outlook = cluster.ranges.observe(view.snapshot, plan)
        status = ClusterStatus(
            cluster.name,
            view,
            plan,
            outlook,
            mode == "on",
            state.cluster,
            expected,
            guard,
            time.monotonic(),
        )
        cluster.show(status, shown)
        return response

    def _report_fallback(self, cluster: ConnectedCluster, policy: str, decision: Decision) -> None:
        failure = decision.failure
        if failure:
            self._metrics.fallbacks.labels(source_label(cluster.state), failure.fault).inc()
            if failure.fault != cluster.fault:
                fields = {"cluster": cluster.name, "policy": policy}
                _log.warning("srpt answers for the policy: %s", failure.detail, extra=fields)
        cluster.fault = failure.fault if failure else None
