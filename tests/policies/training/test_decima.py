import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load, save

from schedd.policies.builtin import load_builtin, tuned_rule
from schedd.policies.decima.weights import PACKING, SHIPPED, WEIGHTS
from schedd.policies.simulation import simulate
from schedd.policies.training.decima import datasets, initial_weights
from schedd.policies.training.decima.episodes import Generated, Purpose
from schedd.policies.training.decima.rollouts import (
    Objective,
    Trial,
    as_policy,
    on_all_cores,
    side_by_side,
)
from schedd.policies.training.decima.train import SHIPPED_STEPS, TrainConfig, train
from schedd.policies.training.decima.tune_rules import tune
from schedd.policies.training.loop import TrainBudget
from schedd.sim.cluster import Cluster
from schedd.sim.engine import Knowledge, pack
from schedd.sim.errors import InputError
from schedd.sim.workload import Dag, Job, Stage, Workload


def packed_of(slots=10):
    """Jobs of one stage, which run in far less time than generated ones."""
    random = np.random.default_rng(0)
    stages = [Stage("0", duration_s, tasks=8, spread=0.3) for duration_s in (1, 2, 5, 20)]
    dags = [Dag((stage,), widening=0.2) for stage in stages]
    jobs = [Job(str(i), 8.0 * i, dags[random.integers(4)], fingerprint=str(i)) for i in range(100)]
    return pack(Workload("small", jobs), Cluster.of_slots(slots))


@pytest.fixture(scope="module")
def splits():
    return replace(datasets.of_jobs(packed_of(), Knowledge.EXACT, 0), validation_runs=10)


def mean_cost(source, policy, runs=20, objective=Objective.JCT):
    return on_all_cores(source, side_by_side(range(runs), policy))[..., objective].mean()


def test_the_shipped_weights_are_from_the_default_recipe():
    with safe_open(SHIPPED, "numpy") as file:
        recorded = json.loads(file.metadata()["recipe"])

    default = TrainConfig.of(None, Objective.JCT, 0).recipe
    assert recorded.items() >= (default | {"steps": SHIPPED_STEPS}).items()


def test_the_shipped_weights_beat_srpt_on_clusters_that_they_never_saw():
    unseen = Generated(Purpose.EVALUATION, seed=1)

    decima, srpt = (mean_cost(unseen, load_builtin(name), 30) for name in ("decima", "srpt"))

    assert decima < srpt - 0.03


def test_costs_are_the_logs_of_the_figures_that_simulate_reports(splits):
    srpt, (packed, _, seed, _) = load_builtin("srpt"), splits.training(3)

    costs = on_all_cores(splits.training, [Trial(3, [srpt])])

    summary = simulate(packed, srpt, seed=seed).summary()
    figures = [summary[key] for key in ("mean_jct_s", "mean_bounded_slowdown", "p95_jct_s")]
    assert np.exp(costs[0, 0]) == pytest.approx(figures)


@pytest.mark.parametrize("objective", [Objective.JCT, Objective.TAIL])
def test_training_improves_on_a_network_that_knows_nothing(splits, tmp_path, objective):
    run = train(
        TrainConfig(splits, initial_weights.blank(0), objective),
        TrainBudget(steps=6),
        tmp_path / "out",
    )

    before, after = (
        mean_cost(splits.held_out, as_policy(weights), objective=objective)
        for weights in (initial_weights.blank(0), WEIGHTS.load(tmp_path / "out"))
    )
    assert run.kept.step == 6
    assert after < before - 0.03


def test_fine_tuning_moves_only_the_network_that_plans_for_the_data(splits, tmp_path):
    mixed = replace(splits, training=Generated(Purpose.TRAINING, 0, mixed=True))
    shipped = load_builtin("decima").parameters

    def moved(splits, name):
        run = train(TrainConfig.of(splits, Objective.JCT, 0), TrainBudget(1), tmp_path / name)
        assert (load_builtin(f"decima:{tmp_path / name}").parameters == run.best).all()
        assert len(run.best) == len(shipped)
        return len(run.state["centre"])

    assert (moved(splits, "slots"), moved(mixed, "pods")) == (WEIGHTS.size, PACKING.size)
    # As a release with only the first network would have left it.
    train(TrainConfig(mixed, WEIGHTS.load(SHIPPED)), TrainBudget(0), tmp_path / "begun")
    assert moved(mixed, "begun") == WEIGHTS.size


