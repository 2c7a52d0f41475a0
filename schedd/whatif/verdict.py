"""Whether a policy beats the baseline, or why that cannot be said."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import isclose

from schedd.whatif.accuracy import SimulatorError
from schedd.whatif.evidence import Replayed
from schedd.whatif.interval import FEWEST_JOBS, gain_of
from schedd.whatif.runs import Run
from schedd.whatif.setup import Setup
from schedd.whatif.wording import counted, duration, percent, percent_range

NEGLIGIBLE = 0.01
"""A smaller change in JCT counts as none."""
MOST_CALIBRATED_ERROR = 0.15
"""It may pass the gain, since the range has already paid for what the plain replay missed."""
MOST_UNEXPLAINED = 0.75
"""If the plain replay misses more, a calibrated one is mostly the fit, and earns no allowance."""

_HOW_TO_SHOW_WAITS = (
    "It records no waits, and on the cluster that was assumed there are next to none to cut. "
    "Give the cluster's real size with --slots or --nodes, or each job's submit and start times."
)


class Outcome(StrEnum):
    GAIN = "gain"
    NO_GAIN = "no-gain"
    # The rest are reasons for giving no verdict.
    FORESIGHT = "foresight"
    NO_WAITS = "no-waits"
    SIMULATOR_ERROR = "simulator-error"
    REPLAYS_DISAGREE = "replays-disagree"
    TOO_FEW_JOBS = "too-few-jobs"
    TOO_SHORT = "too-short"
    WITHIN_CHANCE = "within-chance"


_HEADLINES = {
    Outcome.GAIN: "{policy} cuts mean job completion time by {gain} against {today}.",
    Outcome.NO_GAIN: "{policy} does not gain on {today} for this trace.",
    Outcome.FORESIGHT: "No verdict: the policies were told durations in advance.",
    Outcome.NO_WAITS: "No verdict: the trace does not show who had to wait.",
    Outcome.SIMULATOR_ERROR: "No verdict: the simulator's error is larger than the gain.",
    Outcome.REPLAYS_DISAGREE: "No verdict: it depends on limits that the trace does not show.",
    Outcome.TOO_FEW_JOBS: "No verdict: there are too few jobs.",
    Outcome.TOO_SHORT: "No verdict: the trace is little more than one busy spell.",
    Outcome.WITHIN_CHANCE: "No verdict: the gain could be chance.",
}


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    policy: str
    """The one that ran or would be installed. If that was not tried, the best of the rest."""
    knowledge: str
    gain: float
    """In the plain replay."""
    range: tuple[float, float]
    """Of the gain that these jobs would have had. It spans the plain and the calibrated replays."""
    interval: tuple[float, float] | None
    """Of the gain in other such periods. It spans `range`, and each replay's 95% interval."""
    headline: str
    explanation: str

    @property
    def is_given(self) -> bool:
        return self.outcome in (Outcome.GAIN, Outcome.NO_GAIN)


def judge(
    setup: Setup,
    baseline: Run,
    proposed: Run,
    check: SimulatorError | None,
    replays: Sequence[Replayed],
    gain_range: tuple[float, float],
) -> Verdict:
    gains = [each.gain for each in replays]
    (least, most), jobs = gain_range, len(baseline.jct_s)
    ends = [end for each in replays for end in each.interval or ()]
    interval = (min(least, *ends), max(most, *ends)) if len(ends) == 2 * len(replays) else None
    is_calibrated = len(replays) > 1
    has_allowance = is_calibrated and check and check.plain_error > -MOST_UNEXPLAINED

    if check and abs(check.error) > max(
        min(gains), MOST_CALIBRATED_ERROR if has_allowance else NEGLIGIBLE
    ):
        outcome = Outcome.SIMULATOR_ERROR
    elif jobs < FEWEST_JOBS:
        outcome = Outcome.TOO_FEW_JOBS
    elif most < NEGLIGIBLE:
        is_blind = setup.guesses_waits and not _is_contended(baseline)
        outcome = Outcome.NO_WAITS if is_blind else Outcome.NO_GAIN
    elif setup.has_foresight:
        outcome = Outcome.FORESIGHT
    elif least < NEGLIGIBLE:
        outcome = Outcome.REPLAYS_DISAGREE
    elif interval is None:
        outcome = Outcome.TOO_SHORT
    else:
        outcome = Outcome.GAIN if interval[0] > 0 else Outcome.WITHIN_CHANCE

    name, today = setup.name_of(proposed.contender), setup.name_of(baseline.contender)
    change, trust = _change(name, baseline, proposed, is_calibrated), _trust(setup, check)
    gain = percent_range(least, most)
    if most - least >= NEGLIGIBLE:
        change += f" Allowing for what the replay misses of the record, the gain is {gain}."
    if outcome == Outcome.SIMULATOR_ERROR:
        sentences = [trust, change]
    elif outcome == Outcome.NO_WAITS:
        sentences = [_HOW_TO_SHOW_WAITS]
    else:
        sentences = [_grounds(outcome, jobs, interval), change, trust]
    return Verdict(
        outcome=outcome,
        policy=proposed.contender.policy,
        knowledge=proposed.contender.knowledge.name.lower(),
        gain=gains[0],
        range=gain_range,
        interval=interval,
        headline=_HEADLINES[outcome].format(policy=name, today=today, gain=gain),
        explanation=" ".join(filter(None, sentences)),
    )


