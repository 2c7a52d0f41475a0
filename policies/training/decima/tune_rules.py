"""Fits a rule's constants to episodes, so that a baseline is tuned on what a model learned from."""

import functools
import math
from collections.abc import Sequence

from schedd.policies.builtin import tuned_rule
from schedd.policies.rules import srpt
from schedd.policies.training.decima.episodes import Source
from schedd.policies.training.decima.rollouts import Objective, Rollouts, on_all_cores, side_by_side

RUNS = 200
HALVINGS = 2


def _srpt_constants(point: Sequence[float]) -> dict[str, float]:
    """The search moves the width of one typical job, so that the exponents pivot about it."""
    log_width, width_exponent, crowd_exponent, *others = point
    slots, jobs, width_cost = 50, 6, 0.02
    scale = math.exp(log_width) / (slots / jobs**crowd_exponent / width_cost) ** width_exponent
    values = (round(scale, 4), width_exponent, crowd_exponent, *others)
    return dict(zip(srpt.CONSTANTS, values, strict=True))


def _weighted_fair_constants(point: Sequence[float]) -> dict[str, float]:
    return {"exponent": point[0]}


# For each rule: its constants at a point, where the search starts, and its first steps.
SEARCHES = {
    "srpt": (_srpt_constants, (2.7, 0.5, 1.0, 0.3, 0.25), (0.2, 0.1, 0.3, 0.25, 0.25)),
    "weighted-fair": (_weighted_fair_constants, (0.0,), (0.25,)),
}


def tune(
    rule: str,
    source: Source,
    objective: Objective = Objective.JCT,
    rollouts: Rollouts = on_all_cores,
    runs: int = RUNS,
) -> dict[str, float]:
    """Compass search: step along each constant while that helps, then halve the steps."""
    constants_at, best, steps = SEARCHES[rule]

    @functools.cache
    def cost(point: tuple[float, ...]) -> float:
        trials = side_by_side(range(runs), tuned_rule(rule, constants_at(point)))
        return float(rollouts(source, trials)[..., objective].mean())

    for halving in range(HALVINGS):
        for axis, step in enumerate(steps):
            for direction in (1, -1):
                while True:
                    moved = round(best[axis] + direction * step / 2**halving, 4)
                    candidate = (*best[:axis], moved, *best[axis + 1 :])
                    if cost(candidate) >= cost(best):
                        break
                    best = candidate
    return constants_at(best)
