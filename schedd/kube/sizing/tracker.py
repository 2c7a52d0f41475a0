"""Follows each pod's memory from its start to its end, and says what its successors request."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from schedd.advice.requests import RequestAdvice, Setback
from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.jobs import PodState, Task
from schedd.kube.objects import annotations, names
from schedd.kube.objects.memory import may_be_lowered, was_killed
from schedd.kube.objects.metadata import PodMetadata
from schedd.kube.objects.requests import Json, read_requests
from schedd.kube.release.metrics import KubeMetrics
from schedd.kube.sizing.usage import Usage, UsageReader
from schedd.kube.sync.fingerprints import without_run_suffix
from schedd.limits import NAME
from schedd.sim.limits import MIB
from schedd.sim.memory_use import MemoryUse

LEAST_READINGS = 3
"""A container that ran for fewer intervals may have been read only as it started."""
STALE_AFTER = 3
"""With no reading for this many intervals, nothing is lowered: an overrun would go unseen."""


@dataclass(slots=True)
class _Container:
    name: str
    stage: str
    cpus: float
    requested: float
    """By its owner."""
    given: float
    peak: float = 0.0
    readings: int = 0


class UsageTracker:
    def __init__(
        self,
        cluster: ClusterCache,
        advice: RequestAdvice,
        interval_s: float,
        store: Callable[[str, MemoryUse | Setback], None],
        metrics: KubeMetrics,
        now_s: Callable[[], float],
    ) -> None:
        """`store` may be given an event twice, under the same id."""
        self._cluster, self._advice, self._interval_s = cluster, advice, interval_s
        self._store, self._metrics, self._now_s = store, metrics, now_s
        self._followed: defaultdict[str, dict[Task, list[_Container]]] = defaultdict(dict)
        """By namespace."""
        self._read_s = -math.inf
        metrics.memory_freed.set_function(self._freed_bytes)

    def recall(self, events: Iterable[MemoryUse | Setback]) -> None:
        """From before a restart, during which a pod may have been killed and deleted."""
        for event in events:
            self._advice.learn(event)
            self._advice.doubt(event.stage, event.requested)

    def lowered_requests(self, namespace: str, pod: Json) -> dict[str, str]:
        """For a pod that is being created, by the name of each container that is to change."""
        terms, now_s = self._cluster.tracker.namespaces.by_name[namespace], self._now_s()
        is_informed = now_s < self._read_s + STALE_AFTER * self._interval_s
        if not (terms.is_sized and is_informed and may_be_lowered(pod)):
            return {}
        if not all(bounds.allows_lowering(pod) for bounds in terms.memory_ranges.values()):
            return {}
        specs, lowered = {each["name"]: each for each in pod["spec"]["containers"]}, {}
        for each in self._containers_of(namespace, pod):
            floors = (bounds.floor_of(specs[each.name]) for bounds in terms.memory_ranges.values())
            floor = min(each.requested, max(floors, default=0.0))
            request = self._advice.request_for(each.stage, each.requested, floor, now_s)
            if request < each.requested:
                lowered[each.name] = f"{request / MIB:.0f}Mi"
        return lowered

    def set_pod(self, raw: Json) -> None:
        """Call it once the cache has the pod."""
        task = self._cluster.tasks.get(raw["metadata"]["uid"])
        if not task or not task.pod.node:
            return
        namespace = task.pod.namespace
        if was_killed(raw):
            at_s = task.since_s if task.state is PodState.ENDED else self._now_s()
            for container in self._containers_of(namespace, raw):
                self._set_back(task, container, at_s, "killed")
        elif task.state is PodState.RUNNING and task not in self._followed[namespace]:
            self._followed[namespace][task] = list(self._containers_of(namespace, raw))

    async def read(self, reader: UsageReader) -> None:
        """Call it at every interval."""
        began_s = self._now_s()
        sized = (name for name, n in self._cluster.tracker.namespaces.by_name.items() if n.is_sized)
        try:
            for namespace in sorted({*self._followed, *sized}):
                self._take(await reader(namespace), self._followed.get(namespace, {}))
            self._read_s = began_s
            self._metrics.last_usage.set(began_s)
        finally:
            self._learn_from_ended(began_s - self._interval_s)

    def _take(self, usage: Usage, followed: dict[Task, list[_Container]]) -> None:
        for task, containers in followed.items():
            for each in containers:
                if not 0 < (used := usage.get((task.pod.name, each.name), 0.0)) < math.inf:
                    continue
                if each.peak <= each.given < min(used, each.requested):
                    self._set_back(task, each, self._now_s(), "overrun")
                each.peak = max(each.peak, used)
                each.readings += task.state is PodState.RUNNING

    def _learn_from_ended(self, before_s: float) -> None:
        """A pod is followed a little past its end, as its last scrape may be yet to be read."""
        for namespace, followed in list(self._followed.items()):
            for task in [t for t in followed if t.state is PodState.ENDED and t.since_s < before_s]:
                for container in followed.pop(task):
                    if task.counted_s is not None:
                        self._learn(task, container, task.counted_s)
            if not followed:
                del self._followed[namespace]

    def _learn(self, task: Task, container: _Container, run_s: float) -> None:
        intervals = run_s / self._interval_s
        if container.readings >= max(LEAST_READINGS, intervals / 2):
            times_s = task.created_s, task.since_s - run_s, task.since_s, run_s
            amounts = container.cpus, container.requested, container.peak
            use = MemoryUse(container.stage, *times_s, *amounts)
            self._advice.learn(use)
            self._store(f"{task.pod.uid}/{container.name}", use)
        elif intervals > 2 * LEAST_READINGS:
            self._advice.doubt(container.stage, container.requested)

    def _set_back(self, task: Task, container: _Container, at_s: float, reason: str) -> None:
        setback = Setback(container.stage, container.requested, at_s)
        if self._advice.is_sized(container.stage, container.requested, at_s):
            self._metrics.sizing_setbacks.labels(reason).inc()
        self._advice.learn(setback)
        self._store(f"{task.pod.uid}/{container.name}/{reason}", setback)

    def _containers_of(self, namespace: str, pod: Json) -> Iterator[_Container]:
        """It goes by the pod alone, since the webhook may be asked before its owner is heard of."""
        metadata = PodMetadata({"name": "", "uid": ""} | pod["metadata"], pod["spec"])
        integration, member = self._cluster.tracker.match(metadata)
        job = member.family or member.name
        job = job if member.family_is_exact else without_run_suffix(job)
        originals = metadata.read(names.ORIGINAL_REQUESTS, annotations.read_original_memory) or {}
        for container in pod["spec"]["containers"]:
            name, requests = container["name"], read_requests(container.get("resources", {}))
            stage = f"{namespace}/{integration.kind}/{job}/{member.stage_id}/{name}"
            if (given := requests["memory"]) > 0 and len(stage) <= NAME.most:
                requested = max(given, originals.get(name, 0))
                yield _Container(name, stage, requests["cpu"] / 1000, requested, given)

    def _freed_bytes(self) -> float:
        pods = (pod for followed in self._followed.values() for pod in followed.items())
        running = (containers for task, containers in pods if task.state is PodState.RUNNING)
        return sum(each.requested - each.given for containers in running for each in containers)