def _is_contended(run: Run) -> bool:
    return bool(run.results.wait_s[run.scenario.counted].mean() > NEGLIGIBLE * run.mean_jct_s)


def _grounds(outcome: Outcome, jobs: int, interval: tuple[float, float] | None) -> str:
    if jobs < FEWEST_JOBS:
        return f"A confidence interval needs {FEWEST_JOBS} jobs, and the trace has {jobs}."
    span = " to ".join(map(percent, interval)) if interval and any(interval) else ""
    return {
        Outcome.GAIN: f"The 95% confidence interval is {span}.",
        Outcome.NO_GAIN: span and f"The 95% confidence interval of the gain is {span}.",
        Outcome.FORESIGHT: "Leave out --knowledge, and give --history only earlier jobs.",
        Outcome.TOO_SHORT: "Its jobs overlap too much to say how another spell would go.",
        Outcome.WITHIN_CHANCE: f"Its 95% confidence interval, {span}, includes zero.",
    }.get(outcome, "")


def _change(name: str, baseline: Run, proposed: Run, is_calibrated: bool) -> str:
    def from_to(figure: str) -> str:
        return f"from {duration(baseline.summary[figure])} to {duration(proposed.summary[figure])}"

    plain = gain_of(baseline.jct_s, proposed.jct_s)
    if not isclose(baseline.mean_jct_s, proposed.mean_jct_s, rel_tol=1e-3):
        text = (
            f"In simulation, {name} takes the mean {from_to('mean_jct_s')} "
            f"({percent(-plain, signed=True)}), the 95th percentile {from_to('p95_jct_s')}, "
            f"and the longest wait {from_to('max_wait_s')}."
        )
    else:
        mean = duration(proposed.mean_jct_s)
        text = f"In simulation, {name} and the baseline both give a mean of {mean}."
        if not (is_calibrated or _is_contended(baseline)):
            text += " Jobs seldom wait; try --load or --fewest-nodes."
    return text


def _trust(setup: Setup, check: SimulatorError | None) -> str:
    if setup.ran is None:
        return "The policy that ran cannot be loaded, so the simulator could not be checked."
    if check is None:
        return "The trace records no completion times, so the simulator could not be checked."

    def compared(error: float) -> str:
        side = "below" if error < 0 else "above"
        return f"{percent(abs(error))} {side}" if round(error, 3) else "level with"

    where = "On the trace's own cluster and load, a" if setup.is_changed else "A"
    text = (
        f"{where} replay of {setup.name_of(setup.ran)} gives a mean {compared(check.plain_error)} "
        f"the recorded {duration(check.recorded_mean_jct_s)}"
    )
    if check.is_calibrated:
        text += (
            f", and with fitted limits {compared(check.error)} it, "
            f"on {counted(check.jobs, 'job')} that the fit did not see"
        )
    if setup.is_changed:
        text += ". Nothing records the changed cluster or load, where the error may be larger"
    return f"{text}."
