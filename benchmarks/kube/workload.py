"""DAG jobs of mixed size, short enough to run on a real control plane."""

from dataclasses import replace

import numpy as np

from schedd.sim.workload import Dag, Job, Stage

NODES = 8
NODE_CPU = 4
GPU = "nvidia.com/gpu"
POOLS = {"general": 4, "highmem": 2, "gpu": 2}
"""How many of the nodes each has. A node of the last has one GPU, and a taint."""


def mixed_jobs(seed: int, count: int, load: float) -> list[Job]:
    """Poisson arrivals that bring `load` times the work that the cluster can do."""
    random = np.random.default_rng(seed)
    dags = [_dag(random) for _ in range(count)]
    gaps = random.exponential(size=count)
    span_s = sum(map(_core_seconds, dags)) / (load * NODES * NODE_CPU)
    arrivals_s = (gaps.cumsum() - gaps[0]) / gaps.sum() * span_s
    return [
        Job(f"dag-{letters(index)}", float(arrival_s), dag)
        for index, (arrival_s, dag) in enumerate(zip(arrivals_s, dags, strict=True))
    ]


def pooled_jobs(seed: int, count: int, load: float, stretch: float) -> list[Job]:
    """The same jobs. Most keep to one CPU pool, and one in four ends with a stage on GPUs.

    Every time is multiplied by `stretch`.
    """
    random = np.random.default_rng([seed, 1])

    def stretched(stage: Stage) -> Stage:
        recorded_s = [stretch * seconds for seconds in stage.recorded_s]
        return replace(stage, duration_s=stretch * stage.duration_s, recorded_s=recorded_s)

    def pooled(job: Job) -> Job:
        pools = [("general",), ("highmem",), ()][random.choice(3, p=[0.4, 0.4, 0.2])]
        *earlier, last = (replace(stretched(stage), pools=pools) for stage in job.dag.stages)
        if random.random() < 0.25:
            last = replace(last, pools=(), resources={**last.resources, GPU: 1})
        return replace(job, arrival_s=stretch * job.arrival_s, dag=Dag((*earlier, last)))

    return list(map(pooled, mixed_jobs(seed, count, load)))


def _core_seconds(dag: Dag) -> float:
    return sum(sum(stage.recorded_s) * stage.resources["cpu"] for stage in dag.stages)


def _dag(random: np.random.Generator) -> Dag:
    """Two to five stages. A job's width is log-normal, and a stage's pods take 0.5 to 2.5 s."""
    width = random.lognormal(np.log(2.5), 1.0)
    stages: list[Stage] = []
    for index in range(random.integers(2, 6)):
        tasks = int(np.clip(round(width * random.lognormal(0, 0.5)), 1, 40))
        durations_s = random.uniform(0.5, 2.5) * random.lognormal(0, 0.2, tasks)
        parents = random.choice(index, min(index, random.integers(1, 3)), replace=False)
        stage = Stage(
            id=f"s{index}",
            duration_s=float(durations_s.mean()),
            tasks=tasks,
            parents=tuple(f"s{parent}" for parent in parents),
            resources={"cpu": 2 if random.random() < 0.25 else 1},
            recorded_s=durations_s.round(3).tolist(),
        )
        stages.append(stage)
    return Dag(tuple(stages))


def letters(number: int) -> str:
    """Digits would be taken for a run's suffix, and all the jobs for runs of one."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))
