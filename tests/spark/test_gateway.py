"""The example gateway, run as its guide says, before a real Spark Connect server."""

import os
import subprocess
import sys

import pytest

from testbed.spark.setups import NEWEST, connect_server, plugin_conf, spark_environment
from testbed.support import ROOT, free_port

pytestmark = [pytest.mark.spark, pytest.mark.slow]

QUERIES = "broken SELEC 1\n\ncount SELECT count(*) AS n FROM range(1000)\n"


@pytest.mark.parametrize("driver", [NEWEST], indirect=True)
def test_queries_run_with_the_daemon_and_without_it(driver, daemon):
    port = free_port()
    conf = plugin_conf(daemon.target) | connect_server(port) | {"spark.schedd.group": "large"}
    driver.start("local[2]", conf)

    def run(target):
        gateway = [sys.executable, ROOT / "examples" / "gateway.py", "--target", target]
        return subprocess.run(
            [*gateway, f"large=sc://127.0.0.1:{port}"],
            input=QUERIES,
            env=os.environ | spark_environment(NEWEST),
            capture_output=True,
            text=True,
            check=True,
            timeout=300,
        )

    alone, routed = run(f"127.0.0.1:{free_port()}"), run(daemon.target)
    for each in (alone, routed):
        assert each.stdout == "count ran on large: [Row(n=1000)]\n"
        assert "broken failed" in each.stderr
    assert "count goes to any server" in alone.stderr
    assert "goes to any server" not in routed.stderr
