"""A range for each job's finish that holds the truth four times in five, and who is at risk.

Every plan gets a rough finish for each job, from the work ahead of it. The range comes from how far
such finishes have lately been out, as in conformal prediction. So it allows for what no forecast
sees, such as the jobs that will arrive and go first.
"""

import math
from collections import deque
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schedd.sim.compiled import TINY, Floats, kernel
from schedd.sim.plan import Plan
from schedd.sim.snapshot import Snapshot

LOW, HIGH = 0.1, 0.9
LIKELY = 0.6
"""A job is at risk if it is late at this quantile. At HIGH, half of all jobs would be."""
ERRORS_KEPT = 100
FIRST_ERRORS = [NormalDist(0.4, 1.0).inv_cdf((n + 0.5) / 12) for n in range(12)]
"""What is expected before any job has ended. Real errors push these out."""
QUEUEING_SPREAD = 0.4
"""Errors are counted in units of this and of the job's own spread, taken together."""
SAMPLES_OF_A_JOB = 4
LEAST_LEFT_S = 1e-3
"""A job with less left only awaits its end event, and would seem out by a factor of millions."""


class Outlook(NamedTuple):
    """Each is [job], on the snapshot's clock. NaN for a stream, or a job that cannot run."""

    low_s: Floats
    high_s: Floats
    at_risk: NDArray[np.bool_]
    """It may well miss its deadline or its target."""


class ForecastErrors:
    """The latest, for jobs that were new and for those that were not. Clusters may share it."""

    def __init__(self) -> None:
        self._errors = [deque(FIRST_ERRORS, ERRORS_KEPT) for _ in range(2)]
        self._ends: Floats | None = None

    def add(self, is_later: bool, error: float) -> None:
        self._errors[is_later].append(error)
        self._ends = None

    @property
    def ends(self) -> Floats:
        """[new or not, low or high or likely]"""
        if self._ends is None:
            ranked = map(sorted, self._errors)
            self._ends = np.array(
                [[e[int(q * len(e))] for q in (LOW, HIGH, LIKELY)] for e in ranked]
            )
        return self._ends


class _Sample(NamedTuple):
    at_s: float
    left_s: float
    unit: float


class FinishRanges:
    """Follows one cluster's plans."""

    def __init__(self, errors: ForecastErrors) -> None:
        self._errors = errors
        self._samples: dict[int, list[_Sample]] = {}
        self._plans = 0

    def observe(self, snapshot: Snapshot, plan: Plan) -> Outlook:
        jobs, rough = snapshot.jobs, rough_time_left(snapshot, plan)
        serials, first_new = jobs["serial"], len(jobs)
        while first_new and serials[first_new - 1] not in self._samples:
            first_new -= 1
        self._plans += 1
        one_older = [self._plans % first_new] if first_new else []
        for row in (*one_older, *range(first_new, len(jobs))):
            samples = self._samples.setdefault(int(serials[row]), [])
            if len(samples) == SAMPLES_OF_A_JOB:
                del samples[1 + self._plans % (SAMPLES_OF_A_JOB - 1)]
            samples.append(_Sample(snapshot.now_s, *rough[:, row].tolist()))
        if len(self._samples) > 2 * len(jobs):  # Some left without ending, as in a whole state.
            self._samples = {s: self._samples[s] for s in serials.tolist() if s in self._samples}
        return self._outlook(snapshot, plan, rough, first_new)

    def outlook(self, snapshot: Snapshot, plan: Plan) -> Outlook:
        """For a plan that is only shown, and so teaches nothing."""
        return self._outlook(snapshot, plan, rough_time_left(snapshot, plan), len(snapshot.jobs))

    def _outlook(self, snapshot: Snapshot, plan: Plan, rough: Floats, first_new: int) -> Outlook:
        ranges_s, at_risk = np.empty_like(rough), np.empty(len(snapshot.jobs), np.bool_)
        _fill_outlook(snapshot, plan, rough, self._errors.ends, first_new, ranges_s, at_risk)
        return Outlook(ranges_s[0], ranges_s[1], at_risk)

    def succeeded(self, serial: int, ended_s: float) -> None:
        """A job gives at most two errors, or long ones would count for more."""
        samples = self._samples.pop(serial, [])
        middle = samples[1:][(len(samples) - 1) // 2 :][:1]
        for is_later, sample in enumerate([*samples[:1], *middle]):
            if ended_s > sample.at_s and LEAST_LEFT_S < sample.left_s < math.inf:
                error = (math.log(ended_s - sample.at_s) - math.log(sample.left_s)) / sample.unit
                self._errors.add(bool(is_later), error)


@kernel
def rough_time_left(snapshot: Snapshot, plan: Plan) -> Floats:
    """[time or the unit of its error, job]: the work ahead of it in its pools, and then its own."""
    rough, ahead_s = np.empty((2, len(snapshot.jobs))), np.zeros(len(snapshot.pools))
    for row in plan.order:
        job, wait_s = snapshot.jobs[row], math.inf
        rough[0, row] = math.nan
        rough[1, row] = math.hypot(job.spread, QUEUEING_SPREAD)
        if job.blocked or job.continuous or not job.pools:
            continue
        for pool in range(len(ahead_s)):
            if job.pools >> pool & 1:
                wait_s = min(wait_s, ahead_s[pool])
                ahead_s[pool] += job.work
        holds_room = job.running and not job.ready
        rough[0, row] = max(job.work + (0.0 if holds_room else wait_s), TINY) + job.path_s
    return rough


@kernel
def _fill_outlook(
    snapshot: Snapshot,
    plan: Plan,
    rough: Floats,
    ends: Floats,
    first_new: int,
    ranges_s: Floats,
    at_risk: NDArray[np.bool_],
) -> None:
    left_s, units, low_s, high_s = rough[0], rough[1], ranges_s[0], ranges_s[1]
    for row, job in enumerate(snapshot.jobs):
        low, high, likely = ends[int(row < first_new)]
        low_s[row] = snapshot.now_s + left_s[row] * math.exp(low * units[row])
        high_s[row] = snapshot.now_s + left_s[row] * math.exp(high * units[row])
        # A job with no range, such as a blocked one, is at risk once it could not end alone.
        likely_s = (
            left_s[row] * math.exp(likely * units[row]) if left_s[row] > 0 else 2 * job.alone_s
        )
        is_late = snapshot.now_s + likely_s > job.due_s and not plan.limits[row].has_slack
        at_risk[row] = is_late or low_s[row] > job.due_s
