import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from safetensors import safe_open

from schedd.policies.builtin import load_builtin, tuned_rule
from schedd.policies.decima.architecture import PLAN_FEATURES
from schedd.policies.decima.features import features
from schedd.policies.decima.network import forward, packing_forward
from schedd.policies.decima.weights import PACKING, SHIPPED_PACKING, WEIGHTS, with_packing
from schedd.policies.rules.srpt import NO_PACKING
from schedd.policies.spear.live.guide import Guide
from schedd.policies.training.decima import expert_iteration, imitation
from schedd.policies.training.decima.episodes import Generated, Purpose
from schedd.policies.training.decima.expert_iteration import ROUNDS, ExpertIteration, Recipe
from schedd.policies.training.decima.rollouts import Objective, on_all_cores, side_by_side
from schedd.policies.training.decima.torch_network import Graph, GraphNetwork
from schedd.sim.generators.queries import GeneratorConfig
from tests.policies.test_decima import snapshots_of_a_run

BRIEF = Recipe(searched_episodes=1, evolution_steps=1)


@pytest.fixture(scope="module")
def snapshots():
    return snapshots_of_a_run(GeneratorConfig(12, load=2, kind="workflows", several_resources=True))


def random_weights(form):
    return np.random.default_rng(0).normal(0, 0.4, form.size).astype(np.float32)


def test_the_torch_module_equals_the_compiled_packing_network_and_its_guide(snapshots):
    weights = random_weights(PACKING)
    network, guide = (
        GraphNetwork(PACKING, weights),
        Guide(with_packing(random_weights(WEIGHTS), weights)),
    )
    passes = [packing_forward(snapshot, weights, np.True_) for snapshot in snapshots]
    graph = Graph.joined(
        [Graph.of(s, p.of_jobs, p.of_stages) for s, p in zip(snapshots, passes, strict=True)]
    )

    with torch.no_grad():
        inputs = network(graph)
        of_jobs, of_stages = network.outputs(inputs)
        of_plan = torch.ones(len(graph.jobs), PLAN_FEATURES)
        scores = network.block(
            "edit_head", torch.cat([inputs.of_stages, inputs.of_jobs[graph.jobs], of_plan], 1)
        )

    left = np.concatenate([s.stages["finished"] < s.stages["tasks"] for s in snapshots])
    served = [
        guide.edit_scores(
            p, np.arange(len(s.stages)), s.stages["job"], np.ones((len(s.stages), PLAN_FEATURES))
        )
        for s, p in zip(snapshots, passes, strict=True)
    ]
    assert graph.depth > 3
    assert np.allclose(of_jobs, np.concatenate([p.job_outputs for p in passes]), atol=1e-3)
    assert np.allclose(
        of_stages[left], np.concatenate([p.stage_outputs for p in passes])[left], atol=1e-3
    )
    assert np.allclose(scores[left], np.concatenate(served)[left], atol=1e-3)


def test_the_torch_module_equals_the_compiled_first_network(snapshots):
    weights = random_weights(WEIGHTS)
    network = GraphNetwork(WEIGHTS, weights)

    for snapshot in snapshots:
        of_jobs, _ = network.outputs(network(Graph.of(snapshot, *features(snapshot))))
        assert np.allclose(of_jobs.detach(), forward(snapshot, weights)[0], atol=1e-3)
    assert (network.weights() == weights).all()


def test_the_network_comes_to_favour_the_edits_that_gained(monkeypatch):
    monkeypatch.setattr(imitation, "PLAN_EPOCHS", 20)
    learner = ExpertIteration(BRIEF)
    (batch,) = batches = learner.search(0)[:1]

    def expected_gain(weights):
        network = GraphNetwork(PACKING, weights)
        return float(imitation.expected_gain(network, batch).detach())

    def guessed(weights):
        network = GraphNetwork(PACKING, weights)
        scores = imitation.edit_scores(network, network(batch.graph), batch).detach()
        return float(scores[batch.won > 0].mean() - scores[batch.won == 0].mean())

    start = learner.weights()
    assert expected_gain(imitation.fit_plans(start, batches)) > expected_gain(start)
    assert guessed(imitation.fit_guide(start, batches)) > guessed(start) + 0.2


def test_a_run_resumes_and_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(expert_iteration, "VALIDATION_RUNS", 4)
    monkeypatch.setattr(imitation, "GUIDE_EPOCHS", 2)

    unbroken = expert_iteration.train(BRIEF, 2, tmp_path / "unbroken")
    first = expert_iteration.train(BRIEF, 1, tmp_path / "resumed").state["weights"].copy()
    resumed = expert_iteration.train(BRIEF, 2, tmp_path / "resumed")

    assert (resumed.state["weights"] == unbroken.state["weights"]).all()
    assert (resumed.state["weights"] != first).any()


def test_the_shipped_weights_are_from_the_default_recipe():
    with safe_open(SHIPPED_PACKING, "numpy") as file:
        recorded = json.loads(file.metadata()["recipe"])

    assert recorded.items() >= (asdict(Recipe()) | {"steps": ROUNDS}).items()


def test_packing_pays_on_clusters_that_training_never_saw():
    policies = tuned_rule("srpt", NO_PACKING), load_builtin("srpt"), load_builtin("decima")
    unseen = Generated(Purpose.EVALUATION, seed=1, mixed=True)

    plain, *others = on_all_cores(unseen, side_by_side(range(40), *policies))[
        ..., Objective.JCT
    ].mean(0)

    assert max(others) < plain - 0.03
