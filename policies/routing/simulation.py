"""Runs a router in front of several simulated clusters.

Each cluster is a world of the engine, whose clock runs at the cluster's speed. So its tasks take
less or more real time, and nothing that it shows a router says so.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from schedd.policies.estimation.memory import learn, new_memory
from schedd.policies.pipeline import assess
from schedd.policies.routing.loads import Load, Route, Size, slots_in
from schedd.policies.routing.routers import Router
from schedd.policies.safety.guard import Guard, enforce
from schedd.sim.cluster import Cluster
from schedd.sim.compiled import Floats, Indices
from schedd.sim.engine import Knowledge, adopt, advance, new_world, observe, pack
from schedd.sim.keys import key_of
from schedd.sim.plan import Policy
from schedd.sim.workload import Dag, Workload


class Speed(NamedTuple):
    first: float = 1.0
    changes_at_s: float = math.inf
    later: float = 1.0

    def own_s(self, real_s: float) -> float:
        if real_s <= self.changes_at_s:
            return real_s * self.first
        return self.changes_at_s * self.first + (real_s - self.changes_at_s) * self.later

    def real_s(self, own_s: float) -> float:
        return Speed(1 / self.first, self.changes_at_s * self.first, 1 / self.later).own_s(own_s)


class Scheduling(NamedTuple):
    """How each cluster orders its own jobs."""

    policy: Policy
    guard: Guard
    knowledge: Knowledge
    seed: int


class Routed(NamedTuple):
    """Each is [job], in the workload's order."""

    clusters: Indices
    jct_s: Floats


def simulate_routing(
    workload: Workload, clusters: Sequence[tuple[Cluster, Speed]], router: Router, how: Scheduling
) -> Routed:
    """Each job must fit some cluster. The router is told sizes only if knowledge is exact."""
    jobs, routes = workload.jobs, dict[int, Route]()
    size_of = cache(lambda dag: Size.of(dag.stages))
    members = [
        _Member(str(number), workload, rows, cluster, speed, how)
        for number, (cluster, speed) in enumerate(clusters)
        if (rows := _fitting(workload, cluster))
    ]
    routed = Routed(np.zeros(len(jobs), np.int64), np.full(len(jobs), math.nan))

    def run_until(time_s: float) -> None:
        for end_s, job, speed in sorted(end for m in members for end in m.run_until(time_s)):
            routed.jct_s[job] = jct_s = end_s - jobs[job].arrival_s
            work_s, path_s = size_of(jobs[job].dag)
            router.succeeded(routes.pop(job), Size(work_s / speed, path_s / speed), jct_s)

    for time_s, together in groupby(range(len(jobs)), lambda job: jobs[job].arrival_s):
        run_until(time_s)
        coming = {member.name: dict[int, Route]() for member in members}
        for job in together:
            loads = [m.load(coming[m.name]) for m in members if job in m.row_of]
            told = size_of(jobs[job].dag) if how.knowledge == Knowledge.EXACT else None
            kind = key_of(jobs[job].fingerprint or jobs[job].name)
            routes[job] = route = router.route(kind, told, loads)
            coming[route.cluster][job], routed.clusters[job] = route, int(route.cluster)
        for member in members:
            member.admit(list(coming[member.name]), time_s)
    run_until(math.inf)
    return routed


def _fitting(workload: Workload, cluster: Cluster) -> list[int]:
    @cache
    def fits(dag: Dag) -> bool:
        return all(cluster.fits(stage.resources, stage.gang) for stage in dag.stages)

    return [row for row, job in enumerate(workload.jobs) if fits(job.dag)]


class _Member:
    """Its world has a row for every job that fits, so a job's luck is the same under any router."""

    def __init__(
        self,
        name: str,
        workload: Workload,
        jobs: list[int],
        cluster: Cluster,
        speed: Speed,
        how: Scheduling,
    ) -> None:
        self.name, self.row_of = name, {job: row for row, job in enumerate(jobs)}
        self._jobs, self._speed, self._how = jobs, speed, how
        self._slots, self._memory = slots_in(cluster.capacity), new_memory()
        packed = pack(replace(workload, jobs=[workload.jobs[job] for job in jobs]), cluster)
        packed.arrivals["arrival_s"] = math.inf
        # Only tasks go faster on a faster cluster.
        packed.arrivals["deadline_s"] *= speed.first
        packed.queues["target_s"] *= speed.first
        packed.stages["delay_s"] *= speed.first
        packed.stages["patience_s"] *= speed.first
        packed = packed._replace(move_delay_s=packed.move_delay_s * speed.first)
        self._world = new_world(packed, how.knowledge, how.seed)
        self._observe()

    def load(self, coming: dict[int, Route]) -> Load:
        return Load.of(self.name, self._slots, self._active, coming.values())

    def admit(self, jobs: Sequence[int], time_s: float) -> None:
        """No task starts until the next plan has seen them all."""
        world, clock = self._world, self._world.clock
        clock["entries"], clock["replan_at_s"] = 0, math.inf
        for job in jobs:
            clock["arrived"] = row = self.row_of[job]
            world.packed.arrivals["arrival_s"][row] = self._speed.own_s(time_s)
            advance(world)
        if jobs:
            self._observe()

    def run_until(self, time_s: float) -> Iterator[tuple[float, int, float]]:
        """Yields each job that ends: when, which, and the speed then."""
        world, how, until_s = self._world, self._how, self._speed.own_s(time_s)
        while len(self._active.jobs) and self._active.now_s < until_s:
            plan = enforce(self._active, how.policy.plan(self._active), how.guard)
            adopt(world, self._active, plan._replace(replan_at_s=min(plan.replan_at_s, until_s)))
            if not advance(world):
                raise RuntimeError(f"{how.policy.name} leaves jobs waiting for ever")
            for row in self._observe():
                end_s = self._speed.real_s(float(world.outcomes["end_s"][row]))
                speed = (
                    self._speed.first if end_s <= self._speed.changes_at_s else self._speed.later
                )
                yield end_s, self._jobs[row], speed

    def _observe(self) -> list[int]:
        """Returns the rows of the jobs that have ended."""
        ended, self._active = observe(self._world)
        if len(ended.jobs):
            learn(self._memory, ended)
        assess(self._active, self._memory)
        return list(ended.jobs["serial"].tolist())
