"""Placement by end, and the nodes to release. Nodes have 4 CPUs."""

import pytest

from schedd.kube.sync.pool_state import correct_pool_state
from testbed.kube.objects import node, pod
from tests.kube.model import Model
from tests.kube.sync.test_pool_state import REPORTED


def start(model, name, cpu, duration_s):
    """Returns its node."""
    model.create(pod(name, cpu))
    (stage,) = model.job(name).stages.values()
    model.adopt(
        {"entries": [{"job": stage.job.id, "stage": stage.id, "task_estimate_s": duration_s}]}
    )
    model.run()
    return model.pods[name]["spec"]["nodeName"]


def two_busy_nodes(placement="by-end"):
    """Node 0 is the fuller, and should be empty long before node 1. Node 2 is empty."""
    model = Model(4, 4, 4, placement=placement)
    assert [start(model, "brief", 3, 100), start(model, "long", 2, 3000)] == ["node-0", "node-1"]
    return model


def foreign(model, name, on_node, **metadata):
    manifest = pod(name, 0.1)
    manifest["spec"]["restartPolicy"] = "Always"
    manifest["metadata"] |= metadata
    model.create_running(manifest, on_node, ours=False)


@pytest.mark.parametrize(
    ("placement", "duration_s", "name"),
    [
        ("by-end", 2000, "node-1"),
        ("by-end", 9000, "node-1"),
        ("by-end", 50, "node-0"),
        ("by-end", 0, "node-0"),
        ("best-fit", 2000, "node-0"),
    ],
)
def test_a_pod_keeps_off_a_node_that_it_would_outlast(placement, duration_s, name):
    assert start(two_busy_nodes(placement), "new", 1, duration_s) == name


def test_a_pod_that_overruns_is_expected_to_go_on():
    model = two_busy_nodes()
    model.wait(2500)

    assert model.cluster.node_ends.left_s(model.now_s).tolist() == pytest.approx([2400, 900, 0])


def test_no_pod_skips_its_gate_since_only_a_plan_says_how_long_it_lasts():
    for placement, skips in [("best-fit", True), ("by-end", False)]:
        model = Model(4, placement=placement)
        model.set_namespace()

        assert bool(model.dispatcher.admit("team", pod("a", 1), model.now_s)) == skips


def test_the_nodes_to_release_are_those_that_empty_first():
    model = two_busy_nodes()
    named = [model.cluster.node_ends.to_release(keep, model.now_s) for keep in (4, 3, 2, 1)]

    assert named == [[], [], ["node-2"], ["node-2", "node-0"]]


def test_a_service_keeps_its_node_and_a_daemon_set_does_not():
    model = two_busy_nodes()
    foreign(model, "database", "node-0")
    foreign(model, "agent", "node-2", ownerReferences=[{"kind": "DaemonSet"}])

    assert model.cluster.node_ends.to_release(0, model.now_s) == ["node-2", "node-1"]
    assert correct_pool_state(model.cluster, REPORTED).occupied == 2
    model.delete("database")
    assert "node-0" in model.cluster.node_ends.to_release(0, model.now_s)


def test_a_control_plane_node_is_neither_named_nor_counted():
    model, role = two_busy_nodes(), "node-role.kubernetes.io/control-plane"
    model.add_node(
        node("control", labels={role: ""}, taints=[{"key": role, "effect": "NoSchedule"}])
    )
    foreign(model, "etcd", "control", ownerReferences=[{"kind": "Node"}])

    assert model.cluster.node_ends.to_release(2, model.now_s) == ["node-2"]
