"""What a search found, in terms of the snapshot, and how it changes a plan."""

import math
from typing import NamedTuple

import numpy as np

from schedd.policies.plans.by_key import sorted_rows
from schedd.policies.spear.live.remainder import UNSEEN
from schedd.sim.compiled import COUNT, FLAG, Table, columns, kernel
from schedd.sim.plan import SOONEST, UNLIMITED, Plan
from schedd.sim.snapshot import Snapshot

CHOICE = columns(
    rank=COUNT,  # UNLIMITED if the search left the stage out
    most_started=COUNT,  # of all its tasks
    reserves=FLAG,
)


class Situation(NamedTuple):
    """While it stays the same, so do a snapshot's rows, and an answer holds."""

    jobs: bytes
    ended_stages: bytes
    pools: bytes

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Situation":
        jobs, ended = snapshot.jobs["serial"], snapshot.stages["is_done"]
        return cls(jobs.tobytes(), ended.tobytes(), snapshot.pools.tobytes())


@kernel
def choices_in(steps: Table, stages: Table, snapshot: Snapshot) -> Table:
    """[stage] of CHOICE, by the snapshot's rows."""
    choices: Table = np.zeros(len(snapshot.stages), CHOICE)
    for choice in choices:
        choice.rank = choice.most_started = UNLIMITED
    for rank, step in enumerate(steps):
        row = stages[step.stage].row
        if row != UNSEEN:
            choice, seen = choices[row], snapshot.stages[row]
            choice.rank, choice.reserves = rank, step.reserves
            choice.most_started = min(
                UNLIMITED, seen.running + seen.finished + np.int64(step.tasks)
            )
    return choices


@kernel
def amended(plan: Plan, snapshot: Snapshot, choices: Table, holds_until_s: float) -> Plan:
    stage_keys, job_keys = np.empty(len(plan.entries)), np.empty(len(plan.order))
    replan_at_s = plan.replan_at_s
    for index, entry in enumerate(plan.entries):
        stage_keys[index] = choices[entry.stage].rank
    for rank, row in enumerate(plan.order):
        job, job_keys[rank] = snapshot.jobs[row], UNLIMITED
        for choice in choices[job.first_stage : job.first_stage + job.stage_count]:
            job_keys[rank] = min(job_keys[rank], choice.rank)

    entries, order = plan.entries.copy(), sorted_rows(job_keys)
    for rank in range(len(order)):
        order[rank] = plan.order[order[rank]]
    for index, source in enumerate(sorted_rows(stage_keys)):
        entries[index] = plan.entries[source]
        entry = entries[index]
        choice, seen = choices[entry.stage], snapshot.stages[entry.stage]
        if choice.rank < UNLIMITED:
            entry.reserved_at_s = SOONEST if choice.reserves else math.inf
        if choice.most_started < UNLIMITED and snapshot.now_s < holds_until_s:
            entry.tasks = max(0, choice.most_started - seen.running - seen.finished)
            replan_at_s = min(replan_at_s, holds_until_s)
    return Plan(entries, order, *plan[2:-1], replan_at_s)
