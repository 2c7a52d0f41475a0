"""Trains the packing network by expert iteration (Anthony, Tian and Barber, 2017).

In each round `spear` searches under the network's guidance, the network learns from what it found,
and evolution strategies then correct for the arrivals that no rollout sees.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from schedd.policies.builtin import Builtin, load_builtin
from schedd.policies.decima.weights import PACKING, SHIPPED_PACKING, with_packing
from schedd.policies.spear.live.search import SearchConfig
from schedd.policies.spear.live.task import SearchTask
from schedd.policies.spear.policy import Spear, search_at_once
from schedd.policies.training.checkpoint import Checkpoint
from schedd.policies.training.decima import imitation
from schedd.policies.training.decima.episodes import CLUSTERS, Generated, Purpose
from schedd.policies.training.decima.initial_weights import packing_reach, packing_textbook
from schedd.policies.training.decima.rollouts import (
    Objective,
    Trial,
    as_policy,
    costs_of,
    on_all_cores,
    side_by_side,
)
from schedd.policies.training.evolution import Evolution
from schedd.policies.training.loop import Output, TrainBudget, TrainingLoop
from schedd.sim.compiled import Floats, Floats32

ROUNDS, VALIDATION_RUNS = 4, 2 * CLUSTERS
TAIL_WEIGHT = 0.1
"""Of p95 in the cost, beside the mean."""
EXPLORING = SearchConfig(caution=1.0, horizon_jobs=sys.maxsize, least_score=-math.inf, noise=1.5)
"""Rollouts run to the end, for the values, and unlikely edits get their turn."""
EMBEDDING_BLOCKS = ("lift", "send", "receive")


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    searched_episodes: int = 50
    evolution_steps: int = 250
    """In each round."""
    embeds: bool = True
    """If not, stages embed as zeros."""


class ExpertIteration:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._shipped = recipe, load_builtin("decima").parameters
        self._source = Generated(Purpose.TRAINING, recipe.seed, mixed=True)
        start, kept = packing_textbook(recipe.seed), np.ones(PACKING.size, np.float32)
        self._frozen = [
            n for n in PACKING.shapes if n.startswith(EMBEDDING_BLOCKS) and not recipe.embeds
        ]
        for name in self._frozen:
            PACKING.split(start)[name][:] = PACKING.split(kept)[name][:] = 0
        self._reach = kept * packing_reach()
        self.state = {"weights": start}

    def step(self, done: int) -> None:
        weights, batches = self.weights(), self.search(done)
        if batches:
            weights = imitation.fit_plans(weights, batches, self._frozen)
        weights = self._evolve(weights, done)
        self.state["weights"][:] = imitation.fit_guide(weights, batches) if batches else weights

    def weights(self) -> Floats32:
        return self.state["weights"].copy()

    def policy(self, weights: Floats32) -> Builtin:
        return as_policy(with_packing(self._shipped, weights))

    def search(self, done: int) -> Sequence[imitation.Lesson]:
        lessons, count = [], self._recipe.searched_episodes

        def search_and_note(task: SearchTask) -> None:
            search_at_once(task)
            if task.search and task.search.tried:
                lessons.append(imitation.lesson_of(task.search))

        spear = Spear("spear", self.policy(self.weights()), EXPLORING, start=search_and_note)
        for episode in range(done * count, (done + 1) * count):
            costs_of(self._source, Trial(episode, [spear]))
        return imitation.batches_of(lessons, np.random.default_rng([self._recipe.seed, done]))

    def _evolve(self, weights: Floats32, done: int) -> Floats32:
        def costs(first: int, pairs: Floats32) -> Floats:
            trials = [Trial(n, list(map(self.policy, pair))) for n, pair in enumerate(pairs, first)]
            return _cost(on_all_cores(self._source, trials))

        steps = self._recipe.evolution_steps
        evolution = Evolution(costs, weights, self._reach, self._recipe.seed)
        for step in range(done * steps, (done + 1) * steps):
            evolution.step(step)
        return evolution.weights()


def _cost(found: Floats) -> Floats:
    return found[..., Objective.JCT] + TAIL_WEIGHT * found[..., Objective.TAIL]


def train(recipe: Recipe, rounds: int, out: Path) -> Checkpoint:
    """It resumes from the last whole round."""
    torch.set_num_threads(1)  # Or sums would depend on the number of cores.
    learner, validation = ExpertIteration(recipe), Generated(Purpose.VALIDATION, recipe.seed, True)

    def cost(policy: Builtin) -> float:
        return float(
            _cost(on_all_cores(validation, side_by_side(range(VALIDATION_RUNS), policy))).mean()
        )

    def show(run: Checkpoint) -> None:
        about = f"{run.validations[-1].cost - 1:+.1%} against srpt after {run.spent_s:.0f} s"
        print(f"round {run.steps}: {about}", file=sys.stderr)

    srpt_cost = cost(load_builtin("srpt"))
    loop = TrainingLoop(learner, Output(out, PACKING, asdict(recipe), (PACKING.feature_version,)))
    return loop.run(
        TrainBudget(rounds), lambda w: math.exp(cost(learner.policy(w)) - srpt_cost), bool, show
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=SHIPPED_PACKING)
    train(Recipe(), ROUNDS, parser.parse_args().out)
