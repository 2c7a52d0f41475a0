import json
import secrets
import subprocess
import sys
import threading

import pytest

from schedd.cli import main
from schedd.policies.decima.weights import load_weights
from schedd.sim.cluster import Cluster
from schedd.sim.generators.bursty import short_jobs
from schedd.sim.traces import native
from schedd.sim.workload import Dag, Job, Stage, Workload
from testbed.builders import one_stage_job
from testbed.support import ROOT, SCHEDD, wait_until
from tests import surface

pytestmark = pytest.mark.slow

# Ray's API server asks the cloud's metadata service where it is, even with statistics and the
# dashboard off. Tasks do not need it.
RAY_HEAD = """
import sys, ray, ray._private.node
ray._private.node.Node.start_api_server = lambda *_, **__: None
started = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=2**27)
print(started.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with two traces. Returns its status, stdout and stderr."""
    jobs = [one_stage_job(str(i), 9.0 * i, tasks=4, duration_s=1 + 7 * i % 30) for i in range(80)]
    for name, count in {"trace.yaml": 80, "short.yaml": 3}.items():
        with (tmp_path / name).open("w") as file:
            native.write(Workload(name, jobs[:count], Cluster.of_slots(7)), file)
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["schedd", "train", *arguments.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_it_fine_tunes_logs_and_ends_with_an_evaluation(train, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    _, said, notes = train("trace.yaml --steps 1 --objective slowdown --out new")
    status, out, _ = train("trace.yaml --steps 2 --objective slowdown --out new --json")

    assert "the latest quarter is held out" in notes
    assert "the shipped model: slowdown" in said
    assert "srpt, tuned on the same data: slowdown" in said
    evaluation = json.loads(out)
    new, _, srpt = (row["mean_bounded_slowdown"] for row in evaluation["results"])
    assert (status, evaluation["steps"]) == (0, 2)
    assert evaluation["change_from_srpt"]["mean"] == pytest.approx(new / srpt - 1)
    assert evaluation["beats_srpt"] == (evaluation["change_from_srpt"]["high"] < 0)
    log = EventAccumulator(str(tmp_path / "new.tensorboard")).Reload()
    assert [event.step for event in log.Tensors("validation/over_srpt")] == [0, 1, 2]


def test_a_model_that_has_not_changed_does_not_beat_the_shipped_one(train):
    _, out, notes = train("short.yaml short.yaml --steps 0")

    assert "only arrivals are held out" in notes
    assert "It cannot be told from the shipped model: mean JCT +0.0%" in out
    assert "Serve it" not in out


def test_dqn_is_fine_tuned_at_the_prices_given_and_evaluated(train, tmp_path, monkeypatch):
    monkeypatch.setattr("schedd.policies.training.dqn.calibration.EPISODES", 1)
    monkeypatch.setattr("schedd.policies.training.dqn.train.FIRST_TRANSITIONS", 0)
    monkeypatch.setattr("schedd.policies.training.dqn.train.TRANSITIONS_IN_A_STEP", 100)
    with (tmp_path / "bursts.yaml").open("w") as file:
        native.write(short_jobs(0, jobs=200, span_s=7200), file)

    _, said, _ = train("bursts.yaml --policy dqn --node-price 3 --delay-price 0 --steps 0")
    _, out, _ = train("bursts.yaml --policy dqn --node-price 3 --delay-price 0 --steps 2 --json")
    status, _, error = train("bursts.yaml --policy dqn --steps 3")

    assert "It cannot be told from the shipped model: cost +0.0%" in said
    evaluation = json.loads(out)
    surface.assert_kept("dqn", surface.json_keys("train ", evaluation))
    assert (evaluation["weights"], evaluation["steps"]) == ("dqn.safetensors", 2)
    assert [row["policy"] for row in evaluation["results"]] == ["new", "shipped", "reactive"]
    assert all(row["cost"] == pytest.approx(3 * row["node_hours"]) for row in evaluation["results"])
    assert evaluation["beats_reactive"] == (evaluation["change_from_reactive"]["high"] < 0)
    assert status == 2
    assert "other data or settings" in error


@pytest.mark.parametrize(
    ("flags", "node"), [("", [4]), ("--node-slots 8", [8]), ("--node cpu=16,gpu=1", [16, 1])]
)
def test_dqn_learns_on_the_nodes_that_autoscale_judges(train, tmp_path, monkeypatch, flags, node):
    given, dag = [], Dag((Stage("0", 9.0, resources={"cpu": 2}),))

    def stop_at(traces, *_):
        given.extend(traces)
        sys.exit()

    monkeypatch.setattr("schedd.policies.training.dqn.train.train_and_evaluate", stop_at)
    with (tmp_path / "cores.json").open("w") as file:
        native.write(Workload("", [Job(str(at), 60 * at, dag) for at in range(200)]), file)

    train(f"cores.json --policy dqn {flags}")
    status, _, error = train(f"cores.json --policy dqn --load 10 {flags}")

    assert [trace.node.size.tolist() for trace in given] == [node]
    assert status == 2
    assert "cores.json: dqn needs arrivals over 100 intervals" in error


def test_a_killed_run_carries_on(train, tmp_path, monkeypatch):
    checkpoint = tmp_path / "killed.checkpoint"
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with subprocess.Popen([*SCHEDD, "train", "trace.yaml", "--out", "killed"]) as process:
        try:
            wait_until(checkpoint.exists, "the first step", timeout_s=240)
        finally:
            process.kill()

    _, out, _ = train("trace.yaml --out killed --budget 0 --json")

    assert json.loads(out)["steps"] >= 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.yaml", "missing.yaml: "),
        ("trace.yaml --out trace.yaml", "trace.yaml: cannot be written: the command also uses it"),
        ("trace.yaml --out nowhere/new", "cannot be written"),
        ("trace.yaml --out damaged", "damaged.checkpoint: not a checkpoint"),
        ("trace.yaml --knowledge declared", "trace.yaml: it declares no estimates"),
        ("--slots 4", "give its FILE"),
        ("trace.yaml --promote", "it takes no trace"),
        ("--promote --since 0", "more than zero"),
        ("trace.yaml --since 7d", "need --promote"),
        ("--policy dqn --boot 1m", "give its FILE"),
        ("trace.yaml --boot 1m", "the capacity flags need --policy dqn"),
        ("trace.yaml --policy dqn --slots 9", "by --node or --node-slots"),
        ("trace.yaml --policy dqn --objective tail", "for decima alone"),
        ("trace.yaml --policy dqn", "trace.yaml: dqn needs 200 jobs to learn from; it has 80"),
    ],
)
def test_bad_input_is_refused(train, tmp_path, arguments, cause):
    (tmp_path / "damaged.checkpoint").write_text("junk")

    status, _, error = train(arguments)

    assert status == 2
    assert cause in error


