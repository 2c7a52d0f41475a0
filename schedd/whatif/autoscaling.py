"""Compares capacity policies on one trace."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from schedd.policies.capacity.config import CapacityConfig
from schedd.policies.capacity.simulation import ElasticOutcome, ElasticTrace, node_of
from schedd.policies.capacity.tuning import run_named
from schedd.policies.placement.placers import load_placer
from schedd.sim.cluster import Cluster, NodeGroup, Resources
from schedd.sim.engine import Knowledge
from schedd.sim.workload import Workload
from schedd.whatif.scenario import Changes
from schedd.whatif.wording import describe_resources, duration, money, percent

_SEVERAL = 2
"""Of a cluster, only the shape is used. One node alone would be taken for a pool."""


def on_nodes(workload: Workload, shape: Resources | None, changes: Changes) -> Workload:
    """The trace with a cluster of such nodes. If nothing says what they are, they hold slots."""
    workload = workload.without_pools()
    if shape:
        move_delay_s = workload.cluster.move_delay_s if workload.cluster else 0.0
        workload = replace(workload, cluster=Cluster((NodeGroup(_SEVERAL, shape),), move_delay_s))
    elif workload.cluster is None:
        changes = replace(changes, slots=1)
    scenario = changes.of_load(changes.of_cluster(workload))
    # What a reader assumed of the cluster's size no longer holds.
    said = tuple(s for s in scenario.workload.assumptions if not s.startswith("The cluster"))
    if changes.load != 1:
        said += (f"Jobs arrive {changes.load:g} times as fast as in the trace.",)
    return replace(scenario.workload, cluster=scenario.cluster, assumptions=said)


class Comparison:
    """Every policy meets the same arrivals and the same draws."""

    def __init__(
        self,
        name: str,
        workload: Workload,
        terms: CapacityConfig,
        seed: int,
        placement: str | None = None,
    ) -> None:
        self.name, self.terms = name, terms
        self.outcomes: dict[str, ElasticOutcome] = {}
        self._trace = replace(ElasticTrace.of(workload, terms, seed), placer=load_placer(placement))
        self.assumptions = [*workload.assumptions, *self._described(workload)]
        if placement and self._trace.node.pooled:
            self.assumptions.append("The nodes make one pool, so the placement has no effect.")

    def run(self, policy: str) -> None:
        self.outcomes[policy] = run_named(self._trace, policy)

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "workload": self.name,
                "policy": policy,
                "jobs": len(outcome.waits_s),
                "cost": outcome.cost,
                "node_cost": outcome.node_cost,
                "delay_cost": outcome.delay_cost,
                "floor_cost": outcome.floor,
                "mean_wait_s": outcome.mean_wait_s,
                "p95_wait_s": outcome.p95_wait_s,
                "max_wait_s": float(outcome.waits_s.max()),
                "node_hours": outcome.node_hours,
                "peak_nodes": int(outcome.timeline.nodes.max(initial=0)),
                "energy_kwh": outcome.energy_kwh,
            }
            for policy, outcome in self.outcomes.items()
        ]

    def verdict(self) -> str:
        policy, best = min(self.outcomes.items(), key=lambda each: each[1].cost)
        said = f"{policy} costs {'least, ' if len(self.outcomes) > 1 else ''}{money(best.cost)}"
        if (static := self.outcomes.get("static")) and static.cost > best.cost:
            said += f": {percent(1 - best.cost / static.cost)} under the best fixed size"
        return f"{said}. The work alone, with no idle node and no wait, costs {money(best.floor)}."

    def _described(self, workload: Workload) -> Iterator[str]:
        assert workload.cluster
        terms, trace = self.terms, self._trace
        shape, _ = node_of(workload.cluster, terms.node_slots)
        yield (
            f"A node has {describe_resources(shape)}, boots in {duration(terms.boot_s)} and costs "
            f"{terms.node_price:g} an hour. A job that waits costs "
            f"{3600 * terms.delay_price:g} an hour."
        )
        yield (
            f"There are {terms.min_nodes:,} to {terms.max_nodes:,} nodes. Every "
            f"{duration(terms.interval_s)}, up to {terms.max_change:,} are added or removed."
        )
        yield (
            f"A node draws {terms.idle_watts:g} W idle, {terms.busy_watts:g} W at full use and "
            f"{terms.boot_watts:g} W as it boots."
        )
        told = "each stage's mean duration" if trace.knowledge == Knowledge.EXACT else "past jobs"
        yield f"{trace.order.name} orders the work, which it predicts from {told}."
        yield "static's size is picked in hindsight, on this trace. No other policy is tuned on it."
