"""Replays a trace as it is and under each model of its hidden limits, and checks each replay."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from schedd.sim.compiled import Floats
from schedd.sim.errors import InputError
from schedd.whatif import calibration
from schedd.whatif.accuracy import SimulatorError, recorded_jct_s, simulator_error
from schedd.whatif.gain_range import miss_of, range_of_gain
from schedd.whatif.interval import gain_of, interval_of_gain
from schedd.whatif.runs import Run, replayer
from schedd.whatif.setup import Setup
from schedd.whatif.site_limits import SiteLimits


@dataclass(frozen=True)
class Model:
    limits: SiteLimits
    check: SimulatorError
    jct_s: Floats
    """[job], under the policy that made the record."""


@dataclass(frozen=True)
class Replayed:
    """The baseline against the proposed policy, under one set of limits."""

    limits: SiteLimits | None
    error: float | None
    gain: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Calibrated:
    """With no record, it is empty."""

    check: SimulatorError | None = None
    """That of the first model, or else of the plain replay."""
    models: Sequence[Model] = ()
    """Those that are called for, best fit first."""
    miss: float = 0.0
    """That of the replay that is closest to the record."""


def calibrate(setup: Setup, as_it_ran: Run) -> Calibrated:
    site, plain_s = setup.today.site, as_it_ran.results.jct_s
    recorded_s = recorded_jct_s(setup.today.workload)
    models = []
    if split := calibration.Split.of(as_it_ran.results.arrival_s, recorded_s):
        replay, unseen = replayer(as_it_ran.contender, setup.today, setup.question), split.unseen
        for limits in calibration.fit(site, recorded_s, plain_s, split, replay):
            with suppress(InputError):  # An unseen job does not fit in what is left.
                jct_s = replay(site, limits)
                check = simulator_error(recorded_s[unseen], jct_s[unseen], plain_s[unseen])
                models.append(Model(limits, check, jct_s))
        fitted = split.fitted
        models.sort(key=lambda model: calibration.misfit(site, recorded_s - model.jct_s, fitted))
    known = ~np.isnan(recorded_s)
    replays_s = plain_s, *(model.jct_s for model in models)
    miss = min(miss_of(recorded_s[known], each[known]) for each in replays_s)
    if models:
        return Calibrated(models[0].check, models, miss)
    return Calibrated(simulator_error(recorded_s[known], plain_s[known], plain_s[known]), (), miss)


def compare(
    setup: Setup, baseline: Run, proposed: Run, calibrated: Calibrated
) -> tuple[list[Replayed], tuple[float, float]]:
    """The replays, of which the plain one is first, and the range of the gain."""

    def jct_s(run: Run, model: Model) -> Floats:
        asked = setup.asked
        if run.contender == setup.ran and not setup.is_changed:
            return model.jct_s[asked.counted]
        # On a smaller or busier cluster, the same shares lost could leave an endless backlog.
        most, limits = calibration.LOST_OF_IDLE[-1] * asked.site.idle_share, model.limits
        withheld, downtime = min(limits.withheld, most), min(limits.downtime, most)
        limits = replace(limits, withheld=withheld, downtime=downtime)
        return replayer(run.contender, asked, setup.question)(asked.site, limits)[asked.counted]

    found, pairs_s, check = [], [], calibrated.check

    def add(limits: SiteLimits | None, error: float | None, *pair_s: Floats) -> None:
        interval = interval_of_gain(baseline.arrival_s, *pair_s)
        found.append(Replayed(limits, error, gain_of(*pair_s), interval))
        pairs_s.append(pair_s)

    add(None, check.plain_error if check else None, baseline.jct_s, proposed.jct_s)
    for model in calibrated.models:
        with suppress(InputError):
            add(model.limits, model.check.error, jct_s(baseline, model), jct_s(proposed, model))
    return found, range_of_gain(pairs_s, calibrated.miss)
