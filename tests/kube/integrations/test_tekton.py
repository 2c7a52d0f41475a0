"""Objects are shaped as Tekton's source says. Only the last test has its controller."""

import pytest

from schedd.kube.cache.patience import patience_of
from schedd.kube.integrations.base import Timeout
from schedd.kube.integrations.tekton import PipelineRun
from schedd.kube.objects import names
from schedd.kube.sync.fingerprints import fingerprint
from schedd.v1 import scheduler_pb2 as pb
from schedd.whatif.inputs import read_trace
from testbed.kube import tekton
from testbed.kube.objects import pod
from testbed.kube.tekton import pipeline_run, task
from testbed.support import wait_until
from tests.kube.model import START_S, Model
from tests.kube.planned import Planned

BUILD = {"tasks": [task("clone"), task("test", runAfter=["clone"])], "finally": [task("report")]}
STARTED = Model().stamp()


def read(pipeline=BUILD, status=(), **spec):
    status = {"pipelineSpec": pipeline, "startTime": STARTED, **dict(status)}
    return PipelineRun().read_owner(pipeline_run("run", **spec) | {"status": status})


def stages_of(*tasks, closing=()):
    stages = read({"tasks": tasks, "finally": closing}).stages
    return {stage.id: (set(stage.parents), stage.tasks) for stage in stages}


