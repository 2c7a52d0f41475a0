"""Trains `decima` by evolution strategies, from the start or from the shipped weights."""

import contextlib
import importlib.util
import math
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from schedd.policies.builtin import Builtin, load_builtin
from schedd.policies.decima.architecture import PACKING_START
from schedd.policies.decima.weights import BOTH, WEIGHTS
from schedd.policies.training.checkpoint import Checkpoint, weights_in
from schedd.policies.training.decima import tune_rules
from schedd.policies.training.decima.datasets import Splits, generated
from schedd.policies.training.decima.evaluate import evaluate
from schedd.policies.training.decima.initial_weights import packing_reach, textbook
from schedd.policies.training.decima.rollouts import (
    Objective,
    Rollouts,
    Trial,
    as_policy,
    on_all_cores,
    side_by_side,
)
from schedd.policies.training.evaluation import Evaluation
from schedd.policies.training.evolution import Evolution
from schedd.policies.training.loop import OnStep, Output, TrainBudget, TrainingLoop, Watch
from schedd.policies.weights import digest_of
from schedd.sim.compiled import Floats, Floats32
from schedd.sim.errors import InputError

SHIPPED_STEPS = 700
STEPS_BETWEEN_VALIDATIONS = 100


@dataclass(frozen=True)
class TrainConfig:
    splits: Splits
    start: Floats32
    objective: Objective = Objective.JCT
    seed: int = 0
    reach: Floats = field(default_factory=lambda: np.ones(WEIGHTS.size))
    """Zero for each weight of the first network that is to stay as it starts."""

    @classmethod
    def of(cls, splits: Splits | None, objective: Objective, seed: int) -> "TrainConfig":
        """It fine-tunes on the splits. With none, it starts afresh, on generated work."""
        if splits:
            return cls(splits, load_builtin("decima").parameters, objective, seed)
        return cls(generated(seed), textbook(seed), objective, seed)

    @property
    def recipe(self) -> dict[str, object]:
        """Checkpoints hold it, so its keys cannot change."""
        return {
            "course": self.splits.name,
            "start": digest_of(self.start[:PACKING_START]),
            "objective": self.objective.name.lower(),
            "seed": self.seed,
        }


def train(
    config: TrainConfig,
    budget: TrainBudget,
    out: Path,
    rollouts: Rollouts = on_all_cores,
    on_step: OnStep = lambda _: None,
) -> Checkpoint:
    """Of weights with two networks, it trains the one that plans for this data."""
    splits, start = config.splits, config.start
    form = BOTH if len(start) > PACKING_START else WEIGHTS
    output = Output(out, form, config.recipe, (WEIGHTS.feature_version,))
    part, reach = slice(PACKING_START), config.reach
    # An unfinished run of the first network carries on, whatever the data.
    if form is BOTH and _has_mixed_sizes(splits) and weights_in(output.checkpoint) != WEIGHTS.size:
        part, reach = slice(PACKING_START, None), packing_reach()
        output = output._replace(versions=(BOTH.feature_version, digest_of(start)))

    def whole(weights: Floats32) -> Floats32:
        parameters = start.copy()
        parameters[part] = weights
        return parameters

    def training_costs(first: int, pairs: Floats32) -> Floats:
        policies = ([as_policy(whole(each)) for each in pair] for pair in pairs)
        trials = [Trial(episode, pair) for episode, pair in enumerate(policies, first)]
        return rollouts(splits.training, trials)[..., config.objective]

    def validation_cost(policy: Builtin) -> float:
        costs = rollouts(splits.validation, side_by_side(range(splits.validation_runs), policy))
        return float(costs[..., config.objective].mean())

    learner = Evolution(training_costs, start[part], reach, config.seed)
    loop = TrainingLoop(learner, output._replace(whole=whole))
    srpt_cost = validation_cost(load_builtin("srpt"))
    run = loop.run(
        budget,
        lambda weights: math.exp(validation_cost(as_policy(whole(weights))) - srpt_cost),
        lambda step: step % STEPS_BETWEEN_VALIDATIONS == 0,
        on_step,
    )
    return replace(run, best=whole(run.best))


def _has_mixed_sizes(splits: Splits) -> bool:
    packed = splits.training(0).packed
    if packed.slotted or packed.dags["told_widening"].any():
        return False
    claims = packed.demands * packed.stages["gang"].clip(min=1)[:, None]
    return bool((claims != claims[0]).any())


def train_and_evaluate(
    config: TrainConfig,
    budget: TrainBudget | None,
    out: Path,
    ray_address: str | None,
    watch: Watch,
) -> tuple[Checkpoint, Evaluation]:
    budget = budget or TrainBudget(SHIPPED_STEPS)
    with _rollouts(ray_address) as rollouts:
        with watch(budget, out, "srpt") as on_step:
            run = train(config, budget, out, rollouts, on_step)
        # A short run must not end in a long wait: srpt gets about as many rollouts as it had.
        tuning_runs = min(tune_rules.RUNS, max(1, run.steps))
        return run, evaluate(run.best, config.splits, config.objective, rollouts, tuning_runs)


def _rollouts(ray_address: str | None) -> contextlib.AbstractContextManager[Rollouts]:
    if ray_address is None:
        return contextlib.nullcontext(on_all_cores)
    if not importlib.util.find_spec("ray"):
        raise InputError('--ray-address needs Ray: in a clone of schedd, run pip install ".[ray]"')
    from schedd.policies.training.decima.ray_rollouts import on_ray

    return on_ray(ray_address)
