"""A new kind of job needs one class and one row, and the kinds that exist keep their names."""

from types import SimpleNamespace

import pytest

from schedd import limits
from schedd.kube.integrations import INTEGRATIONS, base
from schedd.kube.objects.declared_dag import DeclaredStage
from schedd.kube.service import _watches
from schedd.kube.sync.events import EventBuilder
from schedd.kube.sync.fingerprints import fingerprint
from schedd.v1 import scheduler_pb2 as pb
from testbed.kube.objects import job, pod, spark_pod, workflow
from tests.kube.model import Model

OUTCOMES = {"Done": pb.OUTCOME_SUCCEEDED, "Failed": pb.OUTCOME_FAILED}


class Pipeline(base.OwnedIntegration):
    kind = "pipeline"
    owner_path = "/apis/example.com/v1/pipelines"

    def match(self, pod):
        if pod.is_controlled_by("example.com", "Pipeline"):
            return base.owned_by(pod.controller, pod.labels["example.com/step"])
        return None

    def read_owner(self, owner):
        steps = owner["spec"]["steps"]
        stages = [DeclaredStage(name, tuple(after)) for name, after in steps.items()]
        return base.Owner(OUTCOMES.get(owner.get("status", {}).get("phase")), stages)


class WithPipelines(Model):
    integrations = (Pipeline(), *INTEGRATIONS)


def pipeline(name, **steps):
    identity = {"apiVersion": "example.com/v1", "kind": "Pipeline", "metadata": {"name": name}}
    return identity | {"spec": {"steps": steps}}


def step(owner, name):
    return pod(name, owner=owner, labels={"example.com/step": name})


@pytest.mark.parametrize("phase", OUTCOMES)
def test_a_new_kind_is_reported_as_a_job_with_a_dag_and_an_outcome(phase):
    model = WithPipelines(4)
    events = EventBuilder(model.cluster)
    owner = model.add_owner(pipeline("etl-7", load=[], report=["load"]))
    model.create(step(owner, "load"))
    tracked = model.job("etl-7")

    submitted = events.job_events(model.now_s)[tracked][0].job_submitted
    dag = {stage.id: list(stage.parents) for stage in submitted.stages}
    assert dag == {"load": [], "report": ["load"]}
    assert submitted.fingerprint.startswith("pipeline/etl/")
    assert not submitted.open

    model.finish(*model.run())
    model.create(step(owner, "report"))
    model.finish(*model.run())
    model.wait(10 * base.QUIET_S)
    assert tracked.outcome is None
    model.add_owner(owner, phase=phase)
    model.wait(0)
    assert events.job_events(model.now_s)[tracked][-1].job_ended.outcome == OUTCOMES[phase]


def test_a_new_kinds_owners_are_watched():
    model = WithPipelines(4)
    loop = SimpleNamespace(now_s=lambda: model.now_s, notify=lambda: None)
    watches = {watch.path: watch for watch in _watches(None, model.cluster, loop, None)}
    owner = pipeline("etl", load=[], report=["load"])
    owner["metadata"] |= {"uid": "etl", "creationTimestamp": model.stamp()}
    model.create(step(owner, "load"))
    watches[Pipeline.owner_path].on_set(owner)
    assert list(model.job("etl").stages) == ["load", "report"]


def test_a_new_kind_is_held_to_the_limits():
    model = WithPipelines(4)
    owner = model.add_owner(pipeline("etl", load=[], **{"x" * (limits.NAME.most + 1): []}))
    model.create(step(owner, "load"))
    assert model.job("etl").unmanaged


def test_each_kind_keeps_the_name_that_stored_fingerprints_begin_with():
    model = Model(4)
    unknown = {"apiVersion": "x/v1", "kind": "Job", "metadata": {"name": "controlled", "uid": "c"}}
    batch_job = model.add_owner(job("job", pod("template")))
    model.create(
        spark_pod("spark", "driver", "a", job="ignored"),
        pod("b", job="labelled", owner=batch_job),
        pod("c", owner=batch_job),
        pod("d", owner=model.add_owner(workflow("workflow", {"name": "main"}))),
        pod("e", owner=unknown),
        pod("pod"),
    )
    kinds = ["spark", "labelled", "job", "workflow", "controlled", "pod"]
    assert [fingerprint(model.job(kind)).split("/")[0] for kind in kinds] == kinds
