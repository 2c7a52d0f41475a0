"""Where the gain would have been, for the same jobs on the real site.

The least and the most of a few replays hold it only half the time. A few backlogs make most of a
mean, and a site's outages and holds move them in ways that no fitted limit follows. So the range
also allows for how far the replays are from the record, stretch by stretch, and for how much the
gain depends on the stretch. If either is nothing, so is the allowance.
"""

import math
from collections.abc import Sequence
from statistics import geometric_mean

import numpy as np

from schedd.sim.compiled import TINY, Floats
from schedd.whatif.calibration import CLOSE_ENOUGH
from schedd.whatif.interval import gain_of

STRETCHES = 20
MARGIN = 3.1
"""In geometric means of those two. It is set to hold 90% or more: see benchmarks/calibration.py."""
LEAST_MISS = CLOSE_ENOUGH / math.sqrt(STRETCHES)
"""A replay that is this close to the record is taken as right."""


def miss_of(recorded_s: Floats, replayed_s: Floats) -> float:
    """The root of the sum of the stretches' squared errors, as a share of all the recorded time."""
    return float(np.linalg.norm(_by_stretch(recorded_s - replayed_s)) / (recorded_s.sum() + TINY))


def range_of_gain(replays: Sequence[Sequence[Floats]], miss: float) -> tuple[float, float]:
    """Each has the JCTs of the baseline and of the policy. The plain one is first."""
    gains = [gain_of(*each) for each in replays]
    if miss < LEAST_MISS:
        return min(gains), max(gains)
    plain, *calibrated = (_ratio(*each) for each in replays)
    # Plain replays promise a little too much, and calibrated ones about as much too little.
    middle = math.sqrt(plain * geometric_mean(calibrated)) if calibrated else plain
    unevenness = math.sqrt(np.mean([_unevenness(*each) ** 2 for each in replays]))
    factor = math.exp(MARGIN * math.sqrt(min(1.0, miss) * unevenness))
    return min(*gains, 1 - middle * factor), max(*gains, 1 - middle / factor)


def _ratio(baseline_s: Floats, other_s: Floats) -> float:
    return float((other_s.sum() + TINY) / (baseline_s.sum() + TINY))


def _unevenness(baseline_s: Floats, other_s: Floats) -> float:
    """How far the policy's time is from a fixed share of the baseline's."""
    return miss_of(other_s, baseline_s * _ratio(baseline_s, other_s))


def _by_stretch(times_s: Floats) -> Floats:
    return np.array([stretch.sum() for stretch in np.array_split(times_s, STRETCHES)])
