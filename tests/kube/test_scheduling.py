"""Workloads on the real control plane, each under a daemon of its own."""

import pytest

from schedd import Client
from schedd.kube.objects import names
from schedd.sim.workload import Dag, Stage
from testbed.kube.objects import job, pod
from testbed.kube.plane import EXTENDED_SCHEDULER
from testbed.kube.stand_ins.workflows import run_as_argo, run_labelled
from testbed.support import run_schedd, wait_until

pytestmark = [pytest.mark.kubernetes, pytest.mark.slow]

COMPLETIONS = "schedd_job_completion_time_seconds_count"
DIAMOND = Dag(
    (
        Stage("read", 0.2, 3, (), {"cpu": 1}),
        Stage("left", 0.2, 3, ("read",), {"cpu": 2}),
        Stage("right", 0.2, 2, ("read",), {"cpu": 1}, gang=2),
        Stage("write", 0.2, 1, ("left", "right"), {"cpu": 3}),
    )
)


@pytest.mark.parametrize("setup", ["gates alone", "extender by names", "extender by whole nodes"])
def test_a_dag_workload_runs_and_each_pod_goes_where_its_room_was_reserved(bed, tmp_path, setup):
    bed.add_nodes(2, cpu=3)
    extender, names_only = setup != "gates alone", setup == "extender by names"
    with bed.schedd(tmp_path, extender=extender, node_names_only=names_only) as daemon:
        team = bed.namespace()
        batch = job("batch", pod("template", seconds=0.2), completions=4, parallelism=2)
        bed.call("POST", f"/apis/batch/v1/namespaces/{team}/jobs", batch)
        bed.run_all(
            [
                run_labelled(bed.client, team, "labelled", DIAMOND),
                run_as_argo(bed.client, team, "argo", DIAMOND),
            ]
        )
        wait_until(lambda: daemon.metric(COMPLETIONS) == 3, "three jobs to be counted")
        pods = bed.pods(team)
        assert len(pods) == 2 * DIAMOND.tasks + 4
        gated, releases = sum(seen.was_gated for seen in pods), "schedd_kubernetes_releases_total"
        assert 0 < gated < len(pods)
        assert daemon.metric(releases, reason="not_gated") == len(pods) - gated
        assert daemon.metric(releases, reason="planned") == gated
        assert daemon.metric("schedd_kubernetes_api_writes_total", kind="release") == gated
    for seen in pods:
        assert seen.succeeded
        assert seen.node == seen.raw["metadata"]["annotations"][names.NODE]
        assert (seen.raw["spec"]["schedulerName"] == EXTENDED_SCHEDULER) is extender


def test_the_kubeconfig_alone_orders_gated_pods_until_the_mode_is_off(bed, tmp_path):
    bed.add_nodes(1, cpu=1)
    team = bed.namespace(managed=False)
    (server,) = bed.create(team, pod("server"))
    wait_until(lambda: server.node, "the node to be full")
    hints = {"long": "1h", "short": "1m"}
    long, short = bed.create(
        team, *(pod(n, gated=True, annotations={names.DURATION: hint}) for n, hint in hints.items())
    )
    with bed.daemon(tmp_path) as daemon:
        bed.finish(server)
        wait_until(lambda: short.node, "the short job to start")
        assert long.gated
        assert run_schedd("mode", "off", "--target", daemon.target).returncode == 0
        wait_until(lambda: long.unschedulable, "the long job to be handed to the scheduler")


def test_the_webhook_gates_nothing_in_shadow_mode(bed, tmp_path):
    team = bed.namespace()
    with bed.schedd(tmp_path) as daemon:
        assert run_schedd("mode", "shadow", "--target", daemon.target).returncode == 0
        wait_until(lambda: not bed.is_gating(team), "the webhook to stop gating")


def test_credentials_that_cannot_list_pods_are_an_error(bed, tmp_path):
    kubeconfig = bed.plane.kubeconfig("nobody")
    addresses = "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"
    served = run_schedd("serve", "--kubeconfig", kubeconfig, "--state-dir", tmp_path, *addresses)
    assert served.returncode == 2
    assert "cannot list /api/v1/namespaces" in served.stderr


def test_spear_finds_an_order_that_srpt_does_not(bed, tmp_path):
    """`long` has the least work, but the room beside it would be of no use to the other."""
    bed.add_nodes(1, cpu=64)
    with bed.schedd(tmp_path, "--policy", "spear") as daemon, Client(daemon.target) as client:
        team = bed.namespace()
        (blocker,) = bed.create(team, pod("blocker", cpu=64, annotations={names.DURATION: "5m"}))
        wait_until(lambda: blocker.node, "the node to be full")
        jobs = {"long": (1, "20m"), "wide": (64, "5m")}
        waiting = bed.create(
            team,
            *(pod(n, cpu=cpu, annotations={names.DURATION: s}) for n, (cpu, s) in jobs.items()),
        )

        def has_passed_long():
            order = [each.name for each in client.jobs() if each.ready_tasks]
            return len(order) == len(jobs) and order[0] != f"{team}/long"

        wait_until(has_passed_long, "the search to put the wide job first")
        # Which starts depends on the next search's answering in time, and so on the machine.
        bed.finish(blocker)
        wait_until(lambda: any(each.node for each in waiting), "the next job to start")
        assert daemon.metric("schedd_fallbacks_total") == 0
