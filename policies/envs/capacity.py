"""`schedd/Capacity-v0`: as a trace is replayed, add nodes, remove some, or wait."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from schedd.policies.capacity.advisor import Advisor
from schedd.policies.capacity.config import HOUR_S, CapacityConfig
from schedd.policies.capacity.pool_state import PoolState
from schedd.policies.capacity.simulation import ElasticEpisode, ElasticTrace
from schedd.policies.envs.base import Info, check_counts
from schedd.sim.compiled import Floats32
from schedd.sim.generators.bursty import short_jobs
from schedd.sim.workload import Workload

WAIT, ADD, REMOVE = range(ACTIONS := 3)
DIRECTIONS = {WAIT: 0, ADD: 1, REMOVE: -1}
METRICS = (
    "ready",
    "booting",
    "running",
    "waiting",
    "waiting_jobs",
    "widest",
    "ending",
    "waiting_work",
    "work",
    "arrived",
)
"""Of a PoolState. Users' agents depend on their number and order."""
OBSERVED = len(METRICS) + 1


class _Agent:
    """Lets the advisor hold an action to the limits, as it does any policy's answer."""

    change = 0

    def want(self, pool: PoolState) -> float:
        return pool.ready + pool.booting + self.change


class Capacity(gymnasium.Env[Floats32, int]):
    """An episode's rewards add up to minus its cost."""

    def __init__(
        self, workload: Workload | None = None, nodes_per_action: int = 1, **config: Any
    ) -> None:
        check_counts(nodes_per_action=nodes_per_action)
        self._nodes_per_action, self._config = nodes_per_action, CapacityConfig(**config)
        self._trace = ElasticTrace.of(workload, self._config) if workload else None
        self.action_space = gymnasium.spaces.Discrete(ACTIONS)  # type: ignore[assignment]
        largest = float(np.finfo(np.float32).max)
        self.observation_space = gymnasium.spaces.Box(0.0, largest, (OBSERVED,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats32, Info]:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**31))
        trace = self._trace or ElasticTrace.of(
            short_jobs(seed, jobs=2000, span_s=6 * HOUR_S), self._config
        )
        self._episode = ElasticEpisode(replace(trace, seed=seed), self._config.min_nodes)
        self._agent = _Agent()
        self._advisor = Advisor(self._agent, self._config)
        self._charged = 0.0
        return self._observation(), {}

    def step(self, action: int) -> tuple[Floats32, float, bool, bool, Info]:
        episode, config = self._episode, self._config
        try:
            self._agent.change = DIRECTIONS[int(action)] * self._nodes_per_action
        except KeyError:
            raise ValueError(f"{action!r} is not in the action space, Discrete(3)") from None
        if not episode.is_over:
            episode.step(self._advisor.advise(episode.pool))
        charged_before = self._charged
        self._charged = config.cost(episode.node_s / HOUR_S, episode.delay_s)
        info = self._totals() if episode.is_over else {}
        return self._observation(), charged_before - self._charged, episode.is_over, False, info

    def _observation(self) -> Floats32:
        pool = self._episode.pool
        metrics = (getattr(pool, name) for name in METRICS)
        return np.array([*metrics, sum(pool.arrived_work.tolist())], np.float32)

    def _totals(self) -> Info:
        outcome = self._episode.outcome()
        names = ("cost", "mean_wait_s", "node_hours", "energy_kwh")
        return {name: getattr(outcome, name) for name in names}
