"""Joins the two views of a Spark application: a cluster to its queries, and a job to its master."""

import copy
import math
import time
from collections.abc import Mapping

from schedd import limits
from schedd.core.checks import check_names
from schedd.core.state import ClusterState, NamedSnapshot
from schedd.sim.cluster import check_size
from schedd.sim.compiled import TINY
from schedd.sim.errors import InputError
from schedd.sim.snapshot import Snapshot
from schedd.v1 import scheduler_pb2 as pb

_LEAST_MOVE_S, _MOST_MOVE_S = 10.0, 60.0
_LULL_S = 10.0
_QUIET_S = 30.0
"""Queries that are no further apart than this are one piece of work."""
_LEAVING_S = 10.0
"""An executor's room counts as on its way for this long after the last word of it."""
_STUCK_S = 600.0
"""After this long on its way out, its tasks or data may never let it go."""
_REST_AFTER_GIVING_S = 60.0


def check_application(request: pb.SyncRequest) -> None:
    if not request.HasField("application"):
        return
    report = request.application
    check_names(report, "namespace", "master")
    limits.EXECUTORS.check(len(report.executors))
    for name in ("shared_cores", "wanted_executors", "least_executors"):
        check_size(name, getattr(report, name))
    if min(report.executor_cores, report.executor_slots) < 1:
        raise InputError("an application's executor_cores and executor_slots must be positive")
    for executor in report.executors:
        limits.EXECUTOR_ID.check(len(executor.id))


class Application:
    """Work is in executor-seconds, and times are on the daemon's monotonic clock."""

    def __init__(self) -> None:
        self.report = pb.Application()
        self.follows_plans = False
        self.work_s = self.whole_work_s = self.widening = self.age_s = 0.0
        self.move_s = _LEAST_MOVE_S
        """How long an executor takes to come, going by its wait for its first."""
        self.limit: int | None = None
        """On a standalone cluster, the most executors that it may ask for."""
        self.limit_due_s = 0.0
        self._ended_work_s = 0.0
        self._busy_at_s = self._gave_at_s = -math.inf
        self._busy_since_s = self._used_all_at_s = self._served_at_s = time.monotonic()
        self._leaving: dict[str, float] = {}
        self._retiring_since_s: dict[str, float] = {}
        self._has_stuck = False

    def update(
        self, report: pb.Application, state: ClusterState, queries: Snapshot, is_on: bool
    ) -> None:
        """Nothing tells of its queries to come, so it is expected to go on for as long again."""
        now_s, slots = time.monotonic(), report.executor_slots
        self.report, self.follows_plans = copy.copy(report), is_on  # Not the whole request.
        self._note_retiring([each.id for each in report.executors if each.retiring], now_s)
        if report.wanted_executors >= len(self.staying):
            self._used_all_at_s = now_s
        if report.executors or not report.wanted_executors:
            self._served_at_s = now_s
        else:
            self.move_s = min(max(now_s - self._served_at_s, _LEAST_MOVE_S), _MOST_MOVE_S)

        if now_s > self._busy_at_s + _QUIET_S:
            self._busy_since_s, self._ended_work_s = now_s, 0.0
        if state.is_busy:
            self._busy_at_s = now_s
        self._ended_work_s += sum(each.job.stages["finished_work_s"].sum() for each in state.ended)
        jobs = queries.jobs
        left_s, whole_s = jobs["work"] / jobs["task_share"], jobs["whole_work"] / jobs["task_share"]
        self.work_s = (left_s.sum() + self._ended_work_s) / slots
        self.whole_work_s = (whole_s.sum() + 2 * self._ended_work_s) / slots
        self.age_s = now_s - self._busy_since_s
        # One more executor slows its queries as so many slots do, and has to start.
        slowing = slots * (jobs["widening"] @ whole_s) / (whole_s.sum() + TINY)
        starting = self.move_s / max(self.whole_work_s, self.move_s)
        self.widening = 0.0 if report.any_width else slowing + starting

    def _note_retiring(self, executors: list[str], now_s: float) -> None:
        since_s = {id_: self._retiring_since_s.get(id_, now_s) for id_ in executors}
        awaited = {id_: now_s for id_ in since_s if now_s < since_s[id_] + _STUCK_S}
        latest = list(self._leaving.items())[-int(limits.EXECUTORS.most) :]
        self._leaving = {id_: at_s for id_, at_s in latest if self.is_leaving(id_)} | awaited
        self._retiring_since_s, self._has_stuck = since_s, len(awaited) < len(since_s)

    def answer(self, response: pb.SyncResponse) -> None:
        if self.follows_plans:
            asked = (each for each in self.report.executors if self.is_leaving(each.id))
            response.retire_executors.extend(each.id for each in asked if not each.retiring)
            if self.limit is not None:
                response.executor_limit = self.limit

    def retire(self, executor: str) -> None:
        self._leaving[executor] = self._gave_at_s = time.monotonic()

    def is_leaving(self, executor: str) -> bool:
        return time.monotonic() < self._leaving.get(executor, -math.inf) + _LEAVING_S

    @property
    def gives_back(self) -> bool:
        """It has opted in, and has the executors that it cannot do without."""
        executors = self.report.executors
        has_enough = len(executors) >= self.report.least_executors
        return has_enough and any(each.may_retire or each.retiring for each in executors)

    @property
    def staying(self) -> list[pb.Executor]:
        return [each for each in self.report.executors if not self.is_leaving(each.id)]

    @property
    def offered(self) -> list[pb.Executor]:
        """None while one is stuck, since the next would most likely stick too."""
        may_give = self.follows_plans and not self._has_stuck
        return [each for each in self.staying if each.may_retire and may_give]

    @property
    def needed(self) -> float:
        """How many executors it has a use for. A lull between two stages does not count."""
        is_lasting = time.monotonic() > self._used_all_at_s + _LULL_S
        return self.report.wanted_executors if is_lasting else math.inf

    @property
    def has_just_given(self) -> bool:
        """It takes no other's executors then, so that none goes back and forth."""
        return time.monotonic() < self._gave_at_s + _REST_AFTER_GIVING_S


def take_drivers_word(view: NamedSnapshot, applications: Mapping[int, Application]) -> None:
    """Replace what was estimated of these rows, whose tasks last as long as the application."""
    snapshot = view.snapshot
    for row, application in applications.items():
        job = snapshot.jobs[row]
        stages = snapshot.stages[job["first_stage"] : job["first_stage"] + job["stage_count"]]
        live = stages["tasks"] - stages["finished"]
        is_executor = [names.id == "executor" for names in view.jobs[row].stage_names]
        if not (application.work_s and (executors := live[is_executor].sum())):
            continue
        share = stages["task_share"][is_executor][0]
        left_s = application.work_s / executors
        for column in ("task_s", "typical_s", "running_left_s", "path_s"):
            stages[column] = left_s
        stages["running_since_s"] = snapshot.now_s
        stages["work"] = share * left_s * live * is_executor
        job["task_share"], job["unseen_s"], job["widening"] = share, 0.0, application.widening
        job["work"], job["whole_work"] = (
            share * application.work_s,
            share * application.whole_work_s,
        )
        job["path_s"], job["alone_s"] = max(left_s, job["work"]), max(left_s, job["whole_work"])
        idle_s = snapshot.now_s - job["submitted_s"] - application.age_s
        job["blocked_s"] = max(job["blocked_s"], idle_s)
