"""A trace on a cluster whose size a capacity policy sets, and the bill for it."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from schedd.policies.builtin import Builtin, load_builtin
from schedd.policies.capacity.advisor import Advisor, CapacityPolicy
from schedd.policies.capacity.config import HOUR_S, CapacityConfig
from schedd.policies.capacity.pool_state import PoolState
from schedd.policies.capacity.rules import Static
from schedd.policies.capacity.step_kernel import OrderingState, step
from schedd.policies.estimation.memory import new_memory
from schedd.policies.safety.guard import Guard
from schedd.sim.cluster import SLOTS, Cluster, NodeGroup
from schedd.sim.compiled import Floats, Floats32, entry_point
from schedd.sim.engine import Knowledge, PackedWorkload, new_world, pack
from schedd.sim.engine.fleet import Node, new_fleet
from schedd.sim.errors import InputError, located
from schedd.sim.traces.batch import PARTITION_SLOTS
from schedd.sim.workload import Workload

MOST_INTERVALS = 10_000_000


@dataclass(frozen=True, eq=False)
class ElasticTrace:
    """Packed once, for any number of runs.

    `dataclasses.replace` may change any of its config but `max_nodes` and `node_slots`.
    """

    packed: PackedWorkload
    """On the largest cluster that the config allows."""
    node: Node
    config: CapacityConfig
    knowledge: Knowledge
    order: Builtin = field(default_factory=lambda: load_builtin("srpt"))
    seed: int = 0
    placer: Floats32 | None = None
    """None is best fit."""

    @classmethod
    def of(cls, workload: Workload, config: CapacityConfig, seed: int = 0) -> "ElasticTrace":
        """The workload's cluster gives the nodes their shape, and nothing else but its move delay.

        A record is scheduled as the daemon would: by history, with any estimates as hints.
        """
        own = workload.cluster or Cluster.of_slots(1)
        shape, pooled = node_of(own, config.node_slots)
        if pooled:
            group = NodeGroup(1, {name: size * config.max_nodes for name, size in shape.items()})
        else:
            group = NodeGroup(config.max_nodes, shape)
        workload.check_durations()
        with located(f"with at most {config.max_nodes:,} nodes"):
            packed = pack(workload, Cluster((group,), own.move_delay_s))
        node = Node(np.array([shape[name] for name in sorted(shape)], float), pooled)
        knowledge = Knowledge.EXACT if workload.exact else Knowledge.HISTORY
        return cls(packed, node, config, knowledge, seed=seed)


def node_of(cluster: Cluster, node_slots: int) -> tuple[dict[str, float], bool]:
    """A node's resources, and whether nodes make one pool, across which a task may spread."""
    peak = cluster.peak_capacity
    sizes = [size.node_groups for _, size in cluster.sizes()]
    is_one_node = all(sum(group.count for group in groups) <= 1 for groups in sizes)
    unit = peak.get(SLOTS, 0.0) if len(peak) > 1 else sum(peak.values())
    if is_one_node and unit:
        # A rented node belongs to every partition.
        shares = {n: 1.0 if n.startswith(PARTITION_SLOTS) else peak[n] / unit for n in peak}
        return {name: node_slots * share for name, share in shares.items()}, True
    shapes = [group.resources for groups in sizes for group in groups]
    return {name: max(shape.get(name, 0.0) for shape in shapes) for name in peak}, False


class SizeTimeline(NamedTuple):
    """[observation] each, in nodes."""

    time_s: Floats
    nodes: Floats32
    """As advised: ready or booting."""
    running: Floats32
    waiting: Floats32


@dataclass(frozen=True)
class ElasticOutcome:
    """From the first arrival to the last job's end."""

    config: CapacityConfig
    node_hours: float
    busy_node_hours: float
    """The part that tasks used."""
    booting_node_hours: float
    waits_s: Floats
    """[job]: how long it had a task that was ready and had not started."""
    timeline: SizeTimeline

    @property
    def node_cost(self) -> float:
        return self.node_hours * self.config.node_price

    @property
    def delay_cost(self) -> float:
        return float(self.waits_s.sum()) * self.config.delay_price

    @property
    def cost(self) -> float:
        return self.config.cost(self.node_hours, float(self.waits_s.sum()))

    @property
    def floor(self) -> float:
        """The cost if nodes were paid for only as tasks use them, and no job waited."""
        return self.busy_node_hours * self.config.node_price

    @property
    def mean_wait_s(self) -> float:
        return float(self.waits_s.mean())

    @property
    def p95_wait_s(self) -> float:
        return float(np.percentile(self.waits_s, 95))

    @property
    def energy_kwh(self) -> float:
        config, up_hours = self.config, self.node_hours - self.booting_node_hours
        watt_hours = (
            config.boot_watts * self.booting_node_hours
            + config.idle_watts * (up_hours - self.busy_node_hours)
            + config.busy_watts * self.busy_node_hours
        )
        return watt_hours / 1000


