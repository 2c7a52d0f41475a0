"""The routers, and what they share: the size of each kind of job, learned from its runs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from schedd.policies.routing.loads import Load, Route, Size
from schedd.sim.compiled import TINY
from schedd.sim.errors import InputError

REMEMBERED = 5_000
"""Kinds, clusters, and pairs of the two. The one longest unused is forgotten."""
FIRST_GUESS = Size(work_s=10.0, path_s=1.0)
RUNS_AVERAGED, JOBS_AVERAGED = 4, 100

MEMORY_IN_ROUNDS = 10.0
"""An error's weight falls by e while this many jobs are routed for each cluster."""
GUESS_WEIGHT = 0.2
"""The error of a job whose size was guessed says little about its cluster."""
MOST_ERROR = 2.0
"""One job moves a cluster's logarithmic error as if it were at most this far from it."""
EXPLORATION = 0.02
"""The share of the expected completion time that may be spent on trying shunned clusters."""

_Value = TypeVar("_Value")


def _table(new: Callable[[], _Value]) -> Callable[[Hashable], _Value]:
    return lru_cache(REMEMBERED)(lambda _: new())


@dataclass
class _MeanSize:
    size: Size = FIRST_GUESS
    runs: int = 0

    def add(self, size: Size, averaged: int) -> None:
        self.runs = min(self.runs + 1, averaged)
        pairs = zip(self.size, size, strict=True)
        self.size = Size(*(old + (new - old) / self.runs for old, new in pairs))


class Router(ABC):
    def __init__(self) -> None:
        self._size_of, self._typical = _table(_MeanSize), _MeanSize()

    def route(self, kind: int, told: Size | None, loads: Sequence[Load]) -> Route:
        """The caller counts the route in its cluster's load until the job gets there."""
        earlier = self._size_of(kind)
        size = told or (earlier if earlier.runs else self._typical).size
        load = self._choose(kind, size, loads)
        return Route(load.cluster, kind, size, not (told or earlier.runs), load.forecast_s(size))

    def succeeded(self, route: Route, size: Size, jct_s: float) -> None:
        self._size_of(route.kind).add(size, RUNS_AVERAGED)
        self._typical.add(size, JOBS_AVERAGED)

    @abstractmethod
    def _choose(self, kind: int, size: Size, loads: Sequence[Load]) -> Load: ...


class RoundRobin(Router):
    """The cluster that has gone longest without a job."""

    def __init__(self) -> None:
        super().__init__()
        self._turn, self._last_turn_of = 0, _table(lambda: [0])

    def _choose(self, kind: int, size: Size, loads: Sequence[Load]) -> Load:
        load = min(loads, key=lambda each: self._last_turn_of(each.cluster))
        self._last_turn_of(load.cluster)[0] = self._turn = self._turn + 1
        return load


class LeastWork(Router):
    """The least work left for each slot, and of idle clusters the largest."""

    def _choose(self, kind: int, size: Size, loads: Sequence[Load]) -> Load:
        return min(loads, key=lambda each: (each.works_s.sum() / each.slots, -each.slots))


@dataclass
class _Error:
    """A discounted mean of the logarithm of JCT over forecast."""

    total: float = 0.0
    weight: float = 0.0
    added_in_round: float = 0.0

    def add(self, error: float, weight: float, rounds: float) -> None:
        kept = math.exp((self.added_in_round - rounds) / MEMORY_IN_ROUNDS)
        self.total, self.weight = kept * self.total + weight * error, kept * self.weight + weight
        self.added_in_round = rounds

    def drawn_to(self, prior: float, weight: float) -> float:
        return (self.total + weight * prior) / (self.weight + weight)


class QRouting(Router):
    """Q-routing (Boyan and Littman, 1994) over one hop, where Q is what a job adds to total JCT.

    Queues change faster than a table could learn them, so Q starts from the forecast, and only
    the forecast's error is learned: for each cluster, and on top of that for each kind there.
    A cluster that gets no jobs teaches nothing. So each job that passes it over earns it credit,
    and it is tried once that covers what the try is expected to cost.
    """

    def __init__(self) -> None:
        super().__init__()
        self._rounds, self._usual_error = 0.0, _Error()
        self._error_of, self._credit_s_of = _table(_Error), _table(lambda: [0.0])

    def _choose(self, kind: int, size: Size, loads: Sequence[Load]) -> Load:
        self._rounds += 1 / len(loads)
        costs_s = [self._cost_s(kind, size, load) for load in loads]
        credits_s = [self._credit_s_of(load.cluster) for load in loads]
        chosen = min(range(len(loads)), key=lambda row: costs_s[row] - credits_s[row][0])
        earned_s = EXPLORATION * min(costs_s) / len(loads)
        for credit_s in credits_s:
            credit_s[0] += earned_s
        credits_s[chosen][0] = 0.0
        return loads[chosen]

    def succeeded(self, route: Route, size: Size, jct_s: float) -> None:
        super().succeeded(route, size, jct_s)
        expected, weight = self._cluster_error(route.cluster), GUESS_WEIGHT if route.is_guess else 1
        surprise = math.log((jct_s + TINY) / (route.forecast_s + TINY)) - expected
        surprise = max(-MOST_ERROR, min(MOST_ERROR, surprise))
        for error in self._usual_error, self._error_of(route.cluster):
            error.add(expected + surprise, weight, self._rounds)
        if not route.is_guess:
            of_kind = self._error_of((route.cluster, route.kind))
            of_kind.add(surprise, 1.0, of_kind.added_in_round + 1)  # It ages by its own runs.

    def _cluster_error(self, cluster: str) -> float:
        return self._error_of(cluster).drawn_to(self._usual_error.drawn_to(0.0, TINY), 0.5)

    def _cost_s(self, kind: int, size: Size, load: Load) -> float:
        of_kind = self._error_of((load.cluster, kind)).drawn_to(0.0, 3.0)
        error = self._cluster_error(load.cluster) + of_kind
        return (load.forecast_s(size) + load.delay_to_others_s(size)) * math.exp(error)


ROUTERS: dict[str, Callable[[], Router]] = {
    "round-robin": RoundRobin,
    "least-work": LeastWork,
    "q-routing": QRouting,
}
DEFAULT_ROUTER = "q-routing"


def new_router(name: str) -> Router:
    if name not in ROUTERS:
        raise InputError(f"unknown router {name!r:.80}; choose {', '.join(ROUTERS)}")
    return ROUTERS[name]()
