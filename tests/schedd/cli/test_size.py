import json

import pytest
from typer.testing import CliRunner

from schedd.cli import app
from schedd.history.database import writing
from schedd.sim.errors import InputError

HEADER = "task_id,process,cpus,submit,start,realtime,memory,peak_rss\n"


def run(*arguments):
    result = CliRunner().invoke(app, ["size", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.fixture
def trace(tmp_path):
    """Six waves of four tasks, which were all submitted at once, and use a quarter."""
    rows = (f"{n},[red]SORT,1,0,{n // 4 * 3601},1h,8000000000,2000000000\n" for n in range(24))
    (tmp_path / "trace.csv").write_text(HEADER + "".join(rows))
    return tmp_path / "trace.csv"


def test_it_says_what_to_request_and_what_that_saves(trace):
    found = json.loads(run(trace, "--nodes", "4:cpu=8,memory=8e9", "--json").stdout)
    requested, by_max, _, learned = found["results"]

    assert (by_max["policy"], learned["policy"]) == ("max", "learned")
    assert (requested["waste_gb_h"], by_max["waste_gb_h"]) == pytest.approx((144, 24 + 20 * 0.3))
    assert (requested["mean_jct_s"], requested["nodes"]) == (3.5 * 3600, 4)
    assert (by_max["mean_jct_s"], by_max["nodes"]) == pytest.approx(((4 + 24 + 24) * 150, 3))
    assert learned["failed_share"] == 0
    (stage,) = found["stages"]
    assert 2 == stage["peak_gb"] < stage["advised_gb"] < 2.3


def test_the_table_names_the_cluster_that_it_assumed(trace):
    printed, nodes = run(trace, "--policy", "max"), "4:cpu=1,memory=7630Mi"

    assert f"--nodes {nodes}" in printed.stderr
    assert run(trace, "--policy", "max", "--nodes", nodes).stdout == printed.stdout
    assert printed.stdout.splitlines()[-1].split() == ["[red]SORT", "24", "8", "2", "2.3"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--policy", "srpt"], "choose from requested"), (["--nodes", "2:cpu=4"], "can never fit")],
)
def test_wrong_flags_are_refused(trace, flags, message):
    with pytest.raises(InputError, match=message):
        run(trace, *flags)


def test_a_file_with_no_use_is_refused(tmp_path):
    (tmp_path / "trace.csv").write_text(HEADER + "1,SORT,1,0,0,1h,-,-\n")
    with pytest.raises(InputError, match="both a request and a peak"):
        run(tmp_path / "trace.csv")
    with writing(tmp_path), pytest.raises(InputError, match="--usage"):
        run(tmp_path)
