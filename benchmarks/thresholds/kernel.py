"""Plans as the product does, but a job sinks as its work passes its queue's thresholds."""

import math
from typing import Any

import numba
import numpy as np

from schedd.policies.builtin import Builtin, propose
from schedd.policies.estimation.memory import learn
from schedd.policies.pipeline import Planner, assess
from schedd.policies.plans.by_key import regrouped, replanned_by
from schedd.policies.safety.guard import Guard, enforce
from schedd.sim.compiled import Floats, Row, Table, inlined, kernel
from schedd.sim.engine import Knowledge, PackedWorkload, World, adopt, advance, new_world, observe
from schedd.sim.results import Results
from schedd.sim.snapshot import Snapshot

OLDEST_IN_LEVEL, POLICY_IN_LEVEL, UNSEEN_BY_LEVEL = range(3)
"""The first two put lower levels first. The third only tells the policy how much work is unseen."""
SOONEST_REPLAN_S = 1.0

_STEPS: tuple[Any, ...] = advance, observe, learn, assess, propose, enforce, adopt
"""They are called through pointers, so that they need not be compiled again."""
_compiled: list[Any] = []


def run(
    packed: PackedWorkload,
    seed: int,
    memory: Table,
    policy: Builtin,
    use: int,
    thresholds_s: Floats,
    unseen_s: Floats | None = None,
) -> Results:
    """Both arrays are [queue, level], in task-seconds. A level ends at its threshold."""
    levels = np.stack([thresholds_s, thresholds_s if unseen_s is None else unseen_s])
    planner = Planner(policy.kind, policy.parameters, Guard(), memory.copy(), True)
    given = new_world(packed, Knowledge.HISTORY, seed), planner, use, levels
    if not _compiled:
        _compiled.append(_compile(new_world(packed, Knowledge.HISTORY, seed), *given[1:]))
    _compiled[0](*given, *_STEPS)
    return Results.of(given[0], 0.0)


def _compile(world: World, planner: Planner, use: int, levels: Floats) -> Any:
    """A first plan compiles each step, which then has a type."""
    advance(world)
    ended, active = observe(world)
    learn(planner.memory, ended)
    assess(active, planner.memory)
    plan = enforce(active, propose(active, planner.kind, planner.parameters), planner.guard)
    adopt(world, active, plan)
    steps = (numba.types.FunctionType(step.nopython_signatures[0]) for step in _STEPS)
    return _run.compile((*map(numba.typeof, (world, planner, use, levels)), *steps))  # type: ignore[attr-defined]


@kernel
def _run(
    world: World,
    planner: Planner,
    use: int,
    levels: Floats,
    advance: Any,
    observe: Any,
    learn: Any,
    assess: Any,
    propose: Any,
    enforce: Any,
    adopt: Any,
) -> None:
    while advance(world):
        ended, active = observe(world)
        learn(planner.memory, ended)
        assess(active, planner.memory)
        keys, crossing_s = np.zeros(len(active.jobs)), math.inf
        for row, job in enumerate(active.jobs):
            received_s, known_s, running = _work_of(active, job)
            thresholds_s = levels[0, job.queue]
            if use == UNSEEN_BY_LEVEL:
                job.unseen_hint_s = levels[1, job.queue, _level_of(thresholds_s[:-1], known_s)]
                continue
            level = _level_of(thresholds_s, received_s)
            keys[row] = level + (row / len(keys) if use == OLDEST_IN_LEVEL else 0.0)
            if running and level < len(thresholds_s):
                crossing_s = min(crossing_s, (thresholds_s[level] - received_s) / running)
        if use == UNSEEN_BY_LEVEL:
            assess(active, planner.memory)
        plan = regrouped(active, propose(active, planner.kind, planner.parameters), keys)
        plan = replanned_by(plan, active.now_s + max(SOONEST_REPLAN_S, crossing_s))
        adopt(world, active, enforce(active, plan, planner.guard))


@inlined
def _work_of(snapshot: Snapshot, job: Row) -> tuple[float, float, int]:
    """What it has received, what its known stages hold, and how many of its tasks run."""
    received_s, known_s, running = 0.0, 0.0, 0
    for stage in snapshot.stages[job.first_stage : job.first_stage + job.stage_count]:
        age_s = snapshot.now_s - stage.running_since_s
        received_s += stage.finished_work_s + stage.running * age_s
        known_s += stage.tasks * stage.task_s
        running += stage.running
    return received_s, known_s, running


@inlined
def _level_of(thresholds_s: Floats, work_s: float) -> int:
    level = 0
    while level < len(thresholds_s) and work_s >= thresholds_s[level]:
        level += 1
    return level
