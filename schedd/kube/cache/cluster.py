"""The cluster as the watches describe it: each pod's state, and the room that it holds."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import starmap

from schedd.kube.cache.arrivals import Arrivals
from schedd.kube.cache.job_tracker import JobTracker
from schedd.kube.cache.jobs import Application, PodQueue, PodState, Task, TrackedJob, TrackedStage
from schedd.kube.cache.ledger import Account, Hold, Ledger, Sizes
from schedd.kube.cache.node_ends import NodeEnds
from schedd.kube.cache.stage_pools import StagePools
from schedd.kube.cache.volumes import Volumes
from schedd.kube.integrations import INTEGRATIONS
from schedd.kube.integrations.base import Integration
from schedd.kube.objects.pods import Phase, Pod, ended_at, is_batch, read_pod, refine_time
from schedd.kube.objects.requests import Json, PodRequest, read_node
from schedd.policies.placement.placers import load_placer
from schedd.sim.queue_rules import QueueRules

BIND_TIMEOUT_S = 10.0
"""A released pod that is not bound in this time loses its reservation."""

CROWDED_OUT = "Pods that schedd does not manage hold the room that it needs."

_MAX_BACKOFF_S = 30.0
_LARGE_JOB_PODS = 500
_SMALL_POOLS_KEPT_S = 3600.0


class ClusterCache:
    def __init__(
        self,
        max_priority: int,
        placement: str | None = None,
        integrations: Sequence[Integration] = INTEGRATIONS,
        queue_rules: Callable[[], QueueRules | None] = lambda: None,
    ) -> None:
        self.ledger = Ledger(load_placer(placement))
        self.arrivals = Arrivals(self.ledger)
        self.tracker = JobTracker(integrations, queue_rules)
        self.stage_pools = StagePools(self.ledger, self.tracker)
        self.node_ends = NodeEnds(self.ledger, self.tracker.jobs)
        self.volumes = Volumes(self._repin)
        self.karpenter_pools: set[str] = set()
        """The uids of its NodePools, which show that it runs even while it has made no node."""
        self.tasks: dict[str, Task] = {}
        """Our pods, by uid. One that has ended stays until it is deleted, so it counts once."""
        self.held: dict[Task, None] = {}
        """All that carry our gate and are yet to be released. `gated` has those that may be."""
        self.newly_held: deque[Task] = deque()
        self.gated_stages: dict[TrackedStage, None] = {}
        self.gated = PodQueue()
        self.without_room = PodQueue()
        """Those in the state UNGATED_NO_ROOM."""
        self.reserved: set[Task] = set()
        self.vetoed: set[Task] = set()
        self.ungated_arrivals = 0
        """Pods that the webhook would have gated, and that came without the gate."""
        self.reported_sizes: Sizes | None = None
        """What the scheduler was last told."""
        self._refused: dict[Task, float] = {}
        self._node_names: dict[str, str] = {}
        self._max_priority = max_priority
        self._small_pools_due_s = 0.0

    @property
    def has_karpenter(self) -> bool:
        return self.ledger.usage.nodes.has_karpenter or bool(self.karpenter_pools)

    @property
    def on_their_way(self) -> int:
        """The pods that have room, and that the scheduler has yet to place."""
        return len(self.arrivals) + sum(not task.pod.node for task in self.reserved)

    def should_gate(self, namespace: str, pod: Json) -> bool:
        return self.tracker.namespaces.is_managed(namespace) and is_batch(pod, self._max_priority)

    def set_namespace(self, namespace: Json) -> None:
        self.tracker.namespaces.set_namespace(namespace)

    def set_node(self, node: Json, now_s: float) -> None:
        self._node_names[node["metadata"]["name"]] = node["metadata"]["uid"]
        self.ledger.set_node(read_node(node))

    def remove_node(self, uid: str, now_s: float) -> None:
        for name in [name for name, each in self._node_names.items() if each == uid]:
            del self._node_names[name]
            self.ledger.remove_node(name)
            for task in [t for t in self.reserved if self.ledger.node_held_by(t.pod.uid) == name]:
                self._move(task, PodState.UNGATED_NO_ROOM, now_s)

    def set_pod(self, raw: Json, now_s: float) -> None:
        pod = read_pod(raw)
        task = self.tasks.get(pod.uid)
        if task is None:
            marked = pod.gated or pod.reserved_node is not None
            if not (marked or self.should_gate(pod.namespace, raw)):
                self._set_foreign_pod(pod)
                self.node_ends.set_foreign_pod(raw)
                return
            self.node_ends.remove_pod(pod.uid)  # Its namespace may have opted in since.
            self.ungated_arrivals += not marked and pod.phase is Phase.UNBOUND
            self.arrivals.settle(pod)
            pod = self._pinned(raw, pod)
            task = self.tasks[pod.uid] = self.tracker.add_pod(raw, pod, now_s)
            self._count_request(task, pod.request)
        elif task.state is PodState.ENDED:
            return
        else:
            pod = self._pinned(raw, pod)
            if task.pod.other_gates != pod.other_gates:
                task.waiting_since_s = now_s
                self.tracker.note_gates(task, pod)
        started = raw.get("status", {}).get("startTime")
        if pod.phase.ended:
            ran = task.state is not PodState.RUNNING and started
            started_s = refine_time(started, now_s) if ran else None
            self._end(task, pod, started_s, refine_time(ended_at(raw) or started, now_s))
        elif pod.phase is Phase.BOUND:
            is_unplanned = self.ledger.node_held_by(pod.uid) != pod.node
            self._bind(task, pod, refine_time(started, now_s))
            if is_unplanned:
                self._displace_from(pod.node, now_s)
        else:
            self._update_unbound(task, pod, now_s)

    def remove_pod(self, uid: str, now_s: float) -> None:
        self.ledger.drop(uid)
        self.node_ends.remove_pod(uid)
        task = self.tasks.pop(uid, None)
        if task and task.state is not PodState.ENDED:
            self._end(task, replace(task.pod, phase=Phase.DELETED), None, now_s)

    def jobs_of_pod(self, name: str) -> set[str]:
        """The ids of the active jobs that have such a pod. The namespace may be left out."""
        namespace, _, name = name.rpartition("/")
        named = (task for task in self.tasks.values() if task.pod.name == name)
        jobs = (task.stage.job for task in named if namespace in ("", task.pod.namespace))
        return {job.id for job in jobs if job.outcome is None}

    def is_crowded_out(self, stage: TrackedStage, request: PodRequest) -> bool:
        """Whether such a pod, with its gang, would fit but for other people's pods."""
        usage, requests = self.ledger.usage, [request] * max(1, stage.gang_missing)
        fits_when_empty = usage.nodes.pack(usage.nodes.allocatable, requests) is not None
        return fits_when_empty and usage.nodes.pack(usage.capacity, requests) is None

    def obstacle_of(self, job_id: str) -> str:
        """Why the job fits no node, if the nodes are not the cause."""
        job = self.tracker.jobs.get(job_id)
        stages = job.stages.values() if job else ()
        waiting = ((s, r) for s in stages if s.live > len(s.running) for r in s.pod_requests)
        return CROWDED_OUT if any(starmap(self.is_crowded_out, waiting)) else ""

    def small_jobs_selectors(self) -> Json | None:
        """Selects the unbound pods that are of no large job. None if there is no such job."""
        terms = [
            f"{job.integration.name_label}!={job.name.partition('/')[2]}"
            for job in self.tracker.jobs.values()
            if job.live > _LARGE_JOB_PODS and job.integration.name_label
        ]
        selectors = {"labelSelector": ",".join(terms), "fieldSelector": "spec.nodeName="}
        return selectors if terms else None

    def set_accounts(self, accounts: Mapping[TrackedJob, Account]) -> None:
        """What these jobs already hold moves with them."""
        moved = {job for job, account in accounts.items() if account != job.account}
        for job in moved:
            job.account = accounts[job]
        if not any(stage.out for job in moved for stage in job.stages.values()):
            return
        for uid, task in self.tasks.items():
            if (job := task.stage.job) in moved:
                self.ledger.transfer(uid, job.account)
                if application := self.tracker.applications.get(task):
                    for index in range(application.kept):
                        self.ledger.transfer((application, index), job.account)

    def reserve(self, task: Task, node: str, now_s: float) -> None:
        self._move(task, PodState.RESERVED, now_s, node)

    def release(self, task: Task, now_s: float) -> None:
        """Record that the gate is being removed, after `reserve` if the pod has room."""
        task.released = True
        self.held.pop(task, None)
        self._refused.pop(task, None)
        if task.state is PodState.GATED:
            state = PodState.UNSCHEDULABLE if task.stage.job.unmanaged else PodState.UNGATED_NO_ROOM
            self._move(task, state, now_s)

    def take_back(self, task: Task, now_s: float) -> None:
        """The gate was not removed after all. Others use the room until the next try."""
        if task.pod.gated and task.state is not PodState.ENDED:
            task.released = False
            task.refusals += 1
            self._refused[task] = now_s + min(2.0 ** min(task.refusals, 9) / 4, _MAX_BACKOFF_S)
            self._move(task, PodState.BLOCKED, now_s)

    def awaits_retry(self, task: Task) -> bool:
        return task in self._refused

    def free_kept_room(self, application: Application) -> None:
        for index in range(application.kept):
            self.ledger.drop((application, index))
        application.kept = 0

    def advance(self, now_s: float) -> None:
        """Apply what the passing of time brings."""
        self.arrivals.expire(now_s)
        for task in list(self.reserved):
            awaits_scheduler = not (task.pod.gated or task.pod.node)
            if awaits_scheduler and now_s > task.since_s + BIND_TIMEOUT_S:
                self._lose_room(task, now_s)
        for task in [task for task, retry_s in self._refused.items() if retry_s <= now_s]:
            del self._refused[task]
            if task.state is PodState.BLOCKED:
                self._update_unbound(task, task.pod, now_s)
        self.tracker.advance(now_s)
        if now_s >= self._small_pools_due_s:
            self._small_pools_due_s = now_s + _SMALL_POOLS_KEPT_S
            self.ledger.forget_small_pools()

    def _pinned(self, raw: Json, pod: Pod) -> Pod:
        has_claims = self.volumes.add_user(raw, pod.request)
        return replace(pod, request=self.volumes.request_of(pod.uid)) if has_claims else pod

    def _repin(self, uid: str, now_s: float) -> None:
        task, request = self.tasks[uid], self.volumes.request_of(uid)
        if task.pod.phase is Phase.UNBOUND and request is not task.pod.request:
            self._update_unbound(task, replace(task.pod, request=request), now_s)

    def _count_request(self, task: Task, request: PodRequest) -> None:
        stage = task.stage
        self.stage_pools.count(stage, request, 1)
        stage.pinned_claims = tuple(self.volumes.pins_of(task.pod.uid)) or stage.pinned_claims

    def _set_foreign_pod(self, pod: Pod) -> None:
        if pod.node and not pod.phase.ended:
            self.ledger.hold(pod.uid, Hold(pod.node, pod.request, None))
        else:
            self.ledger.drop(pod.uid)

    def _bind(self, task: Task, pod: Pod, started_s: float) -> None:
        stage = task.stage
        since_s = task.since_s if task.state is PodState.RUNNING else started_s
        self._move(task, PodState.RUNNING, since_s, pod.node, pod)
        stage.first_start_s = min(since_s, stage.first_start_s or since_s)

    def _displace_from(self, node: str, now_s: float) -> None:
        """Those whose room was taken get the first that is free, or more would be released."""
        for task in [t for t in self.reserved if self.ledger.node_held_by(t.pod.uid) == node]:
            usage = self.ledger.usage
            if not task.pod.node and (column := usage.nodes.columns.get(node)) is not None:
                asked = usage.nodes.demand(task.pod.request) > 0
                if (usage.free[asked, column] < 0).any():
                    self._move(task, PodState.UNGATED_NO_ROOM, now_s)

    def _end(self, task: Task, pod: Pod, started_s: float | None, ended_s: float) -> None:
        if task.state is PodState.RUNNING:
            started_s = task.since_s
        if started_s is not None:
            task.stage.first_start_s = min(started_s, task.stage.first_start_s or started_s)
        self._move(task, PodState.ENDED, ended_s, pod=pod)
        self.volumes.remove_user(pod.uid)
        self.tracker.end_pod(task, started_s, ended_s)
        if application := self.tracker.applications.pop(task, None):
            self.free_kept_room(application)

    def _update_unbound(self, task: Task, pod: Pod, now_s: float) -> None:
        before, node = task.pod, self.ledger.node_held_by(pod.uid)
        if pod.gated_by_others or (pod.gated and task in self._refused):
            state = PodState.BLOCKED
        elif pod.gated and not task.released:
            state = PodState.GATED
        elif pod.node:
            state, node = PodState.RESERVED, pod.node
        elif task.state in (PodState.RESERVED, PodState.UNGATED_NO_ROOM, PodState.UNSCHEDULABLE):
            state = task.state
        elif pod.reserved_node and not pod.unschedulable:  # Released before a restart.
            state, node = PodState.RESERVED, pod.reserved_node
        else:
            state = PodState.UNGATED_NO_ROOM
        unchanged = state is task.state and pod.gated == before.gated
        self._move(task, state, task.since_s if unchanged else now_s, node, pod)
        just_failed = pod.unschedulable and not (before.unschedulable or pod.node)
        if state is PodState.RESERVED and just_failed:
            self._lose_room(task, now_s)

    def _lose_room(self, task: Task, now_s: float) -> None:
        """If there is room all the same, the cause is one that the ledger does not know."""
        self._move(task, PodState.UNGATED_NO_ROOM, now_s)
        usage = self.ledger.usage
        if usage.nodes.fitting(usage.free, task.pod.request).size:
            self._move(task, PodState.UNSCHEDULABLE, now_s)

    def _move(
        self, task: Task, state: PodState, since_s: float, node: str = "", pod: Pod | None = None
    ) -> None:
        """The one place where a task's state or pod changes."""
        pod = pod or task.pod
        # Later, a volume may be bound where the pod happens to land, which limits no other pod.
        if pod.request is not task.pod.request and (task.pod.gated or task.pod.gated_by_others):
            self._count_request(task, pod.request)
            self.stage_pools.count(task.stage, task.pod.request, -1)
        if state is task.state and pod.request is task.pod.request:
            task.pod = pod
        else:
            self._leave_state(task)
            task.state, task.pod = state, pod
            self._enter_state(task)
        task.since_s = since_s
        if state in (PodState.RESERVED, PodState.RUNNING):
            self.ledger.hold(pod.uid, Hold(node, pod.request, task.stage.job.account))
        elif state in (PodState.UNGATED_NO_ROOM, PodState.UNSCHEDULABLE):
            self.ledger.hold(pod.uid, Hold("", pod.request, task.stage.job.account))
        else:
            self.ledger.drop(pod.uid)
        if pod.vetoed and pod.phase is Phase.UNBOUND:
            self.vetoed.add(task)
        else:
            self.vetoed.discard(task)
        if not task.held:
            self.held.pop(task, None)
        elif task not in self.held:
            self.held[task] = None
            if not task.refusals:
                self.newly_held.append(task)

    def _leave_state(self, task: Task) -> None:
        stage = task.stage
        if task.state is PodState.NEW:
            return
        stage.counts[task.state] -= 1
        if task.state is PodState.GATED:
            self.gated.remove(task)
            stage.gated.remove(task)
            if not stage.gated:
                del self.gated_stages[stage]
        elif task.state is PodState.UNGATED_NO_ROOM:
            self.without_room.remove(task)
        elif task in stage.running:
            self.reserved.discard(task)
            stage.running.remove(task)
            stage.job.running -= 1
            self.tracker.changes.stages[stage.job].add(stage)

    def _enter_state(self, task: Task) -> None:
        stage = task.stage
        stage.counts[task.state] += 1
        if task.state is PodState.GATED:
            self.gated.add(task)
            stage.gated.add(task)
            self.gated_stages[stage] = None
        elif task.state is PodState.UNGATED_NO_ROOM:
            self.without_room.add(task)
        elif task.state in (PodState.RESERVED, PodState.RUNNING):
            if task.state is PodState.RESERVED:
                self.reserved.add(task)
            stage.running.add(task)
            stage.job.running += 1
            self.tracker.changes.stages[stage.job].add(stage)
