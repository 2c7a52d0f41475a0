"""What the daemon knows of one cluster."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from schedd import limits
from schedd.core import footprint, queues
from schedd.core.checks import check_names, check_time, read_node_group
from schedd.core.job import ActiveJob, Pause, join, team_key
from schedd.sim.cluster import DEFAULT_QUEUE, Cluster, Resources, check_size
from schedd.sim.errors import InputError, located
from schedd.sim.queue_rules import QueueRules, leaves_room_idle
from schedd.sim.queues import Queue
from schedd.sim.snapshot import JOB, STAGE, Snapshot
from schedd.v1 import scheduler_pb2 as pb


class EventPlace(NamedTuple):
    """Which of a request's events an error is about."""

    position: int

    def __str__(self) -> str:
        return f"events[{self.position}]"


class EndedJob(NamedTuple):
    job: ActiveJob
    ended_s: float
    outcome: "pb.Outcome.ValueType"


@dataclass(frozen=True)
class NamedSnapshot:
    """A snapshot, with the names of its rows."""

    snapshot: Snapshot
    jobs: Sequence[ActiveJob]
    queues: Sequence[str]
    resources: Sequence[str]
    pools: Sequence[str]
    leaves_room_idle: bool
    """Some queue has a target or a maximum, whether or not it has jobs."""


