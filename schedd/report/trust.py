"""How far the report's figures can be trusted, and what they take for granted."""

from collections.abc import Iterator

from schedd.report.page import Html, note, prose, section, table, tag
from schedd.whatif.assumptions import assumptions_of
from schedd.whatif.site_limits import SiteLimits
from schedd.whatif.study import Study
from schedd.whatif.wording import counted, duration, percent, percent_range, times

_SOURCES = {"declared": "Declared with the job", "history": "Learnt by schedd from earlier jobs"}


def accuracy(study: Study) -> Html:
    if not (study.simulator_error or study.estimator_errors):
        return Html()
    columns = tag("div", _simulator(study), _estimates(study), class_="pair")
    return section("How far to trust this", columns, _replays(study))


def _simulator(study: Study) -> Html:
    heading = tag("h3", "The simulator")
    if not (check := study.simulator_error) or not study.setup.ran:
        return tag("div", heading, note("The trace has no record to check it by."))
    rows = [
        ["Mean JCT, recorded", duration(check.recorded_mean_jct_s)],
        ["Mean JCT, replayed", duration(check.simulated_mean_jct_s)],
        ["Error of the mean", percent(check.error, signed=True)],
        ["Median error of one job", percent(check.median_job_error)],
    ]
    which = "that calibration did not see" if check.is_calibrated else "with a record"
    return tag(
        "div",
        heading,
        table([f"{counted(check.jobs, 'job')} {which}", ""], rows),
        note(
            f"The replay is of {study.setup.ran.policy}, on the trace's own cluster and load. "
            "--baseline and --as-recorded correct what was assumed."
        ),
    )


def _replays(study: Study) -> Html:
    if len(study.replays) < 2:
        return Html()
    rows = [
        [
            "; ".join(_described(each.limits)).capitalize() if each.limits else "None",
            percent(each.error or 0.0, signed=True),
            percent(each.gain),
            percent_range(*each.interval) if each.interval else "",
        ]
        for each in study.replays
    ]
    return tag(
        "div",
        tag("h3", "Hidden limits"),
        note(
            "Jobs really waited longer than in a plain replay, and the trace does not say why. "
            "Each further row is one explanation, fitted to part of the trace and checked on the "
            "rest, best fit first. The verdict's range spans all rows, and what they still miss. "
            "The other tables and the charts show the plain replay."
        ),
        table(["Limits", "Error", "Gain", "95% interval"], rows),
    )


def _described(limits: SiteLimits) -> Iterator[str]:
    if limits.withheld:
        yield f"{percent(limits.withheld)} of the cluster is withheld"
    if limits.downtime:
        yield f"the cluster is down {percent(limits.downtime)} of the time"
    if limits.user_share:
        yield f"a user gets at most {percent(limits.user_share)} of the cluster"
    if any(limits.delays_s):
        ends = dict.fromkeys(duration(pick(limits.delays_s)) for pick in (min, max))
        yield f"jobs start {' to '.join(ends)} late"


def _estimates(study: Study) -> Html:
    heading = tag("h3", "The estimates")
    if not study.estimator_errors:
        return tag("div", heading, note("None were made: the policies were told durations."))
    headings = ["A job's work, on arrival", "Median error", f"Within {times(2)}"]
    rows = [
        [_SOURCES[error.knowledge], times(error.median_factor), percent(error.within_factor_2)]
        for error in study.estimator_errors
    ]
    about = "The policies ran on estimates, so the figures above already pay for their errors."
    return tag("div", heading, table(headings, rows), note(about))


def assumptions(study: Study) -> Html:
    skipped = study.setup.asked.workload.skipped.items()
    notes = assumptions_of(study.setup) + [f"Skipped {n:,}: {reason}." for reason, n in skipped]
    return section("What was assumed", tag("ul", *(tag("li", prose(text)) for text in notes)))
