import math
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schedd.policies.estimation.memory import new_memory
from schedd.policies.pipeline import assess, run_stepwise
from schedd.policies.registry import load_policy
from schedd.policies.safety.check import nonsense_in
from schedd.policies.safety.guard import Guard, enforce
from schedd.policies.spear.background import BURST_S, Searcher
from schedd.policies.spear.live.remainder import MOST_STAGES, remainder_of
from schedd.policies.spear.live.rollout import STEP, new_bench, roll_out
from schedd.policies.spear.policy import LONGEST_HOLD_S, PAUSE_S
from schedd.sim.cluster import Cluster, NodeGroup
from schedd.sim.engine import Knowledge, new_world, pack
from schedd.sim.errors import InputError
from schedd.sim.generators import dags
from schedd.sim.occupancy import PLACED_TASK, Occupancy, occupancy_of
from schedd.sim.plan import SOONEST, UNLIMITED
from schedd.sim.workload import Job, Workload
from schedd.v1 import scheduler_pb2 as pb
from testbed.builders import (
    logged_run,
    pooled_worlds,
    progressed,
    snapshot_of,
    stage,
    submitted,
    worlds,
)
from testbed.support import wait_until

FILLER = 1
PATIENCE_PAYS = submitted(
    "job",
    stage("first", estimate_s=5.0),
    stage("filler", estimate_s=50.0),
    stage("wide", estimate_s=5.0, parents=["first"], resources={"slots": 2}),
    stage("last", estimate_s=50.0, parents=["wide"]),
    widening=0,
)
"""`filler` fits at once, but would keep `wide`, and the long stage after it, waiting."""


def job(name, estimate_s, slots=1, tasks=1, **fields):
    stages = stage(tasks=tasks, estimate_s=estimate_s, resources={"slots": slots})
    return submitted(name, stages, widening=0, **fields)


def searched(snapshot, spear=None):
    spear = spear or load_policy("spear:400")
    spear.plan(snapshot)
    return spear.plan(snapshot._replace(now_s=snapshot.now_s + PAUSE_S))


def held(plan):
    return plan.entries["stage"][plan.entries["tasks"] == 0].tolist()


def with_free_width(world):
    workload, cluster = world
    jobs = [
        replace(j, dag=replace(j.dag, widening=0, cold_start_s=0, first_wave_s=0))
        for j in workload.jobs
    ]
    return replace(workload, jobs=jobs), cluster


@settings(max_examples=60)
@given(
    st.one_of(worlds(), pooled_worlds()).map(with_free_width),
    st.sampled_from(["spear:20", "spear:20", "graphene"]),
    st.sampled_from(Knowledge),
)
def test_any_workload_runs_to_its_end_on_valid_plans(world, policy, knowledge):
    results, launches = logged_run(*world, policy, knowledge=knowledge)
    assert results.tasks == len(launches)


