import json

import pytest
from typer.testing import CliRunner

from schedd.cli import app
from schedd.report.autoscaling import POINTS
from schedd.sim.errors import InputError
from schedd.sim.traces import native
from tests.browser import Page, drawn, needs_browser
from tests.schedd.whatif.traces import pairs
from tests.sim.traces.samples import TEXTS

ONE_JOB = """\
version: 1
jobs:
  - name: etl
    stages: [{id: a, tasks: 8, duration: 1h, resources: {cpu: 1}}]
"""
MIXED = """\
version: 1
jobs:
  - {name: brief, stages: [{id: a, duration: 2m, resources: {cpu: 3}}]}
  - {name: long, stages: [{id: a, duration: 1h, resources: {cpu: 2}}]}
  - {name: late, arrival: 1m, stages: [{id: a, duration: 50m, resources: {cpu: 1}}]}
"""
AT_ONCE = "reactive:1,0s"


def run(*arguments):
    result = CliRunner().invoke(app, ["autoscale", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def results(*arguments):
    return json.loads(run(*arguments, "--json").stdout)["results"]


def charts_in(path):
    scripts = Page(path.read_text(encoding="utf-8")).texts("script")
    return [json.loads(script)["data"] for script in scripts if script.startswith('{"data"')]


@pytest.fixture
def one_job(tmp_path):
    path = tmp_path / "<b>one.yaml"
    path.write_text(ONE_JOB)
    return path


def test_the_defaults_are_the_published_prices_and_a_boot_of_two_minutes(one_job):
    static, reactive = results(one_job, "--policy", "static", "--policy", AT_ONCE)

    assert (static["peak_nodes"], static["node_hours"], static["mean_wait_s"]) == (2, 2, 0)
    assert (static["cost"], static["energy_kwh"]) == pytest.approx((0.40, 0.2))
    hours = 2 * (3600 + 120) / 3600
    assert (reactive["mean_wait_s"], reactive["node_hours"]) == pytest.approx((120, hours))
    assert reactive["cost"] == pytest.approx(0.20 * hours + 120 * 0.00001)


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        (["--boot", "10m"], "mean_wait_s", 600),
        (["--node-slots", "1"], "peak_nodes", 8),
        (["--node", "cpu=3,memory=8Gi"], "peak_nodes", 3),
        (["--max-nodes", "1"], "mean_wait_s", 3720),
        (["--min-nodes", "5"], "node_hours", 5),
        (["--max-change", "1", "--interval", "5m"], "mean_wait_s", 420),
        (["--delay-price", "2"], "delay_cost", 240),
        (["--node-price", "3"], "floor_cost", 6),
        (["--busy-watts", "500", "--boot-watts", "0"], "energy_kwh", 1),
    ],
)
def test_each_flag_has_its_effect(one_job, flags, key, value):
    (row,) = results(one_job, "--policy", AT_ONCE, *flags)
    assert row[key] == pytest.approx(value)


def test_placement_by_end_saves_nodes_on_pods_of_mixed_durations(tmp_path):
    path = tmp_path / "mixed.yaml"
    path.write_text(MIXED)

    def node_hours(*flags):
        flags += "--node", "cpu=4", "--boot", "0s", "--interval", "10s", "--policy", "when-empty"
        return results(path, *flags)[0]["node_hours"]

    assert node_hours("--placement", "by-end") < 0.7 * node_hours()


def test_with_no_policy_all_are_compared_and_the_cheapest_is_named(one_job):
    rows = results(one_job)

    assert [row["policy"] for row in rows] == ["static", "reactive", "dqn", "burst", "when-empty"]
    cheapest = min(rows, key=lambda row: row["cost"])["policy"]
    assert f"\n{cheapest} costs least" in run(one_job).stdout


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_it_takes_every_format(text, tmp_path):
    (tmp_path / "trace").write_text(text)
    (row,) = results(tmp_path / "trace", "--policy", AT_ONCE, "--interval", "10m")
    assert row["cost"] > row["floor_cost"] > 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--policy", "srpt"], "unknown capacity policy 'srpt'"),
        (["--node", "cpu"], "--node 'cpu': 'cpu' is not like cpu=16"),
        (["--node", ""], "--node '': '' is not like cpu=16"),
        (["--node", "gpu=1"], r"one\.yaml: .*can never fit"),
        (["--node", "cpu=1", "--node-slots", "2"], "not both"),
        (["--node-price", "inf"], "node price must be a finite number"),
        (["--interval", "0"], "interval must be positive"),
        (["--report", "no/out.html"], "there is no folder"),
    ],
)
def test_bad_input_is_refused_with_its_cause(one_job, flags, cause):
    with pytest.raises(InputError, match=cause):
        run(one_job, *flags)


def test_the_plot_shows_each_decision_of_a_short_trace(one_job, tmp_path):
    run(one_job, "--policy", AT_ONCE, "--report", tmp_path / "out.html")

    (nodes,), (backlog,) = charts_in(tmp_path / "out.html")
    assert (set(nodes["y"]), nodes["x"][-1]) == ({2}, 62)
    assert backlog["y"][:4] == [2, 2, 0, 0]


def test_a_long_trace_is_plotted_by_means_that_add_up_and_by_its_largest_burst(tmp_path):
    with (tmp_path / "long.json").open("w") as file:
        native.write(pairs(count=20, gap_s=86_400), file)
    (row,) = results(tmp_path / "long.json", "--policy", AT_ONCE, "--report", tmp_path / "out.html")

    (nodes,), _, (burst,), _ = charts = charts_in(tmp_path / "out.html")
    assert max(len(line["x"]) for chart in charts for line in chart) == POINTS + 1
    steps = zip(nodes["x"], nodes["x"][1:], nodes["y"], strict=False)
    node_days = sum((end - start) * mean for start, end, mean in steps)
    assert 24 * node_days == pytest.approx(row["node_hours"], rel=0.1)
    assert max(burst["y"]) == 1


@pytest.mark.slow
@needs_browser
def test_a_browser_draws_the_plot_and_shows_the_name_as_text(one_job, tmp_path):
    run(one_job, "--policy", "static", "--policy", AT_ONCE, "--report", tmp_path / "out.html")

    page = drawn(tmp_path / "out.html")
    assert page.texts("text").count(AT_ONCE) == 2  # The legend of each chart.
    assert page.texts("h1") == ["How many nodes to run for <b>one.yaml"]
