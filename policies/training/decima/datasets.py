"""What a run learns from, what picks its best weights, and what it is judged on at the end."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from schedd.policies.builtin import load_builtin
from schedd.policies.estimation.memory import new_memory
from schedd.policies.simulation import simulate
from schedd.policies.training.decima.digest import digest_of_data
from schedd.policies.training.decima.episodes import (
    CLUSTERS,
    EpisodeSpec,
    Generated,
    Purpose,
    Source,
    with_fresh_arrivals,
)
from schedd.sim.compiled import Table
from schedd.sim.engine import Knowledge, PackedWorkload

LEAST_JOBS = 80
"""A trace with fewer has no part long enough to hold out, so only its jobs are used."""
CUTS = (0.0, 0.15, 0.3, 0.45, 0.6, 0.75, 1.0)
"""A trace's last stretch is held out, the one before picks the weights, and the rest train them."""
WINDOW_TASKS, WINDOW_JOBS = 30_000, (12, 300)
"""A rollout runs consecutive jobs with about this many tasks, within these bounds."""
LOAD_JITTER = 0.15
"""Arrivals come up to this much faster or slower, or a short trace would be learned by heart."""
RUNS, RUNS_OF_A_WHOLE_STRETCH = 100, 10
"""How many episodes pick the weights, or judge them."""
MOST_MEMORY = 2**16


@dataclass(frozen=True)
class Splits:
    name: str
    """Equal only for equal episodes, so a checkpoint is never resumed on other data."""
    training: Source
    validation: Source
    held_out: Source
    validation_runs: int
    held_out_runs: int


def generated(seed: int) -> Splits:
    training, validation, held_out = (Generated(purpose, seed) for purpose in Purpose)
    return Splits("generated", training, validation, held_out, CLUSTERS, CLUSTERS)


def of_jobs(packed: PackedWorkload, knowledge: Knowledge, seed: int) -> Splits:
    """These jobs on fresh arrivals. What is held out is other arrivals of the same jobs."""
    jobs = EpisodeSpec(packed, knowledge, seed, _memory_for(packed, knowledge))
    _remember(jobs)
    training, validation, held_out = (
        partial(_fresh_arrivals, jobs, purpose) for purpose in Purpose
    )
    return Splits(digest_of_data(packed, knowledge), training, validation, held_out, RUNS, RUNS)


def of_trace(packed: PackedWorkload, knowledge: Knowledge, seed: int) -> Splits:
    *earlier, validation, held_out = _stretches(packed, knowledge, seed)
    cuts, length = _cuts(packed), _window_length(packed)
    training = []
    for stretch, first in zip(earlier, cuts, strict=False):
        # A window starts in its stretch, and may run on as far as training may look.
        end = min(cuts[-3], first + len(stretch.packed.arrivals) + length - 1)
        part = packed._replace(arrivals=packed.arrivals[first:end])
        training.append(partial(_window, stretch._replace(packed=part), length))
    return Splits(
        name=digest_of_data(packed, knowledge),
        training=partial(_in_turn, training),
        validation=partial(_window, validation, length),
        held_out=partial(_window, held_out, len(held_out.packed.arrivals)),
        validation_runs=RUNS,
        held_out_runs=RUNS_OF_A_WHOLE_STRETCH,
    )


def latest_quarter(packed: PackedWorkload, knowledge: Knowledge, seed: int) -> EpisodeSpec:
    """What `of_trace` holds out, on its own arrivals."""
    return _stretches(packed, knowledge, seed)[-1]


def together(parts: Sequence[Splits]) -> Splits:
    return Splits(
        hashlib.sha256(" ".join(part.name for part in parts).encode()).hexdigest()[:12],
        partial(_in_turn, [part.training for part in parts]),
        partial(_in_turn, [part.validation for part in parts]),
        partial(_in_turn, [part.held_out for part in parts]),
        max(len(parts), *(part.validation_runs for part in parts)),
        len(parts) * min(part.held_out_runs for part in parts),
    )


def _cuts(packed: PackedWorkload) -> list[int]:
    return [round(cut * len(packed.arrivals)) for cut in CUTS]


def _stretches(packed: PackedWorkload, knowledge: Knowledge, seed: int) -> list[EpisodeSpec]:
    """In each stretch of the trace, the estimator knows only the stretches before it."""
    memory, stretches = _memory_for(packed, knowledge), []
    for first, end in itertools.pairwise(_cuts(packed)):
        part = packed._replace(arrivals=packed.arrivals[first:end])
        stretches.append(EpisodeSpec(part, knowledge, seed, memory.copy()))
        _remember(EpisodeSpec(part, knowledge, seed, memory))
    return stretches


def _fresh_arrivals(jobs: EpisodeSpec, purpose: Purpose, index: int) -> EpisodeSpec:
    return with_fresh_arrivals(jobs, np.random.default_rng([purpose, jobs.seed, index]))


def _window(stretch: EpisodeSpec, length: int, index: int) -> EpisodeSpec:
    random, packed = np.random.default_rng([stretch.seed, index]), stretch.packed
    first = random.integers(max(0, len(packed.arrivals) - length) + 1)
    arrivals = packed.arrivals[first : first + length].copy()
    times_s = arrivals["arrival_s"]
    times_s += (times_s - times_s[0]) * random.uniform(-LOAD_JITTER, LOAD_JITTER)
    seed = int(random.integers(2**62))
    return stretch._replace(packed=packed._replace(arrivals=arrivals), seed=seed)


def _in_turn(sources: Sequence[Source], index: int) -> EpisodeSpec:
    turn, which = divmod(index, len(sources))
    return sources[which](turn)


def _window_length(packed: PackedWorkload) -> int:
    mean_tasks = packed.dags["tasks"][packed.arrivals["dag"]].mean()
    return int(np.clip(WINDOW_TASKS / mean_tasks, *WINDOW_JOBS))


def _memory_for(packed: PackedWorkload, knowledge: Knowledge) -> Table:
    """No larger than it need be, since every rollout copies it."""
    needed = 2**10 + 8 * len(packed.stages) if knowledge >= Knowledge.DECLARED else 1
    return new_memory(min(MOST_MEMORY, needed))


def _remember(episode: EpisodeSpec) -> None:
    """Let the episode's estimator see its jobs run."""
    packed, knowledge, seed, memory = episode
    if knowledge >= Knowledge.DECLARED:
        simulate(packed, load_builtin("srpt"), knowledge=knowledge, seed=seed, memory=memory)
