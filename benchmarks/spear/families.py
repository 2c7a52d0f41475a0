"""Four families of workloads whose tasks differ in size. Nothing is trained or tuned on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from schedd.sim.cluster import Cluster, NodeGroup
from schedd.sim.generators.dags import staged
from schedd.sim.workload import Dag, Job, Stage, Workload

SPREAD, LOAD = 0.3, 0.75
JOBS, MEAN_GAP_S = 60, 22.5
NODE = {"cpu": 16.0, "memory": 64.0}


def pipelines(
    seed: int, spread: float = SPREAD, nodes: int = 3, count: int = JOBS, gap_s: float = MEAN_GAP_S
) -> tuple[Workload, Cluster]:
    """Pipelines whose tasks need CPU and memory, arriving at 48 cores."""
    rng = np.random.default_rng(seed)
    arrivals_s = rng.exponential(gap_s, count).cumsum().tolist()
    dags = [_pipeline(JOBS * seed + n, int(rng.integers(2, 10)), spread) for n in range(count)]
    shape = {"cpu": 48 / nodes, "memory": 192 / nodes}
    return _workload(dags, arrivals_s), Cluster((NodeGroup(nodes, shape),))


def big_dags(seed: int) -> tuple[Workload, Cluster]:
    """Three DAGs of 30 stages, at once, on 32 cores."""
    dags = [_pipeline(100_000 + 3 * seed + number, 30, SPREAD) for number in range(3)]
    return _workload(dags, [0.0] * 3), Cluster((NodeGroup(2, NODE),))


def gpu_stages(seed: int) -> tuple[Workload, Cluster]:
    """Pipelines in which three stages in ten need GPUs, which two of the four nodes have."""
    rng = np.random.default_rng([1, seed])

    def perhaps_on_gpus(stage: Stage) -> Stage:
        gpus = float(2 ** rng.integers(3))
        needs = {"cpu": 2 * gpus, "memory": 8 * gpus, "gpu": gpus}
        return replace(stage, resources=needs) if rng.random() < 0.3 else stage

    plain = (
        _pipeline(200_000 + 40 * seed + n, int(rng.integers(2, 10)), SPREAD) for n in range(40)
    )
    dags = [Dag(tuple(map(perhaps_on_gpus, dag.stages))) for dag in plain]
    return _stream(dags, Cluster((NodeGroup(2, NODE), NodeGroup(2, NODE | {"gpu": 4.0}))), rng)


def gangs(seed: int) -> tuple[Workload, Cluster]:
    """Jobs that prepare data, train as a gang of 1 to 16 GPUs, and evaluate, on 24 GPUs."""
    rng = np.random.default_rng([2, seed])

    def training() -> Dag:
        size, one_gpu = int(2 ** rng.integers(5)), {"cpu": 2.0, "memory": 8.0, "gpu": 1.0}
        prepare_s, train_s, evaluate_s = rng.lognormal((2.0, 3.5, 2.0), 0.8).tolist()
        stages = (
            Stage("prepare", prepare_s, int(rng.integers(1, 9)), (), {"cpu": 4.0}, SPREAD),
            Stage("train", train_s, size, ("prepare",), one_gpu, 0.1, gang=size),
            Stage("evaluate", evaluate_s, int(rng.integers(1, 5)), ("train",), one_gpu, SPREAD),
        )
        return Dag(stages)

    cluster = Cluster((NodeGroup(3, {"cpu": 32.0, "memory": 128.0, "gpu": 8.0}),))
    return _stream([training() for _ in range(JOBS)], cluster, rng)


FAMILIES: dict[str, Callable[[int], tuple[Workload, Cluster]]] = {
    "Pipelines": pipelines,
    "Big DAGs": big_dags,
    "GPU stages": gpu_stages,
    "Gangs": gangs,
}


def _pipeline(number: int, stages: int, spread: float) -> Dag:
    dag = staged(300_000 + number, stages).jobs[0].dag
    return Dag(tuple(replace(stage, spread=spread) for stage in dag.stages))


def _stream(
    dags: Sequence[Dag], cluster: Cluster, rng: np.random.Generator
) -> tuple[Workload, Cluster]:
    """Poisson arrivals that ask for LOAD of the most wanted resource."""
    stages = [stage for dag in dags for stage in dag.stages]
    busiest_s = max(
        sum(s.tasks * s.duration_s * s.resources.get(name, 0.0) for s in stages) / total
        for name, total in cluster.capacity.items()
    )
    return _workload(dags, np.sort(rng.uniform(0, busiest_s / LOAD, len(dags))).tolist()), cluster


def _workload(dags: Sequence[Dag], arrivals_s: Sequence[float]) -> Workload:
    rows = enumerate(zip(arrivals_s, dags, strict=True))
    return Workload(
        "stream", [Job(str(n), at_s, dag, fingerprint=str(n)) for n, (at_s, dag) in rows]
    )
