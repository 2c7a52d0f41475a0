"""The ledger, the extender and the simulator pick the same nodes."""

import numpy as np
import pytest

from schedd.kube.hooks.extender import Extender
from schedd.kube.objects.names import DURATION
from schedd.policies.placement.placers import PLACEMENTS, load_placer
from schedd.policies.registry import load_policy
from schedd.policies.simulation import run
from schedd.sim.cluster import Cluster, NodeGroup
from schedd.sim.engine import Knowledge, new_world, pack
from schedd.sim.workload import Dag, Job, Stage, Workload
from testbed.kube.objects import node, pod
from testbed.support import wait_until
from tests.kube.model import Model

GPU = "example.com/gpu"
NODES = [(16, 64, 0), (32, 256, 4), (32, 64, 0), (16, 128, 2), (16, 64, 0), (64, 256, 0)]
PODS = [(2, 8, 0), (6, 4, 0), (4, 32, 1), (1, 24, 0), (8, 16, 1), (5, 20, 0)] * 2
"""CPUs, GiB and GPUs."""
DURATIONS_S = [900, 4000, 2000, 7000, 500] * 3


def simulated(placement):
    """Each pod's node, when they come one by one and none ends."""

    def amounts(cpu, memory, gpus, pods):
        return {"cpu": cpu, "memory": memory, GPU: gpus, "pods": pods}

    cluster = Cluster(tuple(NodeGroup(1, amounts(*size, 110)) for size in NODES))
    stages = [
        Stage("0", DURATIONS_S[n], resources=amounts(*each, 1)) for n, each in enumerate(PODS)
    ]
    jobs = [Job("pod", at_s / 10, Dag((stage,))) for at_s, stage in enumerate(stages)]
    packed = pack(Workload("pods", jobs), cluster)
    world = new_world(packed, Knowledge.EXACT, 0, True, load_placer(placement))
    run(world, load_policy("srpt"))
    return world.launches["node"].tolist()


def pods():
    for index, (cpu, memory, gpus) in enumerate(PODS):
        requests, hint = {"memory": f"{memory}Gi", GPU: gpus}, {DURATION: DURATIONS_S[index]}
        yield pod(f"pod-{index}", cpu, requests=requests, annotations=hint)


def model_of(placement):
    model = Model(placement=placement)
    for index, (cpu, memory, gpus) in enumerate(NODES):
        model.add_node(node(str(index), cpu, f"{memory}Gi", **{GPU: gpus}))
    return model


def test_no_two_placements_agree_on_these_pods():
    assert len(np.unique([simulated(name) for name in PLACEMENTS], axis=0)) == len(PLACEMENTS)


@pytest.mark.parametrize("placement", PLACEMENTS)
def test_the_ledger_reserves_the_nodes_that_the_simulator_picks(placement):
    model, reserved = model_of(placement), []

    for manifest in pods():
        model.create(manifest)
        reserved += map(int, model.decide().values())
        model.wait(0.1)

    assert reserved == simulated(placement)


@pytest.mark.parametrize(("placement", "best"), [("best-fit", "4"), ("least-allocated", "2")])
def test_prioritize_asks_the_placer_when_the_reserved_node_is_not_offered(placement, best):
    model = model_of(placement)
    model.create(next(pods()))
    assert model.decide()["pod-0"] not in ("2", "4")
    request = {"Pod": {"metadata": {"uid": "pod-0"}}, "NodeNames": ["2", "4"]}

    scores = Extender(model.cluster, lambda: True).prioritize(request)

    assert [score["Host"] for score in scores if score["Score"]] == [best]


@pytest.mark.kubernetes
@pytest.mark.slow
def test_the_real_scheduler_binds_pods_where_the_learned_placer_says(bed, tmp_path):
    names = [f"mixed-{index}" for index in range(len(NODES))]
    bed.run_all(
        bed.kubelet.add_node(node(name, cpu, f"{memory}Gi", **{GPU: gpus}))
        for name, (cpu, memory, gpus) in zip(names, NODES, strict=True)
    )
    bound = []
    with bed.schedd(tmp_path, "--placement", "learned", extender=True):
        team = bed.namespace()
        for manifest in pods():
            (seen,) = bed.create(team, manifest)
            wait_until(lambda seen=seen: seen.node, "the pod to be bound")
            bound.append(names.index(seen.node))

    assert bound == simulated("learned")


@pytest.mark.kubernetes
@pytest.mark.slow
def test_by_end_a_long_pod_joins_another_and_the_empty_node_is_named(bed, tmp_path):
    names = bed.add_nodes(3, cpu=4)
    flags = "--placement", "by-end", "--capacity", "when-empty", "--interval", "1s"
    with bed.schedd(tmp_path, *flags, extender=True) as daemon:
        team, bound = bed.namespace(), {}
        for name, cpu, duration in [("brief", 3, "2m"), ("long", 2, "1h"), ("late", 1, "50m")]:
            (bound[name],) = bed.create(team, pod(name, cpu, annotations={DURATION: duration}))
            wait_until(lambda name=name: bound[name].node, "the pod to be bound")
        bed.finish(bound["brief"])

        def named():
            return {name for name in names if daemon.metric("schedd_node_to_release", node=name)}

        assert bound["late"].node == bound["long"].node != bound["brief"].node
        assert bound["long"].node not in wait_until(named, "a node to be named")
