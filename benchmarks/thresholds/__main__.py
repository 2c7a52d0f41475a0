"""With no job recurring: thresholds at which a job sinks, as in AuTO, against the estimator."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks.common import MOVE_DELAY_S, Tpch, print_markdown
from benchmarks.thresholds import kernel
from schedd.policies.builtin import load_builtin
from schedd.policies.estimation.memory import new_memory
from schedd.policies.simulation import simulate
from schedd.policies.training.evaluation import Change
from schedd.sim.cluster import Cluster
from schedd.sim.compiled import Floats
from schedd.sim.engine import Knowledge, PackedWorkload, pack
from schedd.sim.results import Results
from schedd.sim.workload import Dag, Job, Stage, Workload

SEEDS, HISTORY_SEED = range(30), 1000
JOBS, HISTORY_JOBS = 200, 400
SLOTS, LOAD, TPCH_GAP_S = 50, 0.85, 15.0
THRESHOLDS, GITTINS_LEVELS = 5, 32

Rounds = Callable[[np.random.Generator], float]
LIGHT: Rounds = lambda random: random.uniform(4, 12)  # noqa: E731
HEAVY: Rounds = lambda random: min(300, 2 * (1 + random.pareto(1.2)))  # noqa: E731
BIMODAL: Rounds = lambda random: random.choice([3, 40], p=[0.85, 0.15]) * random.uniform(0.8, 1.2)  # noqa: E731


@cache
def chain(rounds: int, task_s: float) -> Dag:
    """Its stages are all alike, so only the work that it has received says how large it is."""
    parents = [(), *((str(index),) for index in range(rounds - 1))]
    stages = (Stage(str(n), task_s, 40, each, spread=0.3) for n, each in enumerate(parents))
    return Dag(tuple(stages), revealed=True)


def chains(queues: list[tuple[Rounds, float]], count: int, seed: int) -> Workload:
    random, drawn = np.random.default_rng(seed), []
    for queue in random.integers(len(queues), size=count):
        rounds, task_s = queues[queue]
        drawn.append((chain(round(rounds(random)), task_s), str(queue)))
    gap_s = np.mean([dag.task_seconds for dag, _ in drawn]) / SLOTS / LOAD
    arrivals_s = np.cumsum(random.exponential(gap_s, count))
    jobs = [Job("", at_s, *each) for at_s, each in zip(arrivals_s, drawn, strict=True)]
    return Workload("chains", jobs, Cluster.of_slots(SLOTS))


def queries(dags: list[Dag], count: int, seed: int) -> Workload:
    random = np.random.default_rng(seed)
    arrivals_s = np.cumsum(random.exponential(TPCH_GAP_S, count))
    jobs = [Job("", at_s, dags[random.integers(len(dags))]) for at_s in arrivals_s]
    return Workload("queries", jobs, Cluster.of_slots(SLOTS, MOVE_DELAY_S))


def packed_from(workload: Workload) -> PackedWorkload:
    assert workload.cluster
    return pack(workload, workload.cluster)


def best_geometric(sizes_s: list[Floats], cost: Callable[[Floats], float]) -> Floats:
    """The same first threshold, in each queue's median job, and the same ratio for all queues."""
    medians_s = np.array([[np.median(each)] for each in sizes_s])
    grid = itertools.product((0.25, 0.7, 2, 6, 20), (1.5, 3, 8))
    return min((medians_s * first * by ** np.arange(THRESHOLDS) for first, by in grid), key=cost)


def learned(thresholds_s: Floats, cost: Callable[[Floats], float], largest_s: float) -> Floats:
    """Move each threshold of each queue for as long as the history replays better."""
    least = cost(thresholds_s)
    for factor, at in itertools.product((2, 1 / 2, 1.3, 1 / 1.3), np.ndindex(thresholds_s.shape)):
        while thresholds_s[at] < 2 * largest_s:
            moved_s = thresholds_s.copy()
            moved_s[at] *= factor
            if (found := cost(np.sort(moved_s))) >= least:
                break
            thresholds_s, least = np.sort(moved_s), found
    return thresholds_s


def gittins(sizes_s: Floats) -> tuple[Floats, Floats]:
    """Thresholds, and for each level the least further work to be expected for one job's end."""
    edges_s = np.geomspace(sizes_s.min(), sizes_s.max(), GITTINS_LEVELS + 1)
    ranks_s = []
    for edge_s in edges_s[:-1]:
        left_s = np.sort(sizes_s[sizes_s >= edge_s]) - edge_s
        ended = np.arange(1, len(left_s) + 1)
        ratios_s = (np.cumsum(left_s) + left_s * (len(left_s) - ended)) / ended
        ranks_s.append(ratios_s[len(left_s) // 10 :].min())  # A handful of jobs proves nothing.
    return edges_s[1:], np.array(ranks_s)


def compared(draw: Callable[[int, int], Workload]) -> Iterator[str]:
    """Each way's change from the estimator. All learn from one history, which judges none."""
    policy, memory = load_builtin("srpt"), new_memory(2**10)
    earlier = draw(HISTORY_JOBS, HISTORY_SEED)
    history = packed_from(earlier)
    simulate(history, policy, knowledge=Knowledge.HISTORY, memory=memory)
    works_s = np.array([job.dag.task_seconds for job in earlier.jobs])
    sizes_s = [works_s[history.arrivals["queue"] == queue] for queue in range(len(history.queues))]

    def replayed(use: int, thresholds_s: Floats) -> float:
        return float(kernel.run(history, 0, memory, policy, use, thresholds_s).jct_s.mean())

    ways: list[tuple[int, Floats] | tuple[int, Floats, Floats]] = []
    for use in (kernel.OLDEST_IN_LEVEL, kernel.POLICY_IN_LEVEL):
        geometric_s = best_geometric(sizes_s, cost := partial(replayed, use))
        ways += [(use, geometric_s), (use, learned(geometric_s, cost, works_s.max()))]
    thresholds_s, unseen_s = np.stack([gittins(each) for each in sizes_s], axis=1)
    ways.append((kernel.UNSEEN_BY_LEVEL, thresholds_s, unseen_s))

    changes = []
    for seed in SEEDS:
        packed = packed_from(draw(JOBS, seed))
        own = simulate(packed, policy, knowledge=Knowledge.HISTORY, seed=seed, memory=memory.copy())
        runs = (kernel.run(packed, seed, memory, policy, *way) for way in ways)
        changes.append([figures_of(run) - figures_of(own) for run in runs])
    for mean, tail in np.transpose(changes, (1, 2, 0)):
        yield f"{Change.of(mean)} / {Change.of(tail).mean:+.0%}"


def figures_of(run: Results) -> Floats:
    return np.log([run.jct_s.mean(), np.percentile(run.jct_s, 95)])


def main() -> None:
    dags = [replace(d, revealed=True) for d in Tpch.from_command_line(__doc__).profiles.values()]
    workloads = {
        "Light": partial(chains, [(LIGHT, 5.0)]),
        "Heavy-tailed": partial(chains, [(HEAVY, 5.0)]),
        "Bimodal": partial(chains, [(BIMODAL, 5.0)]),
        "TPC-H": partial(queries, dags),
        "Two queues": partial(chains, [(HEAVY, 2.0), (BIMODAL, 10.0)]),
    }
    ways = ["Geometric", "Learned", "Geometric, then policy", "Learned, then policy", "Gittins"]
    print_markdown(["Sizes", *ways], ([name, *compared(draw)] for name, draw in workloads.items()))


if __name__ == "__main__":
    main()
