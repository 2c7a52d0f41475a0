"""Mean and p95 wait at equal node-hours, on bursty jobs that are about as short as a boot.

Each policy has a frontier of waits against node-hours. reactive's is the best of a grid of targets
and cool-downs on the tuning seeds. The others' comes from varying the price of delay. On each
judged seed, waits are read off each frontier at the same node-hours.

Run it as `python -m benchmarks.capacity.frontier`.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.common import print_markdown
from policies.capacity.catalog import load_capacity_policy
from policies.capacity.elastic import ElasticTrace, Outcome, run
from policies.capacity.terms import Terms
from sim.b_model import short_jobs
from sim.compiled import Floats

JOBS = 5000
TUNING_SEEDS, JUDGED_SEEDS = range(100, 103), range(10, 20)
STUDENT_T = 2.262
BUDGETS = (1.3, 1.6, 2.0, 2.5, 3.0)
"""Node-hours, over those that the tasks use."""
TARGETS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.4, 1.7, 2.0, 3.0)
COOL_DOWNS_S = (0, 60, 120, 180, 300, 480, 720, 1200)
PRICES = (0.3, 1, 2, 4, 8, 16, 40, 100, 400)
"""Of delay, as multiples of the default."""

Setting = tuple[str, float]
"""A capacity policy's name, and one of PRICES."""


def outcome(trace: ElasticTrace, setting: Setting) -> Outcome:
    name, price = setting
    terms = Terms(delay_price=price * Terms().delay_price)
    return run(replace(trace, terms=terms), load_capacity_policy(name, terms))


def reactive_frontier(traces: Sequence[ElasticTrace]) -> list[Setting]:
    """The settings that cost least at some price of delay, fewest node-hours first."""
    grid = [(f"reactive:{target},{wait}", 1.0) for target, wait in product(TARGETS, COOL_DOWNS_S)]
    outcomes = [[outcome(trace, setting) for trace in traces] for setting in grid]
    hours, waits_s = np.mean(
        [[(each.node_hours, each.mean_wait_s) for each in row] for row in outcomes], axis=1
    ).T
    best = [(hours + price * waits_s).argmin() for price in np.geomspace(1e-2, 1e3, 500)]
    return [grid[index] for index in dict.fromkeys(best)]


def waits_at_budgets(trace: ElasticTrace, settings: Sequence[Setting]) -> Floats:
    """[mean or p95, budget], and NaN for a budget that the frontier does not reach."""
    points = []
    for setting in settings:
        each = outcome(trace, setting)
        points.append((each.node_hours / each.busy_node_hours, each.mean_wait_s, each.p95_wait_s))
        if points[-1][0] > max(BUDGETS):
            break
    spent, *waits_s = np.array(sorted(points)).T
    return np.expm1([np.interp(BUDGETS, spent, np.log1p(each), np.nan, np.nan) for each in waits_s])


def cells(ours: Floats, theirs: Floats | None = None) -> Iterator[str]:
    """Of [seed, mean or p95, budget]. A change comes with the 95% interval of paired seeds."""
    for budget, (mean_s, p95_s) in enumerate(ours.mean(axis=0).T):
        if np.isnan(mean_s):
            yield "not reached"
            continue
        cell = f"{mean_s:.1f} / {p95_s:.0f}"
        if theirs is not None:
            changes = (ours - theirs)[:, 0, budget] / theirs[:, 0, budget].mean()
            margin = STUDENT_T * changes.std(ddof=1) / np.sqrt(len(changes))
            cell += f", {changes.mean():+.0%} ±{100 * margin:.0f}"
        yield cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=["burst", "dqn"])
    parser.add_argument("--burst-index", type=float, default=0.7)
    given = parser.parse_args()
    tuning, judged = (
        [ElasticTrace.of(short_jobs(seed, given.burst_index, JOBS), Terms()) for seed in seeds]
        for seeds in (TUNING_SEEDS, JUDGED_SEEDS)
    )

    def judge(settings: Sequence[Setting]) -> Floats:
        return np.array([waits_at_budgets(trace, settings) for trace in judged])

    def rows() -> Iterator[tuple[str, ...]]:
        reactive = judge(reactive_frontier(tuning))
        yield "`reactive`", *cells(reactive)
        for name in given.policies:
            yield f"`{name}`", *cells(judge([(name, price) for price in PRICES]), reactive)

    print_markdown(["Node-hours over the floor", *(f"{budget}x" for budget in BUDGETS)], rows())


if __name__ == "__main__":
    main()