class ClusterState:
    """`with_events` returns a new state, so a refused request leaves no trace."""

    def __init__(self, name: str, info: pb.ClusterInfo) -> None:
        check_names(info, "group")
        self.group = info.group or name
        self.source, self._shares_fairly = info.source, info.shares_fairly
        self._elastic, self.trust_hints = info.elastic, info.trust_estimates
        self.cluster = Cluster((), info.move_delay_s)
        self.now_s = 0.0
        self.rules: QueueRules | None = None
        self._own_queues: dict[str, Queue] = {}
        """What the client has set. They wait while the operator's rules are in force."""
        self._with_targets: frozenset[str] = frozenset()
        self._leaving_room: frozenset[str] = frozenset()
        self._jobs: dict[str, ActiveJob] = {}
        self._capacity: Resources = {}
        self._pools = self.cluster.pools
        self._pool_capacities: list[Resources] = [{}]
        self._demanded: frozenset[str] = frozenset()
        self._resources: tuple[str, ...] = ()
        """Those that it has, and those that any job has asked for."""
        self._stages = self._job_bytes = self._node_bytes = self._queue_bytes = 0
        self.submitted: list[ActiveJob] = []
        """The jobs that the last events brought."""
        self.ended: list[EndedJob] = []
        """Those that they ended."""
        self.changed: dict[str, ActiveJob] = {}
        """The active jobs that they brought or changed."""
        self.version = object()
        self.follows: object = None
        """The version before them, unless they changed the nodes, resources or queues."""
        self._queues_seen: frozenset[str] = frozenset()

    @property
    def queues(self) -> Mapping[str, Queue]:
        """Those in force."""
        return self.rules.queues if self.rules else self._own_queues

    @property
    def job_count(self) -> int:
        return len(self._jobs)

    @property
    def is_busy(self) -> bool:
        """Whether it has jobs, or had some until the last events."""
        return bool(self._jobs or self.ended)

    @property
    def can_run_tasks(self) -> bool:
        """Whether it has nodes, or may get some."""
        return self._elastic or any(self._capacity.values())

    @property
    def is_replay(self) -> bool:
        return self.source == pb.SOURCE_REPLAY

    @property
    def own_order(self) -> str:
        """The policy that is nearest to what the cluster does without schedd."""
        if self._shares_fairly:
            return "fair"
        return "oldest-task" if self.source == pb.SOURCE_KUBERNETES else "fifo"

    @property
    def size_bytes(self) -> int:
        demand_bytes = footprint.DEMAND_BYTES * self._stages * len(self._resources)
        held_bytes = self._job_bytes + self._node_bytes + self._queue_bytes
        own_bytes = footprint.REPLAY_BYTES if self.is_replay else footprint.CLUSTER_BYTES
        return own_bytes + held_bytes + demand_bytes

    async def with_events(
        self,
        events: Iterable[pb.Event],
        now_s: float,
        pause: Pause,
        rules: QueueRules | None = None,
    ) -> Self:
        check_time("now_s", now_s)
        state = copy.copy(self)
        state.now_s, state.submitted, state.ended, state.changed = now_s, [], [], {}
        state._own_queues, state._jobs = dict(self._own_queues), dict(self._jobs)
        state.rules = None if self.is_replay else rules
        state._job_bytes -= sum(ended.job.size_bytes for ended in self.ended)
        for index, event in enumerate(events):
            with located(EventPlace(index)):
                await state._apply(event, self, pause)
            state._check_room()
            await pause()
        if state.rules is not self.rules:
            for job_id in list(state._jobs):
                state._own_copy(job_id, self).govern(state.rules)
                await pause()
        state._count_queues()
        state.version = object()
        state.follows = self.version if state._is_set_up_like(self) else None
        if state._resources != self._resources or state._pools is not self._pools:
            for job in state._jobs.values():
                # Or `view` would make them all in one step.
                job.demands(state._resources)
                job.barred(state._pools)
                await pause()
        return state

    def view(self, jobs: Sequence[ActiveJob] | None = None, parked: int = 0) -> NamedSnapshot:
        """The active jobs, or the given ones, as they were observed."""
        if jobs is None:
            jobs = sorted(self._jobs.values(), key=lambda job: job.submitted_s)
        capacity, resources = self._capacity, self._resources
        with_targets = self.rules.with_targets if self.rules else self._with_targets
        names, terms = sorted(with_targets.union(job.queue for job in jobs)), self.queues
        queue_rows = {name: row for row, name in enumerate(names)}
        queue_table, bounds = queues.queue_tables(
            [terms.get(name, queues.UNSET_QUEUE) for name in names],
            [team_key(self.group, name) for name in names],
            dict(zip(self._pools, self._pool_capacities, strict=True)),
            capacity,
        )

        rows = join([job.row for job in jobs], JOB)
        stage_counts = np.array([len(job.stages) for job in jobs], np.int64)
        edge_counts = np.array([len(job.parents) for job in jobs], np.int64)
        rows["stage_count"] = stage_counts
        rows["first_stage"] = stage_counts.cumsum() - stage_counts
        rows["first_edge"] = edge_counts.cumsum() - edge_counts
        rows["queue"] = [queue_rows[job.queue] for job in jobs]
        stages = join([job.stages for job in jobs], STAGE)
        stages["barred"] = join([job.barred(self._pools) for job in jobs], np.dtype(np.int64))
        if not self.is_replay:  # A real clock may go back, or be behind that of the nodes.
            latest_s = self.now_s + self.cluster.move_delay_s
            stages["running_since_s"] = np.minimum(stages["running_since_s"], latest_s)
        pools = [[pool.get(name, 0.0) for name in resources] for pool in self._pool_capacities]
        demands = join([job.demands(resources) for job in jobs], np.dtype(np.float64))
        snapshot = Snapshot(
            now_s=self.now_s,
            move_delay_s=self.cluster.move_delay_s,
            trust_hints=self.trust_hints,
            capacity=np.array([capacity.get(name, 0.0) for name in resources], np.float64),
            queues=queue_table,
            jobs=rows,
            stages=stages,
            demands=demands.reshape(len(stages), len(resources)),
            parents=join([job.parents for job in jobs], np.dtype(np.int64)),
            pools=np.array(pools, np.float64),
            bounds=bounds,
            parked=parked,
        )
        leaves_room = self.rules.leave_room_idle if self.rules else bool(self._leaving_room)
        return NamedSnapshot(snapshot, jobs, names, resources, self._pools, leaves_room)

    @property
    def _must_fit(self) -> Cluster | None:
        return None if self._elastic else self.cluster

    def _is_set_up_like(self, other: "ClusterState") -> bool:
        has_same_queues = self.rules is other.rules and self._own_queues == other._own_queues
        return has_same_queues and (self.cluster, self._resources) == (
            other.cluster,
            other._resources,
        )

    def _count_queues(self) -> None:
        """Those that have emptied are counted too, until that makes them too many."""
        if new := {job.queue for job in self.changed.values()} - self._queues_seen:
            self._queues_seen |= new
        if len(self._queues_seen) > limits.QUEUES.most:
            self._queues_seen = frozenset(job.queue for job in self._jobs.values())
            limits.QUEUES.check(len(self._queues_seen))

    def _check_room(self) -> None:
        limits.JOBS.check(len(self._jobs))
        limits.CLUSTER_STAGES.check(self._stages)
        limits.QUEUES.check(len(self._own_queues))
        limits.CLUSTER_MEMORY.check(self.size_bytes)

    async def _apply(self, event: pb.Event, before: "ClusterState", pause: Pause) -> None:
        kind = event.WhichOneof("kind")
        if kind is None:
            raise InputError("the event is empty, or of a kind that this daemon does not know")
        detail = getattr(event, kind)
        if kind == "capacity_set":
            await self._set_capacity(detail, pause)
        elif kind == "queue_set":
            with located(f"queue {detail.queue!r:.200}"):
                self._set_queue(detail)
        else:
            with located(f"job {detail.job!r:.400}"):
                if kind == "job_submitted":
                    await self._reveal(self._submit(detail), detail, pause)
                elif kind == "stages_revealed":
                    await self._reveal(self._own_copy(detail.job, before), detail, pause)
                else:
                    self._update(self._own_copy(detail.job, before), detail)

    async def _set_capacity(self, event: pb.CapacitySet, pause: Pause) -> None:
        limits.NODE_GROUPS.check(len(event.node_groups))
        groups, names, self._node_bytes = [], set[str](), 0
        for group in map(read_node_group, event.node_groups):
            groups.append(group)
            names.update(group.resources)
            limits.RESOURCES.check(len(names))
            self._node_bytes += footprint.of_resources(group.resources) + len(group.pool)
            await pause()
        limits.POOLS.check(len({group.pool for group in groups}))
        self.cluster = Cluster(tuple(groups), self.cluster.move_delay_s)
        self._capacity = self.cluster.capacity
        if (pools := self.cluster.pools) != self._pools:
            self._pools = pools
        self._pool_capacities = []
        for pool in pools:
            self._pool_capacities.append(self.cluster.within([pool]).capacity)
            await pause()
        self._list_resources()

    def _set_queue(self, event: pb.QueueSet) -> None:
        check_names(event, "queue")
        name = event.queue or DEFAULT_QUEUE
        if name in self._own_queues:
            self._queue_bytes -= queues.size_bytes(name, self._own_queues[name])
        self._own_queues[name] = queue = queues.read_queue(event)
        self._queue_bytes += queues.size_bytes(name, queue)
        if bool(queue.target_s) != (name in self._with_targets):
            self._with_targets ^= {name}
        if leaves_room_idle(queue) != (name in self._leaving_room):
            self._leaving_room ^= {name}

    def _submit(self, event: pb.JobSubmitted) -> ActiveJob:
        if event.job in self._jobs:
            raise InputError("duplicate job id")
        job = ActiveJob(event, self.group)
        self._jobs[job.id] = self.changed[job.id] = job
        self.submitted.append(job)
        if self.rules:
            job.govern(self.rules)
        self._job_bytes += job.size_bytes
        return job

    async def _reveal(
        self, job: ActiveJob, event: pb.JobSubmitted | pb.StagesRevealed, pause: Pause
    ) -> None:
        known, known_bytes = len(job.stages), job.size_bytes
        await job.reveal(event, self._must_fit, pause)
        self._stages += len(job.stages) - known
        self._job_bytes += job.size_bytes - known_bytes
        for stage in job.stage_names[known:]:
            self._note_demand(stage.resources)

    def _update(
        self, job: ActiveJob, event: pb.StageProgressed | pb.JobUpdated | pb.SlotsKept | pb.JobEnded
    ) -> None:
        known_bytes = job.size_bytes
        if isinstance(event, pb.StageProgressed):
            job.progress(event, self.now_s, self._must_fit)
            if event.resources:
                self._note_demand(event.resources)
        elif isinstance(event, pb.JobUpdated):
            job.update(event, self.rules)
        elif isinstance(event, pb.SlotsKept):
            check_size("slots", event.slots)
            job.row["kept_slots"] = event.slots
        else:
            check_time("ended_s", event.ended_s)
            del self._jobs[job.id], self.changed[job.id]
            self._stages -= len(job.stages)
            ended_s = max(event.ended_s, job.submitted_s)
            self.ended.append(EndedJob(job, ended_s, event.outcome or pb.OUTCOME_SUCCEEDED))
        self._job_bytes += job.size_bytes - known_bytes

    def _note_demand(self, resources: Iterable[str]) -> None:
        if not self._demanded.issuperset(resources):
            self._demanded = self._demanded.union(resources)
            self._list_resources()

    def _list_resources(self) -> None:
        self._resources = tuple(sorted(self._demanded.union(self._capacity)))
        limits.RESOURCES.check(len(self._resources))

    def _own_copy(self, job_id: str, before: "ClusterState") -> ActiveJob:
        if job_id not in self._jobs:
            raise InputError("there is no such active job")
        if self._jobs[job_id] is before._jobs.get(job_id):
            self._jobs[job_id] = self.changed[job_id] = self._jobs[job_id].copy()
        return self._jobs[job_id]
