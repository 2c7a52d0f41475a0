"""The release loop: it reports to the core, decides, and hands the releases to the writer."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Protocol

from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.jobs import TrackedJob
from schedd.kube.hooks.extender import Extender
from schedd.kube.objects.pods import Placement
from schedd.kube.objects.requests import Json
from schedd.kube.options import KubeOptions
from schedd.kube.release.allocator import ReleaseReason
from schedd.kube.release.dispatcher import Dispatcher
from schedd.kube.release.metrics import KubeMetrics
from schedd.kube.release.pod_events import PodEventQueue
from schedd.kube.release.reclaim import Survey
from schedd.kube.release.writer import Writer
from schedd.kube.sync.client import SyncClient
from schedd.sim.errors import InputError
from schedd.sim.queue_rules import QueueRules
from schedd.v1 import scheduler_pb2 as pb

HUNG_AFTER_S = 45.0
"""With no pass for this long, the daemon asks to be restarted."""

_TICK_S = 0.25
_SYNC_INTERVAL_S = 1.0
_EVENTS_PER_TICK = 5
_REST_AFTER_SYNC = 10
_REST_AFTER_PASS = 3
"""Each rests this many times as long as it took, so a large cluster cannot take all the CPU."""
_SWITCHING_ON_S = 3.0
"""Pods that were admitted just before, as at each change of a trial's arm, rightly have no gate."""

_log = logging.getLogger(__name__)


class Core(Protocol):
    """All that the loop asks of the rest of the daemon, about its one cluster."""

    async def sync(self, request: pb.SyncRequest) -> pb.SyncResponse: ...

    def mode(self) -> str: ...

    def explain(self, job_id: str) -> str:
        """Why the job waits. Raises InputError if the last plan lacks it."""

    def queue_rules(self) -> QueueRules | None: ...

    def spark_applications(self) -> Survey | None: ...

    def advised_nodes(self) -> int | None:
        """None if advice is off, and 0 until there is some."""


