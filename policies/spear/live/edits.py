"""The changes that the search can make to a plan. Each is to one ready stage, or to its job."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schedd.policies.decima.architecture import EDIT_KINDS, PLAN_FEATURES
from schedd.policies.plans.by_key import sorted_rows
from schedd.sim.compiled import Floats, Floats32, Indices, Table, inlined, kernel, subkernel
from schedd.sim.plan import UNLIMITED


class Edit(IntEnum):
    FIRST = 0
    SOONER = 1
    """Before the ready stage that it follows."""
    LAST = 2
    JOB_SOONER = 3
    """All of its job goes before the job that it follows."""
    RESERVE = 4
    """Reserve a node, or no longer."""
    HOLD = 5
    """Start no task until some stage ends, or no longer hold any."""
    TRIM = 6
    """Start one task fewer until then."""


class Edits(NamedTuple):
    """Of one plan, by its ready stages in its order."""

    ready: Indices
    launched: Indices
    """Before some stage ends."""
    possible: NDArray[np.bool_]
    """[ready, EDIT_KINDS]: those that could change what happens to the stage."""
    of_plan: Floats32
    """[ready, PLAN_FEATURES]: how the plan treats it."""


@kernel
def possible_edits(steps: Table, stages: Table, seen: Table) -> Edits:
    """`seen` is of a rollout of the plan."""
    places = _ready_places(steps, stages)
    count = len(places)
    ready, possible = np.empty(count, np.int64), np.zeros((count, EDIT_KINDS), np.bool_)
    features = np.zeros((count, PLAN_FEATURES), np.float32)
    counts = np.empty(count, np.int64)
    has_gone = np.zeros(len(stages), np.bool_)
    served_before = waiting_after = 0
    for place in places:
        waiting_after += seen[steps[place].stage].at_once < stages[steps[place].stage].ready
    for rank, place in enumerate(places):
        step = steps[place]
        stage, launched, may = stages[step.stage], seen[step.stage], possible[rank]
        waits, is_served = launched.at_once < stage.ready, launched.before_an_end > 0
        waiting_after -= waits
        ready[rank], counts[rank] = step.stage, launched.before_an_end
        may[Edit.FIRST.value], may[Edit.SOONER.value] = waits and rank > 1, waits and rank > 0
        may[Edit.LAST.value] = (is_served or launched.reserved) and waiting_after > 0
        may[Edit.JOB_SOONER.value] = rank > 0 and not has_gone[stage.job]
        may[Edit.RESERVE.value] = waits and rank < count - 1
        may[Edit.HOLD.value] = is_served or step.tasks < UNLIMITED
        may[Edit.TRIM.value] = launched.before_an_end > 1
        out = features[rank]
        out[0] = 2.0 * rank / (rank + 2.0) - 0.8
        out[1] = 2.0 * served_before / (served_before + 1.0) - 1
        out[2] = 2.0 * launched.at_once / stage.ready - 0.5
        out[3] = 2.0 * launched.before_an_end / stage.ready - 0.7
        out[4] = launched.reserved + 0.5 * step.reserves
        out[5] = waiting_after / (waiting_after + 1.0)
        has_gone[stage.job], served_before = True, served_before + is_served
    return Edits(ready, counts, possible, features)


@kernel
def edited(steps: Table, stages: Table, groups: Indices, edits: Edits, edit: int) -> Table:
    """The guard has the last word: no job leaves its group."""
    rank, kind = divmod(edit, EDIT_KINDS)
    places, keys = _ready_places(steps, stages), np.empty(len(steps))
    for place in range(len(steps)):
        keys[place] = place
    changed, place = steps.copy(), places[rank]
    step = changed[place]
    if kind == Edit.FIRST.value:
        keys[place] = -1.0
    elif kind == Edit.SOONER.value:
        keys[place] = places[rank - 1] - 0.5
    elif kind == Edit.LAST.value:
        keys[place] = places[-1] + 0.5
    elif kind == Edit.JOB_SOONER.value:
        _pass_job(steps, stages, keys, place, places[rank - 1])
    elif kind == Edit.RESERVE.value:
        step.reserves = not step.reserves
    elif kind == Edit.HOLD.value:
        step.tasks = 0 if step.tasks == UNLIMITED else UNLIMITED
    else:
        step.tasks = edits.launched[rank] - 1
    return in_order(changed, stages, groups, keys)


@kernel
def in_order(steps: Table, stages: Table, groups: Indices, keys: Floats) -> Table:
    """By their jobs' groups, and then by keys that lie from -1 to the number of steps."""
    for place, step in enumerate(steps):
        keys[place] += (len(steps) + 2) * groups[stages[step.stage].job]
    ordered = steps.copy()
    for place, source in enumerate(sorted_rows(keys)):
        ordered[place] = steps[source]
    return ordered


@inlined
def _pass_job(steps: Table, stages: Table, keys: Floats, place: int, passed: int) -> None:
    job, other = stages[steps[place].stage].job, stages[steps[passed].stage].job
    first = 0
    while stages[steps[first].stage].job != other:
        first += 1
    for later in range(first, len(steps)):
        if stages[steps[later].stage].job == job:
            keys[later] = first - 1 + (later + 1) / (len(steps) + 1)


@subkernel
def _ready_places(steps: Table, stages: Table) -> Indices:
    places, count = np.empty(len(steps), np.int64), 0
    for place, step in enumerate(steps):
        if stages[step.stage].ready:
            places[count], count = place, count + 1
    return places[:count]
