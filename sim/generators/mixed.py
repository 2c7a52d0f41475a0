"""Small clusters whose tasks differ in size: DAGs of several shapes, with GPUs, gangs and pools."""

import math
from dataclasses import replace
from typing import NamedTuple

from numpy.random import Generator

from schedd.sim.cluster import DEFAULT_POOL, Cluster, NodeGroup, Resources
from schedd.sim.generators.dags import staged
from schedd.sim.generators.distributions import log_uniform
from schedd.sim.generators.job_kinds import workflow
from schedd.sim.workload import Dag, Job, Stage, Workload

DISTINCT_JOBS, MOST_STAGES = 24, 14


class _Habits(NamedTuple):
    """What one cluster's users run."""

    largest: float
    """The most of a node that a task takes."""
    tasks: float
    tasks_sigma: float
    duration_sigma: float
    spread: float
    gpu_odds: float
    gang_odds: float


def mixed_workload(random: Generator) -> Workload:
    """Another cluster and other habits every time. Its jobs all arrive at once."""
    cluster = _cluster(random)
    has_gpus = cluster.capacity.get("gpu", 0) > 0
    habits = _Habits(
        largest=random.choice([0.5, 0.5, 0.75, 1.0]),
        tasks=log_uniform(random, 1.5, 6.0),
        tasks_sigma=random.uniform(0.6, 1.1),
        duration_sigma=random.uniform(0.4, 1.0),
        spread=random.uniform(0.1, 0.4),
        gpu_odds=random.uniform(0.15, 0.6) * has_gpus,
        gang_odds=random.choice([0.0, 0.0, 0.2, 0.7]),
    )
    scale_s, jobs = log_uniform(random, 5.0, 30.0), []
    for number in range(DISTINCT_JOBS):
        job_s = scale_s * random.lognormal(0, 0.4)
        stages = [_stage(each, job_s, cluster, habits, random) for each in _shape(random)]
        jobs.append(Job(str(number), 0.0, Dag(tuple(stages)), fingerprint=str(number)))
    return Workload("mixed", jobs, cluster)


def _cluster(random: Generator) -> Cluster:
    cpu = float(random.choice([4, 8, 16, 16, 32]))
    node = {"cpu": cpu, "memory": cpu * float(random.choice([2, 4, 4, 8]))}
    groups = [NodeGroup(round(log_uniform(random, 1.3, 7.0)), node)]
    if random.random() < 0.45:
        pool = "gpu" if random.random() < 0.3 else DEFAULT_POOL
        with_gpus = node | {"gpu": float(min(cpu, random.choice([2, 4, 8])))}
        groups.append(NodeGroup(int(random.integers(1, 5)), with_gpus, pool))
        groups = groups[1:] if random.random() < 0.35 else groups
    return Cluster(tuple(groups))


def _shape(random: Generator) -> list[Stage]:
    """Only their ids and parents count."""
    count, draw = round(log_uniform(random, 1.5, MOST_STAGES)), random.random()
    if draw < 0.35:
        return list(staged(int(random.integers(2**62)), count).jobs[0].dag.stages)
    if draw < 0.65:
        return list(workflow(random, 1.0, False).stages[:count])
    if draw < 0.85 or count < 4:
        chain = range(min(count, 5))
        return [Stage(str(row), 1.0, parents=(str(row - 1),) * (row > 0)) for row in chain]
    branches = [Stage(str(row), 1.0, parents=("fork",)) for row in range(count - 2)]
    return [Stage("fork", 1.0), *branches, Stage("join", 1.0, 1, tuple(s.id for s in branches))]


def _stage(
    shape: Stage, job_s: float, cluster: Cluster, habits: _Habits, random: Generator
) -> Stage:
    on_gpus = random.random() < habits.gpu_odds
    group = cluster.node_groups[-1 if on_gpus else 0]
    needs = _needs(group.resources, on_gpus, habits.largest, random)
    tasks = math.ceil(habits.tasks * random.lognormal(0, habits.tasks_sigma))
    is_gang = random.random() < habits.gang_odds * (1.0 if on_gpus else 0.25)
    if is_gang:
        tasks = max(1, min(tasks, int(0.7 * group.tasks_held(needs))))
    return replace(
        shape,
        duration_s=job_s * random.lognormal(0, habits.duration_sigma),
        tasks=tasks,
        resources=needs,
        spread=habits.spread * (0.3 if is_gang else 1.0),
        gang=tasks if is_gang else 0,
        pools=(group.pool,) if len(cluster.pools) > 1 else (),
    )


def _needs(node: Resources, on_gpus: bool, largest: float, random: Generator) -> dict[str, float]:
    def part_of(name: str, most: float) -> float:
        return max(1.0, round(node[name] * most / 2.0 ** random.integers(4)))

    if on_gpus:
        return {name: part_of(name, largest if name == "gpu" else 0.25) for name in node}
    return {name: part_of(name, largest) for name in ("cpu", "memory")}
