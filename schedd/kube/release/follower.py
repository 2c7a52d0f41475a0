"""Carries out a Plan, as proto/schedd/v1/scheduler.proto defines it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from schedd.kube.cache.jobs import TrackedJob, TrackedStage
from schedd.kube.release.allocator import Allocator, PodGroup
from schedd.kube.release.caps import Caps
from schedd.kube.release.pod_groups import PodGrouper
from schedd.sim.plan import SOONEST
from schedd.v1 import scheduler_pb2 as pb


class _Walk(Enum):
    UNDER_SOFT = auto()
    UNDER_HARD = auto()
    PAST_SHARE = auto()


@dataclass(slots=True)
class _Entry:
    position: float
    tasks_left: float = math.inf
    not_before_s: float = -math.inf
    reserved_at_s: float | None = None


class _JobOrder(NamedTuple):
    tier: int
    rank: float
    soft_limit: float
    hard_limit: float
    position: float
    """Where its stages with no entry go: between two entries, so a fraction."""


class PlanStep(NamedTuple):
    stage: TrackedStage
    order: _JobOrder
    entry: _Entry


class PlanFollower:
    """Lives as long as its plan stands."""

    def __init__(self, plan: pb.Plan, jobs: Mapping[str, TrackedJob]) -> None:
        self._entries: dict[TrackedStage, list[_Entry]] = defaultdict(list)
        positions: dict[str, list[int]] = defaultdict(list)
        for position, entry in enumerate(plan.entries):
            job = jobs.get(entry.job)
            if stage := job and job.stages.get(entry.stage):
                stage.estimate_s = entry.task_estimate_s
                self._entries[stage].append(_read_entry(entry, position))
                positions[entry.job].append(position)
        self._order = _read_order(plan, positions)
        self.may_leave_room_idle = any(
            order.hard_limit < math.inf for order in self._order.values()
        ) or any(each.HasField("tasks") or each.HasField("not_before_s") for each in plan.entries)
        last_tier = max((order.tier for order in self._order.values()), default=0)
        default_limit = plan.default_limit or math.inf
        self._unknown = _JobOrder(last_tier, math.inf, default_limit, math.inf, math.inf)

    def steps(self, stages: Iterable[TrackedStage]) -> list[PlanStep]:
        """The stages' entries, in the order in which they are served."""
        steps = []
        for stage in stages:
            order = self._order.get(stage.job.id, self._unknown)
            for entry in self._entries.get(stage) or [_Entry(order.position)]:
                steps.append(PlanStep(stage, order, entry))
        steps.sort(
            key=lambda step: (
                step.order.tier,
                step.entry.position,
                step.order.rank,
                step.stage.job.submitted_s,
            )
        )
        return steps

    def backfill_until_s(self, stage: TrackedStage) -> float | None:
        """When the stage is to get its reserved room, if the plan reserves any.

        The earliest time ever planned stands, or pods that overrun could put it off for ever.
        """
        for entry in self._entries.get(stage, ()):
            if entry.reserved_at_s == SOONEST:
                return SOONEST
            if entry.reserved_at_s is not None:
                earlier_s = math.inf if stage.backfill_until_s is None else stage.backfill_until_s
                stage.backfill_until_s = min(earlier_s, entry.reserved_at_s)
                return stage.backfill_until_s
        return None

    def follow(self, allocator: Allocator, grouper: PodGrouper, caps: Caps) -> None:
        steps = self.steps(allocator.cluster.gated_stages)
        for _, tier in groupby(steps, key=lambda step: step.order.tier):
            limited = [step for step in tier if step.entry.not_before_s <= allocator.now_s]
            for walk in _Walk:
                limited = [s for s in limited if self._serve(s, allocator, grouper, caps, walk)]

    def _serve(
        self, step: PlanStep, allocator: Allocator, grouper: PodGrouper, caps: Caps, walk: _Walk
    ) -> bool:
        """Allocate what this walk allows. True if only a limit or a share stopped it."""
        stage, order, entry = step
        limit = min(order.hard_limit, order.soft_limit if walk is _Walk.UNDER_SOFT else math.inf)
        while stage.gated and entry.tasks_left > 0 and not allocator.spent:
            if stage.job.running >= limit:
                return True
            at_share = 0 if walk is _Walk.PAST_SHARE else caps.at_share(stage.job)
            if at_share == allocator.usage.pools.every:
                return True
            candidates = [(g, at_share | caps.barred(g)) for g in grouper.next_of(stage)]
            for group, barred in candidates:
                if allocator.allocate(group, barred=barred):
                    entry.tasks_left -= len(group.tasks)
                    break
            else:
                for group, barred in candidates[:1]:
                    self._reserve(group, allocator, barred, caps.under_minimum(stage.job))
                    if entry.reserved_at_s is not None:
                        caps.save_up_for(group, outside=at_share)
                return bool(at_share)
        return False

    def _reserve(self, group: PodGroup, allocator: Allocator, barred: int, owed: int) -> None:
        """Where a queue lacks its minimum, smaller pods of others would take every gap."""
        until_s = self.backfill_until_s(group.stage)
        if until_s is not None and not (owed and until_s == SOONEST):
            allocator.reserve_for_plan(group, until_s, barred)
        elif owed:
            allocator.reserve_for_claim(group, allocator.now_s, barred | ~owed)


def _read_entry(entry: pb.PlanEntry, position: int) -> _Entry:
    reserved_at_s = entry.reserved_at_s if entry.HasField("reserved_at_s") else None
    return _Entry(
        position,
        entry.tasks if entry.HasField("tasks") else math.inf,
        entry.not_before_s if entry.HasField("not_before_s") else -math.inf,
        SOONEST if entry.reserves_node else reserved_at_s,
    )


def _read_order(plan: pb.Plan, positions: Mapping[str, list[int]]) -> dict[str, _JobOrder]:
    order, first_of_later_jobs = {}, len(plan.entries)
    for rank, limits in reversed(list(enumerate(plan.jobs))):
        own = positions.get(limits.job)
        order[limits.job] = _JobOrder(
            limits.tier,
            rank,
            limits.soft_limit if limits.HasField("soft_limit") else math.inf,
            limits.hard_limit if limits.HasField("hard_limit") else math.inf,
            own[-1] + 0.25 if own else first_of_later_jobs - 0.25,
        )
        if own:
            first_of_later_jobs = min(first_of_later_jobs, own[0])
    return order
