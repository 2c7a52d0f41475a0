"""The generated clusters and workloads on which weights and rule constants are fitted."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from schedd.policies.builtin import load_builtin
from schedd.policies.estimation.memory import new_memory
from schedd.policies.simulation import simulate
from schedd.sim.compiled import TINY, Table
from schedd.sim.engine import Knowledge, PackedWorkload, pack
from schedd.sim.generators.distributions import log_uniform
from schedd.sim.generators.hpc import Site, generate_log
from schedd.sim.generators.mixed import mixed_workload
from schedd.sim.generators.queries import GeneratorConfig, generate
from schedd.sim.work import cluster_seconds
from schedd.sim.workload import Workload

CLUSTERS = 400
"""Generating jobs takes longer than running them, so episodes draw new arrivals on these."""
EPISODE_MEMORY = 2**12
BATCHES, OVERLOADS = 0.25, 0.12
"""The fractions of episodes whose jobs all arrive at once, and faster than they can be served."""


class Purpose(IntEnum):
    """Each has its own stream of episodes, so that none is judged on what it was fitted to."""

    TRAINING = 2
    VALIDATION = 3
    EVALUATION = 4


class EpisodeSpec(NamedTuple):
    packed: PackedWorkload
    knowledge: Knowledge
    seed: int
    memory: Table
    """What the estimator knows at the start. A run works on a copy."""


Source: TypeAlias = Callable[[int], EpisodeSpec]
"""An endless supply of episodes, by number. It can be sent to another machine."""


@dataclass(frozen=True)
class Generated:
    purpose: Purpose
    seed: int
    mixed: bool = False
    """Every episode has tasks of mixed sizes."""

    def __call__(self, index: int) -> EpisodeSpec:
        random = np.random.default_rng([self.purpose, self.seed, index, 1])
        cluster = _generated_cluster(self.purpose, self.seed, index % CLUSTERS, self.mixed)
        return with_fresh_arrivals(cluster, random)


def with_fresh_arrivals(episode: EpisodeSpec, random: np.random.Generator) -> EpisodeSpec:
    """Jobs drawn from the episode's, at anything from a light load to all at once."""
    packed, draw = episode.packed, random.random()
    works = cluster_seconds(packed)
    # It takes more jobs to fill a cluster if each can use only a little of it.
    alone_s = packed.dags["alone_s"][packed.arrivals["dag"]]
    breadth = max(TINY, works.mean()) / max(TINY, alone_s.mean())
    count = round(random.uniform(16, 40) * min(2.0, breadth**-0.5))
    if draw < BATCHES:
        count, load = 2 * count // 3, math.inf
    elif draw < BATCHES + OVERLOADS:
        load = log_uniform(random, 1.3, 3.0)
    else:
        load = log_uniform(random, 0.25 if packed.move_delay_s else 0.5, 1.2)

    rows = random.integers(len(works), size=count)
    shape = log_uniform(random, 0.8, 1.6) ** -2
    gaps_s = random.gamma(shape, 1 / shape, count) * works[rows].mean() / load
    arrivals = packed.arrivals[rows]
    arrivals["arrival_s"] = np.cumsum(gaps_s) - gaps_s[0]
    seed = int(random.integers(2**62))
    return episode._replace(packed=packed._replace(arrivals=arrivals), seed=seed)


@functools.lru_cache(4 * CLUSTERS)
def _generated_cluster(purpose: Purpose, seed: int, index: int, mixed: bool) -> EpisodeSpec:
    random = np.random.default_rng([purpose, seed, index])
    if mixed:
        workload = mixed_workload(random)
        knowledge = Knowledge.EXACT if random.random() < 0.6 else Knowledge.HISTORY
    else:
        workload, knowledge = _workload(random, int(random.integers(2**62)))
    assert workload.cluster
    packed = pack(workload, workload.cluster)
    memory = new_memory(EPISODE_MEMORY if knowledge >= Knowledge.DECLARED else 1)
    if knowledge == Knowledge.HISTORY and random.random() < (0.9 if mixed else 0.6):
        simulate(packed, load_builtin("srpt"), knowledge=knowledge, memory=memory)
    elif knowledge == Knowledge.HISTORY and random.random() < 0.5:
        packed.arrivals["history_key"] = 0  # No job is ever recognised.
    return EpisodeSpec(packed, knowledge, 0, memory)


def _workload(random: np.random.Generator, seed: int) -> tuple[Workload, Knowledge]:
    def one_of(odds: dict[Knowledge, float]) -> Knowledge:
        return list(odds)[random.choice(len(odds), p=list(odds.values()))]

    exact, noisy, declared, history = Knowledge
    sizes = (10, 80) if random.random() < 0.96 else (80, 1000)
    slots = round(log_uniform(random, *sizes))
    plain = GeneratorConfig(
        jobs=40, slots=slots, move_delay_s=0.0, time_scale=log_uniform(random, 0.1, 1000.0)
    )
    draw = random.random()
    if draw < 0.08:
        log = generate_log(Site.drawn(seed), 300, seed)
        return log, one_of({exact: 0.2, declared: 0.4, history: 0.4})
    if draw < 0.22:
        workflows = replace(plain, kind="workflows", several_resources=random.random() < 0.5)
        return generate(workflows, seed), one_of({exact: 0.5, noisy: 0.15, history: 0.35})

    queries = replace(
        plain,
        kind="profiled queries" if random.random() < 0.7 else "queries",
        distinct_jobs=25,
        width_cost=log_uniform(random, 0.5, 2.0),
        job_size=log_uniform(random, 0.35, 1.1),
        partitions=min(200, round(slots * log_uniform(random, 1.2, 4.0))),
    )
    if draw < 0.42:  # One Spark application: its executors serve any query at once.
        width_cost = queries.width_cost * random.choice([0.0, 0.3, 1.0], p=[0.2, 0.3, 0.5])
        shared = replace(queries, revealed=random.random() < 0.7, width_cost=width_cost)
        return generate(shared, seed), one_of({exact: 0.3, noisy: 0.1, history: 0.6})
    moving = replace(
        queries, move_delay_s=log_uniform(random, 0.7, 4.0), revealed=random.random() < 0.25
    )
    return generate(moving, seed), one_of({exact: 0.65, noisy: 0.12, history: 0.23})
