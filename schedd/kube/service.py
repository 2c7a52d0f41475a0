"""Wires the watches, the release loop, the extender and the webhook into the daemon."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from aiohttp import web

from schedd.daemon import Daemon, Platform
from schedd.kube.api.airflow import AirflowAccess
from schedd.kube.api.client import Api, RefusedError, connect
from schedd.kube.api.watch import Watch
from schedd.kube.cache.airflow_reader import AirflowReader
from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.ha.replica import Replica, SingleReplica, replica_name
from schedd.kube.hooks import webhook
from schedd.kube.hooks.certificates import MountedCertificate, OwnCertificate
from schedd.kube.integrations import with_job_labels
from schedd.kube.integrations.airflow import DagRun
from schedd.kube.integrations.base import OwnedIntegration
from schedd.kube.kueue_loop import WRITES_PER_S, KueueLoop
from schedd.kube.loop import ReleaseLoop
from schedd.kube.objects.installation import CLUSTER
from schedd.kube.objects.requests import Json
from schedd.kube.options import KubeOptions
from schedd.kube.release.metrics import KubeMetrics
from schedd.kube.release.reclaim import Survey, survey_of
from schedd.kube.release.writer import Writer
from schedd.kube.sizing.service import tracking_usage
from schedd.kube.sizing.tracker import UsageTracker
from schedd.kube.sync.pool_state import correct_pool_state
from schedd.policies.capacity.pool_state import PoolState
from schedd.policies.placement.placers import compile_placer
from schedd.runtime.errors import FlagError, about
from schedd.runtime.http import serving_http
from schedd.runtime.http_limits import json_handler
from schedd.sim.errors import located
from schedd.sim.queue_rules import QueueRules
from schedd.v1 import scheduler_pb2 as pb

_STARTUP_PATIENCE_S = 5.0
_NODE_POOLS = "/apis/karpenter.sh/v1/nodepools"
_VOLUMES = "/api/v1/persistentvolumes"
_LIMIT_RANGES = "/api/v1/limitranges"
_CLAIMS = "/api/v1/persistentvolumeclaims"

Item = TypeVar("Item")
Certificate = MountedCertificate | OwnCertificate


class _DaemonCore:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    async def sync(self, request: pb.SyncRequest) -> pb.SyncResponse:
        return await self._daemon.scheduler.sync(request)

    def mode(self) -> str:
        return self._daemon.arms.mode_now(CLUSTER)

    def explain(self, job_id: str) -> str:
        return self._daemon.queries.explain(CLUSTER, job_id).explanation

    def queue_rules(self) -> QueueRules | None:
        return self._daemon.queues.rules

    def spark_applications(self) -> Survey | None:
        return survey_of(self._daemon.clusters)

    def advised_nodes(self) -> int | None:
        advice = self._daemon.advice
        return (advice.nodes_for(CLUSTER) or 0) if advice.capacity else None


@contextlib.asynccontextmanager
async def schedule_kubernetes(options: KubeOptions, daemon: Daemon) -> AsyncIterator[Platform]:
    """Schedule a cluster while the block runs."""
    with about("--job-labels"), located("--job-labels"):
        integrations = with_job_labels(options.job_labels)
    dag_run = DagRun(options.airflow_queue_timeout_s, options.airflow_startup_timeout_s)
    integrations = tuple(dag_run if each.kind == dag_run.kind else each for each in integrations)
    airflow = AirflowAccess(options.airflow_api) if options.airflow_api else None
    core = _DaemonCore(daemon)
    cluster = ClusterCache(options.max_priority, options.placement, integrations, core.queue_rules)
    compile_placer()
    async with connect(options.kubeconfig) as api, contextlib.AsyncExitStack() as stack:
        replica = (
            Replica(api, options.namespace, daemon.settings)
            if options.namespace
            else SingleReplica()
        )
        metrics = KubeMetrics(daemon.metrics.registry, cluster)
        metrics.leader.set_function(replica.leads)
        writer = Writer(api, options.writes_per_s, metrics, replica.leads)
        loop = ReleaseLoop(core, cluster, writer, metrics, options, replica.leads)
        usage = None
        if options.sizing:
            parts = api, cluster, daemon.history, metrics, loop.now_s
            usage = await stack.enter_async_context(tracking_usage(options.sizing, *parts))
        watches = _watches(api, cluster, loop, usage)

        def should_gate(namespace: str, pod: Json) -> bool:
            gating = loop.enforcing and replica.has_working_leader()
            return gating and cluster.should_gate(namespace, pod)

        def is_ready() -> bool:
            return loop.started.is_set() and (certificate is None or certificate.ready)

        def lowered(namespace: str, pod: Json) -> dict[str, str]:
            """Only while a killed pod, or a new LimitRange, would be heard of."""
            return usage.lowered_requests(namespace, pod) if usage and _is_current(watches) else {}

        def review(asked: Json) -> Json:
            return webhook.review(asked, should_gate, loop.admit, options.scheduler_name, lowered)

        # Anyone may call these two, so each has a port with nothing else on it.
        if options.extender:
            verbs = loop.extender.filter, loop.extender.prioritize, loop.extender.preempt
            app = _application({f"/extender/{verb.__name__}": verb for verb in verbs})
            await stack.enter_async_context(serving_http(app, options.extender))
        certificate = _certificate(options, api)
        if options.webhook and certificate:
            app = _application({"/gate": review})
            await stack.enter_async_context(serving_http(app, options.webhook, certificate.context))
        if airflow:
            reader = AirflowReader(airflow, cluster.tracker, loop.now_s)
            stack.callback(asyncio.create_task(reader.run()).cancel)
        daemon.queries.finders[CLUSTER] = cluster.jobs_of_pod
        daemon.queries.obstacles[CLUSTER] = cluster.obstacle_of
        daemon.advice.surveys[CLUSTER] = partial(_survey, cluster, watches)
        daemon.advice.releasers[CLUSTER] = lambda n: cluster.node_ends.to_release(n, loop.now_s())
        kueue = None
        if options.order_kueue:
            # Its own writer, as Kueue's webhook may hang, and releases must not wait for that.
            patcher = Writer(api, min(WRITES_PER_S, options.writes_per_s), metrics, replica.leads)
            kueue = KueueLoop(api, patcher, loop, cluster.tracker, replica)
        running = asyncio.create_task(_run(watches, loop, writer, replica, certificate, kueue))
        # A daemon that has stopped releasing pods must not live on to gate more.
        host = asyncio.current_task()
        running.add_done_callback(lambda _: running.cancelled() or (host and host.cancel()))
        try:
            await _await_start(loop, watches, options.kubeconfig or "the pod's ServiceAccount")
            yield Platform(is_ready, loop.is_healthy, replica.leads, replica.share_settings)
        finally:
            running.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await running


async def _run(
    watches: list[Watch],
    loop: ReleaseLoop,
    writer: Writer,
    replica: Replica | SingleReplica,
    certificate: Certificate | None,
    kueue: KueueLoop | None,
) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(replica.run(lambda: loop.progress_s))
        if certificate:
            tasks.create_task(certificate.run())
        for watch in watches:
            tasks.create_task(watch.run())
            await watch.listed.wait()
        await replica.join()
        tasks.create_task(writer.run())
        tasks.create_task(loop.run(follows_pods=lambda: watches[-1].is_following))
        if kueue:
            tasks.create_task(kueue.run())


def _survey(cluster: ClusterCache, watches: list[Watch], reading: PoolState) -> PoolState | None:
    """The loop goes on reporting while the API server is away, but it has no news."""
    return correct_pool_state(cluster, reading) if _is_current(watches) else None


def _is_current(watches: list[Watch]) -> bool:
    return all(watch.is_following or watch.optional for watch in watches)


async def _await_start(loop: ReleaseLoop, watches: list[Watch], credentials: Path | str) -> None:
    """Wrong credentials are an error. An API server that is down is waited for, in service."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(loop.started.wait(), _STARTUP_PATIENCE_S)
    for watch in watches:
        refusal = watch.failure
        if not watch.listed.is_set() and isinstance(refusal, RefusedError) and refusal.is_denial:
            raise FlagError(f"{credentials}: cannot list {watch.path}: {refusal}", credentials)