class ReleaseLoop:
    def __init__(
        self,
        core: Core,
        cluster: ClusterCache,
        writer: Writer,
        metrics: KubeMetrics,
        options: KubeOptions,
        leads: Callable[[], bool],
    ) -> None:
        self.progress_s = 0.0
        """When it last finished a pass while it heard of new pods and its writes got through."""
        self._leads = leads
        self._has_webhook = options.webhook is not None
        self._expects_gates_s = math.inf
        self._follows_pods = False
        self._writes_finished = 0
        self._passed_at_s = math.inf
        self._core = core
        self._cluster = cluster
        self._writer = writer
        self._metrics = metrics
        self._client = SyncClient(core.sync, cluster)
        self._dispatcher = Dispatcher(
            cluster, core.queue_rules, options.max_gated_s, options.max_nodes, options.writes_per_s
        )
        self._dispatcher.reclaim.survey = core.spark_applications
        self._pod_events = PodEventQueue(cluster, self._explain)
        self.extender = Extender(cluster, lambda: self.enforcing, leads)
        self.started = asyncio.Event()
        self.plan = pb.Plan()
        self._news = asyncio.Event()
        self._last_now_s = 0.0
        self._sync_allowed_s = self._sync_due_s = self._events_due_s = 0.0

    @property
    def enforcing(self) -> bool:
        return self.started.is_set() and self._core.mode() == "on"

    def is_healthy(self) -> bool:
        return time.monotonic() < self._passed_at_s + HUNG_AFTER_S

    def now_s(self) -> float:
        """The wall clock, which the API's timestamps are on, kept from running backwards."""
        self._last_now_s = max(self._last_now_s, time.time())
        return self._last_now_s

    def notify(self) -> None:
        self._news.set()

    def admit(self, namespace: str, pod: Json) -> Placement | None:
        """Only the leader's ledger has all the reservations, and only while it hears of pods."""
        if not (self._leads() and self._follows_pods):
            return None
        if placement := self._dispatcher.admit(namespace, pod, self.now_s()):
            self._metrics.releases.labels(ReleaseReason.NOT_GATED).inc()
        return placement

    async def run(self, follows_pods: Callable[[], bool]) -> None:
        self._passed_at_s = time.monotonic()
        while True:
            self._news.clear()
            try:
                self._cluster.advance(self.now_s())
            except Exception:  # A restart would only meet the same object again.
                _log.exception("cannot bring every job up to date")
            await self._sync_if_due()
            began_s = time.monotonic()
            try:
                self._pass()
                self._note_progress(follows_pods())
            except Exception:
                _log.exception("a pass of the release loop failed")
                await asyncio.sleep(1.0)
            await asyncio.sleep(min(_REST_AFTER_PASS * (time.monotonic() - began_s), _TICK_S))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(_TICK_S, self._next_sync_s() - self.now_s())):
                    await self._news.wait()

    def _next_sync_s(self) -> float:
        is_stale = self._cluster.tracker.changes.plan_is_stale
        return self._sync_allowed_s if is_stale else max(self._sync_allowed_s, self._sync_due_s)

    async def _sync_if_due(self) -> None:
        if (now_s := self.now_s()) < self._next_sync_s():
            return
        self._sync_due_s = now_s + _SYNC_INTERVAL_S
        try:
            response = await self._client.sync(now_s)
            self._dispatcher.adopt(response)
        except Exception:
            _log.exception("cannot get a new plan, so the last one stands")
            self._sync_allowed_s = self._sync_due_s
            return
        self.plan = response.plan
        self.started.set()
        replan_s = response.plan.replan_at_s if response.plan.HasField("replan_at_s") else math.inf
        self._sync_due_s = min(self._sync_due_s, replan_s)
        self._sync_allowed_s = now_s + min(_REST_AFTER_SYNC * (self.now_s() - now_s), 3.0)

    def _pass(self) -> None:
        """A standby follows the cluster and the plan as the leader does, and writes nothing."""
        now_s = self.now_s()
        if self._leads():
            self._release(now_s)
        if now_s >= self._events_due_s:
            self._events_due_s = now_s + _TICK_S
            self._tell(now_s)
        self._count_ungated_arrivals(now_s)

    def _release(self, now_s: float) -> None:
        # The off switch does not wait for a new plan, which may be slow or fail.
        self._dispatcher.enforcing = self._core.mode() == "on"
        if (nodes := self._core.advised_nodes()) is not None:
            self._dispatcher.advised_nodes = nodes
        releases = self._dispatcher.decide(now_s, self._writer.unwritten)
        for release in releases:
            self._metrics.releases.labels(release.reason).inc()
            on_refusal = partial(self._cluster.take_back, release.task, now_s)
            self._writer.release(release, on_refusal)
        if releases:
            self.notify()  # The pass may have stopped at its budget.
        for task in self.extender.to_wake():
            self._writer.wake(task)

    def _count_ungated_arrivals(self, now_s: float) -> None:
        if self._has_webhook and self.enforcing:
            self._expects_gates_s = min(self._expects_gates_s, now_s + _SWITCHING_ON_S)
        else:
            self._expects_gates_s = math.inf
        if now_s >= self._expects_gates_s:
            self._metrics.ungated_arrivals.inc(self._cluster.ungated_arrivals)
        self._cluster.ungated_arrivals = 0

    def _note_progress(self, follows_pods: bool) -> None:
        self._passed_at_s, self._follows_pods = time.monotonic(), follows_pods
        writes_work = not self._writer.unwritten or self._writer.finished > self._writes_finished
        if follows_pods and writes_work:
            self.progress_s, self._writes_finished = self.now_s(), self._writer.finished
            self._metrics.last_progress.set(self.progress_s)

    def _tell(self, now_s: float) -> None:
        """Events go only when few releases are waiting, and never without enforcement."""
        events = self._pod_events.due(now_s)
        if self.enforcing:
            for event in islice(events, max(0, _EVENTS_PER_TICK - self._writer.unwritten // 4)):
                self._writer.post_event(event)

    def _explain(self, job: TrackedJob) -> str:
        try:
            return self._core.explain(job.id)
        except (InputError, LookupError):
            return "It is yet to be given a place in the plan."
