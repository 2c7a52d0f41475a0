"""`spear` as a policy: `decima`'s plan, and then what a search makes of it.

No call waits for the search. The tasks do, for a moment, since most choices are made as soon as a
stage ends, and the plan asks to be called back.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from schedd.policies.builtin import Builtin, load_builtin
from schedd.policies.decima.policy import is_packing
from schedd.policies.defaults import MOST_SEARCHED_NODES
from schedd.policies.spear.background import Searcher
from schedd.policies.spear.live.answer import Situation, amended
from schedd.policies.spear.live.guide import Guide
from schedd.policies.spear.live.search import SearchConfig
from schedd.policies.spear.live.task import SearchTask
from schedd.sim.errors import InputError
from schedd.sim.occupancy import Occupancy, pooled_occupancy
from schedd.sim.plan import Plan
from schedd.sim.snapshot import JOB, STAGE, Snapshot, bare_snapshot

PAUSE_S = 0.03
"""From the start of a search until its answer is used, in the simulator too."""
LEAST_TASK_IN_PAUSES = 50
"""Shorter tasks do not wait, and the answer serves only for the room that comes free later."""
LONGEST_HOLD_S = 25.0


def search_at_once(task: SearchTask) -> None:
    for _ in task.work():
        pass


@dataclass
class Spear:
    """One cluster's. As loaded, it searches within the call, so that a simulation repeats."""

    name: str
    decima: Builtin
    config: SearchConfig
    searcher: Searcher | None = None
    start: Callable[[SearchTask], None] = search_at_once
    occupancy: Callable[[Snapshot], Occupancy | None] = pooled_occupancy
    """Whoever knows the nodes sets this."""
    guarded = True

    _situation: Situation | None = field(default=None, init=False)
    _task: SearchTask | None = field(default=None, init=False)
    _paused_since_s: float = field(default=math.inf, init=False)
    _searches: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._guide = Guide(self.decima.parameters)

    @property
    def digest(self) -> str:
        return self.decima.digest

    def plan(self, snapshot: Snapshot) -> Plan:
        plan, now_s = self.decima.plan(snapshot), snapshot.now_s
        if (situation := Situation.of(snapshot)) != self._situation:
            self.close()
            self._situation, self._task = situation, self._start_search(snapshot, plan)
        paused_since_s, self._paused_since_s = min(self._paused_since_s, now_s), math.inf
        if not (task := self._task):
            return plan
        due_s = task.snapshot.now_s + PAUSE_S
        if not task.snapshot.now_s <= now_s < due_s:  # A real clock may go back.
            until_s = task.snapshot.now_s + LONGEST_HOLD_S
            return plan if task.choices is None else amended(plan, snapshot, task.choices, until_s)
        tasks_s = snapshot.stages["task_s"][plan.entries["stage"]]
        are_long = tasks_s.sum() >= len(tasks_s) * LEAST_TASK_IN_PAUSES * PAUSE_S
        # Each new situation starts a new pause, but they do not add up without end.
        if are_long and now_s < paused_since_s + 2 * PAUSE_S:
            self._paused_since_s = paused_since_s
            plan.entries["not_before_s"] = due_s + 4 * PAUSE_S  # Should the call back be late.
        return plan._replace(replan_at_s=min(plan.replan_at_s, due_s))

    def for_cluster(self) -> "Spear":
        return replace(self, start=self.searcher.start if self.searcher else self.start)

    def close(self) -> None:
        if self.searcher and self._task:
            self.searcher.drop(self._task)

    def _start_search(self, snapshot: Snapshot, plan: Plan) -> SearchTask | None:
        if not (len(plan.entries) and is_packing(snapshot)):
            return None
        occupancy = self.occupancy(snapshot)
        if occupancy is None or len(occupancy.nodes) > MOST_SEARCHED_NODES:
            return None
        self._searches += 1
        last = self._task.search if self._task else None
        task = SearchTask(
            snapshot, occupancy, self.decima, self._guide, self.config, self._searches, last
        )
        self.start(task)
        return task


def load_spear(name: str, search_cpu: float) -> Spear:
    """`name` is `spear` or `spear:ROLLOUTS`."""
    config = SearchConfig()
    count = name.partition(":")[2] or str(config.rollouts)
    if not (count.isascii() and count.isdigit() and len(count) < 10):
        raise InputError(f"unknown policy {name!r}; after spear: comes a number of rollouts")
    spear = Spear(name, load_builtin("decima"), config, Searcher(search_cpu))
    _compile(spear)
    return replace(spear, config=config._replace(rollouts=int(count)))


def _compile(spear: Spear) -> None:
    """Plans for one job, whose two tasks do not fit together."""
    jobs, stages = np.zeros(1, JOB), np.zeros(2, STAGE)
    jobs["stage_count"], jobs["ready"], jobs["due_s"] = 2, 2, math.inf
    jobs["work"] = jobs["alone_s"] = jobs["task_share"] = jobs["path_s"] = 1.0
    stages["tasks"] = stages["ready"] = stages["startable"] = stages["pools"] = stages["task_s"] = 1
    stages["task_share"] = stages["work"] = 1.0, 0.5
    snapshot = bare_snapshot(jobs, stages)
    for now_s in (0.0, PAUSE_S):
        spear.plan(snapshot._replace(now_s=now_s))
