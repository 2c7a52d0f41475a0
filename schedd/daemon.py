"""Builds the daemon's parts, connects them, and listens until it is told to stop."""

import asyncio
import contextlib
import gc
import logging
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from schedd import history, settings
from schedd.advice.pool import SETTLING_S, Report
from schedd.advice.service import AdviceConfig, AdviceService
from schedd.core.state import ClusterState
from schedd.core.status import ClusterStatus
from schedd.gain.service import GainService
from schedd.history.recorder import History
from schedd.history.stays import FinishedJobs
from schedd.metrics import DaemonMetrics
from schedd.policies.backlog.shortlist import LONG_BACKLOG
from schedd.policies.defaults import (
    DEFAULT_AGEING,
    DEFAULT_IDLE_LIMIT_S,
    DEFAULT_POLICY,
    DEFAULT_POLICY_BUDGET_S,
)
from schedd.policies.estimation.first_runs import has_run
from schedd.policies.pipeline import PlanChecker
from schedd.policies.registry import load_policy
from schedd.policies.safety.guard import Guard
from schedd.rpc.server import GrpcService, serving_grpc
from schedd.runtime import logs
from schedd.runtime.http import (
    allow_enough_files,
    check_free,
    join_address,
    metrics_route,
    probe_route,
    serving_http,
    split_address,
)
from schedd.runtime.signals import until_stopped
from schedd.runtime.state_lock import claimed
from schedd.scheduling.arms import Arms
from schedd.scheduling.auto_choices import AutoChoices
from schedd.scheduling.clusters import ClusterTable
from schedd.scheduling.forecaster import Forecaster
from schedd.scheduling.policy_runner import PolicyRunner
from schedd.scheduling.queries import JobQueries
from schedd.scheduling.queue_service import QueueService, QueuesFile
from schedd.scheduling.routing import Routing
from schedd.scheduling.scheduler import Scheduler
from schedd.scheduling.settings_service import SettingsService
from schedd.security.access import Access
from schedd.security.files import ReloadedFiles
from schedd.sim.compiler.cache import KernelCache
from schedd.sim.plan import Policy
from schedd.v1 import scheduler_pb2 as pb
from schedd.web.documents import Documents
from schedd.web.routes import Page, absence_route

_log = logging.getLogger(__name__)

TICK_S = 0.25
STORAGE_RETRY_S = 1.0
SWITCH_INTERVAL_S = 1e-4
"""A call takes the GIL many times, and a forecast or a compile must hand it over promptly."""


@dataclass(frozen=True)
class DaemonConfig:
    policy: str = DEFAULT_POLICY
    mode: str = "on"
    state_dir: Path | None = None
    """Where settings and history are stored. With none, nothing is."""
    stores_settings: bool = True
    """False where replicas share them by other means."""
    guarded: bool | None = None
    """None leaves it to each policy."""
    guard: Guard = field(default_factory=lambda: Guard(ageing=DEFAULT_AGEING))
    policy_budget_s: float = DEFAULT_POLICY_BUDGET_S
    idle_limit_s: float = DEFAULT_IDLE_LIMIT_S
    load: Callable[[str], Policy] = load_policy
    capacity: AdviceConfig | None = None
    queues: QueuesFile | None = None