class ElasticEpisode:
    """One run, stopped at each observation. It starts at the first arrival, with `nodes` ready."""

    def __init__(self, trace: ElasticTrace, nodes: int) -> None:
        packed, order, self._config = trace.packed, trace.order, trace.config
        first_s, last_s = packed.arrivals["arrival_s"][[0, -1]].tolist()
        self._latest_s = first_s + MOST_INTERVALS * self._config.interval_s
        self._check_reachable(max(last_s, first_s + packed.dags["alone_s"].max()))

        self._world = new_world(packed, trace.knowledge, trace.seed, placer=trace.placer)
        self._whole_world = self._world
        self._fleet = new_fleet(self._world, trace.node, nodes, self._config.boot_s)
        self._rows = self._config.max_nodes if trace.node.pooled else -1
        demands, works = np.full((2, len(packed.arrivals)), np.nan)
        guard = Guard(enabled=order.guarded)
        self._ordering = OrderingState(
            order.kind, order.parameters, guard, new_memory(), demands, works
        )
        self._step = entry_point(step, self._world, self._fleet, self._ordering, 0, 0.0)
        self._log = array("f")
        self._now_s = self._first_s = first_s
        self._run_until(nodes, first_s)

    def step(self, nodes: int) -> None:
        """Ask for this many nodes, and run for an interval."""
        self._log.extend((nodes, self.pool.running, self.pool.waiting))
        self._now_s += self._config.interval_s
        self._check_reachable(self._now_s)
        self._run_until(nodes, self._now_s)

    def outcome(self) -> ElasticOutcome:
        bill, log = self._fleet.bill[0], np.array(self._log).reshape(-1, 3)
        time_s = self._first_s + self._config.interval_s * np.arange(len(log), dtype=float)
        paid, busy, booting = (
            bill[name].item() / HOUR_S for name in ("node_s", "busy_s", "booting_s")
        )
        return ElasticOutcome(
            self._config, paid, busy, booting, self._fleet.waits_s, SizeTimeline(time_s, *log.T)
        )

    def _run_until(self, nodes: int, until_s: float) -> None:
        if nodes > self._rows:
            self._show_rows(min(2 * nodes + 2, self._config.max_nodes))
        figures, first, stop = self._step(
            self._world, self._fleet, self._ordering, nodes, float(until_s)
        )
        self.pool = PoolState._make((*figures, self._ordering.works[first:stop]))
        self.is_over: bool
        self.is_over, self.node_s, self.busy_s, self.delay_s, *_ = self._fleet.bill.item(0)

    def _show_rows(self, rows: int) -> None:
        """The follower scans every node's row, and most of the maximum's are never used."""
        world, self._rows = self._whole_world, rows
        self._world = world._replace(
            nodes=world.nodes[:rows], free=world.free[:rows], spare=world.spare[:rows]
        )

    def _check_reachable(self, time_s: float) -> None:
        if time_s > self._latest_s:
            raise InputError(
                f"it lasts over {MOST_INTERVALS:,} intervals of {self._config.interval_s:g} s; "
                "give a longer interval"
            )


def run(trace: ElasticTrace, policy: CapacityPolicy) -> ElasticOutcome:
    """A static cluster is there from the start. Any other starts at its minimum."""
    config, advisor = trace.config, Advisor(policy, trace.config)
    first = policy.nodes if isinstance(policy, Static) else 0
    episode = ElasticEpisode(trace, min(max(first, config.min_nodes), config.max_nodes))
    while not episode.is_over:
        episode.step(advisor.advise(episode.pool))
    return episode.outcome()
