"""What is to be scheduled, in the arrays that a builder reads and never writes."""

from typing import NamedTuple

import numpy as np

from schedd.sim.compiled import COUNT, REAL, Floats, Indices, Table, columns, inlined, kernel

INDEX = np.uint32
"""Unsigned, which spares the innermost loops a check for negative indices."""

STAGE = columns(
    # Given.
    duration_s=REAL,  # of one task
    release_s=REAL,
    delay_s=REAL,  # a pause once it is released and its parents have ended
    tasks=COUNT,
    gang=COUNT,
    parents=INDEX,  # a stretch of the links
    parents_end=INDEX,
    # Derived.
    children=INDEX,
    children_end=INDEX,
    needs=INDEX,
    needs_end=INDEX,
    first_task=INDEX,
    turns=COUNT,  # how often it stands in an order: once for each task or gang
    share=REAL,  # the fraction of the cluster that one task takes, by dominant resource
    span_s=REAL,  # the least time that it takes with the cluster to itself
    head_s=REAL,  # the soonest that it can start
    tail_s=REAL,  # the longest chain after it
)

NEED = columns(amount=REAL, resource=INDEX)


class Problem(NamedTuple):
    stages: Table
    """[stage] of STAGE, parents first."""
    links: Indices
    """Each stage's parents, and then each stage's children."""
    demands: Floats
    """[stage, resource]: what one task needs."""
    needs: Table
    """The same without the zeros, as NEED."""
    nodes: Floats
    """[node, resource]."""
    turns: Indices
    """Each stage as often as it has turns. An *order* is a permutation of this, parents first."""
    task_count: int
    stop: Indices
    """One number. While another thread has it at 1, a build gives up, at an infinite cost."""


@kernel
def new_problem(stages: Table, parents: Indices, demands: Floats, nodes: Floats) -> Problem:
    """Takes `stages` with the given columns filled in and the rest zero."""
    links, needs = np.zeros(2 * len(parents), np.int64), np.zeros(demands.size, NEED)
    _link(stages, parents, links)
    _list_needs(stages, demands, nodes, needs)
    _trace_chains(stages, links)

    turn_count = task_count = 0
    for stage in stages:
        stage.turns = stage.tasks - max(0, stage.gang - 1)
        stage.first_task = task_count
        task_count += stage.tasks
        turn_count += stage.turns
    turns = np.zeros(turn_count, np.int64)
    for row in range(len(stages) - 1, -1, -1):
        for _ in range(stages[row].turns):
            turn_count -= 1
            turns[turn_count] = row
    stop = np.zeros(1, np.int64)
    return Problem(stages, links, demands, needs, nodes, turns, task_count, stop)


@inlined
def _link(stages: Table, parents: Indices, links: Indices) -> None:
    for edge, parent in enumerate(parents):
        links[edge] = parent
        stages[parent].children_end += 1
    end = len(parents)
    for stage in stages:
        end += stage.children_end
        stage.children = stage.children_end = end
    for row, stage in enumerate(stages):
        for parent in links[stage.parents : stage.parents_end]:
            stages[parent].children -= 1
            links[stages[parent].children] = row


@inlined
def _list_needs(stages: Table, demands: Floats, nodes: Floats, needs: Table) -> None:
    count = 0
    for row, stage in enumerate(stages):
        stage.needs = count
        for resource, amount in enumerate(demands[row]):
            if amount > 0:
                needs[count].amount, needs[count].resource = amount, resource
                stage.share = max(stage.share, amount / nodes[:, resource].sum())
                count += 1
        stage.needs_end = count
        waves = stage.tasks * stage.share
        stage.span_s = stage.duration_s * max(min(1.0, stage.tasks), waves)


@inlined
def _trace_chains(stages: Table, links: Indices) -> None:
    for stage in stages:
        ready_s = stage.release_s
        for row in links[stage.parents : stage.parents_end]:
            parent = stages[row]
            ready_s = max(ready_s, parent.head_s + parent.span_s)
        stage.head_s = ready_s + stage.delay_s
    for stage in stages[::-1]:
        chain_s = stage.delay_s + stage.span_s + stage.tail_s
        for row in links[stage.parents : stage.parents_end]:
            stages[row].tail_s = max(stages[row].tail_s, chain_s)
