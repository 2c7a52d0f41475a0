"""The top of the report: the verdict, and what it rests on."""

from collections.abc import Iterator, Mapping

from schedd.report.page import Html, note, prose, section, table, tag
from schedd.whatif.losers import NOTICED
from schedd.whatif.runs import Run
from schedd.whatif.study import Study
from schedd.whatif.verdict import NEGLIGIBLE
from schedd.whatif.wording import (
    counted,
    duration,
    number,
    percent,
    percent_range,
    share_met,
    times,
)

NOTHING_TO_COMPARE = "No verdict: only the baseline was run."


def verdict(study: Study) -> Html:
    if not (found := study.verdict):
        advice = tag("p", "Leave out --policy to compare the policies that fit this trace.")
        return tag("section", tag("h2", NOTHING_TO_COMPARE), advice, class_="verdict")
    asides = [
        tag("p", tag("strong", f"{title} "), prose(part.explanation))
        for title, part in (("For free.", study.free_setting), ("Who loses.", study.losers))
        if part
    ]
    parts = tag("h2", found.headline), tag("p", prose(found.explanation)), *asides
    return tag("section", *parts, class_=f"verdict {found.outcome}")


def change(before: float, after: float) -> Html:
    """Of something of which less is better."""
    if not before:
        return tag("span", "from 0", class_="bad") if after else tag("span", percent(0))
    fraction = after / before - 1
    kind = "" if abs(fraction) < NEGLIGIBLE else "good" if fraction < 0 else "bad"
    text = percent(fraction, signed=True) if fraction < 2 else times(after / before)
    return tag("span", text, class_=kind)


def tiles(study: Study) -> Html:
    """Without a verdict there are none: a large figure would be taken for one."""
    if not (study.verdict and study.verdict.is_given):
        return Html()

    def tile(title: str, figure: str, detail: str) -> Html:
        return tag("div", note(title), tag("strong", figure), note(detail))

    return tag("div", *(tile(*parts) for parts in _tiles(study)), class_="tiles")


def _tiles(study: Study) -> Iterator[tuple[str, str, str]]:
    found, proposed, baseline = study.verdict, study.proposed, study.baseline
    if not (found and proposed and baseline and study.losers):
        return

    def tile(title: str, figure: str, against: Run) -> tuple[str, str, str]:
        before, after = against.summary[figure], proposed.summary[figure]
        return title, change(before, after), f"{duration(before)} → {duration(after)}"

    if found.range[1] - found.range[0] >= NEGLIGIBLE:
        ends = percent_range(-found.range[0], -found.range[1], signed=True)
        kind = "good" if found.gain > NEGLIGIBLE else ""
        yield "Mean JCT", tag("span", ends, class_=kind), "allowing for the replay's error"
    else:
        yield tile("Mean JCT", "mean_jct_s", baseline)
    if free := _better_free_run(study):
        yield tile(f"Mean JCT, against {free.contender.policy}", "mean_jct_s", free)
    yield tile("95th percentile", "p95_jct_s", baseline)
    yield "Jobs that lose", percent(study.losers.later_share), f"by over {NOTICED:.0%}"
    if check := study.simulator_error:
        detail = "calibrated, on unseen jobs" if check.is_calibrated else "of the recorded mean JCT"
        yield "Simulator's error", percent(check.error, signed=True), detail
    else:
        yield "Simulator's error", "Unknown", "the trace has no record"


def _better_free_run(study: Study) -> Run | None:
    free = study.free_setting
    if not free or free.gain < NEGLIGIBLE:
        return None
    contender = next(each for each in study.setup.free if each.policy == free.policy)
    return next(run for run in study.runs if run.contender == contender)


def choices(study: Study) -> Html:
    roles = roles_of(study)
    figures = next(iter(roles)).summary
    about = (
        f"{counted(int(figures['jobs']), 'job')} over {duration(figures['makespan_s'])}, in "
        "simulation. Job completion time (JCT) runs from submission to finish."
    )
    if not (study.verdict and study.verdict.is_given):
        about += " These figures carry no verdict."
    return section("The choice", note(about), _policies(study, roles, in_detail=False))


def roles_of(study: Study) -> dict[Run, str]:
    served, proposed = study.setup.served, study.proposed
    roles = {study.baseline or study.runs[0]: "Without schedd" if served else "Today"}
    if free := _better_free_run(study):
        roles[free] = "Best free setting"
    if proposed:
        is_installed = proposed.contender.policy == study.setup.default
        is_installed &= study.setup.question.guarded is None
        roles[proposed] = "schedd" + (", as it ran" if served else ", as installed") * is_installed
    return {run: f"{role}: {study.setup.name_of(run.contender)}" for run, role in roles.items()}


def policies(study: Study) -> Html:
    runs = sorted(study.runs, key=lambda run: run is not study.baseline)
    about = (
        "Slowdown is JCT over the time that a job needs alone. The guard keeps priorities and "
        "queue shares, and stops starvation. A policy without it can win by starving a few jobs."
    )
    names = {run: study.name_of(run) for run in runs}
    return section("Every policy tried", note(about), _policies(study, names, in_detail=True))


def _policies(study: Study, names: Mapping[Run, str], in_detail: bool) -> Html:
    """Each is compared with the first."""
    first = next(iter(names))
    has_deadlines = first.summary["deadlines_met"] is not None
    times_s = {
        "p95_jct_s": "p95 JCT",
        "p99_jct_s": "p99 JCT",
        "max_jct_s": "Longest JCT",
        "max_wait_s": "Longest wait",
    }

    def row(run: Run) -> list[str]:
        figures, labels = run.summary, run.contender.labels()
        detail = number(figures["mean_bounded_slowdown"]), labels["knowledge"], labels["guard"]
        return [
            tag("strong", names[run]) if run is study.proposed else names[run],
            duration(run.mean_jct_s),
            "" if run is first else change(first.mean_jct_s, run.mean_jct_s),
            *(duration(figures[figure]) for figure in times_s),
            *([share_met(figures["deadlines_met"])] if has_deadlines else []),
            *(detail if in_detail else []),
        ]

    headings = ["Policy", "Mean JCT", "Change", *times_s.values()]
    headings += ["Deadlines met"] if has_deadlines else []
    headings += ["Slowdown", "Knowledge", "Guard"] if in_detail else []
    return table(headings, map(row, names))


def sizing(study: Study) -> Html:
    if not study.sizing:
        return Html()
    rows = []
    for run, found in study.sizing.answers.items():
        times_s = found.mean_jct_s, found.p95_jct_s, found.max_wait_s
        figures = ["" if time_s is None else duration(time_s) for time_s in times_s]
        size = f"{found.size:,}" if found.size else "none found"
        rows.append([study.name_of(run), size, *figures, found.limited_by or ""])
    unit = study.sizing.unit.capitalize()
    return section(
        "How small a cluster would do",
        note(study.sizing.question),
        table(["Policy", unit, "Mean JCT", "p95 JCT", "Longest wait", "Limited by"], rows),
    )
