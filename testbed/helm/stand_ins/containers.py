"""Stands in for the kubelet that runs the chart's pods, each as a local process.

A process gets its pod's arguments, ServiceAccount, volumes and readiness probe, and an address
of its own in 127.0.0.0/8. It is not isolated, and is restarted only when a test says so.
"""

import asyncio
import base64
import contextlib
import json
import os
import random
import shutil
import ssl
import subprocess
import sys
import urllib.request
from urllib.parse import urlsplit

import aiohttp
import yaml

from testbed.helm.chart import TOKENS
from testbed.kube.stand_ins.client import pod_path
from testbed.support import ROOT, SCHEDD, Daemon, tool

_ANY_CERTIFICATE = ssl._create_unverified_context()


class Container:
    metric = Daemon.metric

    def __init__(self, pod, folder):
        self.pod, self.folder = pod, folder
        self.name, self.labels = pod["metadata"]["name"], pod["metadata"]["labels"]
        (self.spec,) = pod["spec"]["containers"]
        self.ports = {port["name"]: port["containerPort"] for port in self.spec.get("ports", ())}
        self.ip = f"127.{random.randint(2, 254)}.{random.randint(0, 254)}.{random.randint(1, 254)}"
        self.mounts = {}
        self.command = self.environment = self.process = None
        self.ready = False

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, cwd=ROOT, stdout=log, stderr=log
            )

    def kill(self):
        self.ready = False
        if self.process:
            self.process.kill()
            self.process.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def address(self, port):
        return f"{self.ip}:{self.ports[port]}"

    def get(self, path, role="reader"):
        scheme = self.spec["readinessProbe"]["httpGet"]["scheme"].lower()
        request = urllib.request.Request(f"{scheme}://{self.address('http')}{path}")
        request.add_header("Authorization", f"Bearer {TOKENS[role]}")
        with urllib.request.urlopen(request, timeout=10, context=_ANY_CERTIFICATE) as response:
            return response.read().decode()

    def exec(self, *arguments):
        """As `kubectl exec POD -- schedd ...`."""
        command = [*SCHEDD, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def as_mounted(self, text):
        """With the path that it holds moved to where that volume really is."""
        for inside, outside in self.mounts.items():
            for before in "=:":
                if f"{before}{inside}" in text:
                    return text.replace(f"{before}{inside}", f"{before}{outside}", 1)
        return text

    async def passes(self, probe):
        request = self.spec[probe]["httpGet"]
        url = f"{request['scheme'].lower()}://{self.address(request['port'])}{request['path']}"
        timeout = aiohttp.ClientTimeout(total=self.spec[probe]["timeoutSeconds"])
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with aiohttp.ClientSession(timeout=timeout) as session:
                return (await session.get(url, ssl=False)).ok  # A kubelet checks no certificate.
        return False


class Containers:
    def __init__(self, plane, client, namespace):
        self.by_uid = {}
        self._plane, self._client, self._namespace = plane, client, namespace
        self._runs, self._leaving = {}, {}

    def notice(self, seen):
        pod, uid = seen.raw, seen.raw["metadata"]["uid"]
        if not seen.node or uid in self._leaving:
            return
        if seen.deleted or "deletionTimestamp" in pod["metadata"]:
            self._leaving[uid] = asyncio.create_task(self._remove(pod))
        elif uid not in self._runs:
            folder = self._plane.folder / "pods" / f"{pod['metadata']['name']}-{uid[:8]}"
            self.by_uid[uid] = Container(pod, folder)
            self._runs[uid] = asyncio.create_task(self._run(self.by_uid[uid]))

    def kill_all(self):
        for container in list(self.by_uid.values()):
            container.kill()

    async def refresh_volumes(self, container):
        volumes = {volume["name"]: volume for volume in container.pod["spec"].get("volumes", ())}
        for mount in container.spec.get("volumeMounts", ()):
            if mount["name"] in volumes and "serviceaccount" not in mount["mountPath"]:
                volume = volumes[mount["name"]]
                container.mounts[mount["mountPath"]] = await self._mount(volume, container)

    async def _run(self, container):
        container.folder.mkdir(parents=True)
        if container.pod["spec"].get("automountServiceAccountToken", True):
            await self._mount_service_account(container)
        await self.refresh_volumes(container)
        await self._prepare_command(container)
        container.start()
        await self._set_status(container, {"phase": "Running", "podIP": container.ip})
        if container.pod["spec"]["restartPolicy"] == "Never":
            await _exit_of(container)
            phase = "Failed" if container.process.returncode else "Succeeded"
            await self._set_status(container, {"phase": phase})
            return
        reported = None
        while True:
            container.ready = container.running and await container.passes("readinessProbe")
            if container.ready != reported:
                reported = container.ready
                condition = {"type": "Ready", "status": str(reported)}
                await self._set_status(container, {"conditions": [condition]})
            await asyncio.sleep(0.5 if reported else 0.2)

    async def _remove(self, pod):
        uid = pod["metadata"]["uid"]
        if container := self.by_uid.get(uid):
            self._runs[uid].cancel()
            container.ready = False
            if container.running:
                container.process.terminate()
                with contextlib.suppress(TimeoutError):
                    grace_s = pod["spec"]["terminationGracePeriodSeconds"]
                    await asyncio.wait_for(_exit_of(container), grace_s)
            container.kill()
            del self.by_uid[uid]
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}
        path = pod_path(self._namespace, pod["metadata"]["name"])
        await self._client.call("DELETE", path, options, tolerate=(404, 409))

    async def _mount_service_account(self, container):
        account = container.pod["spec"]["serviceAccountName"]
        answer = await self._call("POST", f"serviceaccounts/{account}/token", {"spec": {}})
        (container.folder / "token").write_text(answer["status"]["token"])
        shutil.copy(self._plane.certificate, container.folder / "ca.crt")

    async def _mount(self, volume, container):
        folder, files = container.folder / volume["name"], {}
        if claim := volume.get("persistentVolumeClaim"):
            folder = self._plane.folder / "claims" / claim["claimName"]
        elif source := volume.get("configMap"):
            files = (await self._call("GET", f"configmaps/{source['name']}"))["data"]
        elif source := volume.get("secret"):
            secret = await self._call("GET", f"secrets/{source['secretName']}")
            files = {name: base64.b64decode(text).decode() for name, text in secret["data"].items()}
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder

    async def _prepare_command(self, container):
        mounted = map(container.as_mounted, container.spec["args"])
        arguments = [argument.replace("$(POD_IP)", container.ip) for argument in mounted]
        variables = [each for each in container.spec["env"] if "value" in each]
        container.environment = os.environ | {"HOSTNAME": container.name}
        container.environment |= {v["name"]: container.as_mounted(v["value"]) for v in variables}
        if container.spec.get("command") == ["kube-scheduler"]:
            container.command = [tool("kube-scheduler", "kubernetes-server=1.34"), *arguments]
            await self._adapt_scheduler_configuration(container)
            return
        container.command = [sys.executable, "-m", "testbed.helm.stand_ins.image", *arguments]
        self._resolve_target(container)
        container.environment |= {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(urlsplit(self._plane.url).port),
            "SERVICE_ACCOUNT_FOLDER": str(container.folder),
            "TMPDIR": str(container.mounts.get("/tmp", container.folder / "read-only")),
        }

    def _resolve_target(self, container):
        """There is no cluster DNS here, so it is given what the headless Service resolves to."""
        host = f"schedd-grpc.{self._namespace}.svc"
        for index, argument in enumerate(container.command):
            if argument.startswith(f"--target={host}:"):
                replicas = (each for each in self.by_uid.values() if "grpc" in each.ports)
                addresses = (f"{each.ip}:{argument.rpartition(':')[2]}" for each in replicas)
                container.command[index] = f"--target=ipv4:{','.join(addresses)}"
                container.environment["GRPC_HOST"] = host

    async def _adapt_scheduler_configuration(self, container):
        """There is no cluster DNS here, and Go looks for a ServiceAccount at a fixed path."""
        (folder,) = container.mounts.values()
        service = await self._call("GET", "services/schedd")
        text = (folder / "config.yaml").read_text()
        text = text.replace(
            f"//schedd.{self._namespace}.svc:", f"//{service['spec']['clusterIP']}:"
        )
        kubeconfig = json.loads(self._plane.kubeconfig("nobody").read_text())
        kubeconfig["users"][0]["user"] = {"tokenFile": str(container.folder / "token")}
        (container.folder / "kubeconfig").write_text(json.dumps(kubeconfig))
        configuration = yaml.safe_load(text)
        configuration["clientConnection"]["kubeconfig"] = str(container.folder / "kubeconfig")
        (folder / "config.yaml").write_text(json.dumps(configuration))

    async def _set_status(self, container, status):
        await self._call("PATCH", f"pods/{container.name}/status", {"status": status}, (404,))

    def _call(self, method, path, body=None, tolerate=()):
        path = f"/api/v1/namespaces/{self._namespace}/{path}"
        return self._client.call(method, path, body, tolerate)


async def _exit_of(container):
    while container.running:
        await asyncio.sleep(0.05)
