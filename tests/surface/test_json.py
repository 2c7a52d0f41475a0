"""The keys that commands print with `--json`. Those of `drain`, trials and dqn are elsewhere."""

import json

import pytest
from typer.testing import CliRunner

from schedd import Client
from schedd.cli import app
from testbed.builders import stage, submitted, whole_state
from testbed.support import Daemon
from tests import surface

pytestmark = pytest.mark.slow

KEYED_BY_DATA = ("skipped", "starts", "nodes", "srpt_constants")


def commands(daemon):
    target = f"--target {daemon.target}"
    return {
        "generate": "jobs.json --jobs 6 --slots 8",
        "inspect": "jobs.json",
        "simulate": "jobs.json --policy fifo --policy srpt --fewest-nodes --report report.html",
        "plan": "jobs.json --policy critical-path",
        "route": "jobs.json --cluster 8 --cluster 4:2",
        "autoscale": "jobs.json --policy reactive",
        "size": "trace.csv",
        "train": "jobs.json --steps 1",
        "history import": "jobs.json --group etl --state-dir state",
        "history export": "again.json --state-dir state",
        "token": "etl --out token",
        "replay": f"jobs.json {target}",
        "jobs": target,
        "explain": f"long {target}",
        "mode": target,
    }


def test_the_surface_of_json_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace = "process,start,realtime,memory,peak_rss\nSORT,0,1h,8 GB,2 GB\n"
    (tmp_path / "trace.csv").write_text(trace)
    keys = []
    with Daemon(tmp_path / "daemon") as daemon, Client(daemon.target) as client:
        client.sync(whole_state(submitted("short"), submitted("long", stage("a", tasks=500))))
        for command, arguments in commands(daemon).items():
            words = f"{command} {arguments} --json".split()
            printed = CliRunner().invoke(app, words, catch_exceptions=False)
            assert printed.exit_code == 0, printed.output
            keys += surface.json_keys(f"{command} ", json.loads(printed.stdout), KEYED_BY_DATA)

    surface.assert_kept("json", keys)
