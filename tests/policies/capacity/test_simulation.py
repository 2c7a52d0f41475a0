import math
import random
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schedd.policies.builtin import tuned_rule
from schedd.policies.capacity import simulation
from schedd.policies.capacity.config import CapacityConfig
from schedd.policies.capacity.rules import Reactive, Static
from schedd.policies.capacity.simulation import ElasticEpisode, ElasticTrace, run
from schedd.policies.rules.srpt import NO_PACKING
from schedd.policies.simulation import simulate
from schedd.sim.cluster import Cluster, NodeGroup
from schedd.sim.engine import new_world
from schedd.sim.errors import InputError
from schedd.sim.traces.batch import Run, workload_of
from schedd.sim.traces.skipped import Skipped
from schedd.sim.workload import Dag, Job, Stage, Workload
from testbed.builders import one_stage_job, running_at, worlds

MACHINES = Cluster((NodeGroup(2, {"cpu": 4, "memory": 16}),))


def trace_of(*jobs, cluster=None, **config):
    return ElasticTrace.of(Workload("", jobs, cluster), CapacityConfig(**config))


def pods(name, duration_s, tasks=1, cpu=4, gang=0):
    return Job(name, 0.0, Dag((Stage("0", duration_s, tasks, resources={"cpu": cpu}, gang=gang),)))


def scripted(trace, first, *sizes):
    """Past the last of the sizes, the cluster stays at it."""
    episode, sizes = ElasticEpisode(trace, first), list(sizes)
    while not episode.is_over:
        episode.step(sizes.pop(0) if len(sizes) > 1 else sizes[0])
    return episode.outcome()


class Erratic:
    def __init__(self, seed):
        self._random = random.Random(seed)

    def want(self, pool):
        return self._random.choice([-5, 0, 0, 1, 2, 3, math.inf, math.nan])


def test_a_job_waits_for_its_nodes_to_boot_and_the_bill_counts_it_all():
    trace = trace_of(one_stage_job("a", 500.0, duration_s=3480.0, size=6), delay_price=0.001)

    outcome = run(trace, Reactive(1.0, 0.0))

    assert outcome.waits_s.tolist() == [120]
    assert outcome.node_hours == pytest.approx(2)
    assert outcome.cost == pytest.approx(2 * 0.20 + 120 * 0.001)
    assert outcome.floor == pytest.approx(1.5 * 3480 / 3600 * 0.20)
    watt_seconds = 2 * 120 * 80 + 3480 * (1.5 * 100 + 0.5 * 40)
    assert outcome.energy_kwh == pytest.approx(watt_seconds / 3.6e6)
    assert outcome.timeline.time_s[:3].tolist() == [500, 560, 620]
    assert outcome.timeline.waiting[:3].tolist() == [1.5, 1.5, 0]


@pytest.mark.parametrize("cluster", [MACHINES, Cluster((NodeGroup(1, {"cpu": 8}),))])
def test_a_node_is_paid_for_until_it_has_drained_and_can_be_taken_back_without_a_boot(cluster):
    late = replace(pods("late", 10.0), arrival_s=130.0)
    trace = trace_of(pods("a", 100.0), pods("b", 125.0), late, cluster=cluster)

    drained = scripted(trace, 2, 0, 0, 0, 1)
    taken_back = scripted(trace, 2, 0, 0, 1)

    assert drained.waits_s.tolist() == [0, 0, 170]
    assert drained.node_hours * 3600 == pytest.approx(100 + 125 + 120 + 10)
    assert taken_back.waits_s.tolist() == [0, 0, 0]
    assert taken_back.node_hours * 3600 == pytest.approx(100 + 140)


def test_shrinking_cancels_the_latest_boot_first():
    outcome = scripted(trace_of(one_stage_job("a", duration_s=10.0), boot_s=150), 0, 1, 2, 1)

    assert outcome.waits_s.tolist() == [150]
    assert outcome.node_hours * 3600 == pytest.approx(160 + 60)


def test_the_idle_one_of_two_machines_is_the_one_that_stops():
    trace = trace_of(pods("a", 600.0, cpu=1), cluster=MACHINES)

    assert scripted(trace, 2, 1).node_hours * 3600 == pytest.approx(600)


def test_a_job_waits_until_its_last_task_starts():
    trace = trace_of(one_stage_job("a", tasks=12, duration_s=10.0))

    assert run(trace, Static(1)).waits_s.tolist() == [20]


@pytest.mark.parametrize(
    ("job", "cluster", "nodes"),
    [(one_stage_job("a", size=41), None, 11), (pods("a", 1.0, 5, cpu=2.5, gang=5), MACHINES, 5)],
)
def test_a_policy_that_wants_no_nodes_cannot_starve_a_wide_job(job, cluster, nodes):
    outcome = run(trace_of(job, cluster=cluster, max_change=2), Static(0))

    assert outcome.timeline.nodes.max() == nodes
    assert np.diff(outcome.timeline.nodes).max() == 2


def test_an_observation_counts_a_job_that_came_and_went_within_the_interval():
    brief = one_stage_job("brief", 10.0, duration_s=5.0, size=2)
    wide = one_stage_job("wide", 50.0, duration_s=100.0, size=12)
    episode = ElasticEpisode(
        trace_of(one_stage_job("long", duration_s=160.0, size=4), brief, wide), 2
    )

    episode.step(3)

    assert episode.pool._asdict() | {"arrived_work": episode.pool.arrived_work.tolist()} == {
        "now_s": 60,
        "ready": 2,
        "booting": 1,
        "occupied": 1,
        "used": 1,
        "running": 1,
        "waiting": 3,
        "waiting_jobs": 1,
        "widest": 3,
        "ending": 1,
        "waiting_work": 300,
        "work": 400,
        "arrived": 3.5,
        "arrived_work": [2.5, 300],
    }


