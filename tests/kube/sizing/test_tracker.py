import asyncio
import base64
import json
from functools import partial
from itertools import count

import pytest
from prometheus_client import CollectorRegistry

from schedd.advice.requests import SETBACK_S, RequestAdvice, RequestBounds
from schedd.history import FILE_NAME
from schedd.history.recorder import History
from schedd.kube.hooks.webhook import review
from schedd.kube.objects import names
from schedd.kube.release.metrics import KubeMetrics
from schedd.kube.sizing.tracker import UsageTracker
from testbed.kube.objects import pod
from tests.kube.model import Model

MIB = 2**20
INTERVAL_S = 30
OWN, LOWERED = "3Gi", "1536Mi"
KILLED = {"terminated": {"reason": "OOMKilled"}}


class Sized(Model):
    def __init__(self, folder, least_bytes=0, least_share=0.5):
        self.history = History(folder / FILE_NAME)
        self.bounds = RequestBounds(least_bytes, least_share)
        self.numbers = count()
        super().__init__(8)
        self.set_namespace()
        self.label("true")

    def restart(self):
        super().restart()
        self.registry = CollectorRegistry()
        parts = self.history.add_usage, KubeMetrics(self.registry, self.cluster), lambda: self.now_s
        self.usage = UsageTracker(self.cluster, RequestAdvice(self.bounds), INTERVAL_S, *parts)
        self.usage.recall(self.history.usage())
        for each in self.pods.values():
            self.usage.set_pod(each)

    def label(self, value):
        self.namespaces["team"]["metadata"]["labels"][names.SIZING] = value
        self.cluster.set_namespace(self.namespaces["team"])

    def change(self, name, **parts):
        super().change(name, **parts)
        self.usage.set_pod(self.pods[name])

    def admitted(self, manifest=None):
        manifest = manifest or self.next_pod()
        request = {"uid": "u", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": "team"}
        asked = json.loads(json.dumps({"request": request | {"object": manifest}}))
        admit = partial(self.dispatcher.admit, now_s=self.now_s)
        answer = review(asked, self.cluster.should_gate, admit, None, self.usage.lowered_requests)
        for step in json.loads(base64.b64decode(answer["response"]["patch"])):
            *path, last = (
                int(key) if key.isdigit() else key for key in step["path"].split("/")[1:]
            )
            place = manifest
            for key in path:
                place = place[key]
            place[last] = step["value"]
        return manifest

    def next_pod(self, job="report", memory=OWN, **spec):
        number = next(self.numbers)
        manifest = pod(f"p{number}", job=f"{job}-{number}", **spec)
        resources = {"requests": {"cpu": "1", "memory": memory}, "limits": {"memory": "4Gi"}}
        manifest["spec"]["containers"][0]["resources"] = resources
        return manifest

    def next_request(self, manifest=None):
        return self.admitted(manifest)["spec"]["containers"][0]["resources"]["requests"]["memory"]

    def start(self):
        manifest = self.admitted()
        manifest["spec"]["schedulingGates"] = []
        self.create_running(manifest)
        return manifest["metadata"]["name"]

    def read(self, used_mib, times=1):
        async def reader(_):
            return {(name, "main"): used_mib * MIB for name in self.pods if used_mib}

        for _ in range(times):
            self.wait(INTERVAL_S)
            asyncio.run(self.usage.read(reader))

    def run_pods(self, pods=3, used_mib=1000, intervals=8, phase="Succeeded"):
        started = [self.start() for _ in range(pods)]
        self.read(used_mib, intervals)
        self.finish(*started, phase=phase)
        self.read(None, 2)
        self.delete(*started)


@pytest.fixture
def model(tmp_path):
    model = Sized(tmp_path)
    yield model
    model.history.close()


@pytest.fixture
def trained(model):
    model.run_pods()
    assert model.next_request() == LOWERED
    return model


def test_only_the_memory_request_changes_and_room_is_kept_for_the_new_one(trained):
    trained.adopt({})
    trained.wait(60)
    free_before = trained.cluster.ledger.usage.free.sum()
    admitted = trained.admitted()

    assert admitted["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "1", "memory": LOWERED},
        "limits": {"memory": "4Gi"},
    }
    assert admitted["metadata"]["annotations"] == {
        names.ORIGINAL_REQUESTS: '{"main": {"memory": "3Gi"}}',
        names.NODE: "node-0",
    }
    assert free_before - trained.cluster.ledger.usage.free.sum() == 1536 * MIB + 1000 + 1
    trained.start()
    assert trained.registry.get_sample_value("schedd_kubernetes_sizing_freed_bytes") == 1536 * MIB


@pytest.mark.parametrize(
    "runs",
    [{"pods": 2}, {"used_mib": None}, {"intervals": 2}, {"phase": "Failed"}, {"used_mib": 2900}],
    ids=["too few", "never read", "too brief", "failed", "using it"],
)
def test_nothing_changes_without_grounds(model, runs):
    model.run_pods(**runs)
    assert model.next_request() == OWN


def test_a_namespace_must_opt_in_but_is_learned_from_before(model):
    model.label("false")
    model.run_pods()
    assert model.next_request() == OWN
    model.label("true")
    assert model.next_request() == LOWERED


def test_another_job_or_request_starts_afresh(trained):
    assert trained.next_request(trained.next_pod(job="other")) == OWN
    assert trained.next_request(trained.next_pod(memory="3584Mi")) == "3584Mi"


def test_pods_that_a_change_could_break_are_left_alone(trained):
    field = {"resourceFieldRef": {"resource": "requests.memory"}}
    guaranteed, reading = trained.next_pod(), trained.next_pod()
    guaranteed["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "1", "memory": OWN}
    reading["spec"]["containers"][0]["env"] = [{"name": "HEAP", "valueFrom": field}]
    budgeted = trained.next_pod(resources={"requests": {"memory": OWN}})
    copied = trained.next_pod(annotations={names.ORIGINAL_REQUESTS: "["})

    for each in (guaranteed, reading, budgeted, copied):
        assert trained.next_request(each) == OWN


@pytest.mark.parametrize(
    ("bounds", "terms", "request_"),
    [
        ((2000 * MIB, 0), {}, "2016Mi"),
        ((0, 0.75), {}, "2304Mi"),
        ((8192 * MIB, 0), {}, OWN),
        ((0, 0), {"min": {"memory": "1900Mi"}}, "1920Mi"),
        ((0, 0), {"maxLimitRequestRatio": {"memory": "1500m"}}, "2784Mi"),
    ],
)
def test_the_operators_bounds_and_limit_ranges_hold(tmp_path, bounds, terms, request_):
    model = Sized(tmp_path, *bounds)
    limit_range = {"metadata": {"uid": "r", "namespace": "team"}, "spec": {"limits": [terms]}}
    model.cluster.tracker.namespaces.set_limit_range(limit_range)
    model.run_pods()
    model.history.close()

    assert model.next_request() == request_


@pytest.mark.parametrize("place", ["containers", "initContainers"])
def test_a_pod_that_keeps_to_a_ratio_only_as_a_whole_is_left_alone(trained, place):
    terms = {"type": "Pod", "maxLimitRequestRatio": {"memory": "2"}}
    limit_range = {"metadata": {"uid": "r", "namespace": "team"}, "spec": {"limits": [terms]}}
    trained.cluster.tracker.namespaces.set_limit_range(limit_range)
    uneven, limit = trained.next_pod(), {"containers": "2Gi", "initContainers": "6Gi"}[place]
    resources = {"requests": {"memory": "128Mi"}, "limits": {"memory": limit}}
    uneven["spec"].setdefault(place, []).append({"name": "other", "resources": resources})

    assert (trained.next_request(), trained.next_request(uneven)) == ("2112Mi", OWN)


@pytest.mark.parametrize(
    "status",
    [
        {"phase": "Failed", "containerStatuses": [{"name": "main", "state": KILLED}]},
        {"containerStatuses": [{"name": "main", "lastState": KILLED}]},
        {"phase": "Failed", "reason": "Evicted"},
        {"conditions": [{"type": "DisruptionTarget", "reason": "EvictionByEvictionAPI"}]},
    ],
)
def test_a_killed_pod_sets_its_stage_back_for_a_day_even_across_a_restart(trained, status):
    name = trained.start()
    trained.change(name, status=status)
    assert trained.next_request() == OWN

    trained.delete(name)
    trained.restart()
    trained.run_pods()
    assert trained.next_request() == OWN
    trained.wait(SETBACK_S)
    trained.read(None)
    assert trained.next_request() == LOWERED


def test_a_killed_pod_counts_once_however_long_it_is_kept(trained):
    name, evicted = trained.start(), {"phase": "Failed", "reason": "Evicted"}
    trained.change(name, status=evicted)
    trained.wait(SETBACK_S)
    trained.run_pods()
    trained.change(name, status=evicted)

    assert trained.next_request() == LOWERED
    setbacks = "schedd_kubernetes_sizing_setbacks_total"
    assert trained.registry.get_sample_value(setbacks, {"reason": "killed"}) == 1


def test_an_overrun_sets_it_back_while_the_pod_runs_and_the_new_peak_is_learned(trained):
    name = trained.start()
    trained.read(2000)
    assert trained.next_request() == OWN

    trained.delete(name)
    trained.wait(SETBACK_S)
    trained.run_pods(2, used_mib=2000)
    assert trained.next_request() == OWN
    trained.run_pods(30, used_mib=2000)
    assert 2200 <= int(trained.next_request().removesuffix("Mi")) < 3072


def test_after_a_restart_one_pod_must_confirm_the_history(trained):
    trained.restart()
    trained.read(None)
    assert trained.next_request() == OWN
    trained.run_pods(1)
    assert trained.next_request() == LOWERED


def test_it_stops_when_readings_do(trained):
    trained.wait(3 * INTERVAL_S)
    assert trained.next_request() == OWN
    trained.read(None)
    assert trained.next_request() == LOWERED
    trained.run_pods(1, used_mib=None)
    assert trained.next_request() == OWN
