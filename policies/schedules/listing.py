"""List scheduling, for a problem too large to search within its budget.

Whenever room comes free, the ready stage with the longest chain to go takes it. No gap is ever
sought, so the time grows only a little faster than the tasks.
"""

import heapq
import math

import numpy as np

from schedd.policies.schedules.builder import TASK
from schedd.policies.schedules.problem import Problem
from schedd.sim.compiled import TINY, Floats, Row, Table, inlined, kernel

MOST_PASSED_OVER = 32
"""Of the stages that do not fit, each time that room comes free."""
_READY = -1


def list_schedule(problem: Problem) -> tuple[float, Table]:
    """The last end, and [task] of TASK."""
    # Each stage that is passed over costs a turn on the heap, and a look at every node.
    affordable = 5e7 / (problem.task_count * (100 + problem.nodes.size))
    return _listed(problem, int(max(1, min(affordable, MOST_PASSED_OVER))))


@kernel
def _listed(problem: Problem, most_passed_over: int) -> tuple[float, Table]:
    stages, free = problem.stages, problem.nodes.copy()
    tasks, placed = np.zeros(problem.task_count, TASK), np.zeros(len(stages), np.int64)
    parents_left, unblocked_s = np.zeros(len(stages), np.int64), np.zeros(len(stages))
    # A stage becomes ready, or one of its tasks ends on a node.
    events = [(0.0, 0, 0) for _ in range(0)]
    ready = [(0.0, 0) for _ in range(0)]
    for row, stage in enumerate(stages):
        parents_left[row], unblocked_s[row] = stage.parents_end - stage.parents, stage.release_s
        if not parents_left[row]:
            heapq.heappush(events, (stage.release_s + stage.delay_s, row, _READY))

    now_s, passed_over = 0.0, ready.copy()
    while events:
        now_s = events[0][0]
        while events and events[0][0] <= now_s:
            _, row, node = heapq.heappop(events)
            if node == _READY:
                heapq.heappush(ready, (-stages[row].span_s - stages[row].tail_s, row))
            else:
                _take(problem, free, stages[row], node, -1)

        while ready and len(passed_over) < most_passed_over:
            entry = heapq.heappop(ready)
            row = entry[1]
            stage = stages[row]
            end_s = now_s + stage.duration_s
            may_start = placed[row] > 0 or _gang_fits(problem, free, stage)
            for node in range(len(free) if may_start else 0):
                count = min(_fitting(problem, free, stage, node), stage.tasks - placed[row])
                for _ in range(count):
                    task = tasks[stage.first_task + placed[row]]
                    task.start_s, task.node = now_s, node
                    placed[row] += 1
                    _take(problem, free, stage, node, 1)
                    heapq.heappush(events, (end_s, row, node))
                if placed[row] == stage.tasks:
                    break
            if placed[row] < stage.tasks:
                passed_over.append(entry)
                continue
            for child in problem.links[stage.children : stage.children_end]:
                unblocked_s[child] = max(unblocked_s[child], end_s)
                parents_left[child] -= 1
                if not parents_left[child]:
                    ready_s = unblocked_s[child] + stages[child].delay_s
                    heapq.heappush(events, (ready_s, child, _READY))
        while passed_over:
            heapq.heappush(ready, passed_over.pop())
    return now_s, tasks


@inlined
def _gang_fits(problem: Problem, free: Floats, stage: Row) -> bool:
    missing = stage.gang
    for node in range(len(free) if missing > 1 else 0):
        missing -= _fitting(problem, free, stage, node)
    return bool(stage.gang <= 1 or missing <= 0)


@inlined
def _fitting(problem: Problem, free: Floats, stage: Row, node: int) -> int:
    count = float(stage.tasks)
    for need in problem.needs[stage.needs : stage.needs_end]:
        if free[node, need.resource] < need.amount * (1.0 - TINY):
            return 0
        count = min(count, free[node, need.resource] / need.amount + TINY)
    return max(1, math.floor(count))


@inlined
def _take(problem: Problem, free: Floats, stage: Row, node: int, tasks: int) -> None:
    for need in problem.needs[stage.needs : stage.needs_end]:
        free[node, need.resource] -= tasks * need.amount
