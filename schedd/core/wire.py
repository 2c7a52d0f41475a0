"""Plans to and from their wire form."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from schedd.core.job import Pause
from schedd.core.state import NamedSnapshot
from schedd.policies.pipeline import Decision
from schedd.policies.registry import row_of
from schedd.sim.cluster import DEFAULT_POOL
from schedd.sim.compiled import Indices, Table
from schedd.sim.plan import ENTRY, LIMITS, SOONEST, UNLIMITED, Plan
from schedd.sim.snapshot import Snapshot
from schedd.v1 import scheduler_pb2 as pb

_SENT_LIMITS = ["soft", "hard", "tier", "urgent", "uses_headroom"]
_ROWS_AT_ONCE = 256


async def write_plan(
    view: NamedSnapshot, decision: Decision, message: pb.Plan, pause: Pause
) -> None:
    plan, snapshot = decision.plan, view.snapshot
    message.policy, message.guarded = decision.policy, decision.guarded
    message.default_limit = _default_limit(snapshot)
    message.hold_new_work = decision.guarded and view.leaves_room_idle
    message.wants_placed_tasks = row_of(decision.policy).searches
    if plan.replan_at_s < math.inf:
        message.replan_at_s = plan.replan_at_s
    for column, pool in enumerate(view.pools):
        for name in ("queue_shares", "queue_maximums"):
            shares = zip(view.queues, getattr(plan, name)[:, column].tolist(), strict=True)
            if bounded_shares := {queue: share for queue, share in shares if share < math.inf}:
                getattr(_terms_of(message, pool), name).update(bounded_shares)
        if plan.headroom[column]:
            _terms_of(message, pool).headroom = plan.headroom[column]
        await pause()

    for first in range(0, len(plan.order), _ROWS_AT_ONCE):
        _write_limits(view, plan, plan.order[first : first + _ROWS_AT_ONCE], message)
        await pause()
    for first in range(0, len(plan.entries), _ROWS_AT_ONCE):
        _write_entries(view, plan.entries[first : first + _ROWS_AT_ONCE], message)
        await pause()


def _write_limits(view: NamedSnapshot, plan: Plan, rows: Indices, message: pb.Plan) -> None:
    jobs, add = view.jobs, message.jobs.add
    columns = (plan.limits[name][rows].tolist() for name in _SENT_LIMITS)
    for row, soft, hard, tier, urgent, uses_headroom in zip(rows.tolist(), *columns, strict=True):
        job, sent = jobs[row], add()
        sent.job = job.id
        if hard < UNLIMITED:
            sent.soft_limit, sent.hard_limit = min(soft, hard), hard
        elif soft < UNLIMITED:
            sent.soft_limit = soft
        if tier or urgent or uses_headroom:
            sent.tier, sent.urgent, sent.uses_headroom = tier, urgent, uses_headroom
        if job.queue != job.asked_queue:
            sent.queue = job.queue


def _write_entries(view: NamedSnapshot, entries: Table, message: pb.Plan) -> None:
    jobs, snapshot, add, stages = view.jobs, view.snapshot, message.entries.add, entries["stage"]
    rows = snapshot.stages["job"][stages]
    positions = stages - snapshot.jobs["first_stage"][rows]
    columns = entries, rows, positions, snapshot.stages["task_s"][stages]
    for (_, tasks, not_before_s, reserved_at_s), row, position, task_s in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        job, entry = jobs[row], add()
        entry.job, entry.stage, entry.task_estimate_s = job.id, job.stage_names[position].id, task_s
        if tasks < UNLIMITED:
            entry.tasks = tasks
        if not_before_s > -math.inf:
            entry.not_before_s = not_before_s
        if reserved_at_s == SOONEST:
            entry.reserves_node = True
        elif reserved_at_s < math.inf:
            entry.reserved_at_s = reserved_at_s


def read_plan(
    message: pb.Plan,
    snapshot: Snapshot,
    job_ids: Sequence[str],
    queues: Sequence[str],
    pools: Sequence[str],
    position_of: Callable[[str, str], int],
) -> Plan:
    """The plan for the client's own snapshot, into which it copies the task estimates.

    `position_of` gives a stage's place within its job, from the ids of both.
    """
    row_of = {job_id: row for row, job_id in enumerate(job_ids)}
    known = [job for job in message.jobs if job.job in row_of]
    order = [row_of[job.job] for job in known]
    last_tier = max((job.tier for job in known), default=0)
    limits = [(message.default_limit, UNLIMITED, last_tier, False, False)] * len(job_ids)
    for row, job in zip(order, known, strict=True):
        soft = job.soft_limit if job.HasField("soft_limit") else UNLIMITED
        hard = job.hard_limit if job.HasField("hard_limit") else UNLIMITED
        limits[row] = (soft, hard, job.tier, job.urgent, job.uses_headroom)
    order += sorted(set(row_of.values()) - set(order))

    first_stages, estimates_s = snapshot.jobs["first_stage"].tolist(), snapshot.stages["task_s"]
    entries = []
    for entry in message.entries:
        stage = first_stages[row_of[entry.job]] + position_of(entry.job, entry.stage)
        estimates_s[stage] = entry.task_estimate_s
        tasks = entry.tasks if entry.HasField("tasks") else UNLIMITED
        not_before_s = entry.not_before_s if entry.HasField("not_before_s") else -math.inf
        reserved_at_s = entry.reserved_at_s if entry.HasField("reserved_at_s") else math.inf
        reserved_at_s = SOONEST if entry.reserves_node else reserved_at_s
        entries.append((stage, tasks, not_before_s, reserved_at_s))

    job_limits = np.zeros(len(limits), LIMITS)
    job_limits[_SENT_LIMITS] = limits
    terms = [_terms_of(message, pool) for pool in pools]
    return Plan(
        entries=np.array(entries, ENTRY),
        order=np.array(order, np.int64),
        limits=job_limits,
        queue_shares=np.array([[t.queue_shares.get(q, math.inf) for t in terms] for q in queues]),
        queue_maximums=np.array(
            [[t.queue_maximums.get(q, math.inf) for t in terms] for q in queues]
        ),
        headroom=np.array([each.headroom for each in terms]),
        replan_at_s=message.replan_at_s if message.HasField("replan_at_s") else math.inf,
    )


def _terms_of(message: pb.Plan, pool: str) -> pb.Plan | pb.PoolShares:
    return message if pool == DEFAULT_POOL else message.pool_shares[pool]


def bounded(limit: int) -> int | None:
    return limit if limit < UNLIMITED else None


def _default_limit(snapshot: Snapshot) -> int:
    """A fair share of the cluster, in tasks of the usual size, for one more job."""
    task_shares = snapshot.jobs["task_share"].tolist()
    if not task_shares:
        return UNLIMITED
    tasks = len(task_shares) / sum(task_shares)
    return max(1, round(min(tasks / (len(task_shares) + snapshot.parked + 1), UNLIMITED)))
