"""One release's life on the real API server. Its pods run with the chart's own settings."""

import json
import socket
import ssl

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from schedd.kube.hooks.certificates import issue
from schedd.kube.objects import names
from schedd.kube.objects.installation import SCHEDULER, lease_path
from schedd.sim.workload import Dag, Stage
from testbed.helm.chart import CHART, NAMESPACE, SECOND_SCHEDULER
from testbed.kube.stand_ins.workflows import run_labelled
from testbed.support import wait_until

pytestmark = [pytest.mark.kubernetes, pytest.mark.slow]

COMPLETIONS = "schedd_job_completion_time_seconds_count"
DIAMOND = Dag(
    (
        Stage("read", 0.1, 4, (), {"cpu": 1}),
        Stage("left", 0.1, 2, ("read",), {"cpu": 2}),
        Stage("right", 0.1, 2, ("read",), {"cpu": 1}, gang=2),
        Stage("write", 0.1, 1, ("left", "right"), {"cpu": 3}),
    )
)


def run_diamond(rig, team):
    rig.run(run_labelled(rig.client, team, "diamond", DIAMOND))
    (daemon,) = rig.component("daemon")
    wait_until(lambda: daemon.metric(COMPLETIONS) == 1, "the job to be counted")
    assert len(rig.pods(team)) == DIAMOND.tasks
    return rig.pods(team)


def assert_scheduled_by_schedd(rig, scheduler):
    for seen in run_diamond(rig, rig.gating_namespace()):
        assert seen.node == seen.raw["metadata"]["annotations"][names.NODE]
        assert seen.raw["spec"]["schedulerName"] == scheduler


def tls_files(subject):
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = issue(key, subject, f"schedd.{NAMESPACE}.svc")
    return {
        "tls.crt": certificate.public_bytes(Encoding.PEM).decode(),
        "tls.key": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
    }


def test_install_upgrade_rollback_and_uninstall(rig):
    notes = rig.deploy("install")
    stanza = yaml.safe_load(notes[notes.index("  percentageOfNodesToScore") :])
    assert_scheduled_by_schedd(rig, "default-scheduler")
    (daemon,) = rig.component("daemon")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((daemon.ip, daemon.ports["grpc"]))

    rig.deploy("upgrade", scheduler=SECOND_SCHEDULER, security=rig.security)
    assert_scheduled_by_schedd(rig, SCHEDULER)
    in_use = rig.call("GET", f"/api/v1/namespaces/{NAMESPACE}/configmaps/{SCHEDULER}")
    assert stanza.items() <= yaml.safe_load(in_use["data"]["config.yaml"]).items()
    (scheduler,) = rig.component("scheduler")
    assert "forbidden" not in scheduler.log()

    # A drain waits for as long as a pod has yet to be bound by the second scheduler.
    running, held = rig.hold_a_pod()
    unfinished = rig.drain("--timeout", "4s", "--json")
    assert (unfinished.returncode, json.loads(unfinished.stdout)["waiting"]) == (1, 1)
    assert f"/held waits for {SCHEDULER}" in unfinished.stderr
    rig.finish(running)
    rig.finish(held)

    rig.helm("rollback", "schedd", 1, "--wait")
    (daemon,) = rig.component("daemon")
    assert daemon.metric("schedd_clusters", mode="off") == 1
    assert rig.mode("on").returncode == 0

    running, held = rig.hold_a_pod()
    assert held.raw["spec"]["schedulerName"] == "default-scheduler"
    rig.uninstall()
    assert rig.gated_pods() == []
    rig.finish(running)
    rig.finish(held)


def test_a_secrets_certificate_reloads_and_a_rollback_to_shadow_releases_what_is_held(rig):
    old, new = tls_files("old"), tls_files("new")
    secrets = f"/api/v1/namespaces/{NAMESPACE}/secrets"
    rig.call("POST", secrets, {"metadata": {"name": "mine"}, "stringData": old})
    values = {"history": {"persistent": False}}
    rig.call("DELETE", lease_path(NAMESPACE), tolerate=(404,))  # Or it would be waited out.
    rig.deploy("install", shadow=True, **values)
    rig.deploy("upgrade", webhook={"existingSecret": "mine", "caBundle": old["tls.crt"]}, **values)
    running, held = rig.hold_a_pod()

    (daemon,) = rig.component("daemon")

    def mount(files):
        rig.call("PATCH", f"{secrets}/mine", {"stringData": files})
        rig.run(rig.containers.refresh_volumes(daemon))

    def served():
        return ssl.get_server_certificate((daemon.ip, daemon.ports["webhook"]))

    mount({"tls.crt": new["tls.crt"]})
    wait_until(lambda: "cannot load" in daemon.log(), "the mismatched key to be noticed")
    assert served() == old["tls.crt"]
    mount(new)
    wait_until(lambda: served() == new["tls.crt"], "the new certificate")

    rig.helm("rollback", "schedd", 1, "--wait")
    assert rig.gated_pods() == []
    rig.finish(running)
    rig.finish(held)
    (daemon,) = rig.component("daemon")
    wait_until(lambda: daemon.metric(COMPLETIONS) == 2, "both pods to be recorded")
    assert daemon.metric("schedd_clusters", mode="shadow") == 1
    assert not rig.is_gating(rig.namespace())
    assert {json.loads(line)["level"] for line in daemon.log().splitlines()} == {"info"}
    rig.uninstall()


def test_a_shadow_install_gets_write_access_and_gates_only_in_a_trial(rig):
    rig.call("DELETE", lease_path(NAMESPACE), tolerate=(404,))
    rig.deploy("install", shadow=True, history={"persistent": False})
    as_the_guide_says = "--reuse-values --set shadow=false --set extraArgs={--mode=shadow}"
    rig.helm("upgrade", "schedd", CHART, "--wait", *as_the_guide_says.split())
    daemon, _ = rig.leader_and_standby()
    wait_until(lambda: daemon.metric("schedd_clusters", mode="shadow") == 1, "shadow mode")
    team = rig.namespace()
    assert not rig.is_gating(team)

    assert daemon.exec("trial", "start", "--period", "5s").returncode == 0
    wait_until(lambda: rig.is_gating(team), "the policy's turn", 120)
    wait_until(lambda: not rig.is_gating(team), "the own order's turn", 120)
    assert daemon.exec("trial", "stop").returncode == 0
    rig.uninstall()