def test_a_record_is_read_by_its_estimates_and_not_by_what_happened():
    def first_reading(duration_s):
        log = workload_of("", [Run("a", 0.0, duration_s, 4, requested_s=900.0)], Skipped())
        return ElasticEpisode(ElasticTrace.of(log, CapacityConfig()), 0).pool

    assert first_reading(5.0).work == first_reading(800.0).work == pytest.approx(900)


def test_a_rented_node_serves_every_partition():
    runs = [Run("a", 0.0, 60.0, 4, queue="small"), Run("b", 0.0, 60.0, 36, queue="large")]
    trace = ElasticTrace.of(workload_of("", runs, Skipped(), partitioned=True), CapacityConfig())

    assert run(trace, Reactive(1.0, 0.0)).timeline.nodes.max() == 10


def test_what_cannot_be_run_is_refused():
    with pytest.raises(InputError, match=r"with at most 2 nodes: job 'a'.* can never fit"):
        trace_of(one_stage_job("a", size=9), max_nodes=2)
    with pytest.raises(InputError, match="give a longer interval"):
        run(trace_of(one_stage_job("a"), one_stage_job("b", 1e12)), Static(1))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(worlds())
def test_a_static_fleet_is_the_plain_simulator(world):
    workload, cluster = world
    trace = ElasticTrace.of(
        replace(workload, cluster=cluster), CapacityConfig(max_nodes=3, interval_s=0.7)
    )
    # Each step is one more pass over the plan, which may move a reserved node's time.
    trace = replace(trace, order=tuned_rule("srpt", NO_PACKING))
    episode = ElasticEpisode(trace, 3)

    while not episode.is_over:
        episode.step(3)

    ends_s = simulate(trace.packed, trace.order).end_s
    assert episode._world.outcomes["end_s"].tolist() == ends_s.tolist()
    span_s = ends_s.max() - workload.jobs[0].arrival_s
    assert episode.outcome().node_hours * 3600 == pytest.approx(3 * span_s)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(worlds(), st.integers(0, 9))
def test_every_job_ends_within_the_limits_whatever_the_policy_wants(world, seed):
    workload, cluster = world
    config = CapacityConfig(boot_s=3, interval_s=2, min_nodes=seed % 2, max_nodes=4, max_change=2)

    outcome = run(ElasticTrace.of(replace(workload, cluster=cluster), config), Erratic(seed))

    nodes = np.append(config.min_nodes, outcome.timeline.nodes)
    assert config.min_nodes <= nodes.min() <= nodes.max() <= 4
    assert np.abs(np.diff(nodes)).max(initial=0) <= 2
    assert outcome.busy_node_hours + outcome.booting_node_hours <= outcome.node_hours + 1e-9


def plain_node_seconds(advice, launches, sizes, config):
    """A pool's bill, a second at a time. It also checks that no task starts without room."""
    ready, boots, total = 0, [], 0
    for now_s in range(int(launches["end_s"].max())):
        ready, boots = ready + boots.count(now_s), [at_s for at_s in boots if at_s > now_s]
        running = running_at(launches, now_s)
        in_use = math.ceil(sizes[running["job"]].sum() / config.node_slots)
        had = ready
        if now_s % config.interval_s == 0:
            nodes = int(advice[now_s // config.interval_s])
            boots = boots[: max(0, nodes - ready)]
            older = running[running["launch_s"] < now_s]
            draining_or_ready = max(ready, math.ceil(sizes[older["job"]].sum() / config.node_slots))
            ready = min(nodes - len(boots), draining_or_ready)
            boots += [now_s + config.boot_s] * (nodes - ready - len(boots))
        assert in_use <= max(had, ready) or now_s not in running["launch_s"]
        total += max(ready, in_use) + len(boots)
    return total


@pytest.mark.parametrize("seed", range(10))
def test_the_bill_is_that_of_a_plain_count(seed, monkeypatch):
    luck, worlds_made = np.random.default_rng(seed), []
    shapes = zip(
        np.arange(40) * 2.0, luck.integers(1, 20, 40), luck.integers(1, 9, 40), strict=True
    )
    jobs = [one_stage_job("", at_s, 1, float(run_s), int(size)) for at_s, run_s, size in shapes]
    trace = trace_of(*jobs, boot_s=7, interval_s=3, max_nodes=8)
    logged = partial(new_world, log_launches=True)
    monkeypatch.setattr(
        simulation,
        "new_world",
        lambda *given, placer: worlds_made.append(logged(*given)) or worlds_made[0],
    )

    outcome = run(trace, Erratic(seed))

    launches, sizes = np.sort(worlds_made[0].launches, order="job"), trace.packed.demands[:, 0]
    expected = plain_node_seconds(outcome.timeline.nodes, launches, sizes, trace.config)
    assert outcome.node_hours * 3600 == pytest.approx(expected)
    assert outcome.waits_s.tolist() == (launches["launch_s"] - np.arange(40) * 2).tolist()


def test_a_step_runs_none_of_numbas_python_in_which_ctrl_c_would_crash():
    episode, modules = ElasticEpisode(trace_of(one_stage_job("", 0.0, 1, 600.0)), 1), set()

    sys.setprofile(lambda frame, *_: modules.add(frame.f_globals.get("__name__")))
    try:
        episode.step(1)
    finally:
        sys.setprofile(None)

    assert simulation.__name__ in modules
    assert "numba.core.serialize" not in modules
