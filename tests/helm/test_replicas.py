"""Two replicas and the watchdog, on good days and bad. benchmarks/helm has the timings."""

import json
import re
import signal
import socket
import time
import urllib.error
import urllib.request

import pytest
import yaml

from schedd import InputError
from schedd.kube.objects import installation, names
from testbed.helm.chart import MONITORED, NAMESPACE, TOKENS
from testbed.helm.prometheus import define_operator_resources, prometheus
from testbed.kube.objects import pod
from testbed.learning import poor_weights, store_history
from testbed.support import ROOT, wait_until

pytestmark = [pytest.mark.kubernetes, pytest.mark.slow]

COMPLETIONS = "schedd_job_completion_time_seconds_count"
ADVICE = {"policy": "reactive", "minNodes": 7, "bootSeconds": 2}
LEARNING = {
    "schedule": "@weekly",
    "secret": "operator",
    "extraArgs": ["--steps=0", "--cluster=etl"],
}
WRITES = "schedd_kubernetes_api_writes_total"


@pytest.fixture(scope="module")
def operator(rig):
    define_operator_resources(rig)
    yield
    rig.uninstall("--no-hooks", "--ignore-not-found")


@pytest.fixture
def pair(rig, operator):
    """The leader and the standby. The watchdog is stopped, or it would step into takeovers."""
    if not rig.component("daemon"):
        values = {"watchdog": {"patienceSeconds": 5}, "security": rig.security, **MONITORED}
        rig.deploy("install", replicas=2, capacity=ADVICE, learning=LEARNING, **values)
    rig.component("watchdog")[0].kill()
    rig.revive("daemon")
    return rig.leader_and_standby()


def test_both_replicas_learn_and_answer_but_only_the_leader_acts(rig, pair):
    leader, standby = pair
    team = rig.gating_namespace()
    before = [each.metric(COMPLETIONS) for each in pair], standby.metric(WRITES)
    running, held = rig.hold_a_pod()
    rig.finish(running)
    rig.finish(held)

    for replica, count in zip(pair, before[0], strict=True):
        wait_until(lambda r=replica, n=count: r.metric(COMPLETIONS) == n + 2, "two more jobs")
        assert (replica.mounts["/var/lib/schedd"] / "history.sqlite").exists()
        assert rig.webhook_of(replica)(team)
        call = json.dumps({"Pod": pod("other"), "NodeNames": ["a"]}).encode()
        extender = f"http://{replica.address('extender')}"
        with urllib.request.urlopen(f"{extender}/extender/filter", call) as reply:
            assert json.load(reply) == {"NodeNames": ["a"]}
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(f"{extender}/metrics")
    assert leader.mounts["/var/lib/schedd"] != standby.mounts["/var/lib/schedd"]
    assert standby.metric(WRITES) == before[1]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((standby.ip, standby.ports["grpc"]))


def test_mode_off_releases_what_is_held_and_stops_both_webhooks(rig, pair):
    running, held = rig.hold_a_pod()
    assert pair[1].exec("mode", "off").returncode == 0  # On call, nobody knows which one leads.
    wait_until(lambda: not held.gated, "the pod to be released")
    team = held.raw["metadata"]["namespace"]
    for gates in map(rig.webhook_of, pair):
        wait_until(lambda gates=gates: not gates(team), "gating to stop")
    rig.finish(running)
    rig.finish(held)
    assert rig.mode("--reset").returncode == 0
    for gates in map(rig.webhook_of, pair):
        wait_until(lambda gates=gates: gates(team), "gating to resume")


def test_a_tenant_sees_nothing_of_kubernetes_and_a_stranger_is_refused(rig, pair):
    running, held = rig.hold_a_pod()
    with rig.connect("reader") as reader, rig.connect("tenant") as tenant:
        wait_until(lambda: len(reader.jobs("kubernetes")) == 2, "both jobs to be listed")
        assert tenant.jobs() == tenant.jobs("kubernetes") == []
    with rig.connect(None) as stranger, pytest.raises(InputError, match="needs a token"):
        stranger.jobs()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        pair[0].get("/metrics", "tenant")
    assert not any(token in pair[0].log() for token in TOKENS.values())
    rig.finish(running)
    rig.finish(held)


