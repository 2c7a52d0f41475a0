"""Keeps a pool for each group, and gives their advice to callers and to Prometheus."""

import copy
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from schedd import limits
from schedd.advice.pool import Pool, Report, Survey
from schedd.policies.capacity.advisor import Advisor, CapacityPolicy
from schedd.policies.capacity.config import CapacityConfig
from schedd.security.tenants import tenant_of
from schedd.v1 import scheduler_pb2 as pb

_GAUGES = {
    "schedd_advised_nodes": ("nodes", "How many nodes the group should run."),
    "schedd_advice_input_timestamp_seconds": (
        "input_timestamp_s",
        "When the oldest report behind the advice came.",
    ),
    "schedd_burst_index": (
        "burst_index",
        "From 0.5, even arrivals, to 1. Absent with too few jobs.",
    ),
}

_log = logging.getLogger(__name__)


class AdviceConfig(NamedTuple):
    policy: CapacityPolicy
    """Each pool gets a copy."""
    terms: CapacityConfig


class AdviceService(Collector):
    """With no `capacity`, it advises nobody. It reads the plans that were made, outside Sync."""

    def __init__(
        self, capacity: AdviceConfig | None, reports: Callable[[], Iterable[Report]]
    ) -> None:
        self.capacity = capacity
        self.surveys: dict[str, Survey] = {}
        """By group, for those that the daemon drives itself."""
        self.releasers: dict[str, Callable[[int], list[str]]] = {}
        """For the same. Each names the nodes that should go, to leave this many."""
        self._reports = reports
        self._pools: dict[str, Pool] = {}
        self._leads = True
        self._said_full = False

    def follow(self, now_s: float, leads: bool = True) -> None:
        """`now_s` is on the clock of the reports, `time.monotonic`."""
        if not self.capacity:
            return
        self._leads = leads
        groups: dict[str, list[Report]] = defaultdict(list)
        for report in self._reports():
            groups[report.group].append(report)
        absent = self._pools.keys() - groups.keys()
        while absent and not leads:  # They call the leader now, which has newer advice.
            del self._pools[absent.pop()]

        owned = Counter(tenant_of(group) for group in self._pools if group not in self.surveys)
        for group in [group for group in groups if group not in self._pools]:
            if group in self.surveys or self._make_room(tenant_of(group), owned, absent):
                advisor = Advisor(copy.deepcopy(self.capacity.policy), self.capacity.terms)
                self._pools[group] = Pool(advisor, now_s, self.surveys.get(group))
        for group, pool in self._pools.items():
            pool.follow(groups[group], now_s)

    def nodes_for(self, group: str) -> int | None:
        pool = self._pools.get(group)
        return pool.advice.nodes if pool and pool.advice else None

    def advice(self, cluster: str = "") -> list[pb.CapacityAdvice]:
        """`cluster` is a group, one of its clusters or a tenant. Empty for all."""
        named = {cluster, *(each.group for each in self._reports() if each.name == cluster)}
        to_unix_s = time.time() - time.monotonic()
        return [
            pb.CapacityAdvice(
                group=group,
                nodes=advice.nodes,
                input_timestamp_s=advice.input_at_s + to_unix_s,
                held=pool.held,
                ready_nodes=advice.reading.ready,
                running_nodes=advice.reading.running,
                waiting_nodes=advice.reading.waiting,
                burst_index=pool.burst_index,
                nodes_to_release=self._nodes_to_release(group, pool),
            )
            for group, pool in sorted(self._pools.items())
            if (advice := pool.advice) and (group in named or cluster in ("", tenant_of(group)))
        ]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """A standby says nothing, so that no query has to choose between two answers."""
        if not (self.capacity and self._leads):
            return
        given = [each for each in self.advice() if len(each.group) <= limits.LABEL_LENGTH.most]
        for name, (field, about) in _GAUGES.items():
            family = GaugeMetricFamily(name, about, labels=["group"])
            for advice in given:
                if field != "burst_index" or advice.HasField("burst_index"):
                    family.add_metric([advice.group], getattr(advice, field))
            yield family
        about = "1 for each node that should go, for the group to shrink to its advice."
        family = GaugeMetricFamily("schedd_node_to_release", about, labels=["group", "node"])
        for advice in given:
            for node in advice.nodes_to_release:
                family.add_metric([advice.group, node], 1)
        yield family

    def _nodes_to_release(self, group: str, pool: Pool) -> list[str]:
        """Worked out afresh, since a node that was empty at the last advice may not be now."""
        if pool.held or not pool.advice or group not in self.releasers:
            return []
        return self.releasers[group](pool.advice.nodes)

    def _make_room(self, tenant: str, owned: Counter[str], absent: set[str]) -> bool:
        """`owned` counts each tenant's pools. It and `absent` are kept up to date."""
        if len(self._pools) >= limits.ADVISED_GROUPS.most:
            if (weakest := self._giving_way(tenant, owned, absent)) is None:
                if not self._said_full:
                    _log.warning("there are %s, so further ones get none", limits.ADVISED_GROUPS)
                self._said_full = True
                return False
            absent.discard(weakest)
            owned[tenant_of(weakest)] -= 1
            del self._pools[weakest]
        owned[tenant] += 1
        return True

    def _giving_way(self, tenant: str, owned: Counter[str], absent: set[str]) -> str | None:
        """Of the tenant that has the most: the oldest that has gone, or else its newest."""

        def claim(group: str) -> tuple[int, float]:
            advice = self._pools[group].advice
            return -owned[tenant_of(group)], advice.input_at_s if advice else 0.0

        if absent:
            return min(absent, key=claim)
        if max(owned.values(), default=0) <= owned[tenant] + 1:  # Or two would take turns.
            return None
        [(greediest, _)] = owned.most_common(1)
        others = (group for group in reversed(self._pools) if group not in self.surveys)
        return next(group for group in others if tenant_of(group) == greediest)
