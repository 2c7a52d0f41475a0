"""One try: draw an order or a stretch of one, build it, and shift the schedule right then left."""

import math
from typing import NamedTuple

import numpy as np

from schedd.policies.schedules.builder import (
    BACKWARDS,
    FORWARDS,
    BuiltSchedule,
    build,
    empty_schedule,
    latest_first,
)
from schedd.policies.schedules.problem import Problem
from schedd.sim.compiled import Floats, Indices, inlined, kernel
from schedd.sim.keys import mix, normal, uniforms


class Scratch(NamedTuple):
    """One thread's working space."""

    built: BuiltSchedule
    order: Indices
    """The order being tried."""
    backward_order: Indices
    shifted_order: Indices
    keys: Floats
    """[turn]"""
    last_keys: Floats
    """[stage]"""


@kernel
def new_scratch(problem: Problem) -> Scratch:
    turns = problem.turns
    keys, last_keys = np.zeros(len(turns)), np.zeros(len(problem.stages))
    return Scratch(
        empty_schedule(problem), turns.copy(), turns.copy(), turns.copy(), keys, last_keys
    )


@inlined
def jitter(draw: int, row: int) -> float:
    """The noise that this draw adds to the stage's key."""
    return normal(mix(draw, row))


@kernel
def redraw(
    scratch: Scratch, problem: Problem, order: Indices, keys: Floats, noise: float, draw: int
) -> None:
    """Sort a stretch of an order by its stages' keys plus noise, keeping parents first."""
    last_keys = scratch.last_keys
    last_keys[:] = -math.inf
    for turn, row in enumerate(order):
        stage = problem.stages[row]
        if last_keys[row] > -math.inf:
            # A stage's turns are spread over its span, so that stages can run side by side.
            pace = 2.0 * uniforms(mix(~draw, row))[0] if noise else 1.0
            key = last_keys[row] + pace * stage.duration_s * stage.share
        else:
            key = keys[row] + noise * jitter(draw, row)
            for parent in problem.links[stage.parents : stage.parents_end]:
                key = max(key, np.nextafter(last_keys[parent], math.inf))
        scratch.keys[turn] = last_keys[row] = key
    _sort(scratch.keys, order)


@kernel
def build_and_shift(scratch: Scratch, problem: Problem, give_up: float) -> float:
    """The cost of `scratch.order`, which is replaced if shifting makes it no worse.

    A schedule that costs more than `give_up`, also once shifted right, is not shifted back.
    """
    built, order = scratch.built, scratch.order
    cost = build(built, problem, order, FORWARDS)
    if cost == math.inf:
        return cost
    latest_first(built, order, scratch.backward_order)
    backward_cost = build(built, problem, scratch.backward_order, BACKWARDS)
    if min(cost, backward_cost) > give_up or backward_cost == math.inf:
        return cost
    latest_first(built, scratch.backward_order, scratch.shifted_order)
    shifted_cost = build(built, problem, scratch.shifted_order, FORWARDS)
    if shifted_cost > cost:
        return cost
    copy(scratch.shifted_order, order)
    return shifted_cost


@inlined
def copy(source: Indices, target: Indices) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@inlined
def _sort(keys: Floats, order: Indices) -> None:
    """Shell's sort: quick on short lists, safe on long ones, and in place."""
    gap = 1
    while gap < len(order) // 9:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, len(order)):
            key, row, hole = keys[index], order[index], index
            while hole >= gap and keys[hole - gap] > key:
                keys[hole], order[hole] = keys[hole - gap], order[hole - gap]
                hole -= gap
            keys[hole], order[hole] = key, row
        gap //= 3
