"""The state of one simulated run."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from schedd.sim.compiled import (
    COUNT,
    FLAG,
    KEY,
    REAL,
    Floats,
    Floats32,
    Indices,
    Table,
    columns,
    kernel,
)
from schedd.sim.engine.packed import PackedWorkload


class Knowledge(IntEnum):
    """What the scheduler is told about durations."""

    EXACT = 0
    """Each stage's mean."""
    NOISY = 1
    """The same, times a random error for each job and stage."""
    DECLARED = 2
    """The trace's own estimates, taken as they are."""
    HISTORY = 3
    """Nothing but the trace's own estimates, which the estimator overrides as it learns."""


CLOCK = columns(
    now_s=REAL,
    replan_at_s=REAL,
    needs_plan=FLAG,
    seed=KEY,
    knowledge=COUNT,
    arrived=KEY,
    launched=KEY,
    node_changes=KEY,  # applied so far
    stranded=FLAG,  # no task that is left fits the cluster, which will not change again
    pushed=KEY,  # events so far; breaks ties in time
    parked=KEY,  # active jobs that are kept out of the tables
    woken=KEY,  # jobs that waited when they were last sorted out, and have since started
    # How many rows of each table are in use.
    jobs=COUNT,
    stages=COUNT,
    events=COUNT,
    entries=COUNT,
    # The follower's.
    warm_slots=COUNT,  # over all jobs
    kept_slots=KEY,  # of those, the ones that are kept from...
    kept_from_tier=COUNT,  # ...this tier, or NO_TIER if they must be counted again
    has_queue_shares=FLAG,
    has_maximums=FLAG,
    has_headroom=FLAG,
    wake_at_s=REAL,  # when the next entry's earliest start comes
    passes=KEY,  # over the plan, so far
    reserved_pools=KEY,  # a bit for each in which room is kept
    held_by_headroom=KEY,  # and for each in which the headroom holds a reservation back
)

LIVE_JOB = columns(
    serial=KEY,  # its row of the packed workload's arrivals
    unlaunched=KEY,
    ready=KEY,  # tasks that could start now
    dag=COUNT,
    queue=COUNT,
    first_stage=COUNT,
    stage_count=COUNT,
    stages_shown=COUNT,
    stages_left=COUNT,
    running=COUNT,
    warm_slots=COUNT,  # idle slots that last worked for it
    parallelism=COUNT,
    soft_limit=COUNT,
    hard_limit=COUNT,
    tier=COUNT,
    rank=COUNT,
    last_entry=COUNT,  # -1 if the plan has none for it
    unplanned_ends=COUNT,  # of its stages, since the last plan
    waits=FLAG,  # it could have been parked, and has not started since
    urgent=FLAG,
    uses_headroom=FLAG,
)

LIVE_STAGE = columns(
    spec=KEY,  # its row of the packed workload's stages
    key=KEY,  # seeds its tasks' draws
    hint_s=REAL,
    task_s=REAL,  # the plan's estimate
    path_s=REAL,  # likewise
    start_sum_s=REAL,  # over its running tasks
    finished_work_s=REAL,
    finished_work_squares=REAL,
    first_start_s=REAL,
    ended_s=REAL,
    held_since_s=REAL,
    job=COUNT,
    shown_at=COUNT,  # its place among the stages that the scheduler knows; -1 while hidden
    parents_left=COUNT,
    ready=COUNT,
    running=COUNT,
    finished=COUNT,
    peak=COUNT,  # the most tasks that it has run at once
    listed=FLAG,  # the plan has an entry for it
)

EVENT = columns(
    time_s=REAL,
    order=KEY,
    start_s=REAL,
    expected_end_s=REAL,  # by the plan's estimate, for reservations
    stage=COUNT,
    node=COUNT,  # of the task that ends, or NO_NODE when a stage's delay does
)
NO_NODE = NO_TIER = -1

LIVE_ENTRY = columns(
    not_before_s=REAL,
    reserved_at_s=REAL,
    reserved_in=KEY,  # the pass in which it last had a node reserved
    stage=COUNT,
    tasks=COUNT,
    tier=COUNT,
)

OUTCOME = columns(
    start_s=REAL,
    end_s=REAL,
    estimated_s=REAL,  # the task-seconds that the first plan to see the job expected of it
)
LAUNCH = columns(job=KEY, stage=COUNT, task=COUNT, node=COUNT, launch_s=REAL, end_s=REAL)


