"""A control plane with its stand-ins running, for tests and benchmarks to drive."""

import asyncio
import base64
import contextlib
import itertools
import threading

from schedd.kube.objects import names
from testbed.kube import objects
from testbed.kube.plane import EXTENDED_SCHEDULER
from testbed.kube.stand_ins.client import Client, pod_path
from testbed.kube.stand_ins.kubelet import Kubelet
from testbed.kube.stand_ins.workflows import WORKFLOW_DEFINITION
from testbed.support import Daemon, free_port, wait_until

_WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_RBAC = "/apis/rbac.authorization.k8s.io/v1"

# The permissions that docs/guides/kubernetes.md lists.
_READ = [
    {"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]}
    for group, resources in [
        ("", ["limitranges", "namespaces", "nodes", "pods", "resourcequotas"]),
        ("", ["persistentvolumeclaims", "persistentvolumes"]),
        ("karpenter.sh", ["nodepools"]),
        ("batch", ["jobs"]),
        ("argoproj.io", ["workflows"]),
        ("tekton.dev", ["pipelineruns"]),
    ]
]
_WRITE = [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["patch"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
]


class Bed:
    """The stand-ins run in a thread of their own, so that its methods can block."""

    def __init__(self, plane):
        self.plane = plane
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._numbers = itertools.count()
        self._started = []
        self._namespaces = []

    def __enter__(self):
        self._thread.start()
        self.run(self._open())
        return self

    def __exit__(self, *_):
        self.run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start(self, work):
        self._started.append(asyncio.run_coroutine_threadsafe(work, self._loop))
        return self._started[-1]

    def run(self, work, timeout_s=200):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(timeout_s)

    def run_all(self, works):
        async def gather():
            return await asyncio.gather(*works)

        return self.run(gather())

    def call(self, method, path, body=None, tolerate=()):
        return self.run(self.client.call(method, path, body, tolerate))

    def add_nodes(self, count, cpu=4, **details):
        manifests = [
            objects.node(f"node-{next(self._numbers)}", cpu, **details) for _ in range(count)
        ]
        self.run_all(map(self.kubelet.add_node, manifests))
        return [manifest["metadata"]["name"] for manifest in manifests]

    def namespace(self, managed=True):
        name = f"team-{next(self._numbers)}"
        labels = {names.MANAGED: "true"} if managed else {}
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        account = {"metadata": {"name": "default"}}
        self.call("POST", f"/api/v1/namespaces/{name}/serviceaccounts", account, tolerate=(409,))
        self._namespaces.append(name)
        return name

    def gating_namespace(self):
        """For a daemon with a webhook, which hears of a namespace apart from its pods."""
        name = self.namespace()
        wait_until(lambda: self.is_gating(name), "the webhook to gate pods")
        return name

    def create(self, namespace, *manifests):
        """Create pods in order, and return the story of each, once it has begun."""
        for manifest in manifests:
            self.run(self.client.create_pod(namespace, manifest))
        keys = [(namespace, manifest["metadata"]["name"]) for manifest in manifests]
        wait_until(lambda: all(key in self.client.pods for key in keys), "the pods to be seen")
        wait_until(lambda: all(self.client.pods[key].created_s for key in keys), "their details")
        return [self.client.pods[key] for key in keys]

    def pods(self, namespace):
        stories = self.client.pods.copy().items()
        return [seen for (each, _), seen in stories if each == namespace and seen.created_s]

    def finish(self, *pods):
        wait_until(lambda: all(seen.node for seen in pods), "the pods to be bound")
        self.run_all(map(self.kubelet.finish, pods))

    def is_gating(self, namespace):
        probe = self.call("POST", pod_path(namespace) + "?dryRun=All", objects.pod("probe"))
        return bool(probe["spec"].get("schedulingGates"))

    @contextlib.contextmanager
    def daemon(self, state_dir, *flags, user="schedd"):
        extender = f"127.0.0.1:{free_port()}"
        flags = "--kubeconfig", self.plane.kubeconfig(user), "--extender", extender, *flags
        with Daemon(state_dir, *flags) as daemon:
            daemon.extender = extender
            yield daemon

    @contextlib.contextmanager
    def schedd(self, state_dir, *flags, extender=False, node_names_only=True):
        """The daemon with its webhook in force, and perhaps a scheduler that calls it."""
        address = f"127.0.0.1:{free_port()}"
        flags = [*flags, "--webhook", address, "--webhook-certs", self.plane.folder]
        flags += ["--scheduler-name", EXTENDED_SCHEDULER] if extender else []
        with contextlib.ExitStack() as stack:
            daemon = stack.enter_context(self.daemon(state_dir, *flags))
            if extender:
                stack.enter_context(self.plane.extended_scheduler(daemon.extender, node_names_only))
            self.call("POST", _WEBHOOKS, self._webhook_configuration(address))
            stack.callback(self.call, "DELETE", f"{_WEBHOOKS}/schedd")
            self.gating_namespace()
            yield daemon

    def clear(self):
        """Remove every node and workload. Pods go at once, as no kubelet has to stop them."""
        while self._started:
            self._started.pop().cancel()
        while self._namespaces:
            namespace = self._namespaces.pop()
            jobs = f"/apis/batch/v1/namespaces/{namespace}/jobs"
            self.call("DELETE", jobs, {"propagationPolicy": "Background"})
            self.call("DELETE", pod_path(namespace), {"gracePeriodSeconds": 0})
        self.call("DELETE", "/api/v1/nodes")
        wait_until(lambda: not self.call("GET", "/api/v1/pods?limit=1")["items"], "pods to go", 90)

    async def _open(self):
        self.client = Client(self.plane)
        self.kubelet = Kubelet(self.client)
        self.client.listeners.append(self.kubelet.notice)
        self._following = asyncio.create_task(self.client.follow_pods())
        definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        await self.client.call("POST", definitions, WORKFLOW_DEFINITION)
        for user, rules in (("reader", _READ), ("schedd", _READ + _WRITE)):
            name = f"user-{user}"  # The chart has a role named schedd.
            role = {"metadata": {"name": name}, "rules": rules}
            binding = {
                "metadata": {"name": name},
                "roleRef": {"kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "User", "name": user}],
            }
            await self.client.call("POST", f"{_RBAC}/clusterroles", role)
            await self.client.call("POST", f"{_RBAC}/clusterrolebindings", binding)

    async def _close(self):
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.client.close()

    def _webhook_configuration(self, address):
        authority = base64.b64encode(self.plane.certificate.read_bytes()).decode()
        pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        webhook = {
            "name": "gate.schedd.io",
            "clientConfig": {"url": f"https://{address}/gate", "caBundle": authority},
            "rules": [{"operations": ["CREATE"], **pods}],
            "namespaceSelector": {"matchLabels": {names.MANAGED: "true"}},
            "failurePolicy": "Ignore",
            "timeoutSeconds": 5,
            "sideEffects": "NoneOnDryRun",
            "admissionReviewVersions": ["v1"],
        }
        return {"metadata": {"name": "schedd"}, "webhooks": [webhook]}
