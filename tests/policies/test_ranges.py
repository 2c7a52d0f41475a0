import numpy as np
import pytest

from schedd.policies.forecast.ranges import FinishRanges, ForecastErrors
from schedd.policies.registry import load_policy
from schedd.policies.safety.guard import Guard, enforce
from testbed.builders import progressed, snapshot_of, stage, submitted, updated


def outlook_of(ranges, *events, now_s=0.0):
    snapshot = snapshot_of(*events, now_s=now_s)
    plan = enforce(snapshot, load_policy("srpt").plan(snapshot), Guard())
    return ranges.observe(snapshot, plan), snapshot.jobs["serial"].tolist()


@pytest.mark.parametrize(("bias", "sigma"), [(1, 0.1), (5, 0.8)])
def test_a_range_learns_to_hold_four_jobs_in_five_however_far_out_the_estimates_are(bias, sigma):
    random, ranges, held = np.random.default_rng(0), FinishRanges(ForecastErrors()), []
    for number in range(600):
        outlook, (serial,) = outlook_of(ranges, submitted(str(number), stage(estimate_s=10)))
        ended_s = 10 * bias * random.lognormal(0, sigma)
        held.append(outlook.low_s[0] <= ended_s <= outlook.high_s[0])
        ranges.succeeded(serial, ended_s)

    assert np.mean(held[100:]) == pytest.approx(0.8, abs=0.04)


def test_only_a_job_that_may_miss_its_deadline_is_at_risk():
    deadlines_s = {"none": 0, "ample": 5000, "tight": 30, "lost": 5, "blocked": 30}
    jobs = [
        submitted(name, stage(tasks=8, estimate_s=10), deadline_s=s)
        for name, s in deadlines_s.items()
    ]

    outlook, _ = outlook_of(
        FinishRanges(ForecastErrors()), *jobs, updated("blocked", blocked_by="A quota.")
    )

    assert outlook.at_risk.tolist() == [False, False, True, True, True]
    assert np.isnan(outlook.high_s).tolist() == [False] * 4 + [True]


def test_a_job_whose_tasks_have_all_ended_teaches_nothing():
    ranges = FinishRanges(ForecastErrors())
    job = submitted("job", stage(estimate_s=10), open=True, unseen_work_s=0)
    for _ in range(20):
        outlook_of(ranges, job)
        _, (serial,) = outlook_of(ranges, job, progressed("job", finished=1), now_s=10)
        ranges.succeeded(serial, 10.01)

    outlook_of(ranges, job)
    assert outlook_of(ranges, job)[0].high_s[0] < 100