class World(NamedTuple):
    packed: PackedWorkload
    clock: Table
    """One row of CLOCK."""
    jobs: Table
    """[job] of LIVE_JOB: the active jobs, oldest first, with no gaps."""
    stages: Table
    events: Table
    """A binary heap of EVENT, soonest first."""
    entries: Table
    nodes: Floats
    """[node, resource] at present; zeros for a node that is absent."""
    capacity: Floats
    """[resource] at present."""
    pools: Floats
    """[pool, resource] at present."""
    queues: Table
    """[queue] of QUEUE."""
    bounds: Table
    """[queue, pool] of BOUNDS, as shares of the present capacity."""
    free: Floats
    """[node, resource]; negative on a node that is draining."""
    spare: Floats
    """[node, resource]: what a reservation will leave free when its time comes."""
    reserved_at_s: Floats
    """[pool]: that time, in the clock's `reserved_pools`."""
    queue_use: Floats
    """[queue, pool, resource]"""
    queue_shares: Floats
    """[queue, pool]"""
    queue_maximums: Floats
    """[queue, pool]"""
    held_by_maximum: Indices
    """[queue]: the pools in which its maximum holds a reservation back."""
    headroom: Floats
    """[pool]"""
    plain_use: Floats
    """[pool, resource], by jobs that may not use headroom. Only kept while there is some."""
    outcomes: Table
    """[job] of OUTCOME, in the workload's order; NaN until it happens."""
    launches: Table
    """[task] of LAUNCH, or empty if they are not logged."""
    placer: Floats32
    """The constants or weights that pick a task's node. Empty for best fit."""


def new_world(
    packed: PackedWorkload,
    knowledge: Knowledge,
    seed: int,
    log_launches: bool = False,
    placer: Floats32 | None = None,
) -> World:
    # Tables are sized for the worst case. Only their used rows are ever touched, and the
    # operating system gives untouched zeros no memory.
    stage_count = int(packed.dags["stage_count"][packed.arrivals["dag"]].sum())
    task_count = int(packed.dags["tasks"][packed.arrivals["dag"]].sum())
    smallest_share = (packed.demands / packed.nodes.sum(axis=0).clip(min=1e-300)).max(axis=1).min()
    most_running = int(min(task_count, len(packed.capacity) / smallest_share + 1))

    clock = np.zeros(1, CLOCK)
    clock["seed"] = seed % 2**63
    clock["knowledge"] = knowledge
    clock["replan_at_s"] = np.inf
    bounds = packed.bounds.copy()
    bound_shares(packed.bounds, packed.bound_amounts, packed.pools, bounds)
    return World(
        packed=packed,
        clock=clock,
        jobs=np.zeros(len(packed.arrivals), LIVE_JOB),
        stages=np.zeros(stage_count, LIVE_STAGE),
        events=np.zeros(most_running + stage_count, EVENT),
        entries=np.zeros(2 * stage_count, LIVE_ENTRY),
        nodes=packed.nodes.copy(),
        capacity=packed.capacity.copy(),
        pools=packed.pools.copy(),
        queues=packed.queues.copy(),
        bounds=bounds,
        free=packed.nodes.copy(),
        spare=packed.nodes.copy(),
        reserved_at_s=np.zeros(len(packed.pools)),
        queue_use=np.zeros((len(packed.queues), *packed.pools.shape)),
        queue_shares=np.full(bounds.shape, np.inf),
        queue_maximums=np.full(bounds.shape, np.inf),
        held_by_maximum=np.zeros(len(packed.queues), np.int64),
        headroom=np.zeros(len(packed.pools)),
        plain_use=np.zeros_like(packed.pools),
        outcomes=np.full(len(packed.arrivals), np.nan, OUTCOME),
        launches=np.zeros(task_count if log_launches else 0, LAUNCH),
        placer=np.zeros(0, np.float32) if placer is None else placer,
    )


@kernel
def bound_shares(fractions: Table, amounts: Floats, pools: Floats, bounds: Table) -> None:
    """Fill `bounds` in for pools of these sizes, as `queues.Bounds.shares` would."""
    for queue in range(len(bounds)):
        for pool in range(len(pools)):
            least, most = fractions[queue, pool].minimum, fractions[queue, pool].maximum
            for resource, total in enumerate(pools[pool]):
                if total > 0:
                    least = max(least, min(1.0, amounts[queue, pool, 0, resource] / total))
                    most = min(most, amounts[queue, pool, 1, resource] / total)
            bounds[queue, pool].minimum, bounds[queue, pool].maximum = least, most
