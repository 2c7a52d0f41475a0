"""`schedd/Packing-v0`: start one of the waiting jobs on a pool of several resources, or wait.

The workload follows Mao et al., "Resource Management with Deep Reinforcement Learning" (2016).
"""

import math

import numpy as np
from gymnasium import spaces

from policies.envs.base import Mask, Observation, SchedulingEnv, check_positive, unit_box
from policies.listing import plan_in_order
from sim.cluster import Cluster, NodeGroup
from sim.compiled import Floats
from sim.workload import Dag, Job, Stage, Workload

UNITS = 20
"""Of each resource."""
SHORT_S, LONG_S, LONG_FRACTION = (1, 3), (10, 15), 0.2
DOMINANT_UNITS, OTHER_UNITS = (5, 10), (1, 2)
HORIZON_S = LONG_S[1]


class Packing(SchedulingEnv):
    def __init__(
        self, jobs: int = 50, resources: int = 2, load: float = 0.7, window: int = 10
    ) -> None:
        check_positive(jobs=jobs, resources=resources, load=load, window=window)
        self._jobs, self._load, self._window = jobs, load, window
        self._names = [f"resource-{index:04}" for index in range(resources)]
        self.action_space = spaces.Discrete(window + 1)
        self.observation_space = spaces.Dict(
            free=unit_box(HORIZON_S, resources),
            waiting=unit_box(window, 1 + resources),
            backlog=unit_box(1),
        )

    def action_masks(self) -> Mask:
        """The last action is to wait, which needs something to wait for."""
        snapshot, shown = self._episode.snapshot, self._waiting[: self._window]
        mask = np.zeros(self._window + 1, np.bool_)
        mask[: len(shown)] = (snapshot.demands[shown] <= self._free()[0]).all(axis=1)
        mask[-1] = snapshot.stages["running"].any()
        return mask

    def _draw_workload(self) -> Workload:
        random, count, resources = self.np_random, self._jobs, len(self._names)

        def between(bounds: tuple[int, int], *shape: int) -> Floats:
            return random.integers(*bounds, shape, endpoint=True).astype(np.float64)

        is_long = random.random(count) < LONG_FRACTION
        durations_s = np.where(is_long, between(LONG_S, count), between(SHORT_S, count))
        demands = between(OTHER_UNITS, count, resources)
        demands[range(count), random.integers(resources, size=count)] = between(
            DOMINANT_UNITS, count
        )
        gap_s = (durations_s * demands.mean(axis=1)).mean() / (UNITS * self._load)
        arrivals_s = np.floor(random.exponential(gap_s, count).cumsum())
        jobs = [
            Job("job", arrival_s, Dag((Stage("0", duration_s, resources=self._named(demand)),)))
            for arrival_s, duration_s, demand in zip(arrivals_s, durations_s, demands, strict=True)
        ]
        pool = NodeGroup(1, dict.fromkeys(self._names, UNITS))
        return Workload("packing", jobs, Cluster((pool,)))

    def _named(self, demand: Floats) -> dict[str, float]:
        return dict(zip(self._names, demand.tolist(), strict=True))

    def _begin_decision(self) -> None:
        while True:
            self._waiting = np.flatnonzero(self._episode.snapshot.stages["ready"])
            if self.action_masks()[:-1].any() or self._episode.is_over:
                return
            self._start([])

    def _act(self, action: int) -> None:
        self._start([] if action == self._window else [int(self._waiting[action])])
        self._begin_decision()

    def _start(self, rows: list[int]) -> None:
        """A job is one task, so its row is its stage's. Starting one takes no time."""
        snapshot = self._episode.snapshot
        plan = plan_in_order(snapshot, rows)
        plan.limits["hard"] = 0
        plan.limits["hard"][rows] = 1
        self._episode.follow(plan._replace(replan_at_s=snapshot.now_s if rows else math.inf))

    def _free(self) -> Floats:
        """[second from now, resource], if nothing more starts."""
        snapshot = self._episode.snapshot
        stages = snapshot.stages
        left_s = stages["running"] * (stages["running_since_s"] + stages["task_s"] - snapshot.now_s)
        free: Floats = UNITS - (np.arange(HORIZON_S)[:, None] < left_s) @ snapshot.demands
        return free

    def _cost(self) -> float:
        script = self._episode.world.script
        durations_s = script.dags["alone_s"][script.arrivals["dag"]]
        return float((self._episode.times_in_system_s() / durations_s).mean())

    def _observation(self) -> Observation:
        snapshot, shown = self._episode.snapshot, self._waiting[: self._window]
        waiting = np.zeros((self._window, 1 + len(self._names)), np.float32)
        waiting[: len(shown), 0] = snapshot.stages["task_s"][shown] / HORIZON_S
        waiting[: len(shown), 1:] = snapshot.demands[shown] / UNITS
        backlog = (len(self._waiting) - len(shown)) / self._jobs
        return {
            "free": (self._free() / UNITS).astype(np.float32),
            "waiting": waiting,
            "backlog": np.array([backlog], np.float32),
        }
