"""The GetGain call: what the latest trial measured, or else what a replay says."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from schedd import limits
from schedd.core.checks import check_names
from schedd.gain.measured import measured_gain
from schedd.gain.simulated import Export, Replay, answer_to
from schedd.history.database import reading
from schedd.history.rows import StoredPeriod
from schedd.history.stays import FinishedJobs, Stay, active_stays
from schedd.policies.safety.guard import Guard
from schedd.runtime.threads import off_the_loop
from schedd.scheduling.clusters import ClusterTable, ConnectedCluster
from schedd.scheduling.settings_service import SettingsService, trial_message
from schedd.security.tenants import tenant_of
from schedd.settings import names_of, trials_in
from schedd.sim.cluster import check_size
from schedd.sim.errors import InputError
from schedd.sim.periods import Trial
from schedd.v1 import scheduler_pb2 as pb

T = TypeVar("T")

FRESH_S = 30.0
"""How long `so_far` keeps an answer."""
_ANSWERS_KEPT = 200

_log = logging.getLogger(__name__)


class GainService:
    def __init__(
        self,
        finished: FinishedJobs | None,
        clusters: ClusterTable,
        settings: SettingsService,
        guard: Guard,
    ) -> None:
        """`finished` is None if the daemon keeps no history."""
        self._finished, self._clusters, self._settings = finished, clusters, settings
        self.guard = guard
        self._measuring, self._replaying = asyncio.Lock(), asyncio.Lock()
        self._answers: dict[str, tuple[float, pb.GetGainResponse | None]] = {}
        self._refreshes: set[asyncio.Task[None]] = set()

    async def gain(self, request: pb.GetGainRequest) -> pb.GetGainResponse:
        """Raises InputError."""
        check_names(request, "cluster")
        check_size("since_s", request.since_s)
        name, back_s = request.cluster, request.since_s or math.inf
        running, periods = self._running(name), await self._trial_periods(name)
        if request.measured_only and not (running or periods):
            return _no_trial()  # An open page keeps asking, and the jobs are dear to read.
        stays = await self.stays(name)
        if not (stays or tenant_of(name)):  # A tenant must not be told of another's names.
            self._settings.check_spelling(name, self._clusters.groups())
        connected = [each.state.now_s for each in self._connected(name)]
        measure = partial(_measure, periods, stays, running, back_s, connected)
        answer = await self._in_turn(measure)
        if answer.outcome != "no-trial" or request.measured_only:
            return answer

        ends_s = sorted(stay.end_s for stay in stays if stay.end_s < math.inf)
        since_s = _now_s(connected, ends_s[-1:]) - back_s
        if not ends_s or ends_s[-1] < since_s:
            about = f" of {name!r}" if name else ""
            return pb.GetGainResponse(
                outcome="no-jobs", headline=f"No verdict: no job{about} has ended in that time."
            )
        since_s = max([since_s, *ends_s[: -limits.REPLAYED_JOBS.most][-1:]])
        async with self._replaying:
            path = str(self._history.path)
            answered = await answer_to(Replay(path, name, since_s, self.guard, request.report))
        return pb.GetGainResponse.FromString(answered)

    async def exported(self, name: str, back_s: float) -> bytes:
        """The latest jobs as a gzipped workload file. Raises InputError."""
        async with self._replaying:
            return await answer_to(Export(str(self._history.path), name, back_s))

    def so_far(self, name: str = "") -> pb.GetGainResponse | None:
        """A trial's result for a cluster, group or tenant, at once and at next to no cost.

        It is None until it has been worked out in the background, and "no-trial" with no trial.
        """
        made_at_s, answer = self._answers.get(name, (-math.inf, None))
        if self._finished and time.monotonic() > made_at_s + FRESH_S:
            self._answers[name] = math.inf, answer
            self._refreshes.add(task := asyncio.create_task(self._refresh(name)))
            task.add_done_callback(self._refreshes.discard)
        return answer

    async def stays(self, name: str) -> list[Stay]:
        """The latest jobs of a cluster, group or tenant, active ones included."""
        history = self._history
        views = [(each.origin, each.status.view) for each in self._connected(name) if each.status]

        def read() -> list[Stay]:
            stays = history.with_active([stay for each in views for stay in active_stays(*each)])
            return [s for s in stays if name in names_of(s.origin.cluster, s.origin.group)]

        return await self._in_turn(read)

    @property
    def _history(self) -> FinishedJobs:
        if not self._finished:
            raise InputError("this daemon keeps no history")
        return self._finished

    async def _trial_periods(self, name: str) -> list[StoredPeriod]:
        def read() -> list[StoredPeriod]:
            with reading(self._history.path) as database:
                return [each for each in database.periods(name) if each.trial]

        return await self._in_turn(read)

    async def _refresh(self, name: str) -> None:
        answer = None
        try:
            answer = await self.gain(pb.GetGainRequest(cluster=name, measured_only=True))
        except InputError as error:
            _log.debug("the gain is not known: %s", error)
        finally:
            self._answers.pop(name, None)
            self._answers[name] = time.monotonic(), answer
            if len(self._answers) > _ANSWERS_KEPT:
                del self._answers[next(iter(self._answers))]

    async def _in_turn(self, work: Callable[[], T]) -> T:
        """One thread at a time, even if callers give up and ask again."""
        await self._measuring.acquire()
        future = asyncio.ensure_future(off_the_loop(work))
        future.add_done_callback(self._end_turn)
        return await asyncio.shield(future)

    def _end_turn(self, work: asyncio.Future[T]) -> None:
        self._measuring.release()
        if not work.cancelled():
            work.exception()  # Or asyncio logs it, if the caller has gone.

    def _connected(self, name: str) -> list[ConnectedCluster]:
        live = (each for each in self._clusters if not each.state.is_replay)
        return [each for each in live if name in names_of(each.name, each.state.group)]

    def _running(self, name: str) -> set[Trial]:
        """The trials that cover it, or some of it."""
        settings = self._settings
        covering = [
            settings.trial_of(each.name, each.state.group) for each in self._connected(name)
        ]
        under = [
            t for each, t in trials_in(settings.overrides).items() if name in names_of(each, "")
        ]
        return set(filter(None, [settings.trial_of(name), *covering, *under]))


def _measure(
    periods: Sequence[StoredPeriod],
    stays: Sequence[Stay],
    running: set[Trial],
    back_s: float,
    clocks_s: Sequence[float],
) -> pb.GetGainResponse:
    now_s = _now_s(clocks_s, [each.period.start_s for each in periods[-1:]])
    since_s = now_s - back_s
    trials = running or {
        each.trial for each in periods if each.trial and each.period.end_s > since_s
    }
    if not trials:
        return _no_trial()
    trial = max(trials, key=lambda each: each.start_s)
    periods = [each for each in periods if each.trial == trial]
    answer = measured_gain(trial, periods, stays, since_s, now_s)
    answer.trial.CopyFrom(trial_message(trial, time.time() if running else None))
    if not running:
        answer.headline = answer.headline.replace("No verdict yet", "No verdict")
    return answer


def _no_trial() -> pb.GetGainResponse:
    return pb.GetGainResponse(outcome="no-trial", headline="No trial has run in that time.")


def _now_s(clocks_s: Sequence[float], on_record_s: Sequence[float]) -> float:
    """On the clusters' clock, which need not be the daemon's."""
    latest_s = max([*clocks_s, *on_record_s], default=time.time())
    return max(latest_s, time.time()) if latest_s > 1e9 else latest_s