@st.composite
def odd_snapshots(draw):
    """What a client may say and no simulation does, such as that more runs than fits."""
    sizes = st.sampled_from([0, 1e-6, 0.1, 1, 3, 1e30])
    times_s = st.sampled_from([0, 1e-30, 1, 1e9, 1e30])
    resources = st.dictionaries(st.sampled_from(["slots", "gpu"]), sizes.filter(bool))
    node = pb.NodeGroup(count=draw(st.integers(0, 2)), resources=draw(resources))
    events = [pb.Event(capacity_set=pb.CapacitySet(node_groups=[node]))]
    for job in map(str, range(draw(st.integers(0, 4)))):
        stages, progress = [], []
        for index in range(draw(st.integers(0, 4))):
            tasks = draw(st.sampled_from([0, 1, 2, 16, 17, 2**28]))
            counts = st.sampled_from([0, 0, tasks // 2, tasks])
            parents = [each.id for each in stages if draw(st.booleans())]
            fields = {"parents": parents, "resources": draw(resources), "gang": draw(counts)}
            stages.append(stage(str(index), tasks, draw(times_s), **fields))
            running = draw(counts)
            finished = min(draw(counts), tasks - running)
            progress.append(progressed(job, str(index), running=running, finished=finished))
        fields = {"stages": stages, "open": draw(st.booleans()) or not stages}
        fields |= {"unseen_work_s": draw(times_s), "widening": draw(st.sampled_from([0, 0, 0, 1]))}
        events += [pb.Event(job_submitted=pb.JobSubmitted(job=job, **fields)), *progress]
    return snapshot_of(*events, now_s=draw(st.sampled_from([0, 1.8e9])), elastic=True)


@settings(max_examples=150)
@given(odd_snapshots(), st.sampled_from(["spear:30", "spear:30", "graphene"]))
def test_any_snapshot_gets_a_valid_plan(snapshot, name):
    policy, later = load_policy(name), snapshot._replace(now_s=snapshot.now_s + 1)

    assert [nonsense_in(each, policy.plan(each)) for each in (snapshot, later)] == ["", ""]


def test_a_rollout_ends_each_job_when_the_engine_does():
    """From every snapshot of a run, under an order that never changes, with no luck."""
    jobs = [Job(str(n), 0.0, dags.staged(n, 6).jobs[0].dag) for n in range(3)]
    cluster = Cluster((NodeGroup(3, {"cpu": 12, "memory": 48}),))
    world, foreseen_s = new_world(pack(Workload("", jobs), cluster), Knowledge.EXACT, 0), []

    def decide(_, active):
        assess(active, new_memory(8))
        plan = load_policy("fifo").plan(active)
        plan.entries.sort(order="stage")
        plan.entries["reserved_at_s"] = SOONEST
        if len(active.jobs):
            left = remainder_of(active, occupancy_of(world, active), plan, plan.order, 1, 0)
            specs, bench = left.packed.stages, new_bench(left, plan, np.ones(len(left.jobs)))
            left.packed.samples[:] = np.repeat(specs["estimate_s"], specs["tasks"])
            running = left.running[left.running["stage"].argsort(kind="stable")]
            turns = np.arange(len(running)) - running["stage"].searchsorted(running["stage"])
            rows = specs["first_recorded"][running["stage"]] + turns
            left.packed.samples[rows] += running["started_s"]
            steps = np.array([(row, UNLIMITED, True) for row in range(len(specs))], STEP)
            roll_out(bench, steps, math.inf, 0, np.zeros(1))
            foreseen_s.append((active.jobs["serial"].copy(), active.now_s + bench.ends_s))
        return plan

    run_stepwise(world, decide)

    assert len(foreseen_s) > 10
    for serials, ends_s in foreseen_s:
        assert ends_s == pytest.approx(world.outcomes["end_s"][serials])


def test_a_simulation_repeats_and_beats_decima_on_a_dag_that_needs_packing():
    workload = dags.layered(100_000, 40)
    runs = [logged_run(workload, workload.cluster, p) for p in ("spear", "spear", "decima")]
    assert runs[0][1].tolist() == runs[1][1].tolist()
    assert runs[0][0].jct_s[0] < runs[2][0].jct_s[0]


def test_work_is_held_back_when_that_pays_but_not_for_long():
    spear, snapshot = load_policy("spear:400"), snapshot_of(PATIENCE_PAYS, slots=2)

    plan = searched(snapshot, spear)

    assert (held(plan), plan.replan_at_s) == ([FILLER], LONGEST_HOLD_S)
    assert not held(spear.plan(snapshot._replace(now_s=LONGEST_HOLD_S)))


def test_with_several_jobs_the_objective_is_their_mean():
    """srpt would start the long job, which has the least work, and waste the slot beside it."""
    snapshot = snapshot_of(job("long", 65), job("wide", 50, 2), job("wider", 50, 2), slots=2)

    assert load_policy("srpt").plan(snapshot).order[0] == 0
    assert searched(snapshot).entries["stage"][0] != 0


def test_a_deadline_counts_in_the_cost():
    def cost(**fields):
        snapshot = snapshot_of(job("late", 10, **fields), job("wide", 10, 2), slots=2)
        plan = enforce(snapshot, load_policy("srpt").plan(snapshot), Guard())
        occupancy = Occupancy(snapshot.pools, np.zeros(1, np.int64), np.zeros(0, PLACED_TASK))
        left, costs = remainder_of(snapshot, occupancy, plan, plan.order, 2, 0), np.zeros(2)
        steps = np.array([(1, UNLIMITED, True), (0, UNLIMITED, True)], STEP)
        roll_out(new_bench(left, plan, np.ones(2)), steps, math.inf, 0, costs)
        return costs.mean()

    assert cost(deadline_s=100) == cost() < cost(deadline_s=12) - 20


def test_tasks_wait_for_the_search_only_if_they_are_long_and_only_for_a_moment():
    def first_plan(estimate_s):
        snapshot = snapshot_of(job("a", estimate_s), job("b", estimate_s, 2), slots=2)
        return load_policy("spear").plan(snapshot)

    long, short = first_plan(60), first_plan(0.1)

    assert long.replan_at_s == short.replan_at_s == PAUSE_S
    assert all(PAUSE_S < at_s < 1 for at_s in long.entries["not_before_s"])
    assert short.entries["not_before_s"].max() == -math.inf


def test_arrivals_without_end_do_not_hold_tasks_for_ever():
    spear, jobs, is_held = load_policy("spear:2"), [job("wide", 60, 2)], []
    for number in range(8):
        jobs.append(job(str(number), 60))
        plan = spear.plan(snapshot_of(*jobs, slots=2, now_s=number * PAUSE_S / 2))
        is_held.append(plan.entries["not_before_s"].max() > 0)

    assert is_held[0]
    assert not all(is_held)


def test_a_served_spear_answers_as_decima_does_and_improves_in_the_background():
    served, snapshot = load_policy("spear:400").for_cluster(), snapshot_of(PATIENCE_PAYS, slots=2)

    first = served.plan(snapshot)

    expected = load_policy("decima").plan(snapshot)
    assert first.entries["stage"].tolist() == expected.entries["stage"].tolist()
    later = snapshot._replace(now_s=1.0)
    wait_until(lambda: held(served.plan(later)) == [FILLER], "the search")
    served.close()


@pytest.mark.parametrize("stages", [1, MOST_STAGES + 1])
def test_tasks_of_one_size_and_a_job_too_large_to_search_keep_decimas_plan(stages):
    sizes = ({"slots": 1 + index % 2} for index in range(stages))
    listed = (stage(str(n), 9, 1.0 + n, resources=size) for n, size in enumerate(sizes))
    snapshot = snapshot_of(submitted("job", *listed, widening=0))

    assert (
        searched(snapshot).entries.tolist() == load_policy("decima").plan(snapshot).entries.tolist()
    )


def test_the_searcher_rests_in_proportion_to_the_cpu_that_it_used():
    begun_at_s = []

    class Busy:
        def work(self):
            for _ in range(2):
                begun_at_s.append(time.monotonic())
                until_s = time.thread_time() + BURST_S + 0.05
                while time.thread_time() < until_s:
                    pass
                yield

    Searcher(cpu=0.1).start(Busy())
    wait_until(lambda: len(begun_at_s) == 2, "two turns")
    assert begun_at_s[1] - begun_at_s[0] >= 0.5


def test_loading_compiles_every_kernel_that_a_search_calls():
    """Or a daemon would compile them while it serves."""
    check = """
import sys
from schedd.policies.registry import load_policy
from schedd.sim.compiler.dispatchers import Kernel
load_policy("spear")
for name, module in list(sys.modules.items()):
    for each in vars(module).values() if ".spear.live." in name else ():
        if isinstance(each, Kernel) and each.py_func.__module__ == name:
            print(each.__name__, len(each.overloads))
"""
    found = subprocess.run(
        [sys.executable, "-c", check], capture_output=True, text=True, check=True
    )

    counts = dict(map(str.split, found.stdout.splitlines()))
    assert "roll_out" in counts
    assert set(counts.values()) == {"1"}, counts


def test_a_budget_that_is_no_number_is_refused():
    with pytest.raises(InputError, match="a number of rollouts"):
        load_policy("spear:lots")
