"""A real Prometheus, which may be set up from the chart's ServiceMonitor and PrometheusRule."""

import base64
import contextlib
import json
import subprocess
import urllib.request
from urllib.parse import urlencode

from testbed.helm.chart import NAMESPACE
from testbed.support import free_port, tool, wait_until

_OPERATOR = f"/apis/monitoring.coreos.com/v1/namespaces/{NAMESPACE}"


def define_operator_resources(rig):
    """The Prometheus Operator's kinds, without its schemas."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    for kind in ("ServiceMonitor", "PrometheusRule"):
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": names}
        definition = {
            "metadata": {"name": f"{names['plural']}.{spec['group']}"},
            "spec": spec | {"versions": [version]},
        }
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        rig.call("POST", path, definition, tolerate=(409,))


@contextlib.contextmanager
def prometheus(rig, folder):
    """Yields a function that calls its API."""
    rules = rig.call("GET", f"{_OPERATOR}/prometheusrules/schedd")["spec"]
    configuration = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.json"],
        "scrape_configs": list(_scrape_configs(rig, folder)),
    }
    (folder / "rules.json").write_text(json.dumps(rules))
    with running_prometheus(folder, configuration) as (_, ask):
        yield ask


@contextlib.contextmanager
def running_prometheus(folder, configuration):
    """Yields its URL, and a function that calls its API."""
    (folder / "prometheus.yml").write_text(json.dumps(configuration))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]
    command = [tool("prometheus", "debian:prometheus"), *flags, f"--web.listen-address={address}"]

    def ask(path, **query):
        with urllib.request.urlopen(f"http://{address}/api/v1/{path}?{urlencode(query)}") as reply:
            return json.load(reply)["data"]

    def is_up():
        with contextlib.suppress(OSError):
            return ask("query", query="1")

    with subprocess.Popen(command, cwd=folder) as process:
        try:
            wait_until(is_up, "Prometheus to start", 60)
            yield f"http://{address}", ask
        finally:
            process.kill()


def _scrape_configs(rig, folder):
    def mounted(name, key):
        secret = rig.call("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}")
        (folder / key).write_bytes(base64.b64decode(secret["data"][key]))
        return key

    monitor = rig.call("GET", f"{_OPERATOR}/servicemonitors/schedd")["spec"]
    for endpoint in monitor["endpoints"]:
        config = {
            "job_name": endpoint["port"],
            "scheme": endpoint.get("scheme", "http"),
            "static_configs": [{"targets": _targets(rig, monitor, endpoint)}],
        }
        if tls := endpoint.get("tlsConfig"):
            ca, token = tls["ca"]["secret"], endpoint["authorization"]["credentials"]
            config["tls_config"] = {"server_name": tls["serverName"], "ca_file": mounted(**ca)}
            config["authorization"] = {"credentials_file": mounted(**token)}
        yield config


def _targets(rig, monitor, endpoint):
    return [
        f"{container.ip}:{port['targetPort']}"
        for service in rig.call("GET", f"/api/v1/namespaces/{NAMESPACE}/services")["items"]
        if monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        for port in service["spec"]["ports"]
        if port["name"] == endpoint["port"]
        for container in rig.services.behind(service)
    ]
