"""From nothing to weights: imitate `srpt`, improve on it, and keep the best on held-out work."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from policies.builtin import builtin, load_builtin
from policies.decima.features import FEATURE_VERSION
from policies.decima.weights import save_weights
from policies.training.episodes import Purpose, episodes, mean_cost
from policies.training.evolution import Evolution
from policies.training.imitation import imitate
from sim.errors import InputError


@dataclass(frozen=True)
class Recipe:
    seed: int
    imitation_steps: int
    reinforcement_steps: int
    imitation_episodes: int = 200
    validation_episodes: int = 120
    steps_between_validations: int = 50


@dataclass(frozen=True)
class Validation:
    step: int
    jct_over_srpt: float
    """The geometric mean, over the held-out episodes, of mean JCT as a ratio to srpt's."""


Progress = Callable[[str, int, int], None]
"""Called with the phase, the steps done and the steps in all."""


def train(recipe: Recipe, out: Path, progress: Progress) -> list[Validation]:
    """Writes the best weights so far to `out`, and resumes from the checkpoint beside it."""
    torch.set_num_threads(1)  # The network is too small to gain, and sums stay reproducible.
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    held_out = episodes(Purpose.VALIDATION, recipe.seed, range(recipe.validation_episodes))
    srpt_cost = mean_cost(load_builtin("srpt"), held_out)

    def validate() -> None:
        cost = mean_cost(builtin("decima", evolution.averaged), held_out)
        validations.append(Validation(evolution.steps, math.exp(cost - srpt_cost)))
        if best_of(validations) is validations[-1]:
            best[:] = evolution.averaged
        _save_checkpoint(checkpoint, recipe, evolution.state() | {"best": best}, validations)

    if checkpoint.exists():
        state, validations = _load_checkpoint(checkpoint, recipe)
        evolution, best = Evolution.restore(state, recipe.seed), state["best"].copy()
    else:
        best, validations = _imitate_srpt(recipe, progress), []
        evolution = Evolution(best, recipe.seed)
        validate()

    while True:
        save_weights(out, best, asdict(recipe) | {"kept": asdict(best_of(validations))})
        if evolution.steps >= recipe.reinforcement_steps:
            return validations
        left = recipe.reinforcement_steps - evolution.steps
        for _ in range(min(left, recipe.steps_between_validations)):
            evolution.step()
            progress("reinforcement", evolution.steps, recipe.reinforcement_steps)
        validate()


def best_of(validations: list[Validation]) -> Validation:
    return min(validations, key=lambda validation: validation.jct_over_srpt)


def _imitate_srpt(recipe: Recipe, progress: Progress) -> np.ndarray:
    among = episodes(Purpose.IMITATION, recipe.seed, range(recipe.imitation_episodes))
    steps = recipe.imitation_steps
    return imitate(
        load_builtin("srpt"),
        among,
        steps,
        recipe.seed,
        lambda done: progress("imitation", done, steps),
    )


def _identity(recipe: Recipe) -> str:
    """A run may be resumed with more steps, but with nothing else changed."""
    return json.dumps([FEATURE_VERSION, asdict(replace(recipe, reinforcement_steps=0))])


def _save_checkpoint(
    path: Path, recipe: Recipe, state: dict[str, np.ndarray], validations: list[Validation]
) -> None:
    history = json.dumps([asdict(validation) for validation in validations])
    partial = path.with_name(f"{path.name}.partial")
    save_file(state, partial, {"recipe": _identity(recipe), "validations": history})
    partial.replace(path)


def _load_checkpoint(path: Path, recipe: Recipe) -> tuple[dict[str, np.ndarray], list[Validation]]:
    try:
        with safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]
            metadata = file.metadata() or {}
            state = {name: file.get_tensor(name) for name in list(file.keys())}
    except SafetensorError as error:
        raise InputError(f"{path}: not a checkpoint ({error}); remove it to start again") from None
    if metadata.get("recipe") != _identity(recipe):
        raise InputError(f"{path}: it is from a run with other settings; remove it to start again")
    return state, [Validation(**fields) for fields in json.loads(metadata["validations"])]