def params(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def task_pod(task_run, labels, timeout_s=3600):
    owner = {
        "apiVersion": "tekton.dev/v1",
        "kind": "TaskRun",
        "metadata": {"name": task_run, "uid": task_run},
    }
    labels = {f"tekton.dev/{key}": value for key, value in labels.items()}
    deadline_s = int(1.5 * timeout_s) or 2**31 - 1
    return pod(f"{task_run}-pod", owner=owner, labels=labels, activeDeadlineSeconds=deadline_s)


def pipeline_pod(run, name, **details):
    labels = {"pipelineRun": run, "pipelineRunUID": run, "pipelineTask": name, "pipeline": "build"}
    return task_pod(f"{run}-{name}", labels, **details)


def test_edges_come_from_run_after_from_results_and_from_finally():
    script = {"steps": [{"script": "echo $(tasks.b.results.digest)"}]}
    assert stages_of(
        task("e", when=[{"input": "$(tasks.c.results.ok)"}], runAfter=["d"]),
        task("a", description="$(tasks.b.results.unused)"),
        task("b", params=params(url={"host": "$(tasks.a.results.site.host)"})),
        task("c", taskSpec=script),
        task("d", matrix={"params": params(os="$(tasks.a.results.systems[*])")}),
        task("f"),
        closing=[task("report", params=params(state="$(tasks.a.status)"))],
    ) == {
        "a": (set(), 1),
        "b": ({"a"}, 1),
        "c": ({"b"}, 1),
        "d": ({"a"}, 1),
        "e": ({"c", "d"}, 1),
        "f": (set(), 1),
        "report": ({"e", "f"}, 1),
    }


@pytest.mark.parametrize(
    ("axes", "includes", "pods"),
    [
        ({"os": ["a", "b"], "go": ["1", "2", "3"]}, [], 6),
        ({"os": ["a", "b"]}, [{"os": "a", "flag": "x"}, {"flag": "y"}, {"os": "c"}], 3),
        ({}, [{"os": "a"}, {"os": "b"}], 2),
    ],
)
def test_a_matrix_is_one_stage_with_a_task_for_each_combination(axes, includes, pods):
    matrix = {"params": params(**axes), "include": [{"params": params(**i)} for i in includes]}
    assert stages_of(task("a", matrix=matrix)) == {"a": (set(), pods)}


def test_edges_pass_through_custom_tasks_and_nested_pipelines():
    approval = {"apiVersion": "example.com/v1", "kind": "Approval"}
    assert stages_of(
        {"name": "a", "taskRef": {"name": "clone", "kind": "Task"}},
        {"name": "ask", "taskRef": approval, "runAfter": ["a"]},
        {"name": "nested", "pipelineRef": {"name": "other"}, "runAfter": ["ask"]},
        task("b", runAfter=["nested"]),
    ) == {"a": (set(), 1), "b": ({"a"}, 1)}


def test_a_pipeline_that_is_invalid_or_too_large_has_no_stages():
    assert stages_of(task("a", runAfter=["a"])) == stages_of(task("a", runAfter=["b"])) == {}
    vast = {"params": params(**{name: list("0123456789") for name in "abcdefghij"})}
    assert read({"tasks": [task("a", matrix=vast)]}).too_large


@pytest.mark.parametrize(
    ("timeouts", "clocks"),
    [
        ({}, [(0, 3600, None)]),
        ({"pipeline": "0s"}, []),
        ({"pipeline": "0s", "tasks": "10m0s"}, [(0, 600, {"clone", "test"})]),
        (
            {"pipeline": "1h30m0s", "finally": "10m0s"},
            [(0, 5400, None), (0, 4800, {"clone", "test"}), (50, 600, {"report"})],
        ),
    ],
)
def test_each_time_out_covers_its_own_part_of_the_run(timeouts, clocks):
    model = Model()
    model.wait(50)
    owner = read(status={"finallyStartTime": model.stamp()}, timeouts=timeouts)
    assert owner.timeouts == [Timeout(START_S + at_s, *rest) for at_s, *rest in clocks]


@pytest.mark.parametrize(("timeout_s", "start_in_s"), [(400, 300), (0, float("inf"))])
def test_a_task_runs_own_time_out_is_read_from_its_pod(timeout_s, start_in_s):
    model = Model(1)
    model.create(task_pod("lone", {}, timeout_s))
    assert patience_of(model.cluster.tasks["lone-pod"]).start_by_s == START_S + start_in_s


@pytest.mark.parametrize(
    ("status", "reason", "outcome"),
    [
        ("True", "Completed", pb.OUTCOME_SUCCEEDED),
        ("False", "PipelineRunTimeout", pb.OUTCOME_FAILED),
        ("False", "Cancelled", pb.OUTCOME_CANCELLED),
        ("Unknown", "CancelledRunningFinally", None),
    ],
)
def test_the_runs_condition_is_the_outcome(status, reason, outcome):
    conditions = [{"type": "Succeeded", "status": status, "reason": reason}]
    assert read(status={"conditions": conditions}).outcome == outcome


def test_a_run_is_one_job_that_learns_from_its_pipelines_earlier_runs():
    model = Planned(1)
    first, second = (pipeline_run(n, pipelineRef={"name": "build"}) for n in ("by-hand", "on-push"))
    model.add_owner(first, pipelineSpec=BUILD)
    for name, seconds in (("clone", 10), ("test", 100), ("report", 5)):
        model.run_for(seconds, pipeline_pod("by-hand", name))
    assert model.completions() == 0
    model.add_owner(first, conditions=[{"type": "Succeeded", "status": "True"}])
    model.sync()
    assert model.completions() == 1

    model.add_owner(second)
    model.wait(5)
    model.create(pipeline_pod("on-push", "clone"))
    assert model.sync() == {}, "the controller has yet to write its status"
    model.add_owner(second, pipelineSpec=BUILD)
    assert model.explain("on-push-clone").job.name == "team/on-push"
    estimates = {stage.id: stage.estimate_s for stage in model.job("on-push").stages.values()}
    assert estimates["clone"] == pytest.approx(10, rel=0.1)


def test_a_lone_task_run_is_a_job_of_its_tasks_family():
    model = Model(2)
    model.create(*(task_pod(name, {"task": "lint"}) for name in ("mine", "yours")))
    mine, yours = model.job("mine"), model.job("yours")
    model.finish(*model.run())
    model.wait(0)
    assert fingerprint(mine) == fingerprint(yours)
    assert mine.outcome == pb.OUTCOME_SUCCEEDED


@pytest.mark.controller
@pytest.mark.slow
@pytest.mark.skipif(bool(tekton.unavailable()), reason=tekton.unavailable())
def test_a_run_under_the_real_controller_is_stored_with_its_dag(bed, tmp_path):
    bed.add_nodes(1)
    with tekton.controller(bed), bed.schedd(tmp_path) as daemon:
        team = bed.namespace()
        run = pipeline_run("build", pipelineSpec=BUILD)
        bed.call("POST", f"/apis/tekton.dev/v1/namespaces/{team}/pipelineruns", run)
        wait_until(lambda: daemon.metric("schedd_job_completion_time_seconds_count"), "its end")
        (job,) = read_trace(tmp_path).jobs
    placed = [names.NODE in seen.raw["metadata"]["annotations"] for seen in bed.pods(team)]
    assert placed == [True] * 3
    assert {s.id: s.parents for s in job.dag.stages} == {
        "clone": (),
        "test": ("clone",),
        "report": ("test",),
    }
