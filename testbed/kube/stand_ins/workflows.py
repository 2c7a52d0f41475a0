"""Stands in for a workflow controller: it creates a pod only when its parents have succeeded."""

import asyncio
import json
import time
import zlib

from schedd.kube.objects import names
from testbed.kube import objects

WORKFLOW_DEFINITION = {
    "metadata": {"name": "workflows.argoproj.io"},
    "spec": {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "Workflow", "plural": "workflows"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "x-kubernetes-preserve-unknown-fields": True,
                    }
                },
            }
        ],
    },
}


async def run_labelled(client, namespace, name, dag):
    """Run a sim.workload.Dag as pods that declare it in an annotation. Returns its JCT."""
    declared = {stage.id: {"parents": stage.parents, "tasks": stage.tasks} for stage in dag.stages}

    def make_pod(stage, index, annotations, **details):
        details |= {"job": name, "stage": stage.id}
        annotations |= {names.DAG: declared}
        return objects.pod(f"{name}-{stage.id}-{index}", annotations=annotations, **details)

    return await _run(client, namespace, dag, make_pod)


async def run_as_argo(client, namespace, name, dag):
    """The same as a Workflow. As Argo does, it writes a status only after its first pods."""
    tasks = [
        {
            "name": stage.id,
            "template": "work",
            "depends": " && ".join(stage.parents),
            "withSequence": {"count": str(stage.tasks)},
        }
        for stage in dag.stages
    ]
    work = {"name": "work", "container": {}}
    manifest = objects.workflow(name, {"name": "all", "dag": {"tasks": tasks}}, work)
    path = f"/apis/argoproj.io/v1alpha1/namespaces/{namespace}/workflows"
    workflow = await client.call("POST", path, manifest)

    def make_pod(stage, index, **details):
        node = f".{stage.id}({index}:{index})"
        return step_pod(workflow, node, work, **details)

    async def set_status(**status):
        await client.call("PATCH", f"{path}/{name}", {"status": status})

    running = asyncio.create_task(_run(client, namespace, dag, make_pod))
    while not (running.done() or _has_pod(client, namespace, name)):
        await asyncio.sleep(0.01)
    await set_status(phase="Running", startedAt=objects.stamp())
    jct_s = await running
    await set_status(phase="Succeeded", finishedAt=objects.stamp())
    return jct_s


def step_pod(workflow, node, template, deadline_s=None, annotations=None, **details):
    """As Argo 4.1 makes it. `node` is the node's name after the workflow's, such as `.load`."""
    name = workflow["metadata"]["name"]
    annotations = {
        **template.get("metadata", {}).get("annotations", {}),
        **(annotations or {}),
        "workflows.argoproj.io/node-name": name + node,
    }
    manifest = objects.pod(
        f"{name}-{template['name']}-{zlib.crc32(node.encode())}",
        owner=workflow,
        labels={"workflows.argoproj.io/workflow": name},
        annotations=annotations,
        **details,
    )
    deadline = objects.stamp(deadline_s) if deadline_s else "0001-01-01T00:00:00Z"

    def container(role, **told):
        variables = [{"name": f"ARGO_{key}", "value": value} for key, value in told.items()]
        return {"name": role, "image": "none", "env": variables}

    spec = manifest["spec"]
    spec["initContainers"] = [container("init", TEMPLATE=json.dumps(template), DEADLINE=deadline)]
    sidecars = [container(each["name"]) for each in template.get("sidecars", ())]
    spec["containers"] = [container("wait", DEADLINE=deadline), *spec["containers"], *sidecars]
    return manifest


async def run_workload(client, namespace, jobs, suffix=""):
    """Submit each sim.workload.Job at its arrival time. Returns their JCTs."""

    async def submit(job):
        await asyncio.sleep(job.arrival_s)
        return await run_labelled(client, namespace, job.name + suffix, job.dag)

    return await asyncio.gather(*map(submit, jobs))


async def _run(client, namespace, dag, make_pod):
    submitted_s, runs = time.monotonic(), {}

    async def run_task(stage, index):
        details = {"annotations": {names.MIN_AVAILABLE: stage.gang or None}}
        seconds = stage.recorded_s[index] if stage.recorded_s else stage.duration_s
        cpu = stage.resources["cpu"]
        details["requests"] = {key: n for key, n in stage.resources.items() if "/" in key}
        details |= objects.in_pools(*stage.pools)
        # As the admission plugin ExtendedResourceToleration would add.
        details["tolerations"] = [{"key": key, "operator": "Exists"} for key in details["requests"]]
        if memory := stage.resources.get("memory"):
            details["requests"]["memory"] = f"{memory:g}Gi"
        pod = make_pod(stage, index, cpu=cpu, seconds=seconds, **details)
        seen = await client.run_pod(namespace, pod)
        assert seen.succeeded, f"{pod['metadata']['name']} did not succeed"

    async def run_stage(stage):
        await asyncio.gather(*(runs[parent] for parent in stage.parents))
        await asyncio.gather(*(run_task(stage, index) for index in range(stage.tasks)))

    for stage in dag.stages:
        runs[stage.id] = asyncio.create_task(run_stage(stage))
    await asyncio.gather(*runs.values())
    return time.monotonic() - submitted_s


def _has_pod(client, namespace, workflow):
    return any(where == namespace and pod.startswith(f"{workflow}-") for where, pod in client.pods)