def _watches(
    api: Api, cluster: ClusterCache, loop: ReleaseLoop, usage: UsageTracker | None
) -> list[Watch]:
    """In the order in which they are first listed: pods last, as the rest give them meaning."""
    namespaces = cluster.tracker.namespaces

    def news(handle: Callable[[Item, float], None]) -> Callable[[Item], None]:
        def handle_now(item: Item) -> None:
            handle(item, loop.now_s())
            loop.notify()

        return handle_now

    def owners(kind: OwnedIntegration) -> Watch:
        on_set = news(partial(cluster.tracker.set_owner, kind))
        return Watch(api, kind.owner_path, on_set, cluster.tracker.remove_owner, optional=True)

    def set_node_pool(node_pool: Json) -> None:
        cluster.karpenter_pools.add(node_pool["metadata"]["uid"])

    def set_pod(pod: Json, now_s: float) -> None:
        cluster.set_pod(pod, now_s)
        if usage:
            usage.set_pod(pod)

    volumes = cluster.volumes
    ranges = Watch(api, _LIMIT_RANGES, namespaces.set_limit_range, namespaces.remove_limit_range)
    return [
        Watch(api, "/api/v1/namespaces", cluster.set_namespace, namespaces.remove_namespace),
        Watch(
            api,
            "/api/v1/resourcequotas",
            namespaces.set_quota,
            namespaces.remove_quota,
            optional=True,
        ),
        *([ranges] if usage else ()),
        Watch(api, "/api/v1/nodes", news(cluster.set_node), news(cluster.remove_node)),
        Watch(api, _NODE_POOLS, set_node_pool, cluster.karpenter_pools.discard, optional=True),
        Watch(api, _VOLUMES, news(volumes.set_volume), volumes.remove_volume, optional=True),
        Watch(api, _CLAIMS, news(volumes.set_claim), volumes.remove_claim, optional=True),
        *map(owners, cluster.tracker.owned_kinds),
        Watch(
            api,
            "/api/v1/pods",
            news(set_pod),
            news(cluster.remove_pod),
            urgent=cluster.small_jobs_selectors,
        ),
    ]


def _application(answers: Mapping[str, Callable[[Json], object]]) -> web.Application:
    app = web.Application()
    app.add_routes(web.post(path, json_handler(answer)) for path, answer in answers.items())
    return app


def _certificate(options: KubeOptions, api: Api) -> Certificate | None:
    if options.webhook is None:
        return None
    if options.webhook_certs:
        return MountedCertificate(options.webhook_certs)
    if options.namespace:
        return OwnCertificate(api, options.namespace, replica_name())
    problem = "--webhook needs --webhook-certs, as the API server calls it over TLS"
    raise FlagError(problem, "--webhook")
