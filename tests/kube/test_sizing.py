"""Sizing on a real control plane, by what a real Prometheus says of real processes."""

import asyncio
import json

import pytest

from schedd.kube.api.client import connect
from schedd.kube.objects import names
from schedd.kube.sizing.usage import from_metrics_api
from schedd.whatif.inputs import read_memory
from testbed.kube.memory import holding_job, measured_pods, request_of, run_job, sized_namespace
from testbed.kube.stand_ins.client import pod_path
from testbed.support import wait_until

pytestmark = [pytest.mark.kubernetes, pytest.mark.slow]

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def test_a_job_is_lowered_across_a_restart_until_its_use_doubles(bed, tmp_path):
    def next_request():
        job = holding_job("report-9", 40, 120, 1) | {"metadata": {"uid": "9", "name": "report-9"}}
        pod = job["spec"]["template"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "controller": True, **job["metadata"]}
        pod["metadata"] |= {"generateName": "report-9-", "ownerReferences": [owner]}
        created = bed.call("POST", pod_path(team) + "?dryRun=All", pod)
        return created["spec"]["containers"][0]["resources"]["requests"]["memory"]

    bed.add_nodes(1)
    with measured_pods(bed, tmp_path) as flags, bed.schedd(tmp_path / "state", *flags) as daemon:
        team = sized_namespace(bed)
        first = run_job(bed, team, holding_job("report-1", 40, 120, 5, pods=3))
        assert set(map(request_of, first)) == {"120Mi"}
        wait_until(lambda: next_request() != "120Mi", "the stage to be sized", every_s=0.2)
        assert 44 <= int(next_request().removesuffix("Mi")) <= 60

        ranges = f"/api/v1/namespaces/{team}/limitranges"
        terms = [{"type": "Container", "maxLimitRequestRatio": {"memory": "2"}}]
        daemon.kill()
        bed.call("POST", ranges, {"metadata": {"name": "ratio"}, "spec": {"limits": terms}})
        daemon.start()
        bed.gating_namespace()
        (after_restart,) = run_job(bed, team, holding_job("report-2", 40, 120, 5))
        assert request_of(after_restart) == "120Mi"
        wait_until(lambda: next_request() == "60Mi", "the stage to be sized again", every_s=0.2)

        doubled, following = run_job(bed, team, holding_job("report-3", 80, 120, 5, 2, 1))
        assert daemon.metric("schedd_kubernetes_sizing_setbacks_total", reason="overrun") == 1

    assert (request_of(doubled), request_of(following)) == ("60Mi", "120Mi")
    original = doubled.raw["metadata"]["annotations"][names.ORIGINAL_REQUESTS]
    assert json.loads(original) == {"main": {"memory": "120Mi"}}
    assert doubled.raw["spec"]["containers"][0]["resources"]["limits"] == {"memory": "120Mi"}
    assert doubled.raw["status"]["qosClass"] == following.raw["status"]["qosClass"]
    stored = read_memory(tmp_path / "state").tasks[0]
    assert (stored.stage, stored.requested) == (f"{team}/job/report/main/main", 120 * 2**20)
    assert stored.peak == pytest.approx(40 * 2**20, rel=0.05)


def test_the_metrics_api_is_read(bed):
    """A custom resource stands in for metrics-server, at its path and in its shape."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1beta1", "served": True, "storage": True, "schema": schema}
    spec = {"group": "metrics.k8s.io", "scope": "Namespaced", "versions": [version]}
    unapproved = {"api-approved.kubernetes.io": "unapproved"}
    definition = {
        "metadata": {"name": "pods.metrics.k8s.io", "annotations": unapproved},
        "spec": spec | {"names": {"kind": "PodMetrics", "plural": "pods"}},
    }
    team = bed.namespace()
    metrics = {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": "report"},
        "containers": [{"name": "main", "usage": {"cpu": "1203n", "memory": "2048Ki"}}],
    }
    path = f"/apis/metrics.k8s.io/v1beta1/namespaces/{team}/pods"

    async def read():
        async with connect(bed.plane.kubeconfig("admin")) as api:
            return await from_metrics_api(api, team)

    bed.call("POST", _DEFINITIONS, definition)
    try:
        established = f"{_DEFINITIONS}/pods.metrics.k8s.io"
        wait_until(lambda: "Established" in str(bed.call("GET", established)), "the definition")
        bed.call("POST", path, metrics)
        assert asyncio.run(read()) == {("report", "main"): 2**21}
    finally:
        bed.call("DELETE", established)