def test_a_drain_in_the_wrong_namespace_is_an_error(rig, pair):
    refused = rig.drain("--namespace", "default")
    assert refused.returncode == 2
    assert f"installed in namespace {NAMESPACE}" in refused.stderr


def queries_for_keda():
    docs = (ROOT / "docs/guides/autoscale.md").read_text().replace('"etl"', '"kubernetes"')
    blocks = dict(re.findall(r"```(yaml|promql)\n(.*?)```", docs, re.DOTALL))
    (trigger,) = yaml.safe_load(blocks["yaml"])["spec"]["triggers"]
    return trigger["metadata"]["query"], blocks["promql"]


def test_prometheus_evaluates_every_panel_and_alert_and_sees_a_broken_webhook(rig, pair, tmp_path):
    rig.revive("watchdog")
    dashboard = rig.call("GET", f"/api/v1/namespaces/{NAMESPACE}/configmaps/schedd-dashboard")
    panels = json.loads(dashboard["data"]["schedd.json"])["panels"]
    queries = [t["expr"].replace("$__rate_interval", "1m") for p in panels for t in p["targets"]]

    with prometheus(rig, tmp_path) as ask:

        def values(query):
            return [float(each["value"][1]) for each in ask("query", query=query)["result"]]

        def rules():
            return {rule["name"]: rule for g in ask("rules")["groups"] for rule in g["rules"]}

        wait_until(
            lambda: values("sum(count_over_time(up[1m]) > bool 1 and up == 1)") == [3], "scrapes"
        )
        assert {rule["state"] for rule in rules().values()} <= {"inactive", "pending"}
        team = rig.gating_namespace()
        for index in range(2):
            rig.finish(*rig.create(team, pod(f"quick-{index}")))
            query = f'sum({COMPLETIONS}{{queue="{team}"}})'
            wait_until(lambda q=query, n=index: values(q) == [2 * (n + 1)], "it to be scraped")
        for query in queries:
            if "schedd_burst_index" in query:  # It takes minutes of arrivals.
                assert values(query) == []
            else:
                wait_until(lambda query=query: any(value >= 0 for value in values(query)), query)
        assert values("schedd_advised_nodes") == [7]  # Nothing from the standby.
        assert [values(query) for query in queries_for_keda()] == [[7], [7]]
        assert {(rule["health"], rule["state"]) for rule in rules().values()} == {
            ("ok", "inactive")
        }

        def point_webhook_at(path):
            (webhook,) = rig.call("GET", installation.WEBHOOK_PATH)["webhooks"]
            webhook["clientConfig"]["service"]["path"] = path
            rig.call("PATCH", installation.WEBHOOK_PATH, {"webhooks": [webhook]})

        point_webhook_at("/wrong")
        wait_until(lambda: not rig.is_gating(team), "the webhook to break")
        rig.finish(*rig.create(team, pod("ungated")))
        wait_until(lambda: rules()["ScheddPodsArriveUngated"]["state"] == "firing", "the alert")
        point_webhook_at("/gate")


def test_a_frozen_leader_is_deposed_and_writes_nothing_when_it_wakes(rig, pair):
    leader, standby = pair
    running, held = rig.hold_a_pod()
    released = leader.metric(WRITES, kind="release")
    leader.process.send_signal(signal.SIGSTOP)
    try:
        rig.finish(running)  # The first news that the old leader will get is that there is room.
        rig.finish(held)
    finally:
        leader.process.send_signal(signal.SIGCONT)
    assert leader.metric("schedd_kubernetes_leader") == 0
    wait_until(lambda: leader.metric("schedd_kubernetes_gated_pods") == 0, "it to catch up")
    assert leader.metric(WRITES, kind="release") == released
    assert rig.leader_and_standby()[0] is standby


