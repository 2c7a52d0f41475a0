"""Every stored format opens whole, in each version that was ever released."""

import asyncio
import dataclasses
import importlib
import shutil
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import typer

from schedd import settings
from schedd.advice.requests import Setback
from schedd.cli import app
from schedd.daemon import Daemon, DaemonConfig
from schedd.history import FILE_NAME, database
from schedd.history.rows import Origin, Record, Setup, StageTimes
from schedd.policies import weights
from schedd.policies.training import checkpoint
from schedd.policies.training.checkpoint import Checkpoint
from schedd.policies.training.decima import datasets
from schedd.policies.training.decima.rollouts import Objective
from schedd.policies.training.decima.train import TrainConfig
from schedd.policies.training.evolution import Evolution
from schedd.security import tokens
from schedd.security.tokens import Grant, Role
from schedd.settings import ClusterSetting, SettingsStore
from schedd.sim.cluster import Cluster, NodeGroup, Resize
from schedd.sim.engine import Knowledge, pack
from schedd.sim.memory_use import MemoryUse
from schedd.sim.periods import Trial
from schedd.sim.queue_rules import NamespacedJob
from schedd.sim.queues import Bounds, Queue
from schedd.sim.traces import native, read_workload
from schedd.sim.workload import Dag, Job, Stage, Workload
from testbed.builders import stage, submitted, whole_state
from testbed.support import ROOT

FIXTURES = Path(__file__).with_name("fixtures")


def weights_formats():
    """Found in the source, so that a new model cannot be forgotten."""
    for path in ROOT.glob("policies/**/*.py"):
        if "= WeightsFormat(" in path.read_text():
            module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            found = vars(importlib.import_module(module)).values()
            yield from (each for each in found if isinstance(each, weights.WeightsFormat))


MODELS = {
    f"{each.model}-{weights.FORMAT_VERSION}.{each.feature_version}.safetensors": each
    for each in weights_formats()
}


