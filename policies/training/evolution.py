"""Reinforcement by evolution strategies (Salimans et al., 2017).

Each step nudges the weights in random directions, runs both signs of each nudge on the same
arrivals and the same draws, and moves towards those that gave the shorter mean JCT. Whole episodes
are the unit, so the policy that is trained is the deterministic one that is served.
"""

from collections.abc import Mapping

import numpy as np
import torch

from policies.builtin import builtin
from policies.decima.architecture import SHORTCUT
from policies.training.episodes import USUAL_BATCHES, Purpose, costs, episodes
from sim.compiled import TINY, Floats32

EPISODES_PER_STEP = 8
NUDGES_PER_EPISODE = 4
NUDGE_SIZE = 0.02
LEARNING_RATE = 0.002
SHORTCUT_BOOST = 4.0
"""The shortcut's few weights move this much further, or the noise of the rest would hide them."""
LATE_FROM_STEP, LATE_BATCHES = 600, 0.65
"""By then the network trails srpt only on batches, so it is given more of them."""
AVERAGED_STEPS = 50
"""The answer is a running mean of the weights, which is steadier than the last of them."""


class Evolution:
    def __init__(self, parameters: Floats32, seed: int) -> None:
        self._seed = seed
        self._parameters = torch.tensor(parameters, requires_grad=True)
        self._optimiser = torch.optim.Adam([self._parameters], LEARNING_RATE)
        self._reach = np.where(np.arange(len(parameters)) < SHORTCUT, 1, SHORTCUT_BOOST)
        self.steps = 0
        self.averaged = parameters.copy()

    def step(self) -> None:
        centre = self._parameters.detach().numpy()
        before = centre.copy()
        random = np.random.default_rng([self._seed, self.steps])
        first = self.steps * EPISODES_PER_STEP
        batches = USUAL_BATCHES if self.steps < LATE_FROM_STEP else LATE_BATCHES
        indices = range(first, first + EPISODES_PER_STEP)
        among = episodes(Purpose.REINFORCEMENT, self._seed, indices, batches)
        nudges = random.standard_normal((len(among) * NUDGES_PER_EPISODE, len(centre)))
        nudges *= self._reach

        outcomes = costs(
            (builtin("decima", centre + sign * NUDGE_SIZE * nudge), among[index % len(among)])
            for index, nudge in enumerate(nudges)
            for sign in (1, -1)
        )
        differences = (outcomes[0::2] - outcomes[1::2]).reshape(NUDGES_PER_EPISODE, -1)
        # Each episode is scaled by its own spread, so that a chaotic one cannot decide the step.
        spreads = np.abs(differences).mean(axis=0)
        differences /= spreads + 0.5 * spreads.mean() + TINY
        gradient = (differences.reshape(-1, 1) * nudges).mean(axis=0)

        self._parameters.grad = torch.tensor(gradient, dtype=torch.float32)
        self._optimiser.step()
        centre[:] = before + self._reach * (centre - before)
        self.steps += 1
        self.averaged += (centre - self.averaged) / np.float32(min(self.steps, AVERAGED_STEPS))

    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs to go on exactly where this left off."""
        moments = self._optimiser.state[self._parameters]
        return {f"adam.{name}": value.numpy() for name, value in moments.items()} | {
            "parameters": self._parameters.detach().numpy(),
            "averaged": self.averaged,
            "steps": np.array([self.steps]),
        }

    @classmethod
    def restore(cls, state: Mapping[str, np.ndarray], seed: int) -> "Evolution":
        evolution = cls(state["parameters"], seed)
        evolution.steps, evolution.averaged = int(state["steps"][0]), state["averaged"].copy()
        evolution._optimiser.state[evolution._parameters] = {
            name.removeprefix("adam."): torch.tensor(value)
            for name, value in state.items()
            if name.startswith("adam.")
        }
        return evolution