def test_weights_that_the_cron_job_promotes_reach_the_standby(rig, pair, tmp_path):
    leader, standby = pair
    store_history(leader.mounts["/var/lib/schedd"])
    assert rig.mode("--policy", poor_weights(tmp_path / "poor.safetensors")).returncode == 0
    batch = f"/apis/batch/v1/namespaces/{NAMESPACE}"
    template = rig.call("GET", f"{batch}/cronjobs/schedd-learning")["spec"]["jobTemplate"]
    rig.call("POST", f"{batch}/jobs", template | {"metadata": {"name": "learn"}})
    (job,) = wait_until(lambda: [each for each in rig.component("learning") if each.process], "it")

    assert job.process.wait(240) == 0, job.log()
    name = re.search(r"Promoted as (\S+)\. ", job.log())[1]
    wait_until(lambda: standby.metric("schedd_model_info", policy=name), "the standby to load them")
    assert rig.mode("--reset").returncode == 0
    assert "binaryData" not in rig.call("GET", installation.settings_path(NAMESPACE))
    assert standby.exec("mode", "--policy", name).returncode == 0  # From a file of its own.
    assert len(rig.call("GET", installation.settings_path(NAMESPACE))["binaryData"]) == 1
    assert standby.exec("mode", "--reset").returncode == 0


def test_the_standby_takes_over_with_the_settings_and_the_waiting_times(rig, pair):
    leader, standby = pair
    running, held = rig.hold_a_pod()
    with rig.connect("operator") as client:
        client.update_settings(policy="fifo")
        client.update_settings(mode="off", cluster="reports")
        settings = client.settings()
        leader.kill()
        wait_until(lambda: standby.metric("schedd_kubernetes_leader"), "the takeover")
        assert client.settings() == settings
        waited_s = time.monotonic() - held.created_s
        job = client.explain(f"{held.raw['metadata']['namespace']}/held").job
        assert job.age_s > waited_s - 5 > 2
        client.update_settings(reset=True)
    rig.finish(running)
    rig.finish(held)
    assert held.raw["metadata"]["annotations"][names.NODE] == held.node


def test_the_watchdog_frees_pods_from_a_leader_that_hangs_but_keeps_its_lease(rig, pair):
    leader, _ = pair
    running, held = rig.hold_a_pod()
    assert rig.run(leader.passes("livenessProbe"))
    leader.process.send_signal(signal.SIGUSR1)
    rig.revive("watchdog")
    wait_until(lambda: not held.gated, "the watchdog to trip")
    rig.finish(running)
    rig.finish(held)
    rig.finish(*rig.create(rig.namespace(), pod("later", gated=True)))
    assert leader.metric("schedd_kubernetes_leader") == 1
    assert rig.lease()["spec"]["holderIdentity"].startswith(leader.name)
    assert names.NODE not in held.raw["metadata"].get("annotations", {})
    assert not rig.run(leader.passes("livenessProbe"))
    leader.process.terminate()
    assert leader.process.wait() == 0
    assert not rig.lease()["spec"].get("holderIdentity", "").startswith(leader.name)


def test_with_both_replicas_dead_every_pod_runs_and_a_drain_needs_no_hook(rig, pair):
    running, held = rig.hold_a_pod()
    team = held.raw["metadata"]["namespace"]
    for replica in pair:
        replica.kill()
    rig.revive("watchdog")
    (later,) = rig.create(team, pod("later", seconds=0.1))
    rig.finish(running)
    rig.finish(held)
    wait_until(lambda: later.succeeded, "the later pod to run")
    assert not later.was_gated

    rig.uninstall("--no-hooks")
    theirs = [{"name": "example.com/quota"}]
    ours, shared = rig.create(
        team, pod("ours", gated=True), pod("shared", gated=True, schedulingGates=theirs)
    )
    drained = rig.drain("--json")
    assert json.loads(drained.stdout) == {"drained": True, "released": 2, "waiting": 0}
    rig.finish(ours)
    assert shared.raw["spec"]["schedulingGates"] == theirs
    rig.call("DELETE", f"/api/v1/namespaces/{team}/pods/shared")