@pytest.fixture
def ray_head(monkeypatch):
    """A Ray on loopback: its process and its address."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system: loopback only.
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # Or Ray would write one in ~/.ray.
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    pytest.importorskip("ray")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", RAY_HEAD], **pipes) as head:
        yield head, head.stdout.readline().strip()


def test_ray_gives_the_same_weights_though_a_worker_is_killed(train, ray_head, tmp_path):
    import psutil  # Ray brings it.

    (head, address), killed = ray_head, []

    def busy_worker():
        workers = psutil.Process(head.pid).children(recursive=True)
        return next((each for each in workers if each.cmdline()[:1] == ["ray::_run"]), None)

    def kill_one():
        killed.append(wait_until(busy_worker, "a worker to start on a rollout", timeout_s=240))
        killed[0].kill()

    killer = threading.Thread(target=kill_one, daemon=True)
    killer.start()
    status, on_ray, notes = train(f"trace.yaml --steps 2 --out ray --json --ray-address {address}")
    _, here, _ = train("trace.yaml --steps 2 --out here --json")

    assert status == 0, notes
    assert address.startswith("127.0.0.1:")
    assert not killed[0].is_running()
    assert json.loads(on_ray) | {"weights": "here"} == json.loads(here)
    assert (load_weights(tmp_path / "ray") == load_weights(tmp_path / "here")).all()
