import json

import pytest
from hypothesis import given, settings
from typer.testing import CliRunner

from schedd import InputError
from schedd.cli import app
from schedd.policies.registry import load_policy
from schedd.policies.routing.routers import new_router
from schedd.policies.routing.simulation import Scheduling, Speed, simulate_routing
from schedd.policies.safety.guard import Guard
from schedd.policies.simulation import simulate
from schedd.sim.cluster import Cluster
from schedd.sim.engine import Knowledge, pack
from schedd.sim.workload import Workload
from testbed.builders import one_stage_job, worlds

SRPT = Scheduling(load_policy("srpt"), Guard(), Knowledge.EXACT, 0)
FOUR_JOBS = """
version: 1
jobs:
  - {name: a, arrival: 0, stages: [{id: s, tasks: 4, duration: 10}]}
  - {name: b, arrival: 0, stages: [{id: s, tasks: 4, duration: 10}]}
  - {name: c, arrival: 100, stages: [{id: s, tasks: 4, duration: 10}]}
  - {name: d, arrival: 200, stages: [{id: s, tasks: 4, duration: 10, gang: 4}]}
"""


def routed(jobs, clusters, router="round-robin"):
    return simulate_routing(Workload("jobs", jobs), clusters, new_router(router), SRPT)


@settings(max_examples=40)
@given(worlds(slots_only=True))
def test_one_cluster_gives_what_the_simulator_does(world):
    workload, cluster = world
    expected_s = simulate(pack(workload, cluster), SRPT.policy).jct_s

    found = simulate_routing(workload, [(cluster, Speed())], new_router("q-routing"), SRPT)

    assert found.jct_s == pytest.approx(expected_s)


def test_speed_shortens_tasks_and_not_the_move_delay():
    jobs = [one_stage_job("", at_s, duration_s=12) for at_s in (0, 0)]
    cluster = Cluster.of_slots(1, move_delay_s=1)

    assert routed(jobs, [(cluster, Speed(3)), (cluster, Speed(0.5))]).jct_s.tolist() == [5, 25]


def test_a_change_of_speed_reaches_running_tasks():
    jobs = [one_stage_job("", at_s, duration_s=12) for at_s in (0, 100)]

    assert routed(jobs, [(Cluster.of_slots(1), Speed(2, 4, 0.5))]).jct_s.tolist() == [12, 24]


@pytest.mark.parametrize("router", ["least-work", "q-routing"])
def test_jobs_that_come_together_see_each_other_on_their_way(router):
    clusters = [(Cluster.of_slots(1), Speed())] * 3

    assert routed([one_stage_job("", duration_s=9)] * 3, clusters, router).jct_s.tolist() == [9] * 3


def route(tmp_path, *flags):
    (file := tmp_path / "jobs.yaml").write_text(FOUR_JOBS)
    return CliRunner().invoke(app, ["route", str(file), *flags], catch_exceptions=False).stdout


def test_the_command_compares_all_routers_and_sends_no_job_where_it_cannot_fit(tmp_path):
    rows = json.loads(route(tmp_path, "--cluster", "4", "--cluster", "2:4", "--json"))["results"]

    assert [(row["policy"], row["mean_jct_s"], row["jobs_by_cluster"]) for row in rows] == [
        ("round-robin", (10 + 5 + 10 + 10) / 4, [3, 1]),
        ("least-work", (10 + 5 + 10 + 10) / 4, [3, 1]),
        ("q-routing", (10 + 5 + 5 + 10) / 4, [2, 2]),
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--cluster 4:", "is not SLOTS"),
        ("--cluster 0", "must have 1 to"),
        ("--cluster 4:nan", "a speed of"),
        ("--cluster 4 --policy srpt", "unknown router 'srpt'"),
        ("--cluster 2 --cluster 3", "jobs.yaml.*can never fit"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, flags, cause):
    with pytest.raises(InputError, match=cause):
        route(tmp_path, *flags.split())
