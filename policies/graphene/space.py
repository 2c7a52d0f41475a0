"""A resource-by-time space that grows in both directions as subsets of a DAG are placed in it."""

import math

import numpy as np
from numpy.typing import NDArray

from schedd.policies.schedules.builder import BuiltSchedule, place, reset
from schedd.policies.schedules.problem import Problem
from schedd.policies.schedules.timeline import FIRST, cut, occupy
from schedd.sim.compiled import Indices, Row, Table, inlined, kernel

Subset = NDArray[np.bool_]
"""[stage]"""


@kernel
def extended(
    built: BuiltSchedule, problem: Problem, space: Table, subset: Subset, backwards: bool
) -> Table:
    """The space with the subset in it too: longest task first, each as early or late as it fits.

    A space is [task] of TASK, starting at zero. A task that is yet to be placed starts at NaN.
    If the problem is stopped, the space means nothing.
    """
    space = space.copy()
    if backwards:
        _mirror(problem, space)
    reset(built, problem)
    for row in range(len(problem.stages)):
        _restore(built, problem, space, row, backwards)

    left = subset.copy()
    for _ in range(np.count_nonzero(subset)):
        if problem.stop[0]:
            break
        row = _longest_ready(problem, left, backwards)
        left[row], stage = False, problem.stages[row]
        for _ in range(stage.turns):
            if not problem.stop[0]:
                place(built, problem, row, 0.0, backwards)
        for task in range(stage.first_task, stage.first_task + stage.tasks):
            space[task] = built.tasks[task]
    if backwards:
        _mirror(problem, space)
    return space


@kernel
def length_s(problem: Problem, space: Table) -> float:
    end_s = 0.0
    for stage in problem.stages:
        for task in space[stage.first_task : stage.first_task + stage.tasks]:
            if task.start_s + stage.duration_s > end_s:
                end_s = task.start_s + stage.duration_s
    return end_s


@kernel
def turn_starts_s(problem: Problem, space: Table) -> NDArray[np.float64]:
    """[turn]. Mirroring rounds, so each is raised to its parents' if it has slipped before."""
    starts_s, latest_s = np.zeros(len(problem.turns)), np.zeros(len(problem.stages))
    turn = 0
    for row, stage in enumerate(problem.stages):
        floor_s = 0.0
        for parent in problem.links[stage.parents : stage.parents_end]:
            floor_s = max(floor_s, latest_s[parent])
        for task in space[stage.first_task + stage.tasks - stage.turns :][: stage.turns]:
            starts_s[turn] = max(floor_s, task.start_s)
            latest_s[row] = max(latest_s[row], starts_s[turn])
            turn += 1
    return starts_s


@kernel
def relatives(problem: Problem, subset: Subset, backwards: bool) -> Subset:
    """The subset with its descendants, or backwards with its ancestors."""
    reached, count = subset.copy(), len(subset)
    for step in range(count):
        row = count - 1 - step if backwards else step
        first, last = _before(problem.stages[row], backwards)
        for other in problem.links[first:last]:
            reached[row] |= reached[other]
    return reached


@inlined
def _before(stage: Row, backwards: bool) -> tuple[int, int]:
    return (stage.children, stage.children_end) if backwards else (stage.parents, stage.parents_end)


@inlined
def _longest_ready(problem: Problem, left: Subset, backwards: bool) -> int:
    chosen, longest_s = 0, -1.0
    for row, stage in enumerate(problem.stages):
        if left[row] and stage.duration_s > longest_s:
            first, last = _before(stage, backwards)
            if not _any_left(left, problem.links[first:last]):
                chosen, longest_s = row, stage.duration_s
    return chosen


@inlined
def _any_left(left: Subset, rows: Indices) -> bool:
    found = False
    for row in rows:
        found |= left[row]
    return found


@inlined
def _mirror(problem: Problem, space: Table) -> None:
    end_s = length_s(problem, space)
    for stage in problem.stages:
        for task in space[stage.first_task : stage.first_task + stage.tasks]:
            if not math.isnan(task.start_s):
                task.start_s = max(0.0, end_s - task.start_s - stage.duration_s)


@inlined
def _restore(
    built: BuiltSchedule, problem: Problem, space: Table, row: int, backwards: bool
) -> None:
    """Put a stage that was placed before back in the schedule."""
    stage, progress = problem.stages[row], built.progress[row]
    for task in space[stage.first_task : stage.first_task + stage.tasks]:
        if not (math.isnan(task.start_s) or problem.stop[0]):
            end_s = task.start_s + stage.duration_s
            start = cut(built.timeline, FIRST, task.start_s)
            end = cut(built.timeline, start, end_s)
            occupy(built.timeline, problem, stage, task.node, start, end, 1.0)
            progress.end_s = max(progress.end_s, end_s + (stage.delay_s if backwards else 0.0))
