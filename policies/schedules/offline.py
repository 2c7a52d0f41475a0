"""A whole workload as a problem, with every arrival and every mean duration known."""

import numpy as np

from schedd.policies.schedules.problem import STAGE, Problem, new_problem
from schedd.sim.cluster import Cluster, barred_pools
from schedd.sim.errors import InputError, located
from schedd.sim.workload import Workload

MOST_TASKS = 200_000
MOST_CELLS = 2**25
"""Tasks times nodes times resources. The builder's memory grows with it."""
INSTANT_S = 1e-6
"""A task of no duration still needs its room for a moment."""


def problem_of(workload: Workload, cluster: Cluster) -> Problem:
    """Its stages are the workload's, job by job."""
    _check_size(workload, cluster)
    resources = list(cluster.capacity)
    rows: list[tuple[float, ...]] = []
    parents: list[int] = []
    checked = set()
    for job in workload.jobs:
        row_of = {stage.id: row for row, stage in enumerate(job.dag.stages, len(rows))}
        is_capped = 0 < job.parallelism < job.dag.tasks
        for stage in job.dag.stages:
            kind = tuple(stage.resources.items()), stage.gang, stage.pools, is_capped
            if kind not in checked:
                checked.add(kind)
                with located(f"job {job.name!r}: stage {stage.id!r}"):
                    cluster.check_fits(stage.resources, stage.gang, stage.pools)
                    if barred_pools(stage.pools, cluster.pools) or is_capped:
                        raise InputError("a plan cannot keep to pools or parallelism; simulate can")
            times_s = (stage.duration_s, job.arrival_s, stage.delay_s)
            rows.append((*times_s, stage.tasks, stage.gang, len(parents)))
            parents += [row_of[parent] for parent in stage.parents]

    stages = np.zeros(len(rows), STAGE)
    names = ("duration_s", "release_s", "delay_s", "tasks", "gang", "parents")
    for name, column in zip(names, np.array(rows).T, strict=True):
        stages[name] = column
    stages["parents_end"] = [*stages["parents"][1:], len(parents)]

    needs = (stage.resources for job in workload.jobs for stage in job.dag.stages)
    demands = np.array([[need.get(name, 0.0) for name in resources] for need in needs], float)
    groups = cluster.node_groups
    shapes = [[group.resources.get(name, 0.0) for name in resources] for group in groups]
    nodes = np.repeat(np.array(shapes, float), [group.count for group in groups], axis=0)
    scarce = stages["tasks"] @ demands > nodes.min(axis=0)
    demands, nodes = demands.compress(scarce, axis=1), nodes.compress(scarce, axis=1)
    stages["duration_s"] = np.maximum(stages["duration_s"], INSTANT_S * demands.any(axis=1))
    return new_problem(stages, np.array(parents, np.int64), demands, nodes)


def _check_size(workload: Workload, cluster: Cluster) -> None:
    tasks = sum(job.dag.tasks for job in workload.jobs)
    nodes = sum(group.count for group in cluster.node_groups)
    if not tasks:
        raise InputError("there are no jobs to plan")
    if tasks > MOST_TASKS:
        raise InputError(f"it has {tasks:,} tasks, and a plan holds at most {MOST_TASKS:,}")
    if tasks * nodes * len(cluster.capacity) > MOST_CELLS:
        raise InputError(
            f"{tasks:,} tasks on {nodes:,} nodes are too many to plan: tasks times nodes times "
            f"resources may be at most {MOST_CELLS:,}"
        )
