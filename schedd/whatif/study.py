"""All that is found out about one trace."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from schedd.sim.engine import Knowledge
from schedd.sim.errors import located
from schedd.sim.traces.skipped import warnings_of
from schedd.whatif import accuracy
from schedd.whatif.accuracy import EstimatorError, SimulatorError
from schedd.whatif.assumptions import assumptions_of
from schedd.whatif.evidence import Calibrated, Replayed, calibrate, compare
from schedd.whatif.fewest import Sizing, size_for
from schedd.whatif.free_setting import FreeSetting, best_free_setting
from schedd.whatif.losers import Losers, losers_of
from schedd.whatif.runs import Run, run
from schedd.whatif.setup import Contender, Setup
from schedd.whatif.verdict import Verdict, judge


@dataclass(frozen=True)
class Study:
    setup: Setup
    runs: Sequence[Run]
    """The contenders', then the baseline's and the free settings' if they are not among them."""
    baseline: Run | None = None
    proposed: Run | None = None
    """The one that the verdict is about."""
    verdict: Verdict | None = None
    simulator_error: SimulatorError | None = None
    estimator_errors: Sequence[EstimatorError] = ()
    sizing: Sizing | None = None
    replays: Sequence[Replayed] = ()
    """What the verdict rests on: the plain one, then the calibrated ones, best fit first."""
    free_setting: FreeSetting | None = None
    losers: Losers | None = None

    def name_of(self, run: Run) -> str:
        if run is self.baseline:
            return f"{run.contender.policy} (baseline)"
        return self.setup.name_of(run.contender)

    def row_of(self, run: Run) -> dict[str, Any]:
        return {"workload": self.setup.name, **run.contender.labels(), **run.summary}

    def rows(self) -> list[dict[str, Any]]:
        """One for each policy that was asked for."""
        return [self.row_of(run) for run in self.runs[: len(self.setup.contenders)]]

    def findings(self) -> dict[str, Any]:
        """The rest of the JSON."""
        return {
            "workload": self.setup.name,
            "assumptions": assumptions_of(self.setup),
            "skipped": dict(self.setup.asked.workload.skipped),
            "warnings": warnings_of(self.setup.asked.workload),
            "baseline": self.baseline and self.row_of(self.baseline),
            "verdict": self.verdict and asdict(self.verdict),
            "replays": [asdict(each) for each in self.replays],
            "free_setting": self.free_setting and asdict(self.free_setting),
            "losers": self.losers and asdict(self.losers),
            "simulator_error": self.simulator_error and asdict(self.simulator_error),
            "estimator_error": [asdict(error) for error in self.estimator_errors],
            "fewest_nodes": self.sizing
            and [
                {**run.contender.labels(), "unit": self.sizing.unit, **asdict(fewest)}
                for run, fewest in self.sizing.answers.items()
            ],
        }


def conduct(setup: Setup) -> Study:
    question = setup.question
    compared = [setup.baseline, *setup.free] if setup.baseline else []
    contenders = dict.fromkeys([*setup.contenders, *compared])
    runs = {each: run(each, setup.asked, question, question.for_report) for each in contenders}
    study = Study(setup, list(runs.values()), estimator_errors=_estimator_errors(setup, runs))
    if setup.baseline is None:
        return study

    calibrated = Calibrated()
    if setup.ran and any(job.recorded_jct_s is not None for job in setup.today.workload.jobs):
        calibrated = calibrate(setup, _as_it_ran(setup, setup.ran, runs))
    baseline, check = runs[setup.baseline], calibrated.check
    study = replace(study, baseline=baseline, simulator_error=check)
    if question.fewest:
        today = _as_it_ran(setup, setup.baseline, runs)
        study = replace(study, sizing=size_for(setup, runs.values(), today, check))
    if not (proposed := _proposed(setup, runs)):
        return study

    replays, gain_range = compare(setup, baseline, proposed, calibrated)
    free = [runs[each] for each in setup.free if each != proposed.contender]
    return replace(
        study,
        proposed=proposed,
        verdict=judge(setup, baseline, proposed, check, replays, gain_range),
        replays=replays,
        free_setting=best_free_setting(free, baseline, proposed, study.name_of(proposed)),
        losers=losers_of(setup, baseline, proposed),
    )


def _proposed(setup: Setup, runs: Mapping[Contender, Run]) -> Run | None:
    """What would be installed, not what happens to win. Failing that, the best that was named."""
    others = [runs[each] for each in setup.contenders if each != setup.baseline]
    if defaults := [each for each in others if each.contender.policy == setup.default]:
        return defaults[-1]
    return min(others, key=lambda each: (not each.contender.guarded, each.mean_jct_s), default=None)


def _as_it_ran(setup: Setup, contender: Contender, runs: Mapping[Contender, Run]) -> Run:
    if contender in runs and not setup.is_changed:
        return runs[contender]
    with located("on the trace's own cluster, which --as-recorded would replace"):
        return run(contender, setup.today, setup.question)


def _estimator_errors(setup: Setup, runs: Mapping[Contender, Run]) -> list[EstimatorError]:
    """One for each source of estimates. A report has schedd's beside the owners' own."""
    by_knowledge = {contender.knowledge: runs[contender] for contender in runs}
    if setup.question.for_report and by_knowledge.keys() == {Knowledge.DECLARED}:
        learner = setup.contenders[-1]._replace(knowledge=Knowledge.HISTORY)
        by_knowledge[Knowledge.HISTORY] = run(learner, setup.asked, setup.question)
    estimated = sorted(by_knowledge.keys() & {Knowledge.DECLARED, Knowledge.HISTORY})
    return [accuracy.estimator_error(by_knowledge[knowledge]) for knowledge in estimated]
