from dataclasses import replace

import numpy as np
import pytest

from schedd.policies.builtin import BUILTIN_NAMES, tuned_rule
from schedd.policies.registry import load_policy
from schedd.policies.rules.srpt import NO_PACKING
from schedd.policies.safety.guard import Guard
from schedd.policies.simulation import simulate
from schedd.sim.cluster import Cluster
from schedd.sim.engine import pack
from schedd.sim.errors import InputError
from schedd.sim.generators.queries import GeneratorConfig, generate
from schedd.sim.plan import SOONEST, UNLIMITED
from schedd.sim.workload import Dag, Job, Stage, Workload
from testbed.builders import progressed, snapshot_of, stage, submitted


def stage_order(policy, snapshot):
    return load_policy(policy).plan(snapshot).entries["stage"].tolist()


@pytest.mark.parametrize(("is_open", "order"), [(False, [1, 2]), (True, [2, 1])])
def test_fifo_serves_the_oldest_job_unless_its_stage_was_revealed_later(is_open, order):
    snapshot = snapshot_of(
        submitted("old", stage("a"), stage("b", parents=["a"]), open=is_open),
        submitted("young", submitted_s=1),
        progressed("old", "a", finished=1, ended_s=2),
        now_s=2,
    )

    assert stage_order("fifo", snapshot) == order
    assert stage_order("oldest-task", snapshot) == [2, 1]


@pytest.mark.parametrize("policy", ["sjf-cp", "srpt"])
def test_the_least_work_goes_first_and_within_a_job_the_longest_path(policy):
    large = stage("short"), stage("long"), stage("tail", estimate_s=9, parents=["long"])
    snapshot = snapshot_of(submitted("large", *large), submitted("small", stage(tasks=2)))

    assert stage_order(policy, snapshot) == [3, 1, 0]


def test_fair_hands_on_what_a_job_cannot_use():
    jobs = [submitted(f"job-{n}", stage(tasks=tasks)) for n, tasks in enumerate([99, 1, 99])]

    limits = load_policy("fair").plan(snapshot_of(*jobs, slots=10)).limits["soft"]

    assert limits[[0, 2]].tolist() == [5, 4]


def test_a_share_that_is_not_lent_stands_idle():
    jobs = submitted("narrow", stage(tasks=1)), submitted("wide", stage(tasks=99))

    plan = tuned_rule("fair", {"lends": False}).plan(snapshot_of(*jobs, slots=10))

    assert plan.limits["hard"].tolist() == [5, 5]


def test_weighted_fair_shares_by_a_power_of_each_jobs_work():
    jobs = submitted("small", stage(tasks=100)), submitted("large", stage(tasks=400))

    plan = tuned_rule("weighted-fair", {"exponent": -1}).plan(snapshot_of(*jobs, slots=10))

    assert plan.limits["soft"].tolist() == [8, 2]


def srpt_limit(jobs, widening):
    events = [submitted(str(n), stage(tasks=999), widening=widening) for n in range(jobs)]
    return load_policy("srpt").plan(snapshot_of(*events, slots=100)).limits["soft"][0]


def test_srpt_narrows_jobs_as_width_costs_more_and_as_more_wait():
    assert srpt_limit(10, widening=0.0) == UNLIMITED
    assert UNLIMITED > srpt_limit(10, 0.01) > srpt_limit(10, 0.1) > srpt_limit(50, 0.1) >= 1


@pytest.mark.parametrize("policy", BUILTIN_NAMES)
def test_no_policy_depends_on_the_unit_of_time(policy):
    workload = generate(GeneratorConfig(jobs=20, job_size=0.2), seed=0)

    def slowed(dag):
        stages = tuple(replace(stage, duration_s=64 * stage.duration_s) for stage in dag.stages)
        set_up = {"cold_start_s": 64 * dag.cold_start_s, "first_wave_s": 64 * dag.first_wave_s}
        return replace(dag, stages=stages, **set_up)

    jobs = [
        replace(job, arrival_s=64 * job.arrival_s, dag=slowed(job.dag)) for job in workload.jobs
    ]
    fast = simulate(pack(workload, Cluster.of_slots(50, 2)), load_policy(policy))
    slow = simulate(
        pack(replace(workload, jobs=jobs), Cluster.of_slots(50, 128)), load_policy(policy)
    )

    assert np.mean(slow.jct_s) == pytest.approx(64 * np.mean(fast.jct_s), rel=0.005)


@pytest.mark.parametrize("several_resources", [False, True])
@pytest.mark.parametrize("policy", ["srpt", "decima"])
def test_ours_beat_fair_on_a_contended_cluster(policy, several_resources):
    scenario = GeneratorConfig(jobs=25, load=np.inf, job_size=0.3)
    if several_resources:
        scenario = replace(scenario, several_resources=True, move_delay_s=0, width_cost=0)
    workload = generate(scenario, seed=0)
    packed = pack(workload, workload.cluster)

    ours, fair = (simulate(packed, load_policy(name)).jct_s.mean() for name in (policy, "fair"))

    assert ours < 0.9 * fair


def test_an_unknown_policy_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"unknown policy 'sprt'; choose from fifo, .*srpt"):
        load_policy("sprt")


def test_srpt_reserves_a_node_for_large_tasks_and_puts_them_before_a_slightly_longer_path():
    large = stage("large", estimate_s=9, resources={"slots": 3})
    snapshot = snapshot_of(submitted("job", stage("small", estimate_s=10), large))

    def entries(constants):
        return (
            tuned_rule("srpt", constants)
            .plan(snapshot)
            .entries[["stage", "reserved_at_s"]]
            .tolist()
        )

    assert entries({}) == [(1, SOONEST), (0, np.inf)]
    assert entries(NO_PACKING) == [(0, np.inf), (1, np.inf)]


def test_small_tasks_of_a_later_job_do_not_take_every_gap_from_a_large_one():
    flood = Job("flood", 0.0, Dag((Stage("0", 10.0, 400, spread=0.3),)))
    large = Job("large", 15.0, Dag((Stage("0", 1.0, 2, resources={"slots": 4}),)))
    packed = pack(Workload("", [flood, large]), Cluster.of_slots(4))

    def jct_s(constants):
        return simulate(packed, tuned_rule("srpt", constants), guard=Guard(False)).jct_s[1]

    assert jct_s({}) < 30 < 500 < jct_s(NO_PACKING)
