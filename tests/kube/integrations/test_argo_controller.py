"""Workflows under Argo's real controller."""

import pytest

from schedd.kube.integrations.argo import Workflow
from schedd.kube.objects import names
from schedd.kube.objects.metadata import PodMetadata
from schedd.whatif.inputs import read_trace
from testbed.kube import argo
from testbed.kube.argo import call, dag, step
from testbed.kube.objects import pod, workflow
from testbed.kube.stand_ins.workflows import step_pod
from testbed.support import wait_until
from tests.kube.integrations.replay import replayed_jct_s

pytestmark = [
    pytest.mark.controller,
    pytest.mark.slow,
    pytest.mark.skipif(bool(argo.unavailable()), reason=argo.unavailable()),
]

WORK = step("work", 0.2)
SIDECAR = {"name": "proxy", "image": "none", "command": ["proxy"]}


@pytest.fixture(scope="module", autouse=True)
def _controller(shared_bed):
    with argo.controller(shared_bed):
        yield


def with_spec(manifest, **spec):
    return manifest | {"spec": manifest["spec"] | spec}


def store_template(bed, team, manifest):
    """Returns a Workflow that runs it."""
    template = manifest | {"kind": "WorkflowTemplate"}
    bed.call("POST", argo.path_of(team, "workflowtemplates"), template)
    return manifest | {"spec": {"workflowTemplateRef": {"name": manifest["metadata"]["name"]}}}


def recorded(daemon, count):
    completions = "schedd_job_completion_time_seconds_count"
    wait_until(lambda: daemon.metric(completions) == count, "the workflows to be recorded")
    return {job.name.partition("/")[2]: job for job in read_trace(daemon.state_dir).jobs}


def test_history_has_the_stages_that_ran_and_no_others(bed, tmp_path):
    bed.add_nodes(2)
    pair = {"name": "x", "templateRef": {"name": "library", "template": "pair"}}
    main = dag(
        "main",
        call("fan", withItems=[1, "a(b)", {"k": "v"}]),
        pair | {"depends": "fan", "onExit": "work"},
        call("unwanted"),
        target="{{workflow.parameters.target}}",
    )
    arguments = {"parameters": [{"name": "target", "value": "x"}]}
    direct = workflow("direct", main, step("work", 0.2, sidecars=[SIDECAR]))
    direct = with_spec(direct, onExit="work", parallelism=2, arguments=arguments)
    with bed.schedd(tmp_path) as daemon:
        team = bed.namespace()
        store_template(bed, team, workflow("library", dag("pair", call("a")), WORK))
        referring = store_template(bed, team, direct | {"metadata": {"name": "referring"}})
        ended = bed.run_all(argo.run(bed.client, team, each) for each in (direct, referring))
        jobs = recorded(daemon, 2)
    assert [each["status"]["phase"] for each, _ in ended] == ["Succeeded"] * 2
    assert all(names.NODE in seen.raw["metadata"]["annotations"] for seen in bed.pods(team))
    assert sum(not seen.succeeded for seen in bed.pods(team)) == 10, "those with a sidecar"
    for job in jobs.values():
        assert (job.succeeded, job.parallelism) == (True, 2)
        assert {stage.id: (stage.parents, stage.tasks) for stage in job.dag.stages} == {
            "fan": ((), 3),
            "x.a": (("fan",), 1),
            "x.onExit": (("x.a",), 1),
            "onExit": (("x.onExit",), 1),
        }
    assert (
        jobs["direct"].fingerprint.replace("direct", "referring") == jobs["referring"].fingerprint
    )


def test_a_replay_leaves_out_the_wait_before_an_exit_handler(bed, tmp_path):
    with bed.schedd(tmp_path) as daemon:
        bed.add_nodes(1, cpu=1)
        team = bed.namespace()
        (server,) = bed.create(bed.namespace(managed=False), pod("server"))
        wait_until(lambda: server.node, "the node to be full")
        bed.start(argo.run(bed.client, team, with_spec(workflow("w", WORK), onExit="work")))
        wait_until(lambda: bed.pods(team), "its first pod")
        bed.finish(server)
        (job,) = recorded(daemon, 1).values()
    main, handler = job.dag.stages
    assert handler.parents == ("main",)
    pauses_s = main.delay_s + handler.delay_s
    assert replayed_jct_s(tmp_path) == pytest.approx(
        pauses_s + main.duration_s + handler.duration_s, abs=0.1
    )


def test_no_step_is_held_until_its_clock_runs_out(bed, tmp_path):
    """The cluster stays full until all are released, and so only their clocks can release them."""
    bed.add_nodes(1)
    (server,) = bed.create(bed.namespace(managed=False), pod("server", cpu=4))
    wait_until(lambda: server.node, "the node to be full")
    given = {"parameters": [{"name": "limit", "value": "30s"}]}
    with bed.schedd(tmp_path):
        team = bed.namespace()
        deadline = with_spec(workflow("deadline", WORK), activeDeadlineSeconds=30)
        pending = WORK | {"pendingTimeout": "{{workflow.parameters.limit}}"}
        manifests = [
            workflow("timed", WORK | {"timeout": "30s"}),
            with_spec(workflow("pending", pending), arguments=given),
            store_template(bed, team, deadline),
            workflow("patient", WORK),
        ]
        runs = [bed.start(argo.run(bed.client, team, each)) for each in manifests]

        def gated():
            return [seen.raw["metadata"]["name"] for seen in bed.pods(team) if seen.gated]

        wait_until(lambda: len(bed.pods(team)) == 4 and gated() == ["patient"], "three releases")
        bed.finish(server)
        assert [run.result(60)[0]["status"]["phase"] for run in runs] == ["Succeeded"] * 4


def test_schedd_reads_the_same_from_the_stand_ins_pods(bed):
    bed.add_nodes(1)
    team = bed.namespace()
    template = step("work", 0.2, pendingTimeout="5m", sidecars=[SIDECAR])
    manifest = workflow("w", dag("main", call("a", withItems=["x"])), template)
    ended, _ = bed.run(argo.run(bed.client, team, manifest))

    def read(raw):
        member = Workflow().match(PodMetadata({"uid": ""} | raw["metadata"], raw["spec"]))
        return member, [each["name"] for each in raw["spec"]["containers"]]

    (real,) = bed.pods(team)
    assert read(real.raw) == read(step_pod(ended, ".a(0:x)", template))
    assert read(real.raw)[0].patience_s == 300
