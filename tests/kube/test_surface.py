"""The parts of the public surface that only a daemon with a cluster has."""

import json
import subprocess
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from testbed.credentials import Authority, grant
from testbed.kube.objects import pod
from testbed.support import SCHEDD, free_port, run_schedd, wait_until
from tests import surface

pytestmark = [pytest.mark.kubernetes, pytest.mark.slow]


def metrics_in(scrape):
    for family in text_string_to_metric_families(scrape):
        if family.name.startswith("schedd_"):
            yield f"{family.name} is a {family.type}"
            labels = {label for sample in family.samples for label in sample.labels}
            yield from (f"{family.name} has {label}" for label in labels)


def is_served(address, method, path):
    try:
        urllib.request.urlopen(urllib.request.Request(f"http://{address}{path}", method=method))
    except urllib.error.HTTPError as error:
        return error.code not in (404, 405)
    except OSError:
        return False
    return True


@pytest.fixture
def watchdog(bed):
    """Its address."""
    address, kubeconfig = f"127.0.0.1:{free_port()}", bed.plane.kubeconfig("reader")
    flags = ["--namespace", "default", "--kubeconfig", kubeconfig, "--http", address]
    with subprocess.Popen([*SCHEDD, "watchdog", *flags]) as process:
        try:
            wait_until(lambda: is_served(address, "GET", "/healthz"), "the watchdog")
            yield address
        finally:
            process.kill()


def test_the_surface_of_metrics_and_routes_is_kept(bed, tmp_path, watchdog):
    cert, key = Authority(tmp_path).issue("daemon")
    grant(tmp_path / "tokens.toml", "etl")
    secured = ["--tls-cert", cert, "--tls-key", key, "--tokens", tmp_path / "tokens.toml"]
    flags = [*secured, "--public-metrics", "--capacity", "reactive", "--max-nodes", 3]
    bed.add_nodes(2, cpu=1)  # One is then named for release.
    with bed.schedd(tmp_path / "state", *flags) as daemon:
        bed.run(bed.client.run_pod(bed.namespace(), pod("only", seconds=0.1)))
        wait_until(lambda: daemon.metric("schedd_jobs_ended_total"), "the job to be counted")
        wait_until(lambda: daemon.metric("schedd_advice_input_timestamp_seconds"), "advice")
        scrape = daemon.get("/metrics")
        for path in ("/healthz", "/readyz"):
            assert is_served(daemon.http, "GET", path)
        for verb in ("filter", "prioritize", "preempt"):
            assert is_served(daemon.extender, "POST", f"/extender/{verb}")
    with urllib.request.urlopen(f"http://{watchdog}/metrics") as response:
        scrape += response.read().decode()

    surface.assert_kept("metrics", metrics_in(scrape))


def test_the_surface_of_drain_is_kept(bed, tmp_path):
    kubeconfig = bed.plane.kubeconfig("schedd")
    with bed.daemon(tmp_path) as daemon:
        drain = run_schedd("drain", "--kubeconfig", kubeconfig, "--target", daemon.target, "--json")

    surface.assert_kept("drain", surface.json_keys("drain ", json.loads(drain.stdout)))