class Daemon:
    """All the parts but the listeners. They belong to one event loop."""

    def __init__(self, config: DaemonConfig) -> None:
        folder, fallback = config.state_dir, load_policy("srpt")
        settings_path = folder / settings.FILE_NAME if folder and config.stores_settings else None
        defaults = settings.ClusterSetting(config.mode, config.policy)
        self.settings = SettingsService(defaults, settings_path, config.load, folder)
        self.metrics = DaemonMetrics(self._observed_clusters, self.settings.models)
        self.advice = AdviceService(config.capacity, self._reports)
        self.history = History(folder and folder / history.FILE_NAME, self.metrics.lost_jobs.inc)

        def new_runner() -> PolicyRunner:
            checker, cache = PlanChecker(config.idle_limit_s, fallback), self.settings.cache
            return PolicyRunner(
                cache, checker, config.policy_budget_s, config.guard, config.guarded
            )

        self.clusters = ClusterTable(self.history, self.metrics, new_runner)
        self.queues = QueueService(config.queues, self.clusters)
        finished = FinishedJobs(folder / history.FILE_NAME) if folder else None
        self.arms = Arms(self.settings, self.clusters, AutoChoices(finished, self.clusters))
        self.routing = Routing(self.clusters)
        self.scheduler = Scheduler(
            self.clusters, self.arms, self.queues, self.routing, self.metrics, config.guard
        )
        self.gains = GainService(finished, self.clusters, self.settings, config.guard)
        self.forecaster = Forecaster()
        self.queries = JobQueries(self.clusters, self.forecaster, self.history.recent)
        self.documents = Documents(self.queries, self.arms, self.gains)

        self.metrics.registry.register(self.advice)
        failing = self.metrics.storage_failing.labels
        failing("history").set_function(lambda: self.history.is_failing)
        failing("settings").set_function(lambda: self.settings.is_failing)
        failing("log").set_function(logs.is_failing)
        failing("kernels").set_function(lambda: KernelCache.failing)

    def grpc_service(self, share: Callable[[], Awaitable[None]] | None = None) -> GrpcService:
        parts = self.scheduler, self.clusters, self.queries, self.settings, self.advice
        return GrpcService(*parts, self.gains, self.routing, share)

    async def recover_storage(self) -> None:
        """Call it now and then, to store what the disk would not take."""
        logs.recover()
        self.settings.recover()
        await self.history.recover()

    def close(self) -> None:
        self.clusters.close()
        self.forecaster.close()
        self.history.close()

    def _reports(self) -> Iterator[Report]:
        for each in self.clusters:
            state, status = each.state, each.status
            if status and not state.is_replay:
                yield Report(each.name, state.group, status.made_at_s, status.view, state.cluster)

    def _observed_clusters(self) -> Iterator[tuple[ClusterState, str, ClusterStatus]]:
        for each in self.clusters:
            if each.status:
                yield each.state, self.arms.of(each, each.state.now_s).mode, each.status


class Platform(NamedTuple):
    """What the daemon asks of a platform that it drives itself."""

    is_ready: Callable[[], bool] = lambda: True
    is_healthy: Callable[[], bool] = lambda: True
    leads: Callable[[], bool] = lambda: True
    share_settings: Callable[[], Awaitable[None]] | None = None
    """Tells the other replicas of a change. Raises OSError."""


Attachment = Callable[[Daemon], AbstractAsyncContextManager[Platform]]


class Listeners(NamedTuple):
    grpc: str | None
    http: str
    socket: Path | None
    """For gRPC too. It needs no credentials, and a standby listens on it as well."""
    access: Access
    page: str | None = None
    """Where the queue page is served, which may be `http`."""


async def serve(
    config: DaemonConfig, listeners: Listeners, attach: Attachment | None = None
) -> None:
    """Whatever can be refused is refused before the kernels load, which may take a minute."""
    allow_enough_files()
    for address in filter(None, (listeners.grpc, listeners.http, listeners.page)):
        await check_free(address)
    with claimed(config.state_dir), contextlib.closing(Daemon(config)) as daemon:
        daemon.metrics.registry.register(listeners.access)
        daemon.forecaster.compile_elsewhere()
        await load_kernels(config.capacity)
        gc.freeze()  # Or a call would now and then wait while all of Numba's objects are scanned.
        sys.setswitchinterval(SWITCH_INTERVAL_S)

        async with until_stopped() as stopping, AsyncExitStack() as stack:
            platform = await stack.enter_async_context(attach(daemon)) if attach else Platform()
            daemon.arms.choices.leads = platform.leads
            stack.callback(asyncio.create_task(_keep_storing(daemon)).cancel)
            await _listen(daemon, platform, listeners, stopping)


