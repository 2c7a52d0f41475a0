"""Keeps the estimator's memory and the stored jobs in step."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from schedd import limits
from schedd.advice.requests import Setback
from schedd.core.queues import UNSET_QUEUE
from schedd.core.state import ClusterState, EndedJob
from schedd.history.database import reading
from schedd.history.recent import RecentJobs, as_stored, just_ended
from schedd.history.records import record_of
from schedd.history.rows import Origin, StoredPeriod
from schedd.history.sampling import SetupSampler
from schedd.history.store import Store
from schedd.metrics import source_label
from schedd.policies.estimation.memory import learn, new_memory
from schedd.runtime.threads import off_the_loop
from schedd.sim.errors import InputError
from schedd.sim.memory_use import MemoryUse
from schedd.v1 import scheduler_pb2 as pb

ENDS_REMEMBERED = 10_000
"""A whole state repeats recent ends. These are known again without asking the disk."""

_log = logging.getLogger(__name__)


class History:
    def __init__(self, path: Path | None, on_loss: Callable[[], None] = lambda: None) -> None:
        """With no path, nothing is stored. `on_loss` is called for each job that never will be."""
        self.memory = new_memory()
        self.recent = RecentJobs()
        self._on_loss = on_loss
        self._recent_ends: OrderedDict[int, None] = OrderedDict()
        self._store = Store(path, on_loss) if path else None
        if self._store:
            learn(self.memory, self._store.inspect())
            self._store.open()
        if path and not self.is_failing:
            self._recall(path)

    @property
    def is_failing(self) -> bool:
        return self._store is not None and self._store.is_failing

    def close(self) -> None:
        if self._store:
            self._store.close()

    async def recover(self) -> None:
        """Call it now and then. Once the disk allows, it stores the jobs that have waited."""
        if not (store := self._store):
            return
        store.let_go_if_moved()
        if store.needs_inspection:
            learn(self.memory, await off_the_loop(store.inspect))
        store.open()
        while store.catch_up():
            await asyncio.sleep(0)

    def note_setup(self, cluster: str, state: ClusterState, sampler: SetupSampler) -> None:
        if not (self._store and (setup := sampler.due(state))):
            return
        if size_bytes := self._store.add_setup(_origin(cluster, state), setup):
            sampler.stored(state.now_s, size_bytes)

    def add_period(self, period: StoredPeriod) -> bool:
        """False if it should be tried again."""
        return not self._store or self._store.add_period(period)

    def add_usage(self, event_id: str, event: MemoryUse | Setback) -> None:
        if self._store:
            self._store.add_usage(event_id, event)

    def usage(self) -> list[MemoryUse | Setback]:
        return self._store.usage() if self._store else []

    def add(self, cluster: str, state: ClusterState, ended: EndedJob, policy: str) -> bool:
        """Store a job, and learn from it if it succeeded. False if its end was already known."""
        if self._is_repeat(cluster, ended):
            return False
        if ended.job.continuous:
            return True
        origin = _origin(cluster, state)
        try:
            if self._store and not self._store.add(record_of(origin, ended, policy)):
                return False
        except ValueError as error:
            fields = {"cluster": cluster, "job": ended.job.id}
            _log.error("the job cannot be stored in the history: %s", error, extra=fields)
            self._on_loss()
        if not state.is_replay:
            target_s = state.queues.get(ended.job.queue, UNSET_QUEUE).target_s
            self.recent.add(just_ended(origin, ended, policy, target_s))
        if ended.outcome == pb.OUTCOME_SUCCEEDED:
            learn(self.memory, state.view([ended.job]).snapshot)
        return True

    def _recall(self, path: Path) -> None:
        with suppress(InputError), reading(path) as database:  # It is only for people to read.
            for record in database.latest(int(limits.FINISHED_JOBS.most)):
                self.recent.add(as_stored(record))

    def _is_repeat(self, cluster: str, ended: EndedJob) -> bool:
        job = ended.job
        work_s = round(float(job.stages["finished_work_s"].sum()), 6)
        key = hash(repr((cluster, job.id, job.fingerprint, job.submitted_s, ended.ended_s, work_s)))
        is_repeat = key in self._recent_ends
        self._recent_ends[key] = None
        if len(self._recent_ends) > ENDS_REMEMBERED:
            self._recent_ends.popitem(last=False)
        return is_repeat


def _origin(cluster: str, state: ClusterState) -> Origin:
    return Origin(state.group, cluster, source_label(state))
