"""Turns changes in the cluster into the events of a Sync request."""

import math
from collections import Counter
from collections.abc import Container
from itertools import compress
from statistics import fmean
from typing import NamedTuple

from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.jobs import TrackedJob, TrackedStage
from schedd.kube.cache.patience import impatient, usual_patience_s
from schedd.kube.objects.requests import in_base_units
from schedd.kube.sync.fingerprints import fingerprint, former_fingerprint
from schedd.limits import NAME
from schedd.policies.defaults import MOST_SEARCHED_NODES
from schedd.v1 import scheduler_pb2 as pb

_OWNER_PATIENCE_S = 1.0
"""A pod can be seen before its owner, which comes on another watch and says what the job is."""
_STAGES_PATIENCE_S = 60.0
"""Argo may create pods for 30 s before it writes its status. They run meanwhile, in spare room."""
_LEAST_PATIENCE_S = 0.001
"""To the scheduler, zero means for ever."""


class _Held(NamedTuple):
    """The gated pod of a stage whose patience ends first."""

    since_s: float
    patience_s: float


class _Terms(NamedTuple):
    """What JobUpdated can change."""

    parallelism: int = 0
    blocked_by: str = ""
    blocked_s: int = 0
    aliases: tuple[str, ...] = ()
    priority: int = 0


class EventBuilder:
    def __init__(self, cluster: ClusterCache) -> None:
        self._cluster = cluster
        self._told: dict[TrackedJob, set[str]] = {}
        """The jobs that the scheduler knows, and which of their stages."""
        self._terms: dict[TrackedJob, _Terms] = {}
        self._held: dict[TrackedStage, _Held] = {}
        self._capacity: pb.CapacitySet | None = None
        self._nodes: tuple[list[tuple[str, tuple[float, ...]]], list[str]] = [], []
        """Each one's pool and resources, and its name."""

    def start_over(self) -> None:
        """Make the next events describe the cluster from nothing."""
        self._told.clear()
        self._terms.clear()
        self._capacity = None
        for job in self._cluster.tracker.jobs.values():
            self._cluster.tracker.changes.stages[job].update(job.stages.values())

    def skip_ended_jobs(self) -> None:
        """Those that were over when the daemon started may have been counted already."""
        changed = self._cluster.tracker.changes.stages
        for job in [job for job in changed if job.outcome is not None]:
            del changed[job]

    def capacity_events(self) -> list[pb.Event]:
        self._cluster.stage_pools.update()
        usage = self._cluster.ledger.usage
        self._cluster.reported_sizes = usage.sizes()
        usable = usage.capacity[:, usage.nodes.schedulable].clip(min=0.0)
        pools = [usage.pools.names[pool] for pool in usage.pools.of_node[usage.nodes.schedulable]]
        shapes = list(zip(pools, map(tuple, usable.T.tolist()), strict=True))
        groups = Counter(shapes)
        self._nodes = shapes, list(compress(usage.nodes.names, usage.nodes.schedulable))
        capacity = pb.CapacitySet()
        for (pool, column), count in sorted(groups.items()):
            amounts = dict(zip(usage.nodes.resources, column, strict=True))
            capacity.node_groups.add(count=count, resources=in_base_units(amounts), pool=pool)
        if capacity == self._capacity:
            return []
        self._capacity = capacity
        return [pb.Event(capacity_set=capacity)]

    def placed_tasks(self) -> list[pb.PlacedTask]:
        """None on a cluster that is too large to be searched."""
        shapes, names = self._nodes
        if len(names) > MOST_SEARCHED_NODES:
            return []
        in_order = sorted(zip(shapes, names, strict=True))  # As their groups are.
        numbers, ledger = {name: n for n, (_, name) in enumerate(in_order)}, self._cluster.ledger
        return [
            pb.PlacedTask(job=job.id, stage=stage.id, node=number, started_s=task.since_s)
            for job in self._told
            for stage in (job.stages.values() if job.running else ())
            for task in stage.running
            if (number := numbers.get(ledger.node_held_by(task.pod.uid))) is not None
        ]

    def job_events(self, now_s: float) -> dict[TrackedJob, list[pb.Event]]:
        """Each job's events stand alone, so that one that is refused can be left out."""
        self._cluster.stage_pools.update()
        changed, events = self._cluster.tracker.changes.stages, {}
        self._note_patience()
        for job in list(changed):
            if not self._awaits_owner(job, now_s):
                events[job] = self._events_of(job, changed.pop(job), now_s)
        return events

    def withdraw(self, job: TrackedJob, now_s: float) -> pb.Event:
        self._forget(job)
        ended = pb.JobEnded(job=job.id, ended_s=now_s, outcome=pb.OUTCOME_CANCELLED)
        return pb.Event(job_ended=ended)

    def _forget(self, job: TrackedJob) -> None:
        self._told.pop(job, None)
        self._terms.pop(job, None)

    def _note_patience(self) -> None:
        """It moves with estimates, owners and namespaces, as well as with pods.

        The daemon's own maximum wait is left out. The guard would serve every long backlog in
        order of age, and ahead of priorities, for the sake of a limit that fails no job.
        """
        held = {}
        for task, patience in impatient(self._cluster.gated_stages):
            left_s = _as_patience(patience.end_s - task.waiting_since_s)
            held[task.stage] = _Held(task.waiting_since_s, left_s)
        for stage, _ in held.items() ^ self._held.items():
            if stage.job.outcome is None:
                self._cluster.tracker.changes.stages[stage.job].add(stage)
        self._held = held

    def _awaits_owner(self, job: TrackedJob, now_s: float) -> bool:
        owner = self._cluster.tracker.owners.by_uid.get(job.owner_uid)
        if owner and owner.stages_to_come:
            young = now_s < job.first_wait_s + _STAGES_PATIENCE_S
        else:
            young = now_s < job.submitted_s + _OWNER_PATIENCE_S
        is_known = job.is_declared or job in self._told or job.outcome
        return bool(job.owner_uid) and young and not is_known

    def _events_of(
        self, job: TrackedJob, changed: set[TrackedStage], now_s: float
    ) -> list[pb.Event]:
        if job.unmanaged:
            return [self.withdraw(job, now_s)] if job in self._told else []
        events = self._introduce(job, now_s)
        resources = self._cluster.ledger.usage.nodes.known_resources
        for stage in job.stages.values():
            if stage in changed:
                events.append(pb.Event(stage_progressed=_progress(stage, resources)))
                if held := self._held.get(stage):
                    progress = events[-1].stage_progressed
                    progress.held_since_s, progress.patience_s = held
        events += self._update(job)
        if job.outcome is not None:
            self._forget(job)
            ended_s = min(max(job.last_end_s, job.submitted_s), now_s)
            ended = pb.JobEnded(job=job.id, ended_s=ended_s, outcome=job.outcome)
            events.append(pb.Event(job_ended=ended))
        return events

    def _update(self, job: TrackedJob) -> list[pb.Event]:
        terms = _Terms(
            job.parallelism and max(job.parallelism, job.live),  # Pods that exist are not held.
            job.blocked_by[: NAME.most],
            int(job.blocked_s),
            tuple(job.aliases),
            job.priority,
        )
        before, self._terms[job] = self._terms[job], terms
        if terms == before:
            return []
        updated = pb.JobUpdated(
            job=job.id,
            parallelism=terms.parallelism,
            blocked_by=terms.blocked_by,
            blocked_s=terms.blocked_s,
            aliases=pb.Names(names=terms.aliases),
            priority=terms.priority,
        )
        return [pb.Event(job_updated=updated)]

    def _introduce(self, job: TrackedJob, now_s: float) -> list[pb.Event]:
        is_new = job not in self._told
        told = self._told.setdefault(job, set())
        if len(told) == len(job.stages):
            return []
        resources = self._cluster.ledger.usage.nodes.known_resources
        stages = [_declaration(s, resources) for s in job.stages.values() if s.id not in told]
        told.update(job.stages)
        if not is_new:
            return [pb.Event(stages_revealed=pb.StagesRevealed(job=job.id, stages=stages))]
        self._terms[job] = _Terms(priority=job.priority)
        submitted = pb.JobSubmitted(
            job=job.id,
            submitted_s=min(job.submitted_s, now_s),
            queue=job.queue,
            priority=job.priority,
            deadline_s=job.deadline_s,
            user=job.user,
            namespace=job.queue,
            name=job.name,
            fingerprint=fingerprint(job),
            former_fingerprint=former_fingerprint(job),
            stages=stages,
            open=not job.is_declared,
            widening=0.0,
            history_scope=job.queue,
        )
        return [pb.Event(job_submitted=submitted)]


