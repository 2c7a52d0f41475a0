"""A trace on a cluster: the one that it ran on, or another that the user describes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from sim.cluster import SLOTS, Cluster, NodeGroup
from sim.engine import Script, pack
from sim.errors import InputError, located
from sim.workload import Dag, Workload

MOST_NODES = 1_000_000

_AMOUNT = re.compile(r"\s*([^=\s]+)\s*=\s*(\d+\.?\d*(?:e\+?\d+)?)(|[KMGT]i)\s*")
_SUFFIXES = {"": 1, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


@dataclass(frozen=True, eq=False)
class Scenario:
    workload: Workload
    cluster: Cluster
    load: float = 1.0
    """How many times faster than in the trace its jobs arrive."""

    @cached_property
    def script(self) -> Script:
        return pack(self.workload, self.cluster)

    @cached_property
    def counted(self) -> NDArray[np.bool_]:
        """[job]: false if the trace has no end for the job. It takes room, but has no JCT."""
        jobs = self.workload.jobs
        ended = np.fromiter((job.succeeded or job.recorded_jct_s is not None for job in jobs), bool)
        keeps_a_record = any(job.recorded_jct_s is not None for job in jobs)
        return ended if keeps_a_record else np.ones(len(jobs), bool)


@dataclass(frozen=True)
class Changes:
    """What the flags say of the cluster and its load."""

    slots: int | None = None
    nodes: Sequence[str] = ()
    """Each is COUNT:NAME=AMOUNT,... One COUNT alone keeps the shape of the trace's nodes."""
    move_delay_s: float | None = None
    load: float = 1.0

    def __post_init__(self) -> None:
        if self.slots and self.nodes:
            raise InputError("give --slots or --nodes, not both")
        if not 1e-6 <= self.load <= 1e6:
            raise InputError(f"--load must be from 0.000001 to 1000000, but is {self.load}")

    def of_cluster(self, workload: Workload) -> Scenario:
        """The trace on the cluster that the flags describe, at its own load."""
        workload.check_durations()
        cluster = workload.cluster
        move_delay_s = cluster.move_delay_s if cluster else 0.0
        if self.slots:
            workload, cluster = _in_slots(workload), Cluster.of_slots(self.slots, move_delay_s)
        elif self.nodes:
            cluster = Cluster(_node_groups(self.nodes, cluster), move_delay_s)
        if cluster is None:
            raise InputError("it does not say how large the cluster is; give --slots or --nodes")
        if self.move_delay_s is not None:
            cluster = replace(cluster, move_delay_s=self.move_delay_s)
        return Scenario(workload, cluster)

    def of_load(self, scenario: Scenario) -> Scenario:
        if self.load == 1:
            return scenario
        jobs = [replace(job, arrival_s=job.arrival_s / self.load) for job in scenario.workload.jobs]
        cluster = scenario.cluster
        resizes = tuple(replace(each, at_s=each.at_s / self.load) for each in cluster.resizes)
        workload = replace(scenario.workload, jobs=jobs)
        return Scenario(workload, replace(cluster, resizes=resizes), self.load)


def largest(cluster: Cluster) -> Cluster:
    """The cluster when it had the most, fixed at that size."""
    peak = cluster.peak_capacity

    def fullness(size: Cluster) -> float:
        return sum(amount / peak[name] for name, amount in size.capacity.items() if amount)

    return max((size for _, size in cluster.sizes()), key=fullness)


def size_of(cluster: Cluster) -> tuple[int, str]:
    """How many there are of what one would add or take away: a pool's units, or else nodes."""
    nodes = sum(group.count for group in cluster.node_groups)
    if nodes == len(cluster.capacity) == 1:
        ((name, amount),) = cluster.capacity.items()
        return math.ceil(amount), name
    return nodes, "nodes"


def resized(cluster: Cluster, size: int) -> Cluster:
    """`size` is in the unit of `size_of`. Kinds of node keep their proportions."""
    old_size, unit = size_of(cluster)
    if unit != "nodes":
        return replace(cluster, node_groups=(NodeGroup(1, {unit: float(size)}),))
    totals = np.cumsum([0] + [group.count for group in cluster.node_groups])
    counts = np.diff(np.round(totals * size / old_size)).astype(int).tolist()
    pairs = zip(cluster.node_groups, counts, strict=True)
    return replace(cluster, node_groups=tuple(replace(g, count=n) for g, n in pairs if n))


def _node_groups(specs: Sequence[str], own: Cluster | None) -> tuple[NodeGroup, ...]:
    groups = tuple(map(_node_group, specs))
    if all(group.resources for group in groups):
        return groups
    if len(groups) > 1 or own is None or size_of(largest(own))[1] != "nodes":
        raise InputError("--nodes needs each node's resources, as in 8:cpu=16, or give --slots")
    return resized(largest(own), groups[0].count).node_groups


def _node_group(spec: str) -> NodeGroup:
    count, _, amounts = spec.partition(":")
    with located(f"--nodes {spec!r}"):
        if not (re.fullmatch(r"[0-9]{1,7}", count) and 1 <= int(count) <= MOST_NODES):
            raise InputError(f"it must start with a count from 1 to {MOST_NODES}, as in 8:cpu=16")
        resources = {}
        for amount in amounts.split(",") if amounts else ():
            if not (match := _AMOUNT.fullmatch(amount)) or match[1] in resources:
                raise InputError("name each resource once, as in 8:cpu=16,memory=64Gi")
            resources[match[1]] = float(match[2]) * _SUFFIXES[match[3]]
        return NodeGroup(int(count), resources)


def _in_slots(workload: Workload) -> Workload:
    """A task that names no slots takes one for each of its cores, and nothing else."""

    @cache
    def convert(dag: Dag) -> Dag:
        needs = (s.resources.get(SLOTS) or s.resources.get("cpu") or 1.0 for s in dag.stages)
        pairs = zip(dag.stages, needs, strict=True)
        return replace(dag, stages=tuple(replace(s, resources={SLOTS: n}) for s, n in pairs))

    dags = {job.dag for job in workload.jobs}
    if all(stage.resources.keys() == {SLOTS} for dag in dags for stage in dag.stages):
        return workload
    assumption = "With --slots, a task takes a slot for each core, and other resources are ignored."
    return replace(
        workload,
        jobs=[replace(job, dag=convert(job.dag)) for job in workload.jobs],
        assumptions=(*workload.assumptions, assumption),
    )