def plain(value):
    """With no dataclass, since a Dag is equal only to itself."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


NIGHTLY = Job(
    "nightly report",
    5,
    Dag(
        (
            Stage("scan", 10, 4, spread=0.5, estimate_s=8, signature="orders"),
            Stage("join", 30, 2, ("scan",), {"slots": 2}, gang=2),
        ),
        revealed=True,
    ),
    queue="etl",
    priority=1,
    fingerprint="nightly",
    input_bytes=1e6,
    recorded_jct_s=50,
    recorded_wait_s=1,
)
FAILED = Job("2", 60, Dag((Stage("0", 3, estimate_s=1),)), recorded_wait_s=2, succeeded=False)
SPARK = Origin("reporting", "application", "spark")
TIMES = [StageTimes(0, 1, 16), StageTimes(None, 20, 50)]
TRAINING = NamespacedJob(
    "training",
    90,
    Dag((Stage("fit", 20, 6, resources={"gpu": 1}, pools=("gpu",), patience_s=120),)),
    queue="ml",
    priority=2,
    recorded_jct_s=70,
    user="ada",
    parallelism=2,
    deadline_s=3600,
    namespace="research",
)
POOLED = Cluster((NodeGroup(2, {"cpu": 8}), NodeGroup(1, {"cpu": 4, "gpu": 2}, "gpu")))
PROMISED = {
    "ml": Queue(2, 0.3, {"cpu": 12}, pools={"gpu": Bounds({"gpu": 1}, 0.75)}),
    "dashboards": Queue(target_s=5),
}
HISTORIES = {
    "history-1.sqlite": (
        [Record(Origin("reporting", "", ""), "tenant", "application/1", 5, "", NIGHTLY)],
        [],
    ),
    "history-2.sqlite": (
        [
            Record(SPARK, "tenant", "application/1", 5, "srpt", NIGHTLY, TIMES),
            Record(SPARK, "", "application/2", 60, "srpt", FAILED, [StageTimes(0, 2, 5)]),
            Record(SPARK, "", "application/3", 70, "srpt", None),
        ],
        [Setup(80, Cluster.of_slots(4, 2), {"etl": Queue(3, {"slots": 1})})],
    ),
    "history-3.sqlite": (
        [
            Record(SPARK, "tenant", "application/1", 5, "srpt", NIGHTLY, TIMES),
            Record(SPARK, "", "application/2", 90, "srpt", TRAINING, [StageTimes(0, 1, 70)]),
        ],
        [Setup(80, POOLED, PROMISED)],
    ),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_a_history_is_read_as_it_is_and_once_a_daemon_has_learned_from_it(name, tmp_path):
    def contents():
        with database.reading(tmp_path) as history:
            return plain([list(history.records()), history.setups(SPARK)])

    shutil.copy(FIXTURES / name, tmp_path / FILE_NAME)
    assert contents() == plain(HISTORIES[name])
    assert (tmp_path / FILE_NAME).read_bytes() == (FIXTURES / name).read_bytes()

    scan = stage("scan", 4, 0, signature="orders")
    again = submitted("9", scan, fingerprint="nightly", history_scope="tenant", open=True)
    with closing(Daemon(DaemonConfig(state_dir=tmp_path, policy_budget_s=600))) as daemon:
        plan = asyncio.run(daemon.scheduler.sync(whole_state(again, group="reporting"))).plan

    assert plan.entries[0].task_estimate_s == 10
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as upgraded:
        assert upgraded.execute("PRAGMA user_version").fetchone() == (database.FORMAT_VERSION,)
    assert contents() == plain(HISTORIES[name])


@pytest.mark.parametrize("name", ["workload-1.yaml", "workload-1.json"])
def test_a_workload(name):
    scan = Stage("scan", 2, 40, resources={"cpu": 1}, spread=0.3, signature="orders")
    join = Stage("join", 2, 2, ("scan",), {"cpu": 2, "memory": 8}, recorded_s=[1, 3], gang=2)
    report = Dag((scan, join), revealed=True, widening=0.01, cold_start_s=2, first_wave_s=0.25)
    copy = Stage("copy", 10, resources={"cpu": 1}, estimate_s=60, limit_s=86400, delay_s=3)
    record = {"recorded_jct_s": 120, "recorded_wait_s": 5, "succeeded": False, "user": "ada"}
    jobs = [
        Job("report", 0, report, fingerprint="report"),
        Job("backfill", 90, Dag((copy,)), "etl", 1, "nightly", 1e6, **record),
        Job("report", 100, report, fingerprint="report"),
    ]
    resize = Resize(3600, (NodeGroup(1, {"slots": 4}),))
    cluster = Cluster((NodeGroup(2, {"cpu": 8, "memory": 32}),), 0.5, (resize,))
    queues = {"etl": Queue(3, {"cpu": 4})}

    wanted = Workload(name, jobs, cluster, queues, exact=False, recorded_policy="fair")
    assert plain(read_workload(FIXTURES / name)) == plain(wanted)


def test_a_workload_with_pools_and_promises():
    name, start = "workload-1-promises.yaml", datetime(2026, 3, 28, 21, tzinfo=UTC)
    query = Job("query", 100, Dag((Stage("0", 1, resources={"cpu": 1}),)), "dashboards")
    # The clocks go forward that night, so 06:00 in Berlin is seven hours after the start.
    nightly = dataclasses.replace(query, name="nightly-a", queue="ml", user="ada")
    nightly = dataclasses.replace(nightly, arrival_s=3600, deadline_s=6 * 3600)

    found = dataclasses.replace(read_workload(FIXTURES / name), assumptions=())

    wanted = Workload(name, [TRAINING, query, nightly], POOLED, PROMISED, epoch_s=start.timestamp())
    assert plain(found) == plain(wanted)


DIGESTS = {
    "decima-1.2.safetensors": "c9e0e2a71e09",
    "decima-1.3.safetensors": "9232a10f0016",
    "deeprm-1.1.safetensors": "1b63510f52ed",
    "dqn-1.1.safetensors": "eca2caf90832",
    "packing-1.1.safetensors": "d2deb6b9c3ae",
    "placement-1.1.safetensors": "85dad88efd02",
    "spear-1.1.safetensors": "f350c7e18cea",
}


@pytest.mark.parametrize("name", DIGESTS)
def test_weights(name):
    assert weights.digest_of(MODELS[name].load(FIXTURES / name)) == DIGESTS[name]


def test_stored_decima_weights_still_mean_what_they_did():
    """A feature that changed under the same version would spoil every model that users trained."""
    jobs = [
        submitted("wide", stage("a", 400, 1.0), widening=0.02),
        submitted("deep", stage("a", 20, 4.0), stage("b", 5, 30.0, parents=["a"]), widening=0.01),
        submitted("fork", stage("a", 60, 2.0), stage("b", 30, 9.0), widening=0.03),
        submitted("tiny", stage("a", 8, 0.5), widening=0.0),
    ]
    policy = f"decima:{FIXTURES / 'decima-1.2.safetensors'}"
    daemon = Daemon(DaemonConfig(policy, guarded=False, policy_budget_s=600))
    request = whole_state(*jobs, slots=50, move_delay_s=2, trust_estimates=True)

    plan = asyncio.run(daemon.scheduler.sync(request)).plan

    assert plan.policy == policy
    limits = [(job.job, job.soft_limit, job.hard_limit) for job in plan.jobs]
    assert limits == [("tiny", 1, 3), ("deep", 31, 0), ("fork", 42, 0), ("wide", 0, 0)]  # 0: none.
    assert [entry.stage for entry in plan.entries if entry.job == "fork"] == ["b", "a"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("decima-1.2.safetensors", "efcab"), ("decima-1.3.safetensors", "EFBCa")],
)
def test_stored_decima_weights_plan_for_mixed_sizes_as_they_did(name, expected):
    def sized(stage_id, tasks, estimate_s, slots, **fields):
        return stage(stage_id, tasks, estimate_s, resources={"slots": slots}, **fields)

    jobs = [
        submitted("one", sized("a", 9, 4.0, 1), sized("b", 2, 9.0, 6), widening=0),
        submitted("two", sized("c", 3, 7.0, 4), sized("d", 5, 3.0, 2, parents=["c"]), widening=0),
        submitted("three", sized("e", 4, 6.0, 2, gang=4), sized("f", 7, 2.0, 3), widening=0),
    ]
    config = DaemonConfig(f"decima:{FIXTURES / name}", guarded=False, policy_budget_s=600)
    request = whole_state(*jobs, slots=12, trust_estimates=True)

    plan = asyncio.run(Daemon(config).scheduler.sync(request)).plan

    # In capitals if it has a node reserved.
    assert (
        "".join(e.stage.upper() if e.reserves_node else e.stage for e in plan.entries) == expected
    )


def test_a_checkpoint():
    learner = Evolution(None, np.zeros(2, np.float32), np.ones(2), seed=0)
    run = Checkpoint("its settings", learner.state, learner.weights())

    run.restore(FIXTURES / "checkpoint-2.safetensors")

    vectors = *(learner.state[name] for name in ("centre", "velocity", "averaged")), run.best
    assert [vector.tolist() for vector in vectors] == [[1, 2], [3, 4], [5, 6], [7, 8]]
    assert (run.steps, run.spent_s, run.validations) == (20, 1.5, [(0, 1.25), (10, 0.75)])


def test_a_checkpoint_of_decima_still_knows_its_data():
    """The first release stored this recipe. A run with any other is not resumed."""
    workload = read_workload(FIXTURES / "workload-1.yaml")

    def recipe(**changes):
        jobs = [dataclasses.replace(job, **changes) for job in workload.jobs]
        packed = pack(dataclasses.replace(workload, jobs=jobs), workload.cluster)
        splits = datasets.of_jobs(packed, Knowledge.EXACT, 0)
        return TrainConfig(splits, start, Objective.JCT, 0).recipe

    start = MODELS["decima-1.2.safetensors"].load(FIXTURES / "decima-1.2.safetensors")
    stored = {"course": "e36062dc733a", "start": "c9e0e2a71e09", "objective": "jct", "seed": 0}
    assert recipe() == stored
    assert stored not in (recipe(priority=7), recipe(deadline_s=60))


def test_settings():
    found = SettingsStore(ClusterSetting("off", "srpt"), FIXTURES / "settings-1.json")

    tuned = "decima:/models/tuned.safetensors"
    assert [found.of(cluster) for cluster in ("any", "reporting", "etl/nightly")] == [
        ("shadow", "srpt"),
        ("on", tuned),
        ("shadow", "fair"),
    ]
    assert settings.weights_named(found.overrides) == {("reporting", tuned, "0123456789ab")}


def test_settings_with_a_trial():
    found = SettingsStore(ClusterSetting("off", "srpt"), FIXTURES / "settings-2.json")

    trial = Trial(1_790_000_000, 1800, 7, "decima:/models/tuned.safetensors", "0123456789ab")
    assert (found.trial_of("any"), found.trial_of("reporting")) == (trial, None)
    assert (found.of("any"), found.of("reporting")) == (("shadow", "srpt"), ("on", "srpt"))
    assert settings.weights_named(found.overrides) == {("", trial.policy, trial.digest)}
    # Stored trials are read by these draws.
    assert "".join("01"[trial.is_treated(index)] for index in range(12)) == "010101011001"


def test_the_periods_of_a_history():
    with database.reading(FIXTURES / "history-3.sqlite") as history:
        assert history.periods() == [(SPARK, (60, 120, "srpt"), Trial(0, 60, 7, "srpt"))]


def test_the_usage_of_a_history():
    with database.reading(FIXTURES / "history-3.sqlite") as history:
        stage = "etl/job/nightly/main/main"
        assert history.usage() == [
            MemoryUse(stage, 5, 6, 66, 60, 2, 2**32, 2**30),
            Setback(stage, 2**32, 90),
        ]


def test_a_configuration():
    def flags(*arguments):
        serve = typer.main.get_command(app).commands["serve"]
        return serve.make_context("serve", list(arguments)).params | {"config": None}

    same = (
        "--policy decima --mode off --guard on --overdue-floor 600 --overdue-factor 12.5 "
        "--listen [::1]:7450 --state-dir /var/lib/schedd --in-cluster --kube-qps 50 "
        "--log-format json"
    )
    assert flags("--config", str(FIXTURES / "config.yaml")) == flags(*same.split())


def test_tokens():
    assert list(tokens.read_grants(FIXTURES / "tokens-1.toml").values()) == [
        Grant("etl", Role.TENANT, "a" * 64, datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)),
        Grant("prometheus", Role.READER, "b" * 64),
        Grant("ada", Role.OPERATOR, "c" * 64),
    ]


def test_tokens_with_namespaces():
    assert list(tokens.read_grants(FIXTURES / "tokens-1-namespaces.toml").values()) == [
        Grant("etl", Role.TENANT, "a" * 64, namespaces=frozenset({"etl", "etl-test"}))
    ]


def test_each_version_that_the_code_writes_has_a_fixture_and_each_fixture_a_test():
    written = {
        f"history-{database.FORMAT_VERSION}.sqlite",
        f"settings-{settings.FORMAT_VERSION}.json",
        f"workload-{native.VERSION}.json",
        f"workload-{native.VERSION}.yaml",
        f"checkpoint-{checkpoint.FORMAT_VERSION}.safetensors",
        f"tokens-{tokens.FORMAT_VERSION}.toml",
        *MODELS,
    }
    kept = {path.name for path in FIXTURES.iterdir()} - {"README.md"}
    tests = Path(__file__).read_text()

    assert written - kept == set()
    assert [name for name in kept if f'"{name}"' not in tests] == []
