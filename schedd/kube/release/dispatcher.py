"""Decides which pods to release. It does no I/O: the cluster and the time in, releases out."""

import math
from collections.abc import Callable, Iterator

from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.jobs import TrackedStage
from schedd.kube.cache.ledger import Sizes
from schedd.kube.cache.patience import estimate_time_left
from schedd.kube.objects.pods import Placement
from schedd.kube.objects.requests import Json
from schedd.kube.release.admission import admit
from schedd.kube.release.allocator import Allocator, PodGroup, Release, ReleaseReason
from schedd.kube.release.caps import Caps
from schedd.kube.release.follower import PlanFollower
from schedd.kube.release.max_wait import MaxWait
from schedd.kube.release.pod_groups import PodGrouper
from schedd.kube.release.queue_terms import QueueTerms
from schedd.kube.release.reclaim import Reclaim
from schedd.kube.release.scale_up import ScaleUp
from schedd.sim.queue_rules import QueueRules
from schedd.v1 import scheduler_pb2 as pb

WINDOW = 200
"""The most pods that are on their way to a node: four seconds of a default kube-scheduler."""

_MAX_BATCH = 50
_MAX_WAIT_FOR_PLAN_S = 5.0
_MAX_WAIT_INTERVAL_S = 0.25


class Dispatcher:
    def __init__(
        self,
        cluster: ClusterCache,
        queue_rules: Callable[[], QueueRules | None],
        max_gated_s: float,
        max_nodes: int | None,
        writes_per_s: float,
    ) -> None:
        self._cluster = cluster
        self._max_wait = MaxWait(max_gated_s, writes_per_s)
        self._max_nodes = max_nodes
        self._max_wait_due_s = 0.0
        self._queue_rules = queue_rules
        self._follower = PlanFollower(pb.Plan(), {})
        self._terms = QueueTerms(pb.Plan(), queue_rules())
        self._planned_sizes: Sizes | None = None
        self._outgrown_at_s = math.inf
        self.reclaim = Reclaim(cluster)
        self.enforcing = True
        self.advised_nodes: float = math.inf

    def adopt(self, response: pb.SyncResponse) -> None:
        self.enforcing = response.mode == pb.MODE_ON
        self._follower = PlanFollower(response.plan, self._cluster.tracker.jobs)
        self._terms = QueueTerms(response.plan, self._queue_rules())
        self._planned_sizes, self._outgrown_at_s = self._cluster.reported_sizes, math.inf
        for job in {stage.job for stage in self._cluster.gated_stages if stage.job.timeouts}:
            estimate_time_left(job)

    def admit(self, namespace: str, pod: Json, now_s: float) -> Placement | None:
        """Room for a pod that is being created, if it need not be gated."""
        if self._follower.may_leave_room_idle or self._cluster.on_their_way >= WINDOW:
            return None
        return admit(self._cluster, self._terms, namespace, pod, now_s)

    def decide(self, now_s: float, unwritten: int = 0) -> list[Release]:
        """One pass. `unwritten` counts the earlier releases that are still to be written."""
        cluster = self._cluster
        on_their_way = max(unwritten, cluster.on_their_way)
        allocator = Allocator(cluster, now_s, budget=min(_MAX_BATCH, WINDOW - on_their_way))
        try:
            if self.enforcing:
                self._enforce(allocator, unwritten)
            else:
                self.reclaim.forget_promises()
                held = [task for task in cluster.held if not cluster.awaits_retry(task)]
                allocator.release_without_room(held, ReleaseReason.NOT_ENFORCED)
        except Exception:
            for release in allocator.releases:  # Nobody will write them, so they would stay gated.
                cluster.take_back(release.task, now_s)
            raise
        return allocator.releases

    def _enforce(self, allocator: Allocator, unwritten: int) -> None:
        cluster, now_s = self._cluster, allocator.now_s
        cluster.set_accounts(self._terms.accounts(cluster.tracker.jobs.values()))
        grouper = PodGrouper(allocator, self._max_wait.is_overdue)
        caps = Caps(self._terms, allocator.usage)
        self.reclaim.keep_promises(allocator, caps)
        self._serve_claims(allocator, grouper, caps)
        self._release_unmanaged(allocator, caps)
        if now_s >= self._max_wait_due_s or self._max_wait.is_saving_up:
            self._max_wait_due_s = now_s + _MAX_WAIT_INTERVAL_S
            self._max_wait.release_overdue(allocator, grouper, caps, WINDOW - unwritten)
        free = allocator.usage.free
        fits = any(allocator.nodes.fitting(free, each).size for each in cluster.gated.by_request)
        if fits and not self._awaits_new_plan(allocator):
            self._follower.follow(allocator, grouper, caps)
        self._release_what_cannot_wait(allocator, grouper, caps)
        self.reclaim.ask(grouper, now_s)
        if self._max_nodes is not None and self._max_nodes > len(allocator.nodes.names):
            steps = self._follower.steps(cluster.gated_stages)
            ScaleUp(allocator, grouper, caps, steps).release(self._max_nodes, self.advised_nodes)

    def _awaits_new_plan(self, allocator: Allocator) -> bool:
        """A plan has no shares for a pool that had no room, so its first job would take it all."""
        planned, sizes = self._planned_sizes, allocator.usage.sizes().items()
        if planned is None or all(size <= 2 * planned.get(key, 0.0) for key, size in sizes):
            return False
        self._cluster.tracker.changes.plan_is_stale = True
        self._outgrown_at_s = min(self._outgrown_at_s, allocator.now_s)
        return allocator.now_s < self._outgrown_at_s + _MAX_WAIT_FOR_PLAN_S

    def _serve_claims(self, allocator: Allocator, grouper: PodGrouper, caps: Caps) -> None:
        """Serve what comes before any plan, and reserve for each pool's first that lacks room."""
        wanting = [(group, allocator.now_s, 0) for group in grouper.serve_first_workers()]
        wanting += [(group, until_s, 0) for group, until_s in self._serve_ungated(allocator)]
        for stage in [s for s in self._cluster.gated_stages if self._has_claim(s, allocator)]:
            for group in grouper.next_of(stage)[:1]:
                if not allocator.allocate(group, barred=(barred := caps.barred(group))):
                    wanting.append((group, allocator.now_s, barred))
        for claim in wanting:
            allocator.reserve_for_claim(*claim)

    def _serve_ungated(self, allocator: Allocator) -> Iterator[tuple[PodGroup, float]]:
        """The scheduler will give them the first room that frees, so promise it to nobody else."""
        without_room = self._cluster.without_room
        for head in without_room.heads():
            request = head.pod.request
            while (task := without_room.first(request)) and allocator.allocate(PodGroup([task])):
                pass
            if task and (self._max_wait.is_overdue(task, allocator.now_s) or task.stage.gang):
                yield PodGroup([task]), allocator.now_s
            elif task and (until_s := self._follower.backfill_until_s(task.stage)) is not None:
                yield PodGroup([task]), until_s

    def _has_claim(self, stage: TrackedStage, allocator: Allocator) -> bool:
        if stage.is_driver:
            return self._max_wait.is_overdue(stage.gated.heads()[0], allocator.now_s)
        return bool(stage.gang_missing and stage.out)  # A restart or a failure split the gang.

    def _release_unmanaged(self, allocator: Allocator, caps: Caps) -> None:
        for stage in [stage for stage in self._cluster.gated_stages if stage.job.unmanaged]:
            while not allocator.spent:
                free = (t for t in stage.gated.heads() if caps.may_go_anywhere(PodGroup([t])))
                if not (task := next(free, None)):
                    break
                allocator.release_without_room([task], ReleaseReason.UNMANAGED)

    def _release_what_cannot_wait(
        self, allocator: Allocator, grouper: PodGrouper, caps: Caps
    ) -> None:
        """Waiting gains nothing for a pod that no node could hold, or one that may preempt."""
        requests = self._cluster.gated.by_request
        hopeless = {request for request in requests if not allocator.nodes.could_ever_fit(request)}
        preempting = {r for r in requests if allocator.usage.room_by_evicting(r) is not None}
        if not (urgent := hopeless | preempting):
            return

        def release(group: PodGroup) -> bool:
            if not caps.may_go_anywhere(group):
                return False
            if not any(task.pod.request in hopeless for task in group.tasks):
                return group.requests[0] in preempting and allocator.allocate_by_evicting(group)
            if self._enough_are_shown(group, len(allocator.nodes.names)):
                return False
            allocator.release_without_room(group.tasks, ReleaseReason.NEVER_FITS)
            return True

        stages = [s for s in self._cluster.gated_stages if urgent & s.gated.by_request.keys()]
        for step in self._follower.steps(stages):
            while not allocator.spent and any(map(release, grouper.next_of(step.stage))):
                pass

    def _enough_are_shown(self, group: PodGroup, nodes: int) -> bool:
        """The scheduler binds them in its own order, so show only as many as are sure of a node.

        Until one comes, nothing says how many pods it holds. Drivers could fill it, so one goes.
        """
        if self._max_nodes is None:
            return False
        twins = self._cluster.without_room.counts().items()
        shown = sum(count for request, count in twins if request.is_like(group.requests[0]))
        most = 1 if group.stage.is_driver else min(self._max_nodes, self.advised_nodes) - nodes
        return shown > 0 and shown + len(group.tasks) > most
