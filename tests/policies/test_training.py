from dataclasses import replace

import numpy as np
import pytest

from policies.builtin import builtin, load_builtin
from policies.decima.architecture import SHAPES
from policies.decima.weights import load_weights
from policies.training.episodes import Purpose, episodes, mean_cost
from sim.errors import InputError

pytestmark = pytest.mark.slow

BLANK = np.zeros(sum(np.prod(shape) for shape in SHAPES.values()), np.float32)


def test_imitation_comes_close_to_the_teacher():
    from policies.training.imitation import imitate

    srpt, held_out = load_builtin("srpt"), episodes(Purpose.VALIDATION, 1, range(12))

    parameters = imitate(srpt, episodes(Purpose.IMITATION, 1, range(16)), 150, 1, lambda _: None)

    taught, untaught = (
        mean_cost(builtin("decima", each), held_out) - mean_cost(srpt, held_out)
        for each in (parameters, BLANK)
    )
    assert taught < untaught / 4


def test_reinforcement_improves_on_a_network_that_knows_nothing():
    from policies.training.evolution import Evolution

    evolution, held_out = Evolution(BLANK, seed=1), episodes(Purpose.VALIDATION, 1, range(12))

    for _ in range(3):
        evolution.step()

    trained_cost = mean_cost(builtin("decima", evolution.averaged), held_out)
    assert trained_cost < mean_cost(builtin("decima", BLANK), held_out) - 0.2


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path):
    from policies.training.recipe import Recipe, train

    recipe = Recipe(
        1, 20, 2, imitation_episodes=2, validation_episodes=2, steps_between_validations=1
    )
    unbroken, resumed = tmp_path / "unbroken", tmp_path / "resumed"

    def quiet(*_):
        pass

    validations = train(recipe, unbroken, quiet)
    train(replace(recipe, reinforcement_steps=1), resumed, quiet)

    assert train(recipe, resumed, quiet) == validations
    assert (load_weights(resumed) == load_weights(unbroken)).all()
    with pytest.raises(InputError, match="other settings"):
        train(replace(recipe, seed=2), resumed, quiet)
