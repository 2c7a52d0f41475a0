"""Turns an order into a schedule: each turn goes into the first gap that holds it.

A later turn may fill a gap before an earlier one, but never delays it. That is how a schedule
comes to leave room idle on purpose. On one node, some order gives the shortest schedule.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from schedd.policies.schedules.problem import INDEX, Problem
from schedd.policies.schedules.timeline import (
    FIRST,
    NEVER,
    Timeline,
    clear,
    cut,
    first_gap,
    new_timeline,
    next_change,
    occupy,
    tasks_that_fit,
)
from schedd.sim.compiled import KEY, REAL, Indices, Row, Table, columns, inlined, kernel

FORWARDS, BACKWARDS = cast(tuple[bool, bool], (np.False_, np.True_))
"""Not literals, for each of which Numba would compile a callee again."""

PROGRESS = columns(end_s=REAL, end=INDEX, last_start=INDEX, placed=INDEX)
"""Of a stage. `end` and `last_start` are segments."""
TASK = columns(start_s=REAL, node=KEY)


class BuiltSchedule(NamedTuple):
    """The schedule that was built last. One thread's."""

    timeline: Timeline
    progress: Table
    """[stage] of PROGRESS."""
    tasks: Table
    """[task] of TASK, stage by stage."""
    ends: Indices
    """[turn]: the segment at which each turn of the order ends."""


@kernel
def empty_schedule(problem: Problem) -> BuiltSchedule:
    return BuiltSchedule(
        new_timeline(problem),
        np.zeros(len(problem.stages), PROGRESS),
        np.zeros(problem.task_count, TASK),
        np.zeros(len(problem.turns), np.int64),
    )


@kernel
def build(built: BuiltSchedule, problem: Problem, order: Indices, backwards: bool) -> float:
    """Returns the schedule's end. Backwards, time runs from the end of the last schedule built
    and children come first, so the result is only good for its order.
    """
    reset(built, problem)
    for turn, row in enumerate(order):
        release_s = 0.0 if backwards else problem.stages[row].release_s
        built.ends[turn] = place(built, problem, row, release_s, backwards)
        if problem.stop[0]:
            return math.inf
    last_end_s = 0.0
    for progress in built.progress:
        last_end_s = max(last_end_s, progress.end_s)
    return last_end_s


@inlined
def latest_first(built: BuiltSchedule, order: Indices, out: Indices) -> None:
    """The turns of the order just built, by falling end: the order for the other direction."""
    segments = built.timeline.segments
    for end in built.ends:
        segments[end].tally += 1
    segment, left = FIRST, len(order)
    while segment != NEVER:
        segments[segment].tally, left = left, left - segments[segment].tally
        segment = segments[segment].next
    for turn, end in enumerate(built.ends):
        segments[end].tally -= 1
        out[segments[end].tally] = order[turn]


@inlined
def reset(built: BuiltSchedule, problem: Problem) -> None:
    clear(built.timeline, problem)
    for progress in built.progress:
        progress.end_s, progress.end, progress.placed = 0.0, FIRST, 0


@inlined
def place(
    built: BuiltSchedule, problem: Problem, row: int, release_s: float, backwards: bool
) -> int:
    """Give the stage its next turn. Returns the segment at which that ends."""
    stage, progress = problem.stages[row], built.progress[row]
    together = 1
    if not progress.placed:
        progress.last_start = ready_segment(built, problem, stage, release_s, backwards)
        together = max(1, stage.gang)
        if stage.gang > 1:
            progress.last_start = _gap_for_gang(built.timeline, problem, stage, progress.last_start)
    for _ in range(together):
        end = _place_task(built, problem, row)
        if problem.stop[0]:
            break
    end_s = built.timeline.segments[end].from_s + (stage.delay_s if backwards else 0.0)
    if end_s > progress.end_s:
        progress.end_s, progress.end = end_s, end
    return end


@inlined
def ready_segment(
    built: BuiltSchedule, problem: Problem, stage: Row, release_s: float, backwards: bool
) -> int:
    ready_s, segment = 0.0, FIRST
    first, last = (
        (stage.children, stage.children_end) if backwards else (stage.parents, stage.parents_end)
    )
    for row in problem.links[first:last]:
        if built.progress[row].end_s > ready_s:
            ready_s, segment = built.progress[row].end_s, built.progress[row].end
    ready_s = max(ready_s, release_s) + (0.0 if backwards else stage.delay_s)
    return cut(built.timeline, segment, ready_s)


@inlined
def _place_task(built: BuiltSchedule, problem: Problem, row: int) -> int:
    """A stage's tasks are alike, so none fits before the last one did."""
    timeline, stage, progress = built.timeline, problem.stages[row], built.progress[row]
    start, start_s, chosen = NEVER, math.inf, 0
    for node in range(len(problem.nodes)):
        gap = first_gap(timeline, problem, stage, node, progress.last_start, start_s)
        if timeline.segments[gap].from_s < start_s:
            start, start_s, chosen = gap, timeline.segments[gap].from_s, node
    end = cut(timeline, start, start_s + stage.duration_s)
    occupy(timeline, problem, stage, chosen, start, end, 1.0)
    task = built.tasks[stage.first_task + progress.placed]
    task.start_s, task.node = start_s, chosen
    progress.last_start = start
    progress.placed += 1
    return end


@inlined
def _gap_for_gang(timeline: Timeline, problem: Problem, stage: Row, start: int) -> int:
    segments = timeline.segments
    while segments[start].next != NEVER and not problem.stop[0]:
        held = 0.0
        for node in range(len(problem.nodes)):
            segment, on_node = start, float(stage.gang)
            while on_node and segments[segment].from_s < segments[start].from_s + stage.duration_s:
                on_node = min(on_node, tasks_that_fit(timeline, problem, stage, node, segment))
                segment = next_change(timeline, node, segment)
            held += on_node
        if held >= stage.gang:
            break
        start = segments[start].next
    return start
