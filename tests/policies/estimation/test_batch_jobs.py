from dataclasses import replace

import numpy as np
import pytest

from schedd.policies.estimation.memory import learn, new_memory
from schedd.policies.registry import load_policy
from schedd.policies.safety.guard import Guard, enforce
from schedd.policies.simulation import simulate
from schedd.sim.cluster import Cluster
from schedd.sim.engine import Knowledge, pack
from schedd.sim.generators.hpc import Site, generate_log
from schedd.sim.workload import Workload
from testbed.builders import logged_run, one_stage_job, progressed, snapshot_of, stage, submitted


def asking(requested_s, user="ann", slots=1, job="job", **fields):
    signature = f"{slots}x{requested_s}"
    only = stage(estimate_s=requested_s, resources={"slots": slots}, signature=signature)
    return submitted(job, only, fingerprint=user, **fields)


def after_runs(job, *runs_s):
    memory = new_memory(256)
    for run_s in runs_s:
        learn(memory, snapshot_of(job, progressed("job", finished=1, finished_work_s=run_s)))
    return memory


def estimates_s(memory, *events, now_s=0.0):
    """The typical run time, and the one that backfilling goes by."""
    row = snapshot_of(*events, memory=memory, now_s=now_s).stages[0]
    return row["typical_s"], row["task_s"]


def test_with_no_history_a_job_is_taken_at_its_word():
    assert estimates_s(new_memory(64), asking(3600)) == pytest.approx((3600, 3600))


def test_a_new_request_is_scaled_by_what_the_user_has_used_of_others():
    memory = after_runs(asking(1000), 10, 10)

    assert estimates_s(memory, asking(5000)) == pytest.approx((50, 500))


def test_the_same_request_counts_before_the_user_and_the_user_before_the_queue():
    memory = after_runs(asking(1000), 10, 10, 10)
    for job, run_s in [(asking(2000), 400), (asking(1000, "bob"), 1000)] * 4:
        learn(memory, snapshot_of(job, progressed("job", finished=1, finished_work_s=run_s)))

    jobs = asking(1000), asking(1000, slots=2), asking(1000, "new"), asking(1000, "bob")
    same_request, same_user, stranger, bob = (estimates_s(memory, job)[0] for job in jobs)

    assert 10 < same_request < 15 < same_user < stranger < 900 < bob


def test_a_job_that_outlives_its_estimate_is_expected_to_use_its_request():
    memory = after_runs(asking(1000), 10)
    running = asking(1000), progressed("job", running=1)

    assert estimates_s(memory, *running, now_s=99)[1] == pytest.approx(100)
    assert estimates_s(memory, *running, now_s=101)[1] == pytest.approx(1000)


def test_asking_for_too_little_gains_nothing_and_costs_others_nothing():
    memory = after_runs(asking(1), 100)

    assert estimates_s(memory, asking(1)) == pytest.approx((100, 100))
    assert estimates_s(memory, asking(1, "bob")) == pytest.approx((1, 1))


def test_srpt_orders_by_run_time_and_the_root_of_width():
    shapes = [(50, 1), (10, 16), (30, 1)]
    jobs = [asking(run_s, slots=slots, job=f"{run_s}") for run_s, slots in shapes]

    assert load_policy("srpt").plan(snapshot_of(*jobs, slots=16)).order.tolist() == [2, 1, 0]


def test_srpt_alone_does_not_starve_a_wide_job():
    stream = [one_stage_job(f"small{n}", 0.25 * n, duration_s=1.0) for n in range(1000)]
    wide = one_stage_job("wide", arrival_s=10.1, duration_s=5.0, size=4)
    workload = Workload("w", [*stream, wide])

    results, _ = logged_run(workload, Cluster.of_slots(4), "srpt", Guard(enabled=False))

    assert 11 < results.start_s[workload.jobs.index(wide)] < 15


def test_jobs_of_one_width_neither_age_nor_reserve():
    jobs = asking(100, job="old"), asking(99, job="new", submitted_s=1e6)

    plan = load_policy("srpt").plan(snapshot_of(*jobs, slots=1, now_s=1e6))

    assert plan.order.tolist() == [1, 0]
    assert np.isinf(plan.entries["reserved_at_s"]).all()


def test_the_guard_moves_the_reservation_to_the_first_blocked_job_of_its_own_order():
    jobs = asking(50, job="urgent", priority=1), asking(1, slots=4, job="wide"), asking(70)
    snapshot = snapshot_of(*jobs, slots=4)

    plan = enforce(snapshot, load_policy("srpt").plan(snapshot), Guard())

    assert plan.entries[["stage", "reserved_at_s"]].tolist() == [(0, 0), (1, 50), (2, np.inf)]


def test_srpt_with_history_beats_easy_on_a_generated_log():
    log = generate_log(Site(), jobs=4000, seed=1000)
    packed = pack(log, log.cluster)

    easy = simulate(packed, load_policy("easy"), knowledge=Knowledge.DECLARED).summary()
    srpt = simulate(packed, load_policy("srpt"), knowledge=Knowledge.HISTORY).summary()

    assert srpt["mean_bounded_slowdown"] < 0.7 * easy["mean_bounded_slowdown"]
    assert srpt["max_wait_s"] < 2.5 * easy["max_wait_s"]


def test_a_generated_log_depends_on_its_seed_alone_and_brings_the_load_asked_for():
    def shapes(log):
        return [(job.arrival_s, job.fingerprint, job.dag.stages) for job in log.jobs]

    site = replace(Site.drawn(0), processors=64, load=0.5)
    log, again, other = (generate_log(site, 2000, seed) for seed in (0, 0, 1))

    assert shapes(log) == shapes(again) != shapes(other)
    work_s = sum(s.duration_s * s.resources["slots"] for job in log.jobs for s in job.dag.stages)
    assert work_s / 64 / log.jobs[-1].arrival_s == pytest.approx(0.5, rel=0.15)
