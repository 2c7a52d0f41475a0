"""What the daemon knows of one cluster."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from schedd.core.job import ActiveJob, check_time, join
from schedd.v1 import scheduler_pb2 as pb
from sim.cluster import DEFAULT_QUEUE, Cluster, NodeGroup, Queue, check_size
from sim.errors import InputError, located
from sim.snapshot import JOB, QUEUE, STAGE, Snapshot

_UNSET_QUEUE = Queue()


class EndedJob(NamedTuple):
    job: ActiveJob
    ended_s: float
    outcome: "pb.Outcome.ValueType"


@dataclass(frozen=True)
class View:
    """A snapshot, with the names of its rows."""

    snapshot: Snapshot
    jobs: Sequence[ActiveJob]
    queues: Sequence[str]
    resources: Sequence[str]


def history_scope(group: str, scope: str) -> str:
    return f"{group}\0{scope}"


class ClusterState:
    """`after` returns a new state and keeps this one, so a refused request leaves no trace."""

    def __init__(self, name: str, info: pb.ClusterInfo) -> None:
        self.group = info.group or name
        self.source = info.source
        self._elastic, self._trust_hints = info.elastic, info.trust_estimates
        self.cluster = Cluster((), info.move_delay_s)
        self.now_s = 0.0
        self.queues: dict[str, Queue] = {}
        self._jobs: dict[str, ActiveJob] = {}
        self._demanded: frozenset[str] = frozenset()
        self.ended: list[EndedJob] = []
        """The jobs that the last events ended."""

    @property
    def is_busy(self) -> bool:
        """Whether it has jobs, or had some until the last events."""
        return bool(self._jobs or self.ended)

    @property
    def own_order(self) -> str:
        """The policy that is nearest to what the cluster does without schedd."""
        return "oldest-task" if self.source == pb.SOURCE_KUBERNETES else "fifo"

    def after(self, events: Iterable[pb.Event], now_s: float) -> "ClusterState":
        check_time("now_s", now_s)
        state = copy.copy(self)
        state.now_s, state.ended = now_s, []
        state.queues, state._jobs = dict(self.queues), dict(self._jobs)
        for index, event in enumerate(events):
            with located(f"events[{index}]"):
                state._apply(event, self)
        return state

    def view(self, jobs: Sequence[ActiveJob] | None = None) -> View:
        """The active jobs, or the given ones, as they were observed."""
        if jobs is None:
            jobs = sorted(self._jobs.values(), key=lambda job: job.submitted_s)
        capacity = self.cluster.capacity
        resources = tuple(sorted(capacity.keys() | self._demanded))
        queue_rows = {name: row for row, name in enumerate(sorted({job.queue for job in jobs}))}
        terms = [self.queues.get(name, _UNSET_QUEUE) for name in queue_rows]

        rows = join([job.row for job in jobs], JOB)
        stage_counts = np.array([len(job.stages) for job in jobs], np.int64)
        edge_counts = np.array([len(job.parents) for job in jobs], np.int64)
        rows["stage_count"] = stage_counts
        rows["first_stage"] = stage_counts.cumsum() - stage_counts
        rows["first_edge"] = edge_counts.cumsum() - edge_counts
        rows["queue"] = [queue_rows[job.queue] for job in jobs]
        stages = join([job.stages for job in jobs], STAGE)
        demands = join([job.demands(resources) for job in jobs], np.dtype(np.float64))
        snapshot = Snapshot(
            now_s=self.now_s,
            move_delay_s=self.cluster.move_delay_s,
            trust_hints=self._trust_hints,
            capacity=np.array([capacity.get(name, 0.0) for name in resources], np.float64),
            queues=np.array([(q.weight, q.minimum_share(capacity)) for q in terms], QUEUE),
            jobs=rows,
            stages=stages,
            demands=demands.reshape(len(stages), len(resources)),
            parents=join([job.parents for job in jobs], np.dtype(np.int64)),
        )
        return View(snapshot, jobs, list(queue_rows), resources)

    @property
    def _must_fit(self) -> Cluster | None:
        return None if self._elastic else self.cluster

    def _apply(self, event: pb.Event, before: "ClusterState") -> None:
        kind = event.WhichOneof("kind")
        if kind is None:
            raise InputError("the event is empty, or of a kind that this daemon does not know")
        detail = getattr(event, kind)
        if kind == "capacity_set":
            groups = [NodeGroup(g.count, dict(g.resources)) for g in detail.node_groups]
            self.cluster = Cluster(tuple(groups), self.cluster.move_delay_s)
        elif kind == "queue_set":
            with located(f"queue {detail.queue!r}"):
                terms = Queue(detail.weight or 1.0, dict(detail.minimum))
            self.queues[detail.queue or DEFAULT_QUEUE] = terms
        else:
            with located(f"job {detail.job!r}"):
                if kind == "job_submitted":
                    self._submit(detail)
                else:
                    self._update(self._own_copy(detail.job, before), detail)

    def _submit(self, event: pb.JobSubmitted) -> None:
        if event.job in self._jobs:
            raise InputError("duplicate job id")
        scope = history_scope(self.group, event.history_scope)
        self._jobs[event.job] = job = ActiveJob(event, scope)
        self._reveal(job, event)

    def _update(
        self,
        job: ActiveJob,
        event: pb.StagesRevealed | pb.StageProgressed | pb.SlotsKept | pb.JobEnded,
    ) -> None:
        if isinstance(event, pb.StageProgressed):
            job.progress(event, self.now_s, self._must_fit)
            self._demanded = self._demanded.union(event.resources)
        elif isinstance(event, pb.StagesRevealed):
            self._reveal(job, event)
        elif isinstance(event, pb.SlotsKept):
            check_size("slots", event.slots)
            job.row["kept_slots"] = event.slots
        else:
            check_time("ended_s", event.ended_s)
            del self._jobs[job.id]
            ended_s = max(event.ended_s, job.submitted_s)
            self.ended.append(EndedJob(job, ended_s, event.outcome or pb.OUTCOME_SUCCEEDED))

    def _reveal(self, job: ActiveJob, event: pb.JobSubmitted | pb.StagesRevealed) -> None:
        known = len(job.stage_names)
        job.reveal(event, self._must_fit)
        self._demanded = self._demanded.union(*(s.resources for s in job.stage_names[known:]))

    def _own_copy(self, job_id: str, before: "ClusterState") -> ActiveJob:
        if job_id not in self._jobs:
            raise InputError("there is no such active job")
        if self._jobs[job_id] is before._jobs.get(job_id):
            self._jobs[job_id] = self._jobs[job_id].copy()
        return self._jobs[job_id]
