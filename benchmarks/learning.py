"""How `decima` learns: on two cores against one, and with parts of the recipe removed.

Runs are bounded by steps and keep their checkpoints in FOLDER, so they repeat and resume.
"""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import print_markdown
from schedd.policies.builtin import load_builtin, tuned_rule
from schedd.policies.decima.architecture import BORROW, GROW, KEEP
from schedd.policies.decima.weights import WEIGHTS, with_packing
from schedd.policies.training.decima import datasets, expert_iteration, initial_weights
from schedd.policies.training.decima.episodes import CLUSTERS, Generated, Purpose, Source
from schedd.policies.training.decima.rollouts import (
    Objective,
    Rollouts,
    Trial,
    as_policy,
    on_all_cores,
    side_by_side,
)
from schedd.policies.training.decima.train import TrainConfig, train
from schedd.policies.training.decima.tune_rules import tune
from schedd.policies.training.evaluation import Change
from schedd.policies.training.loop import TrainBudget
from schedd.sim.compiled import Floats

NO_LIMIT = 20.0
"""As the log of a share."""

Variants = dict[str, tuple[TrainConfig, Rollouts]]


def without_embedding(config: TrainConfig) -> TrainConfig:
    """Stages embed as zeros, so the heads see only the features of their own job and stage."""
    weights, reach = config.start.copy(), config.reach.copy()
    for vector in (weights, reach):
        for name, tensor in WEIGHTS.split(vector).items():
            if name.startswith(("lift", "send", "receive")):
                tensor[:] = 0
    return replace(config, start=weights, reach=reach)


def without_limits(config: TrainConfig) -> TrainConfig:
    weights = config.start.copy()
    WEIGHTS.split(weights)["job_head.output_bias"][[GROW, KEEP, BORROW]] = NO_LIMIT
    return replace(config, start=weights)


def unpaired(source: Source, trials: Sequence[Trial]) -> Floats:
    """The second sign of each nudge meets other arrivals and draws, on the same cluster."""
    apart = [
        Trial(episode + side * 10**6 * CLUSTERS, [policy])
        for episode, policies in trials
        for side, policy in enumerate(policies)
    ]
    return on_all_cores(source, apart).reshape(len(trials), -1, len(Objective))


def ablations(whole: TrainConfig) -> Variants:
    return {
        "No graph embedding": (without_embedding(whole), on_all_cores),
        "No limits": (without_limits(whole), on_all_cores),
        "No paired arrivals": (whole, unpaired),
    }


def from_scratch(whole: TrainConfig) -> Variants:
    return {"From blank weights": (replace(whole, start=initial_weights.blank(0)), on_all_cores)}


def compare(variants_of: Callable[[TrainConfig], Variants], folder: Path, steps: int) -> None:
    splits = datasets.generated(0)
    whole = TrainConfig(splits, initial_weights.textbook(0))
    variants = {"The whole recipe": (whole, on_all_cores)} | variants_of(whole)
    policies = [tuned_rule("srpt", tune("srpt", splits.training))]
    passed = []
    for name, (config, rollouts) in variants.items():
        run = train(config, TrainBudget(steps), folder / name.lower().replace(" ", "-"), rollouts)
        policies.append(as_policy(run.best))
        passed.append(next((step for step, ratio in run.validations if ratio < 1), "never"))

    trials = side_by_side(range(2 * splits.held_out_runs), *policies)
    srpt, *others = on_all_cores(splits.held_out, trials)[..., Objective.JCT].T
    rows = [
        [name, Change.of(costs - srpt), Change.of(costs - others[0]), step]
        for name, costs, step in zip(variants, others, passed, strict=True)
    ]
    headings = ["Against srpt", "Against the whole recipe", "Validates under srpt by step"]
    print_markdown([f"Mean JCT after {steps:,} steps", *headings], rows)


def packing(folder: Path) -> None:
    """The packing network's recipe with no search, and with no embedding either."""
    shipped = load_builtin("decima")
    policies = {"The shipped recipe": shipped}
    for name, embeds in ("No search", True), ("No search and no embedding", False):
        recipe = expert_iteration.Recipe(searched_episodes=0, embeds=embeds)
        out = folder / name.lower().replace(" ", "-")
        best = expert_iteration.train(recipe, expert_iteration.ROUNDS, out).best
        policies[name] = as_policy(with_packing(shipped.parameters, best))

    trials = side_by_side(range(4 * CLUSTERS), load_builtin("srpt"), *policies.values())
    unseen = Generated(Purpose.EVALUATION, 0, mixed=True)
    srpt, *others = on_all_cores(unseen, trials)[..., Objective.JCT].T
    rows = [
        [name, Change.of(costs - srpt), Change.of(costs - before)]
        for name, costs, before in zip(policies, others, [others[0], *others], strict=False)
    ]
    print_markdown(["Mean JCT", "Against `srpt`", "Against the row above"], rows)


def scaling() -> None:
    source, decima = datasets.generated(0).training, load_builtin("decima")
    steps = [side_by_side(range(first, first + 32), decima, decima) for first in range(0, 384, 32)]
    cores, rates = sorted(os.sched_getaffinity(0)), {1: [], 2: []}
    for count in [2, *[1, 2] * 3]:  # The first pass generates the clusters.
        os.sched_setaffinity(0, cores[:count])
        started_s = time.perf_counter()
        rollouts = sum(on_all_cores(source, trials)[..., 0].size for trials in steps)
        rates[count].append(rollouts / (time.perf_counter() - started_s))
    one, two = (np.median(each[-3:]) for each in rates.values())
    rows = [[1, f"{one:.0f}", ""], [2, f"{two:.0f}", f"{two / one:.2f}"]]
    print_markdown(["Cores", "Rollouts a second", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tables = parser.add_subparsers(dest="table", required=True)
    tables.add_parser("scaling")
    tables.add_parser("packing").add_argument("folder", type=Path)
    for name, variants_of, steps in (
        ("ablations", ablations, 1000),
        ("scratch", from_scratch, 100),
    ):
        table = tables.add_parser(name)
        table.add_argument("folder", type=Path)
        table.add_argument("--steps", type=int, default=steps)
        table.set_defaults(variants_of=variants_of)
    arguments = parser.parse_args()
    if arguments.table == "scaling":
        scaling()
        return
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.table == "packing":
        packing(arguments.folder)
    else:
        compare(arguments.variants_of, arguments.folder, arguments.steps)


if __name__ == "__main__":
    main()
