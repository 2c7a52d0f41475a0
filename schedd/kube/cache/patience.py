"""How long a pod may be held, by the time-outs and the annotations that apply to it."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from schedd.kube.cache.jobs import Task, TrackedJob, TrackedStage
from schedd.kube.integrations.base import Timeout
from schedd.sim.graph import parents_first

STARTING_S = 30.0
"""What is allowed for binding a pod, pulling its image and starting it."""
FLOOR_S = 600.0
"""The least patience that a tenant can give a job that the operator's queues bound."""


class Patience(NamedTuple):
    """Times on the clock. Each is infinite if nothing sets it."""

    start_by_s: float
    """Any later, and its orchestrator might give up."""
    gated_until_s: float
    """When `schedd.io/max-gated` runs out."""
    release_at_s: float
    """When it goes whatever the plan says, in time to wait for room."""

    @property
    def end_s(self) -> float:
        return min(self.start_by_s, self.gated_until_s)


def patience_of(task: Task) -> Patience:
    gated_until_s = task.waiting_since_s + _max_gated_s(task.stage)
    start_by_s, release_at_s = math.inf, gated_until_s
    for timeout, run_s, floor_s in _timeouts(task):
        end_s = timeout.started_s + timeout.allowed_s - _margin_s(timeout.allowed_s, run_s)
        if floor_s:
            end_s = max(end_s, task.waiting_since_s + floor_s)
        start_by_s = min(start_by_s, end_s)
        # Room may be long in coming, so a third of the pod's wait is left for that.
        release_at_s = min(release_at_s, end_s - max(0.0, end_s - task.waiting_since_s) / 3)
    return Patience(start_by_s, gated_until_s, release_at_s)


def usual_patience_s(stage: TrackedStage) -> float:
    """Of any pod of the stage, leaving out its job's time-outs. Infinite if it has none."""
    clocks = (
        (_patience_s(stage), 0.0, _start_floor_s(stage.job)),
        (stage.admitted_patience_s, 0.0, 0.0),
        (stage.timeout_s, stage.task_s, _floor_s(stage.job)),
    )
    left_s = (
        max(allowed_s - _margin_s(allowed_s, run_s), floor_s)
        for allowed_s, run_s, floor_s in clocks
        if allowed_s < math.inf
    )
    return min([_max_gated_s(stage), *left_s])


def impatient(stages: Iterable[TrackedStage]) -> Iterator[tuple[Task, Patience]]:
    """The next pod to time out, of each of these gated stages that has any clock running."""
    for stage in stages:
        job = stage.job
        clocks = stage.patience_s, stage.admitted_patience_s, stage.timeout_s, stage.max_gated_s
        if job.timeouts or min(*clocks, job.namespace.max_gated_s) < math.inf:
            task, patience = next_to_time_out(stage)
            if patience.end_s < math.inf:
                yield task, patience


def next_to_time_out(stage: TrackedStage) -> tuple[Task, Patience]:
    """Of a stage that has gated pods."""
    heads = ((task, patience_of(task)) for task in stage.gated.heads())
    return min(heads, key=lambda head: head[1].release_at_s)


def estimate_time_left(job: TrackedJob) -> None:
    """For each stage: from the start of its next pod to the job's end, with all the room wanted."""
    after_s = dict.fromkeys(job.stages, 0.0)
    for stage in reversed(parents_first(list(job.stages.values()))):
        waiting = max(0, stage.tasks - stage.finished - len(stage.running))
        rounds = math.ceil(waiting / (job.parallelism or waiting or 1))
        stage.time_left_s = rounds * stage.task_s + after_s[stage.id]
        for parent in stage.parents:
            after_s[parent] = max(after_s[parent], stage.time_left_s)


def _patience_s(stage: TrackedStage) -> float:
    return math.inf if stage.is_elastic else stage.patience_s


def _floor_s(job: TrackedJob) -> float:
    own_s = job.namespace.max_gated_floor_s
    return FLOOR_S * job.is_bounded if own_s is None else own_s


def _start_floor_s(job: TrackedJob) -> float:
    return _floor_s(job) if job.integration.tenants_set_patience else 0.0


def _max_gated_s(stage: TrackedStage) -> float:
    return min(max(stage.max_gated_s, _floor_s(stage.job)), stage.job.namespace.max_gated_s)


def _timeouts(task: Task) -> Iterator[tuple[Timeout, float, float]]:
    """Each with how long its work should take once the pod has started, and with its floor."""
    stage, floor_s = task.stage, _floor_s(task.stage.job)
    if _patience_s(stage) < math.inf:
        yield Timeout(task.created_s, stage.patience_s), 0.0, _start_floor_s(stage.job)
    if stage.admitted_patience_s < math.inf:
        yield Timeout(task.waiting_since_s, stage.admitted_patience_s), 0.0, 0.0
    if stage.timeout_s < math.inf:
        yield Timeout(task.created_s, stage.timeout_s), stage.task_s, floor_s
    for timeout in stage.job.timeouts:
        if timeout.stages is None or stage.id in timeout.stages:
            yield timeout, max(stage.task_s, stage.time_left_s), floor_s


def _margin_s(allowed_s: float, run_s: float) -> float:
    """Twice the run, within a quarter and a half of the time. A longer run gets what it needs."""
    cautious_s = min(max(2 * run_s, STARTING_S, allowed_s / 4), allowed_s / 2)
    return max(cautious_s, 1.25 * run_s)
