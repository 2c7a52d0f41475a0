"""The backstop, which needs no plan: releases pods whose patience or maximum wait is ending.

Patience comes before a queue's maximum and before headroom. The daemon's maximum wait does not.
"""

import heapq
import math
from itertools import accumulate, count

from schedd.kube.cache.jobs import PodState, Task, TrackedStage
from schedd.kube.cache.patience import Patience, impatient, next_to_time_out, patience_of
from schedd.kube.release.allocator import Allocator, PodGroup, ReleaseReason
from schedd.kube.release.caps import Caps
from schedd.kube.release.pod_groups import PodGrouper

RELEASES_PER_S = 10.0
"""When a whole backlog is past the daemon's maximum wait, the scheduler gets it at this rate."""

_SHARE_OF_WRITES = 0.5
"""What a backlog can count on, beside events and planned releases."""


class MaxWait:
    def __init__(self, max_gated_s: float, writes_per_s: float) -> None:
        self._max_gated_s = max_gated_s
        self._write_s = 1 / (_SHARE_OF_WRITES * writes_per_s)
        self._allowance = RELEASES_PER_S
        self._checked_s = 0.0
        self.is_saving_up = False
        """A bound holds a pod that is past the maximum wait, so it must go first in each pass."""

    def is_overdue(self, task: Task, now_s: float) -> bool:
        return now_s >= min(self._max_wait_ends_s(task), patience_of(task).release_at_s)

    def release_overdue(
        self, allocator: Allocator, grouper: PodGrouper, caps: Caps, most: int
    ) -> None:
        """`most` is how many more releases the writer can take."""
        self._release_impatient(allocator, grouper, len(allocator.releases) + most)
        self._release_oldest(allocator, grouper, caps)

    def _release_impatient(self, allocator: Allocator, grouper: PodGrouper, most: int) -> None:
        """At the writer's own rate, and so early that the last of a backlog is written in time."""
        heads = sorted(impatient(allocator.cluster.gated_stages), key=lambda head: head[1].end_s)
        counts = accumulate(task.stage.counts[PodState.GATED] for task, _ in heads)
        pressed_until_s = allocator.now_s
        for (_, patience), pods in zip(heads, counts, strict=True):
            if allocator.now_s + (pods - 1) * self._write_s >= patience.end_s:
                pressed_until_s = patience.end_s
        due: list[tuple[float, int, Task]] = []
        tie = count()

        def offer(task: Task, patience: Patience) -> None:
            if patience.release_at_s <= allocator.now_s or patience.end_s <= pressed_until_s:
                heapq.heappush(due, (patience.end_s, next(tie), task))

        for head in heads:
            offer(*head)
        while due and len(allocator.releases) < most:
            task = heapq.heappop(due)[-1]
            group = self._group_of(task, allocator, grouper)
            if group and _release(group, allocator) and task.stage.gated:
                offer(*next_to_time_out(task.stage))

    def _release_oldest(self, allocator: Allocator, grouper: PodGrouper, caps: Caps) -> None:
        now_s = allocator.now_s
        earned = (now_s - self._checked_s) * RELEASES_PER_S
        self._allowance, self._checked_s = min(self._allowance + earned, RELEASES_PER_S), now_s
        due: list[tuple[float, int, Task]] = []
        tie = count()

        def offer(stage: TrackedStage) -> None:
            for task in stage.gated.heads()[:1]:
                if now_s >= self._max_wait_ends_s(task):
                    heapq.heappush(due, (task.waiting_since_s, next(tie), task))

        for stage in allocator.cluster.gated_stages:
            offer(stage)
        self.is_saving_up = False
        while due and self._allowance >= 1:
            oldest = heapq.heappop(due)[-1]
            if (group := self._group_of(oldest, allocator, grouper)) is None:
                continue
            if _release(group, allocator, caps):
                self._allowance -= len(group.tasks)
                offer(oldest.stage)
            elif caps.barred(group):
                caps.save_up_for(group)
                self.is_saving_up = True

    def _group_of(self, task: Task, allocator: Allocator, grouper: PodGrouper) -> PodGroup | None:
        stage, patience, now_s = task.stage, patience_of(task), allocator.now_s
        is_last_chance = now_s >= patience.start_by_s
        if stage.is_driver and not is_last_chance:
            # One that needs room for workers has first claim on it instead.
            return next((group for group in grouper.next_of(stage) if not group.workers), None)
        if not stage.gang_missing:
            return PodGroup([task])
        candidates = grouper.next_of(stage)
        max_gated_s = min(self._max_gated_s, patience.gated_until_s - task.waiting_since_s)
        if is_last_chance or now_s >= task.waiting_since_s + 2 * max_gated_s:
            return candidates[0] if candidates else PodGroup(list(stage.gated))
        # Two gangs that are each partly placed could wait on each other for ever.
        return candidates[0] if candidates and not _a_gang_lacks_room(allocator) else None

    def _max_wait_ends_s(self, task: Task) -> float:
        return math.inf if task.stage.is_elastic else task.waiting_since_s + self._max_gated_s


def _release(group: PodGroup, allocator: Allocator, caps: Caps | None = None) -> bool:
    if allocator.allocate(group, ReleaseReason.WAITED_TOO_LONG, caps.barred(group) if caps else 0):
        return True
    if caps and not caps.may_go_anywhere(group):
        return False
    allocator.release_without_room(group.tasks, ReleaseReason.WAITED_TOO_LONG)
    return True


def _a_gang_lacks_room(allocator: Allocator) -> bool:
    return any(
        stage.gang and stage.counts[PodState.UNGATED_NO_ROOM]
        for job in allocator.cluster.tracker.jobs.values()
        for stage in job.stages.values()
    )
