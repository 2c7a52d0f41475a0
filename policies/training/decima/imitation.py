"""Fits the packing network to what searches found: its plans to their choices, and its guide to
which edits won and to how long jobs took."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from schedd.policies.decima.architecture import (
    EDIT_KINDS,
    GUIDE_SHAPES,
    KEY,
    PACKING_SHAPES,
    PACKING_SPREAD,
    RESERVES,
)
from schedd.policies.decima.weights import PACKING
from schedd.policies.spear.live.edits import Edit
from schedd.policies.spear.live.search import Search
from schedd.policies.training.decima.torch_network import Graph, GraphNetwork, Inputs
from schedd.sim.compiled import Floats32, Table

BATCH, PLAN_EPOCHS, GUIDE_EPOCHS = 256, 4, 30
PLAN_RATE, GUIDE_RATE = 2e-3, 1e-2
SHARPNESS = 10.0
"""A plan is this many times as likely, in logarithms, for each unit by which keys agree with it."""
MOST_GAIN, USUAL_GAIN = 0.05, 0.001
"""As fractions of a plan's cost. An edit's score is the logarithm of its gain over the second."""


class Lesson(NamedTuple):
    """Of one search, or of several end to end."""

    graph: Graph
    ready: Tensor
    """[ready]: rows of the graph's stages."""
    of_plan: Tensor
    won: Tensor
    """[ready, EDIT_KINDS]; NaN where the edit was not tried."""
    first_gains: Tensor
    """[tried], of those that `decima` can express."""
    changes: Tensor
    """[tried, ready, place or reservation]: how each differs from the first plan.

    Of several searches, it is a sparse [tried, all places and then all reservations].
    """
    log_stretches: Tensor
    """[job]; NaN for one that was not searched."""


def lesson_of(search: Search) -> Lesson:
    root, left, found = search.root, search.left, search.found

    def places_and_reservations(steps: Table) -> Floats32:
        places = np.empty(len(steps), np.int64)
        places[steps["stage"]] = np.arange(len(steps))
        places = places[root.edits.ready]
        return np.stack(
            [places.argsort().argsort(), steps["reserves"][places]], 1, dtype=np.float32
        )

    won = np.full((len(root.edits.ready), EDIT_KINDS), np.nan, np.float32)
    won.flat[[each.edit for each in search.tried]] = [each.won for each in search.tried]
    tried = [t for t in search.tried if t.first_gain and t.edit % EDIT_KINDS <= Edit.RESERVE]
    changes = np.array([places_and_reservations(each.steps) for each in tried], np.float32)
    changes = changes.reshape(-1, len(root.edits.ready), 2) - places_and_reservations(root.steps)
    log_stretches = np.full(len(found.of_jobs), np.nan, np.float32)
    whole = left.jobs["is_whole"]
    log_stretches[left.jobs["row"][whole]] = np.log(search.ends_s / search.floors_s)[whole]
    return Lesson(
        Graph.of(search.snapshot, found.of_jobs, found.of_stages),
        torch.from_numpy(left.stages["row"][root.edits.ready].astype(np.int64)),
        torch.from_numpy(root.edits.of_plan),
        torch.from_numpy(won),
        torch.tensor([each.first_gain for each in tried]),
        torch.from_numpy(changes),
        torch.from_numpy(log_stretches),
    )


def batches_of(lessons: Sequence[Lesson], random: np.random.Generator) -> list[Lesson]:
    order = random.permutation(len(lessons))
    parts = np.array_split(order, math.ceil(len(order) / BATCH)) if lessons else []
    return [_joined([lessons[index] for index in part]) for part in parts]


def _joined(lessons: Sequence[Lesson]) -> Lesson:
    first_stages = np.cumsum([0, *(len(each.graph.of_stages) for each in lessons)]).tolist()
    by_part = ([each.changes[..., part] for each in lessons] for part in (0, 1))
    changes = [torch.block_diag(*blocks) for blocks in by_part]  # type: ignore[no-untyped-call]
    return Lesson(
        Graph.joined([each.graph for each in lessons]),
        torch.cat([each.ready + first_stages[number] for number, each in enumerate(lessons)]),
        torch.cat([each.of_plan for each in lessons]),
        torch.cat([each.won for each in lessons]),
        torch.cat([each.first_gains for each in lessons]),
        torch.cat(changes, 1).to_sparse(),
        torch.cat([each.log_stretches for each in lessons]),
    )


def expected_gain(network: GraphNetwork, batch: Lesson) -> Tensor:
    """Were each edit made as often as the network favours it."""
    of_jobs, of_stages = network.outputs(network(batch.graph))
    keys = of_jobs[batch.graph.jobs, KEY] + PACKING_SPREAD * of_stages[:, KEY]
    wishes = torch.cat([keys[batch.ready], of_stages[batch.ready, RESERVES]])
    odds = SHARPNESS * torch.sparse.mm(batch.changes, wishes[:, None])[:, 0]
    gains = batch.first_gains.clamp(-MOST_GAIN, MOST_GAIN)
    gain: Tensor = (gains * odds.sigmoid()).mean() / USUAL_GAIN
    return gain


def edit_scores(network: GraphNetwork, inputs: Inputs, batch: Lesson) -> Tensor:
    of_stages, of_jobs = (
        inputs.of_stages[batch.ready],
        inputs.of_jobs[batch.graph.jobs[batch.ready]],
    )
    return network.block("edit_head", torch.cat([of_stages, of_jobs, batch.of_plan], 1))


def fit_plans(weights: Floats32, batches: Sequence[Lesson], frozen: Iterable[str] = ()) -> Floats32:
    network, order = GraphNetwork(PACKING, weights), PLAN_EPOCHS * [*range(len(batches))]
    names = [name for name in PACKING_SHAPES if name not in frozen]
    return _descend(network, names, lambda n: -expected_gain(network, batches[n]), order, PLAN_RATE)


def fit_guide(weights: Floats32, batches: Sequence[Lesson]) -> Floats32:
    """It changes no plan, since the rest of the network stays as it is."""
    network = GraphNetwork(PACKING, weights)
    with torch.no_grad():
        embedded: list[Inputs] = [network(batch.graph) for batch in batches]

    def loss(index: int) -> Tensor:
        batch, inputs = batches[index], embedded[index]
        was_tried, is_known = ~batch.won.isnan(), batch.log_stretches.isfinite()
        won = batch.won[was_tried].clamp(max=MOST_GAIN) / USUAL_GAIN
        of_edits = functional.poisson_nll_loss(edit_scores(network, inputs, batch)[was_tried], won)
        values = network.block("value_head", inputs.of_jobs[is_known])[:, 0]
        return of_edits + functional.mse_loss(values, batch.log_stretches[is_known])

    return _descend(network, GUIDE_SHAPES, loss, GUIDE_EPOCHS * [*range(len(batches))], GUIDE_RATE)


def _descend(
    network: GraphNetwork,
    names: Iterable[str],
    loss: Callable[[int], Tensor],
    order: Sequence[int],
    rate: float,
) -> Floats32:
    optimiser = torch.optim.AdamW([network.tensor(name) for name in names], rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(order))
    for index in order:
        optimiser.zero_grad()
        loss(index).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
    return network.weights()
