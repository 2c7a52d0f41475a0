"""A control plane on which the chart can be installed and its pods run."""

import base64
import contextlib
import http.client
import json
import ssl
from functools import partial
from unittest import mock

from schedd import Client, Credentials
from schedd.kube.objects import installation
from schedd.rpc import link
from testbed.credentials import Authority
from testbed.helm.chart import CHART, GRANTS, NAMESPACE, TOKENS, helm
from testbed.helm.stand_ins.containers import Containers
from testbed.helm.stand_ins.services import Services
from testbed.kube import objects
from testbed.kube.bed import Bed
from testbed.kube.plane import Plane
from testbed.support import run_schedd, wait_until

_CONTROLLERS = (
    "statefulset",
    "deployment",
    "replicaset",
    "disruption",
    "persistentvolume-binder",
    "pvc-protection",
)
_GRPC_HOST = f"schedd-grpc.{NAMESPACE}.svc"
_SYSTEM = {"key": "system", "effect": "NoSchedule"}
_ON_THE_SYSTEM_NODE = {"nodeSelector": {"pool": "system"}, "tolerations": [_SYSTEM]}


@contextlib.contextmanager
def open_rig(folder):
    with Plane(folder, more_controllers=_CONTROLLERS) as plane, Rig(plane) as rig:
        yield rig


class Rig(Bed):
    """The chart's pods have a node to themselves, and the others are left to the usual kubelet."""

    def __enter__(self):
        super().__enter__()
        self.containers = Containers(self.plane, self.client, NAMESPACE)
        self.services = Services(self.client, self.containers, NAMESPACE)
        self.client.listeners[:] = [self._notice]
        self.start(self.services.run())
        system = objects.node("system", 64, "256Gi", labels={"pool": "system"}, taints=[_SYSTEM])
        self.run(self.kubelet.add_node(system))
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
        for name in ("first", "second"):
            self.call("POST", "/api/v1/persistentvolumes", _volume(name))
        self.security = self._make_secrets()
        return self

    def __exit__(self, *_):
        super().__exit__()
        self.containers.kill_all()

    def helm(self, *arguments, **values):
        kubeconfig = self.plane.kubeconfig("admin")
        return helm(*arguments, "--kubeconfig", kubeconfig, "--timeout", "240s", **values)

    def deploy(self, verb, **values):
        return self.helm(verb, "schedd", CHART, "--wait", **_ON_THE_SYSTEM_NODE, **values)

    def uninstall(self, *flags):
        self.helm("uninstall", "schedd", "--wait", *flags)
        servers = "daemon", "watchdog", "scheduler"
        wait_until(lambda: not any(map(self.component, servers)), "its pods to go", 90)

    def drain(self, *flags):
        kubeconfig = self.plane.kubeconfig("admin")
        return run_schedd("drain", "--kubeconfig", kubeconfig, "--namespace", NAMESPACE, *flags)

    def mode(self, *arguments):
        return self.leader_and_standby()[0].exec("mode", *arguments)

    def component(self, name):
        found = self.services.behind({"spec": {"selector": {"app.kubernetes.io/component": name}}})
        return sorted(found, key=lambda container: container.name)

    def revive(self, component):
        for container in self.component(component):
            if not container.running:
                container.ready = False
                container.start()
        wait_until(lambda: all(each.ready for each in self.component(component)), component, 240)

    def lease(self):
        return self.call("GET", installation.lease_path(NAMESPACE))

    def leader_and_standby(self):
        def leaders():
            running = [each for each in self.component("daemon") if each.ready]
            return [each for each in running if each.metric("schedd_kubernetes_leader")]

        (leader,) = wait_until(leaders, "a leader")
        return leader, next((each for each in self.component("daemon") if each is not leader), None)

    def connect(self, role):
        """A client of the headless Service, given what its name would resolve to."""
        service = self.call("GET", f"/api/v1/namespaces/{NAMESPACE}/services/schedd-grpc")
        (port,) = service["spec"]["ports"]
        addresses = ",".join(f"{each.ip}:{port['port']}" for each in self.services.behind(service))
        cert, key = self._authority.issue("client")
        ca, token = self._authority.ca, TOKENS.get(role)
        credentials = Credentials(ca=ca, client_cert=cert, client_key=key, token=token)
        options = [*link._OPTIONS, ("grpc.default_authority", _GRPC_HOST)]
        with mock.patch.object(link, "_OPTIONS", options):
            return Client(f"ipv4:{addresses}", credentials=credentials, timeout_s=60)

    def gating_namespace(self):
        """A namespace that has opted in, once the webhook gates its pods."""
        name = self.namespace()
        for gates in [self.webhook_of(each) for each in self.component("daemon") if each.ready]:
            wait_until(partial(gates, name), "each replica to gate pods", 60)
        wait_until(lambda: self.is_gating(name), "the webhook to gate pods", 60)
        return name

    def hold_a_pod(self):
        """Returns a pod that fills a node of three cores, and one that is gated behind it."""
        team = self.gating_namespace()
        (running,) = self.create(team, objects.pod("running", 3))
        wait_until(lambda: running.node, "the cluster to be full")
        (held,) = self.create(team, objects.pod("held", 3))
        assert held.gated
        return running, held

    def webhook_of(self, replica):
        """Connects as the API server would. Returns a test of whether a namespace is gated."""
        (webhook,) = self.call("GET", installation.WEBHOOK_PATH)["webhooks"]
        bundle = base64.b64decode(webhook["clientConfig"]["caBundle"]).decode()
        connection = http.client.HTTPConnection(replica.address("webhook"))
        connection.connect()
        connection.sock = ssl.create_default_context(cadata=bundle).wrap_socket(
            connection.sock, server_hostname=f"schedd.{NAMESPACE}.svc"
        )

        def gates(namespace):
            request = {"uid": "1", "operation": "CREATE", "kind": {"kind": "Pod"}}
            request |= {"namespace": namespace, "object": objects.pod("probe"), "dryRun": True}
            connection.request("POST", "/gate", json.dumps({"request": request}).encode())
            return "patch" in json.load(connection.getresponse())["response"]

        return gates

    def gated_pods(self):
        pods = self.call("GET", "/api/v1/pods")["items"]
        return [pod["metadata"]["name"] for pod in pods if pod["spec"].get("schedulingGates")]

    def _make_secrets(self):
        """Returns the `security` values that use them: mutual TLS and a token for each role."""
        self._authority = Authority(self.plane.folder, "grpc-ca")
        cert, key = self._authority.issue("grpc", _GRPC_HOST)
        ca = self._authority.ca.read_text()
        tls = {"tls.crt": cert.read_text(), "tls.key": key.read_text(), "ca.crt": ca}
        cert, key = self._authority.issue("operator")
        operator = {"tls.crt": cert.read_text(), "tls.key": key.read_text()}
        operator["token"] = TOKENS["operator"]
        secrets = {"grpc": tls, "reader": {"token": TOKENS["reader"]}, "operator": operator}
        for name, files in secrets.items():
            secret = {"metadata": {"name": name}, "stringData": files}
            self.call("POST", f"/api/v1/namespaces/{NAMESPACE}/secrets", secret)
        return {"existingSecret": "grpc", "clientCaBundle": ca, "tokens": GRANTS}

    def _notice(self, seen):
        ours = seen.raw["metadata"]["namespace"] == NAMESPACE
        (self.containers if ours else self.kubelet).notice(seen)


def _volume(name):
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": f"/unused/{name}"},
    }
    return {"metadata": {"name": name}, "spec": spec}