def _as_patience(seconds: float) -> float:
    return max(round(seconds, 1), _LEAST_PATIENCE_S) if seconds < math.inf else 0.0


def _needs(stage: TrackedStage, resources: Container[str]) -> dict[str, float]:
    return in_base_units({name: n for name, n in stage.requests.items() if name in resources})


def _declaration(stage: TrackedStage, resources: Container[str]) -> pb.Stage:
    return pb.Stage(
        id=stage.id,
        parents=stage.parents,
        tasks=max(stage.tasks, stage.gang),
        resources=_needs(stage, resources),
        pools=stage.pools,
        task_estimate_s=stage.hint_s,
        gang=stage.gang,
    )


def _progress(stage: TrackedStage, resources: Container[str]) -> pb.StageProgressed:
    running = stage.running - stage.replaced if stage.replaced else stage.running
    return pb.StageProgressed(
        job=stage.job.id,
        stage=stage.id,
        running=len(running),
        finished=stage.finished,
        running_since_s=fmean(task.since_s for task in running) if running else 0.0,
        finished_work_s=stage.finished_work_s,
        finished_work_squares=stage.finished_work_squares,
        tasks=stage.tasks,
        first_start_s=stage.first_start_s,
        ended_s=stage.last_end_s if stage.finished == stage.tasks > 0 else None,
        ready_s=stage.ready_s,
        patience_s=_as_patience(usual_patience_s(stage)),  # For forecasts and for history.
        pools=pb.Names(names=stage.pools),
        resources=_needs(stage, resources),
        gang=stage.gang,
    )
