"""Tunes the rules' constants on generated workloads and writes policies/rules/constants.json.

Run it as `python -m scripts.tune_rules`. It is seeded, and takes about three CPU-minutes.
"""

import functools
import json
import math
import sys
from collections.abc import Sequence

from policies.builtin import TUNED_CONSTANTS, tuned_rule
from policies.rules import srpt
from policies.training.episodes import Episode, Purpose, episodes, mean_cost

EPISODES = 100
HALVINGS = 2


def srpt_constants(point: Sequence[float]) -> dict[str, float]:
    """The search moves the width of one typical job, so that the exponents pivot about it."""
    log_width, width_exponent, crowd_exponent, stickiness = point
    slots, jobs, width_cost = 50, 6, 0.02
    scale = math.exp(log_width) / (slots / jobs**crowd_exponent / width_cost) ** width_exponent
    values = (round(scale, 4), width_exponent, crowd_exponent, stickiness)
    return dict(zip(srpt.CONSTANTS, values, strict=True))


def weighted_fair_constants(point: Sequence[float]) -> dict[str, float]:
    return {"exponent": point[0]}


# For each rule: its constants at a point, where the search starts, and its first steps.
SEARCHES = {
    "srpt": (srpt_constants, (2.7, 0.5, 1.0, 0.3), (0.2, 0.1, 0.3, 0.25)),
    "weighted-fair": (weighted_fair_constants, (0.0,), (0.25,)),
}


def tune(rule: str, among: Sequence[Episode]) -> dict[str, float]:
    """Compass search: step along each constant while that helps, then halve the steps."""
    constants_at, best, steps = SEARCHES[rule]

    @functools.cache
    def cost(point: tuple[float, ...]) -> float:
        value = mean_cost(tuned_rule(rule, constants_at(point)), among)
        print(rule, constants_at(point), f"{value:.4f}", file=sys.stderr)
        return value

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


def main() -> None:
    among = episodes(Purpose.TUNING, 0, range(EPISODES))
    tuned = {rule: tune(rule, among) for rule in SEARCHES}
    TUNED_CONSTANTS.write_text(json.dumps(tuned, indent=2) + "\n")


if __name__ == "__main__":
    main()
