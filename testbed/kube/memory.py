"""Pods that are processes which hold memory, and a real Prometheus that is told how much.

cAdvisor is a stand-in, which reports each process's resident set under cAdvisor's name and labels.
"""

import contextlib
import sys
from pathlib import Path

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily

from schedd.kube.objects import names
from testbed.helm.prometheus import running_prometheus
from testbed.kube import objects
from testbed.kube.stand_ins.processes import running_as_processes
from testbed.support import wait_until

_HOLD = """
import mmap, os, sys, time
ends_s = time.time() + float(sys.argv[2])
resident = int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
held = b"x" * (int(sys.argv[1]) * 2**20 - resident)
with open("pid", "w") as file:
    file.write(str(os.getpid()))
time.sleep(max(0, ends_s - time.time()))
"""


def holding_job(name, used_mib, requested_mib, seconds, pods=1, parallelism=None):
    template = objects.pod(name)
    resources = {"requests": {"cpu": "100m"}, "limits": {"memory": f"{requested_mib}Mi"}}
    template["spec"]["containers"][0] |= {
        "args": [str(used_mib), str(seconds)],
        "resources": resources,
    }
    return objects.job(name, template, pods, parallelism)


def run_job(bed, namespace, manifest):
    """Returns its pods, oldest first, once they have ended."""
    bed.call("POST", f"/apis/batch/v1/namespaces/{namespace}/jobs", manifest)
    return ended_pods(bed, namespace, manifest)


def ended_pods(bed, namespace, manifest):
    def ended():
        name = manifest["metadata"]["name"]
        pods = [p for p in bed.pods(namespace) if p.raw["metadata"]["labels"]["job-name"] == name]
        return sum(pod.succeeded for pod in pods) == manifest["spec"]["completions"] and pods

    return sorted(wait_until(ended, "a job", 300, every_s=0.3), key=lambda pod: pod.created_s)


def request_of(pod):
    return pod.raw["spec"]["containers"][0]["resources"]["requests"]["memory"]


def sized_namespace(bed):
    namespace = bed.gating_namespace()
    labels = {"metadata": {"labels": {names.SIZING: "true"}}}
    bed.call("PATCH", f"/api/v1/namespaces/{namespace}", labels)
    return namespace


@contextlib.contextmanager
def measured_pods(bed, folder, interval_s=0.5):
    """Yields the flags with which a daemon reads that Prometheus."""
    registry = CollectorRegistry()
    registry.register(_CAdvisor(bed, folder / "pods"))
    server, _ = start_http_server(0, "127.0.0.1", registry)
    targets = [{"targets": [f"127.0.0.1:{server.server_port}"]}]
    configuration = {
        "global": {"scrape_interval": f"{interval_s * 1000:.0f}ms"},
        "scrape_configs": [{"job_name": "cadvisor", "static_configs": targets}],
    }

    def command_of(pod):
        return pod.arguments and [sys.executable, "-I", "-S", "-c", _HOLD, *pod.arguments]

    with (
        server,
        contextlib.ExitStack() as stack,
        running_as_processes(bed, folder / "pods", command_of),
        running_prometheus(folder, configuration) as (url, ask),
    ):
        stack.callback(server.shutdown)
        wait_until(lambda: ask("query", query="up == 1")["result"], "a scrape", every_s=0.2)
        yield "--usage", url, "--usage-interval", interval_s, "--min-request", "8Mi"


class _CAdvisor:
    def __init__(self, bed, folder):
        self._pods, self._folder = bed.client.pods, folder

    def collect(self):
        labels = ["namespace", "pod", "container"]
        family = GaugeMetricFamily("container_memory_working_set_bytes", "", labels=labels)
        for (namespace, name), seen in self._pods.copy().items():
            with contextlib.suppress(OSError, IndexError):  # It is yet to start, or has just ended.
                if seen.node and not seen.ended_s:
                    pid = (self._folder / name / "pid").read_text()
                    status = Path(f"/proc/{pid}/status").read_text()
                    used = 1024 * int(status.split("VmRSS:")[1].split()[0])
                    family.add_metric([namespace, name, "main"], used)
                    family.add_metric([namespace, name, ""], used)  # The pod as a whole.
        yield family