async def load_kernels(capacity: AdviceConfig | None = None) -> None:
    """Make a plan on a scratch daemon, so that no client waits for the compiler."""
    stages = [pb.Stage(id="stage", tasks=1)]
    jobs = (pb.JobSubmitted(job=str(n), stages=stages) for n in range(LONG_BACKLOG + 2))
    events = [
        *(pb.Event(job_submitted=job) for job in jobs),
        pb.Event(job_ended=pb.JobEnded(job="0")),
    ]
    info = pb.ClusterInfo(elastic=True)
    scratch, now_s = Daemon(DaemonConfig(policy_budget_s=3600, capacity=capacity)), time.monotonic()
    await scratch.scheduler.sync(pb.SyncRequest(cluster="scratch", whole_state=info, events=events))
    has_run(scratch.history.memory, 0)
    for later_s in (0.0, SETTLING_S):
        scratch.advice.follow(now_s + later_s)


async def _listen(
    daemon: Daemon, platform: Platform, listeners: Listeners, stopping: asyncio.Event
) -> None:
    """HTTP opens first and closes last, so that it says "not ready" while calls drain."""
    access, listening = listeners.access, asyncio.Event()
    files = ReloadedFiles(access.files | {"queues": daemon.queues.file})
    daemon.metrics.registry.register(files)

    def is_ready() -> bool:
        return listening.is_set() and not stopping.is_set() and platform.is_ready()

    application = web.Application()
    application.add_routes(
        [
            access.for_readers(metrics_route(daemon.metrics.registry)),
            probe_route("/healthz", platform.is_healthy),
            probe_route("/readyz", is_ready),
        ]
    )

    page = listeners.page and Page(daemon.documents, access, listeners.page, platform.leads)
    is_shared = listeners.page == listeners.http
    application.add_routes(page.routes() if page and is_shared else [absence_route()])

    def serving(address: str, access: Access | None = None) -> AbstractAsyncContextManager[int]:
        return serving_grpc(daemon.grpc_service(platform.share_settings), address, access)

    async with AsyncExitStack() as stack:
        http = serving_http(application, listeners.http, access.https)
        http_at = _bound(listeners.http, await stack.enter_async_context(http))
        if page and not is_shared:
            await stack.enter_async_context(page.on_its_own_port())
        if socket := listeners.socket:
            await stack.enter_async_context(serving(f"unix:{socket}"))
            socket.chmod(0o600)
        grpc = _LeadersGrpc(partial(serving, access=access), platform, listeners.grpc)
        stack.push_async_callback(grpc.close)
        await grpc.follow_the_lead()
        listening.set()
        _log.info("ready: gRPC on %s, HTTP on %s", grpc, http_at)

        while not stopping.is_set():
            await asyncio.sleep(TICK_S)
            await grpc.follow_the_lead()
            daemon.clusters.forget_silent()
            daemon.advice.follow(time.monotonic(), platform.leads())
            files.reload()


async def _keep_storing(daemon: Daemon) -> None:
    while True:
        await asyncio.sleep(STORAGE_RETRY_S)
        await daemon.recover_storage()


class _LeadersGrpc:
    """A standby does not listen at all, so a client that knows every replica finds the leader."""

    def __init__(
        self,
        serving: Callable[[str], AbstractAsyncContextManager[int]],
        platform: Platform,
        address: str | None,
    ) -> None:
        self.port: int | None = None
        self._serving, self._platform = serving, platform
        self._address = address and join_address(*split_address(address))
        self._open = AsyncExitStack()

    def __str__(self) -> str:
        if not self._address:
            return "no port"
        return _bound(self._address, self.port) if self.port else f"{self._address} once it leads"

    async def follow_the_lead(self) -> None:
        if not self._platform.leads():
            await self.close()
        elif self._address and self.port is None:
            self.port = await self._open.enter_async_context(self._serving(self._address))

    async def close(self) -> None:
        self.port = None
        await self._open.aclose()


def _bound(address: str, port: int) -> str:
    """The address may have asked for any free port."""
    return join_address(split_address(address)[0], port)
