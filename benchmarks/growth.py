"""How the simulator's CPU time grows with ten times the work, and what a shortlist changes."""

import time
from collections.abc import Callable

import numpy as np

from benchmarks.common import print_markdown
from benchmarks.spear.families import pipelines
from schedd.policies.builtin import load_builtin
from schedd.policies.compiled_run import run_compiled
from schedd.policies.defaults import DEFAULT_AGEING
from schedd.policies.estimation.memory import new_memory
from schedd.policies.safety.guard import Guard
from schedd.sim.cluster import Cluster
from schedd.sim.engine import Knowledge, PackedWorkload, new_world, pack
from schedd.sim.generators import queries
from schedd.sim.results import Results
from schedd.sim.work import cluster_seconds
from schedd.sim.workload import Dag, Job, Stage, Workload

POLICIES = ("fifo", "fair", "srpt", "decima")


def overloaded_queries(jobs: int) -> PackedWorkload:
    workload = queries.generate(queries.GeneratorConfig(jobs=jobs, load=3.0, job_size=0.1), 0)
    assert workload.cluster
    return pack(workload, workload.cluster)


def overloaded_pipelines(jobs: int) -> PackedWorkload:
    work = cluster_seconds(pack(*pipelines(0, 0.3, 3))).mean()
    return pack(*pipelines(0, 0.3, 3, jobs, work / 3.0))


def one_job(parents_of: Callable[[int], list[int]]) -> Callable[[int], PackedWorkload]:
    def packed(count: int) -> PackedWorkload:
        durations_s = np.random.default_rng(0).uniform(1, 10, count).tolist()
        stages = tuple(
            Stage(str(n), durations_s[n], 4, tuple(map(str, parents_of(n)))) for n in range(count)
        )
        return pack(Workload("one job", [Job("job", 0.0, Dag(stages))]), Cluster.of_slots(50))

    return packed


CASES = {
    "Queries at a load of 3": (overloaded_queries, 2000),
    "Pipelines on three nodes at a load of 3": (overloaded_pipelines, 400),
    "Stages in one chain": (one_job(lambda n: [n - 1] if n else []), 1000),
    "Independent stages": (one_job(lambda n: []), 1000),
    "Stages in one tree": (one_job(lambda n: [(n - 1) // 3] if n else []), 1000),
}


def run(packed: PackedWorkload, name: str, **depth: int) -> Results:
    policy, world = load_builtin(name), new_world(packed, Knowledge.EXACT, 0)
    guard, memory = Guard(policy.guarded, ageing=DEFAULT_AGEING), new_memory()
    started_s = time.thread_time()
    run_compiled(world, policy, guard, memory, **depth)
    return Results.of(world, time.thread_time() - started_s)


def growth(packed_of: Callable[[int], PackedWorkload], size: int) -> list[str]:
    small, large = packed_of(size), packed_of(10 * size)
    pairs = ((run(small, name).cpu_s, run(large, name).cpu_s) for name in POLICIES)
    return [f"{large_s / small_s:.1f} ({large_s:.2f} s)" for small_s, large_s in pairs]


def change(packed: PackedWorkload, name: str) -> str:
    """In the mean and the 99th percentile of JCT, against plans that see every job."""
    listed, whole = run(packed, name), run(packed, name, long_backlog=len(packed.arrivals))
    ratios = (listed.summary()[key] / whole.summary()[key] for key in ("mean_jct_s", "p99_jct_s"))
    return " / ".join(f"{ratio - 1:+.1%}" for ratio in ratios)


def main() -> None:
    run(overloaded_pipelines(600), "srpt")  # Loads the kernels.
    heading = [f"`{name}`" for name in POLICIES]
    rows = [[f"{case}, {n:,} to {10 * n:,}", *growth(of, n)] for case, (of, n) in CASES.items()]
    print_markdown(["CPU time, times", *heading], rows)
    backlogs = {"Queries": overloaded_queries(2000), "Pipelines": overloaded_pipelines(1000)}
    rows = [[case, *(change(each, name) for name in POLICIES)] for case, each in backlogs.items()]
    print_markdown(["A shortlist's change in JCT, mean / p99", *heading], rows)


if __name__ == "__main__":
    main()