def test_a_run_that_is_cut_off_resumes_and_ends_where_an_unbroken_one_does(splits, tmp_path):
    chosen, budget = TrainConfig(splits, initial_weights.blank(0)), TrainBudget(steps=3)

    def die(run):
        raise KeyboardInterrupt

    unbroken = train(chosen, budget, tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train(chosen, budget, tmp_path / "resumed", on_step=die)
    steps = []
    train(chosen, budget, tmp_path / "resumed", on_step=lambda r: steps.append(r.steps))

    assert steps[0] == 2
    assert (WEIGHTS.load(tmp_path / "resumed") == unbroken.best).all()
    assert (unbroken.best != chosen.start).any()
    other_data = datasets.of_jobs(packed_of(slots=11), Knowledge.EXACT, 0)
    for other in (replace(chosen, seed=2), replace(chosen, splits=other_data)):
        with pytest.raises(InputError, match="other data or settings"):
            train(other, budget, tmp_path / "resumed")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [({"format_version": "3"}, "that this schedd reads"), ({"progress": "[1"}, "it is damaged")],
)
def test_a_checkpoint_that_cannot_be_resumed_is_refused_and_kept(splits, tmp_path, damage, cause):
    chosen, path = TrainConfig(splits, initial_weights.blank(0)), tmp_path / "out.checkpoint"
    train(chosen, TrainBudget(steps=0), tmp_path / "out")
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | damage
    damaged = save(load(path.read_bytes()), metadata)
    path.write_bytes(damaged)

    with pytest.raises(InputError, match=cause):
        train(chosen, TrainBudget(steps=1), tmp_path / "out")

    assert path.read_bytes() == damaged


def test_fresh_arrivals_go_by_the_time_that_tasks_run_and_not_the_time_logged():
    def arrivals_s(stage):
        packed = pack(Workload("one", [Job("job", 0.0, Dag((stage,)))]), Cluster.of_slots(2))
        source = datasets.of_jobs(packed, Knowledge.EXACT, 0).training
        return [source(index).packed.arrivals["arrival_s"].tolist() for index in range(5)]

    assert arrivals_s(Stage("0", 1000.0, limit_s=5.0)) == arrivals_s(Stage("0", 5.0))


def test_time_spent_before_a_resume_counts_against_the_budget(splits, tmp_path):
    chosen = TrainConfig(splits, initial_weights.blank(0))

    runs = [train(chosen, TrainBudget(seconds=1e-6), tmp_path / "out") for _ in range(2)]

    assert [run.steps for run in runs] == [1, 1]


def test_weights_that_validate_worse_than_the_start_are_not_kept(splits, tmp_path):
    def upside_down(source, trials):
        return on_all_cores(source, trials) * (-1 if source is splits.training else 1)

    run = train(
        TrainConfig(splits, initial_weights.textbook(0)),
        TrainBudget(4),
        tmp_path / "out",
        upside_down,
    )

    assert run.kept.step == 0
    assert (WEIGHTS.load(tmp_path / "out") == initial_weights.textbook(0)).all()


def test_no_job_of_a_trace_serves_two_purposes():
    packed = packed_of()
    packed.arrivals["input_bytes"] = np.arange(100)
    packed.dags["tasks"] = 2000  # Windows of 15 jobs.
    splits = datasets.of_trace(packed, Knowledge.EXACT, 0)

    def jobs_in(source):
        return {int(job) for i in range(400) for job in source(i).packed.arrivals["input_bytes"]}

    assert jobs_in(splits.training) == set(range(60))
    assert jobs_in(splits.validation) == set(range(60, 75))
    assert jobs_in(splits.held_out) == set(range(75, 100))


def test_the_estimator_knows_only_the_stretches_before_a_window():
    splits = datasets.of_trace(packed_of(), Knowledge.HISTORY, 0)

    episodes = [*map(splits.training, range(4)), splits.validation(0), splits.held_out(0)]

    writes = [episode.memory["written"][0] for episode in episodes]
    assert writes[0] == 0
    assert writes == sorted(set(writes))


def test_tuning_fits_srpt_to_the_episodes(splits):
    tuned = tuned_rule("srpt", tune("srpt", splits.training, runs=6))

    shipped = load_builtin("srpt")
    assert mean_cost(splits.training, tuned, 6) < mean_cost(splits.training, shipped, 6)
