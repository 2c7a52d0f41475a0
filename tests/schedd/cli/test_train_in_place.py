"""`train --promote`, against a real daemon with tokens and mutual TLS."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from schedd import limits
from schedd.cli import app
from schedd.history import trace
from schedd.policies.builtin import load_builtin
from schedd.policies.decima.weights import SHIPPED
from schedd.policies.training.decima.evaluate import FIGURES, why_not_better
from schedd.policies.training.evaluation import Change, Evaluation
from schedd.sim.errors import InputError
from testbed.credentials import SecureDaemon
from testbed.learning import poor_weights, store_history
from tests import surface

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    store_history(folder / "state")
    store_history(folder / "state", days=1, group="pods", source="kubernetes")
    with SecureDaemon(folder) as daemon:
        daemon.poor = poor_weights(folder / "poor.safetensors")
        yield daemon


@pytest.fixture
def operator(daemon):
    with daemon.client("operator") as client:
        client.update_settings(policy=daemon.poor, reset=True)
        yield client


def schedd(daemon, arguments):
    cert, key = daemon.clients
    flags = f"--target {daemon.target} --ca {daemon.authority.ca} --client-cert {cert}"
    environment = {"SCHEDD_TOKEN": daemon.tokens["operator"], "SCHEDD_CLIENT_KEY": str(key)}
    words = shlex.split(f"{arguments} {flags}")
    return CliRunner().invoke(app, words, env=environment, catch_exceptions=False).stdout


def train(daemon, flags="--cluster etl"):
    return json.loads(schedd(daemon, f"train --promote --steps 1 --json {flags}"))


def policies(client):
    return {each.cluster: each.policy for each in client.settings()}


def promote_shipped(daemon, client, **changes):
    given = {"weights": SHIPPED.read_bytes(), "replaces": load_builtin(daemon.poor).digest}
    return client.promote_weights(**given | changes)


def test_better_weights_are_promoted_once_outlast_a_restart_and_can_be_undone(daemon, operator):
    said = schedd(daemon, "train --promote --steps 1 --cluster etl")
    name = policies(operator)["etl"]
    daemon.kill()
    daemon.start()
    again = train(daemon)

    assert "It beats the weights that were in force" in said
    assert f"Promoted as {name}. " in said
    assert (again["outcome"], again["policy"]) == ("no-gain", name)
    assert again["change_from_incumbent"]["mean"] == 0
    assert policies(operator) == {"": daemon.poor, "etl": name}
    surface.assert_kept("promote", surface.json_keys("train ", again))
    schedd(daemon, said.rpartition("To go back: schedd ")[2])
    assert policies(operator)["etl"] == daemon.poor


def test_a_cluster_keeps_its_own_policy_and_a_replay_finds_the_weights(daemon, operator, tmp_path):
    operator.update_settings(policy="srpt", cluster="pods")
    name = promote_shipped(daemon, operator)
    store_history(tmp_path, days=1, policy=name)
    (tmp_path / "promoted").symlink_to(daemon.state_dir / "promoted")

    assert policies(operator) == {"": name, "pods": "srpt"}
    replayed = load_builtin(trace.read(tmp_path).recorded_policy)
    assert replayed.digest == load_builtin(f"decima:{SHIPPED}").digest


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("mode --policy srpt", "only decima learns in place"),
        ("mode off", "the mode is off"),
        ("trial start --period 1h", "a trial is running"),
    ],
)
def test_it_gives_way_to_the_operator(daemon, operator, command, reason):
    schedd(daemon, command)

    assert train(daemon).items() >= {"outcome": "refused", "reason": reason}.items()
    with pytest.raises(InputError, match=reason):
        promote_shipped(daemon, operator)


@pytest.mark.parametrize(
    ("flags", "found"),
    [("--cluster etl --since 2d", "204 jobs over 2.0"), ("--cluster new", "0 j")],
)
def test_too_little_history_changes_nothing(daemon, operator, flags, found):
    answer = train(daemon, flags)

    assert answer["outcome"] == "too-short"
    assert answer["reason"].startswith(f"the history has {found}")
    assert policies(operator) == {"": daemon.poor}


def test_weights_are_not_judged_on_one_kind_of_cluster_for_another(daemon, operator):
    with pytest.raises(InputError, match="several kinds; train each group with --cluster"):
        operator.training_data()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"replaces": "other"}, "not compared with those in force"),
        ({"weights": b"junk"}, "cannot be read as decima weights"),
        ({"weights": bytes(limits.WEIGHTS.most + 1)}, "of promoted weights"),
    ],
)
def test_a_bad_promotion_leaves_nothing_behind(daemon, operator, changes, cause):
    before = set(daemon.state_dir.glob("promoted/*"))

    with pytest.raises(InputError, match=cause):
        promote_shipped(daemon, operator, **changes)
    assert policies(operator) == {"": daemon.poor}
    assert set(daemon.state_dir.glob("promoted/*")) == before


def test_only_so_many_weights_are_in_force(daemon, operator):
    def promote(number):
        weights = SHIPPED.read_bytes()
        promote_shipped(
            daemon, operator, cluster=str(number), weights=weights[:-4] + bytes([number] * 4)
        )

    for number in range(limits.PROMOTED.most):
        promote(number)
    with pytest.raises(InputError, match="in force at once"):
        promote(limits.PROMOTED.most)


@pytest.mark.parametrize("name", ["etl", "reader"])
def test_only_an_operator_may_take_the_history_or_give_weights(daemon, name):
    with daemon.client(name) as client:
        for call in (client.training_data, lambda: promote_shipped(daemon, client)):
            with pytest.raises(InputError, match="needs operator"):
                call()


@pytest.mark.parametrize(
    ("high", "new", "shipped", "reason"),
    [
        (-0.01, (90, 101), 90, ""),
        (0.01, (90, 90), 100, "beyond chance"),
        (-0.001, (99.5, 90), 100, "under 1%"),
        (-0.01, (90, 103), 100, "over 2%"),
        (-0.01, (90, 90), 89, "the shipped ones do better"),
    ],
)
def test_a_win_must_be_clear_and_spare_the_tail(high, new, shipped, reason):
    rows = {"new": (new[0], 1, new[1]), "incumbent": (100, 1, 100), "shipped": (shipped, 1, 100)}
    figures = {name: dict(zip(FIGURES, row, strict=True)) for name, row in rows.items()}
    evaluation = Evaluation(figures, "mean_jct_s", {"incumbent": Change(-0.1, -0.2, high)}, {})

    found = why_not_better(evaluation)

    assert reason in found if reason else not found
