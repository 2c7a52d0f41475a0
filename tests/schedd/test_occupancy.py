import math

from schedd.core.occupancy import read_occupancy
from schedd.core.state import ClusterState
from schedd.policies.defaults import MOST_SEARCHED_NODES
from schedd.policies.estimation.memory import new_memory
from schedd.policies.pipeline import assess
from schedd.v1 import scheduler_pb2 as pb
from testbed.builders import after, progressed, stage, submitted


def occupancy(gpu_nodes, *placed):
    groups = [
        pb.NodeGroup(count=gpu_nodes, resources={"slots": 8, "gpu": 1}, pool="gpu"),
        pb.NodeGroup(count=1, resources={"slots": 4}),
    ]
    events = [
        pb.Event(capacity_set=pb.CapacitySet(node_groups=groups)),
        submitted("idle"),
        submitted("busy", stage("a"), stage("b", 3)),
        progressed("busy", "b", running=2),
    ]
    state = after(ClusterState("cluster", pb.ClusterInfo()), events, 9.0)
    view = state.view()
    assess(view.snapshot, new_memory(8))
    tasks = (pb.PlacedTask(job=j, stage=s, node=n, started_s=at_s) for j, s, n, at_s in placed)
    return read_occupancy(state.cluster, view, tasks)


def test_nodes_are_counted_through_their_groups():
    found = occupancy(2, ("busy", "b", 2, 5.0))

    assert found.nodes.tolist() == [[1, 8], [1, 8], [0, 4]]
    assert found.node_pools.tolist() == [1, 1, 0]
    assert found.tasks.tolist() == [(2, 2, 5.0)]


def test_a_task_that_makes_no_sense_is_left_out():
    nowhere = [("busy", "b", 3, 0), ("busy", "b", -1, 0), ("busy", "b", 0, math.nan)]

    assert not len(occupancy(2, *nowhere, ("busy", "a", 0, 0), ("gone", "b", 0, 0)).tasks)


def test_a_cluster_too_large_to_search_is_not_read():
    assert occupancy(MOST_SEARCHED_NODES) is None
