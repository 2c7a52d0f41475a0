"""Runs policies on episodes, on this machine's cores."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from schedd.policies.builtin import DECIMA, Builtin
from schedd.policies.simulation import simulate
from schedd.policies.training.decima.episodes import Source
from schedd.sim.compiled import TINY, Floats, Floats32
from schedd.sim.cores import usable_cores
from schedd.sim.plan import Policy
from schedd.sim.results import SLOWDOWN_BOUND_S, Results


class Objective(IntEnum):
    JCT = 0
    """The mean."""
    SLOWDOWN = 1
    """The mean bounded slowdown."""
    TAIL = 2
    """The 95th percentile of JCT."""


class Trial(NamedTuple):
    """Policies that are to meet the same arrivals and the same draws."""

    episode: int
    policies: Sequence[Policy]


Rollouts: TypeAlias = Callable[[Source, Sequence[Trial]], Floats]
"""Returns costs, [trial, policy, objective]. A cost is a log, so all time scales count alike."""


def on_all_cores(source: Source, trials: Sequence[Trial]) -> Floats:
    with ThreadPoolExecutor(usable_cores()) as pool:
        return np.array(list(pool.map(lambda trial: costs_of(source, trial), trials)))


def as_policy(weights: Floats32) -> Builtin:
    return Builtin("decima", DECIMA, weights)


def side_by_side(episodes: Iterable[int], *policies: Policy) -> list[Trial]:
    return [Trial(episode, policies) for episode in episodes]


def costs_of(source: Source, trial: Trial) -> Floats:
    """[policy, objective]"""
    packed, knowledge, seed, memory = source(trial.episode)
    runs = (
        simulate(packed, policy, knowledge=knowledge, seed=seed, memory=_copy(memory))
        for policy in trial.policies
    )
    costs: Floats = np.log(np.array([_objectives(run) for run in runs]) + TINY)
    return costs


def _objectives(run: Results) -> tuple[float, float, float]:
    """As in the run's summary, which would hold the GIL too long for rollouts to scale."""
    jct_s = run.jct_s
    count = len(jct_s)
    slowdowns = np.maximum(1.0, jct_s / np.maximum(run.alone_s, SLOWDOWN_BOUND_S))
    tail_s = np.interp(0.95 * (count - 1), np.arange(count), np.sort(jct_s))
    return jct_s.sum() / count, slowdowns.sum() / count, float(tail_s)


def _copy(table: np.ndarray) -> np.ndarray:
    """As bytes: NumPy copies records field by field."""
    return table.view(np.uint8).copy().view(table.dtype)
