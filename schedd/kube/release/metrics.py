"""What the Kubernetes loop adds to the daemon's metrics."""

from collections import Counter as Tally
from collections.abc import Iterator
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.objects.requests import in_base_units
from schedd.kube.release.allocator import ReleaseReason

_WRITE_RESULTS = ("written", "retried", "refused", "gone")


class KubeMetrics(Collector):
    def __init__(self, registry: CollectorRegistry, cluster: ClusterCache) -> None:
        self._cluster = cluster
        self.releases = Counter(
            "schedd_kubernetes_releases", "Pods released.", ["reason"], registry=registry
        )
        self.writes = Counter(
            "schedd_kubernetes_api_writes",
            "Each release, wake, event or priority: written, retried, refused, or its object gone.",
            ["kind", "result"],
            registry=registry,
        )
        self.last_progress = Gauge(
            "schedd_kubernetes_last_progress_timestamp_seconds",
            "When the release loop was last seen to work.",
            registry=registry,
        )
        self.leader = Gauge(
            "schedd_kubernetes_leader", "1 on the replica that releases pods.", registry=registry
        )
        self.ungated_arrivals = Counter(
            "schedd_kubernetes_ungated_arrivals",
            "Pods that the webhook should have gated, and did not.",
            registry=registry,
        )
        self.memory_freed = Gauge(
            "schedd_kubernetes_sizing_freed_bytes",
            "How much less memory the running pods request than their owners asked for.",
            registry=registry,
        )
        self.sizing_setbacks = Counter(
            "schedd_kubernetes_sizing_setbacks",
            "Stages that went back to their own request, as a pod was killed or overran.",
            ["reason"],
            registry=registry,
        )
        self.last_usage = Gauge(
            "schedd_kubernetes_last_usage_timestamp_seconds",
            "When the memory that pods use was last read.",
            registry=registry,
        )
        for cause in ("killed", "overrun"):
            self.sizing_setbacks.labels(cause)
        for reason in ReleaseReason:
            self.releases.labels(reason)
        for labels in product(("release", "wake", "event", "priority"), _WRITE_RESULTS):
            self.writes.labels(*labels)
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        cluster = self._cluster
        yield GaugeMetricFamily(
            "schedd_kubernetes_gated_pods", "Pods that carry schedd's gate.", len(cluster.held)
        )
        totals: Tally[str] = Tally()
        for request, count in cluster.gated.counts().items():
            totals.update({name: n * count for name, n in in_base_units(request.amounts).items()})
        demand = GaugeMetricFamily(
            "schedd_kubernetes_gated_demand",
            "What the pods that only schedd holds ask for, in cores, bytes or units.",
            labels=["resource"],
        )
        for name in sorted(cluster.ledger.usage.nodes.known_resources):
            demand.add_metric([name], totals[name])
        yield demand
