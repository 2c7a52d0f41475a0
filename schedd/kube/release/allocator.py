"""Gives room in one pass: all or nothing for a pod group, and around what is reserved."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.jobs import Application, Task, TrackedStage
from schedd.kube.cache.ledger import Hold
from schedd.kube.objects.requests import Json, PodRequest
from schedd.kube.release.steering import steering_term
from schedd.sim.compiled import Floats
from schedd.sim.plan import SOONEST


class ReleaseReason(StrEnum):
    """Why a pod was released."""

    NOT_GATED = auto()
    PLANNED = auto()
    PREEMPTS = auto()
    NEVER_FITS = auto()
    UNMANAGED = auto()
    AUTOSCALER = auto()
    WAITED_TOO_LONG = auto()
    WORKER_WAITS = auto()
    NOT_ENFORCED = auto()


class Release(NamedTuple):
    task: Task
    node: str
    """Empty if no room is reserved."""
    reason: ReleaseReason
    steering: Json | None = None
    """A term to add to its preferred node affinity."""


class PodGroup(NamedTuple):
    """What must get room together: a pod, a gang, or a driver and its first workers."""

    tasks: Sequence[Task]
    workers: Sequence[PodRequest] = ()

    @property
    def stage(self) -> TrackedStage:
        return self.tasks[0].stage

    @property
    def requests(self) -> list[PodRequest]:
        return [*(task.pod.request for task in self.tasks), *self.workers]


@dataclass(slots=True)
class _Reservation:
    backfill_until_s: float
    spare: Floats
    """The room that will be left over once the group has started. Unbounded in other pools."""


class Allocator:
    def __init__(self, cluster: ClusterCache, now_s: float, budget: int) -> None:
        self.cluster = cluster
        self.now_s = now_s
        self.usage = cluster.ledger.usage
        self.nodes = self.usage.nodes
        self.releases: list[Release] = []
        self._budget = budget
        self._reservations: list[_Reservation] = []
        self._claimed_pools = self._reserved_pools = 0
        self._no_room: set[tuple[PodRequest, int, tuple[int, ...]]] = set()

    @property
    def spent(self) -> bool:
        """Enough has been decided for now. Deciding far ahead of the writes would go stale."""
        return len(self.releases) >= self._budget

    def allocate(
        self, group: PodGroup, reason: ReleaseReason = ReleaseReason.PLANNED, barred: int = 0
    ) -> bool:
        """Give the group free room outside the barred pools, if that delays no reservation."""
        estimate_s = math.inf if group.workers else group.stage.estimate_s or math.inf
        binding = [r for r in self._reservations if self.now_s + estimate_s > r.backfill_until_s]
        requests = group.requests
        attempt = (requests[0], barred, tuple(map(id, binding)))
        if attempt in self._no_room:
            return False
        room = reduce(np.minimum, (r.spare for r in binding), self.usage.free)
        shared_s = self._left_s.clip(max=group.stage.task_s) if self.nodes.places_by_end else None
        if (columns := self.nodes.pack(self.outside(room, barred), requests, shared_s)) is None:
            if len(requests) == 1:
                self._no_room.add(attempt)
            return False
        for reservation in binding:
            self._subtract(reservation.spare, requests, columns)
        if self.nodes.places_by_end:
            self._left_s[columns] = self._left_s[columns].clip(min=group.stage.task_s)
        self._commit(group, columns, reason)
        return True

    def allocate_by_evicting(self, group: PodGroup) -> bool:
        """Give the group the room of pods that the scheduler will preempt for it."""
        room = self.usage.room_by_evicting(group.requests[0])
        if room is None or self.has_room(group):
            return False
        if (columns := self.nodes.pack(room, group.requests)) is None:
            return False
        self._commit(group, columns, ReleaseReason.PREEMPTS)
        return True

    def has_room(self, group: PodGroup, barred: int = 0) -> bool:
        return self._pack(self.usage.free, group.requests, barred) is not None

    def outside(self, room: Floats, barred: int) -> Floats:
        return np.where(self.usage.pools.nodes_in(barred), 0.0, room) if barred else room

    def release_without_room(self, tasks: Sequence[Task], reason: ReleaseReason) -> None:
        for task in tasks:
            self.cluster.release(task, self.now_s)
            self.releases.append(Release(task, "", reason))

    def reserve_for_claim(self, group: PodGroup, at_s: float, barred: int = 0) -> None:
        """Each pool honours one claim that comes before the plan, the first."""
        self._claimed_pools |= self._reserve(group, at_s, barred | self._claimed_pools)

    def reserve_for_plan(self, group: PodGroup, at_s: float, barred: int) -> None:
        """Each pool honours one of the plan's reservations, the first."""
        self._reserved_pools |= self._reserve(group, at_s, barred | self._reserved_pools)

    def _reserve(self, group: PodGroup, at_s: float, barred: int) -> int:
        """Keep the room that the group will first fit, at `at_s` or as soon after as it can.

        Returns the pools that it is in.
        """
        requests = group.requests
        if not self.usage.pools.usable_by(requests[0]) & ~barred:
            return 0
        if self._pack(self.usage.capacity, requests, barred) is None:
            return 0
        ends_s, freed_columns, freed = self._expected_ends(at_s == SOONEST)

        def room_after(count: int) -> Floats:
            room = self.usage.free.copy()
            np.add.at(room.T, freed_columns[:count], freed[:count])
            return reduce(np.minimum, (r.spare for r in self._reservations), room)

        count = bisect.bisect_left(
            range(len(ends_s) + 1),
            True,
            lo=bisect.bisect_right(ends_s, at_s),
            key=lambda count: self._pack(room_after(count), requests, barred) is not None,
        )
        if at_s == SOONEST:
            at_s = [self.now_s, *ends_s][min(count, len(ends_s))]
            count = bisect.bisect_right(ends_s, at_s)
        spare = room_after(count)
        if (columns := self._pack(spare, requests, barred)) is None:
            return 0
        self._subtract(spare, requests, columns)
        pools = self.usage.pools.holding(columns)
        spare[:, ~self.usage.pools.nodes_in(pools)] = math.inf
        self._reservations.append(_Reservation(at_s, spare))
        return pools

    def keep_for_workers(self, application: Application, count: int) -> None:
        """Hold room for as many of `count` workers as fit, in place of what was held."""
        self.cluster.free_kept_room(application)
        self._no_room.clear()
        request = application.expected_worker
        while application.kept < count and (columns := self.nodes.pack(self.usage.free, [request])):
            self._keep(application, request, columns[0])

    @cached_property
    def _left_s(self) -> Floats:
        return self.cluster.node_ends.left_s(self.now_s)

    def _pack(self, room: Floats, requests: Sequence[PodRequest], barred: int) -> list[int] | None:
        return self.nodes.pack(self.outside(room, barred), requests)

    def _keep(self, application: Application, request: PodRequest, column: int) -> None:
        hold = Hold(self.nodes.names[column], request, application.driver.stage.job.account)
        self.cluster.ledger.hold((application, application.kept), hold)
        application.kept += 1

    def _commit(self, group: PodGroup, columns: Sequence[int], reason: ReleaseReason) -> None:
        for task, column in zip(group.tasks, columns, strict=False):
            self.cluster.reserve(task, self.nodes.names[column], self.now_s)
            if task.held:
                self.cluster.release(task, self.now_s)
                node, steering = self.nodes.infos[column], None
                if not task.refusals:  # Or an admission policy may be objecting to it.
                    steering = steering_term(task.pod.request, node, self.cluster.has_karpenter)
                self.releases.append(Release(task, node.name, reason, steering))
        if application := self.cluster.tracker.applications.get(group.tasks[0]):
            for request, column in zip(group.workers, columns[len(group.tasks) :], strict=True):
                self._keep(application, request, column)
        group.stage.backfill_until_s = None

    def _subtract(
        self, room: Floats, requests: Sequence[PodRequest], columns: Sequence[int]
    ) -> None:
        for request, column in zip(requests, columns, strict=True):
            room[:, column] -= self.nodes.demand(request)

    def _expected_ends(self, renewed: bool) -> tuple[list[float], list[int], Floats]:
        """When each running pod should end, soonest first, with its node and what it frees."""
        ledger, endings = self.cluster.ledger, []
        for job in self.cluster.tracker.jobs.values():
            for stage in job.stages.values() if job.running else ():
                for task in stage.running:
                    column = self.nodes.columns.get(ledger.node_held_by(task.pod.uid))
                    if column is not None:
                        end_s = self._expected_end_s(task, renewed)
                        endings.append((end_s, column, task.pod.request))
        endings.sort(key=lambda ending: ending[0])
        freed = np.array([self.nodes.demand(request) for _, _, request in endings])
        return (
            [end_s for end_s, _, _ in endings],
            [column for _, column, _ in endings],
            freed.reshape(len(endings), len(self.nodes.resources)),
        )

    def _expected_end_s(self, task: Task, renewed: bool) -> float:
        if task.stage.is_driver:  # It may be waiting for the very room that is being reserved.
            return math.inf
        end_s = task.since_s + task.stage.estimate_s
        # A late pod is taken to be half done or, where the time is soon found anew, as late again.
        from_s = end_s if renewed else task.since_s
        return end_s if end_s > self.now_s else 2 * self.now_s - from_s
