import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from schedd.sim.cluster import Cluster, NodeGroup
from schedd.sim.engine import Knowledge
from schedd.sim.errors import InputError
from schedd.sim.workload import Workload
from schedd.whatif import calibration
from schedd.whatif.accuracy import recorded_jct_s
from schedd.whatif.calibration import Split, fit
from schedd.whatif.gain_range import range_of_gain
from schedd.whatif.runs import replayer
from schedd.whatif.scenario import Scenario
from schedd.whatif.setup import Contender, Question
from schedd.whatif.site_limits import SiteLimits
from testbed.builders import one_stage_job, pooled_worlds, worlds
from tests.schedd.whatif.traces import pairs, study_of

FIFO = Contender("fifo", Knowledge.EXACT, False)


def jcts_s(jobs, cluster, **limits):
    scenario = Scenario(Workload("jobs", jobs), cluster)
    return replayer(FIFO, scenario, Question())(scenario.site, SiteLimits(**limits)).tolist()


def test_a_delay_goes_by_length_and_takes_no_room():
    jobs = [one_stage_job("long", duration_s=30), one_stage_job("short", duration_s=10)]

    assert jcts_s(jobs, Cluster.of_slots(1), delays_s=(1, 20), lengths_s=(10,)) == [50, 11]


def test_a_users_jobs_wait_for_their_share_and_nobody_elses_do():
    jobs = [one_stage_job("", duration_s=10, user=user) for user in ["a"] * 3 + ["b"] + [""] * 3]

    assert jcts_s(jobs, Cluster.of_slots(8), user_share=0.25) == [10, 10, 20, 10, 10, 10, 10]


@pytest.mark.parametrize(
    ("cluster", "size", "expected_s"),
    [
        (Cluster.of_slots(4), 1, [10, 10, 20]),
        (Cluster.of_slots(4), 4, [10, 20, 30]),  # It still fits.
        (Cluster((NodeGroup(4, {"slots": 3}),)), 2, [10, 10, 20]),  # Whole nodes go.
    ],
)
def test_room_can_be_withheld(cluster, size, expected_s):
    jobs = [one_stage_job("", duration_s=10, size=size)] * 3

    assert jcts_s(jobs, cluster, withheld=0.5) == expected_s


def test_downtime_slows_the_work_and_moves_no_arrival():
    jobs = [one_stage_job("", at_s, duration_s=10) for at_s in (100, 110)]

    assert jcts_s(jobs, Cluster.of_slots(1), downtime=0.5) == [20, 30]


@settings(max_examples=40)
@given(worlds() | pooled_worlds())
def test_under_limits_every_job_ends_or_the_model_is_refused(world):
    workload, cluster = world
    jobs = [replace(job, user="a") for job in workload.jobs]
    try:
        found_s = jcts_s(jobs, cluster, withheld=0.4, downtime=0.1, user_share=0.2, delays_s=(5,))
    except InputError as error:
        assert "can never finish" in str(error)  # noqa: PT017
    else:
        assert min(found_s) >= 5


def recorded_on(cluster, jobs=2000):
    """Random jobs of three users that ran on `cluster`, in a log that claims ten slots."""
    luck = random.Random(0)
    arrivals_s = np.cumsum([luck.expovariate(1 / 10) for _ in range(jobs)]).tolist()
    ran = [
        one_stage_job("", at_s, duration_s=luck.expovariate(1 / 60), user=luck.choice("abc"))
        for at_s in arrivals_s
    ]
    records = zip(ran, jcts_s(ran, cluster), strict=True)
    recorded = [replace(job, recorded_jct_s=jct_s) for job, jct_s in records]
    return Workload("log", recorded, Cluster.of_slots(10), recorded_policy="fifo")


def test_withheld_room_is_found_and_the_range_reaches_the_true_gain():
    log = recorded_on(Cluster.of_slots(7))
    truth = study_of(replace(log, cluster=Cluster.of_slots(7)), policies=["fifo", "srpt"])

    study = study_of(log, policies=["fifo", "srpt"])

    plain, best, *_ = study.replays
    assert round(10 * best.limits.withheld) == 3
    assert study.simulator_error.error == pytest.approx(0, abs=0.01)
    assert plain.error < -0.15
    assert study.verdict.range == pytest.approx((0, truth.verdict.gain), abs=0.01)
    assert truth.verdict.gain > 0.05
    assert study.verdict.outcome == "replays-disagree"  # Mere delays would explain it too.
    assert len(truth.replays) == 1  # Nothing is fitted where the plain replay is right.


def test_a_record_that_no_replay_follows_widens_the_range_beyond_their_gains():
    log = recorded_on(Cluster.of_slots(7))
    factors = np.repeat([0.7, 0.7, 1.3, 1.3] * 5, 100)
    jobs = [
        replace(job, recorded_jct_s=factor * job.recorded_jct_s)
        for job, factor in zip(log.jobs, factors, strict=True)
    ]

    study = study_of(replace(log, jobs=jobs), policies=["fifo", "srpt"])

    gains, (low, high) = [each.gain for each in study.replays], study.verdict.range
    assert low < min(gains) - 0.01
    assert high > max(gains) + 0.01
    assert study.verdict.interval[0] <= low < high <= study.verdict.interval[1]


def test_the_range_is_not_widened_where_order_changes_nothing():
    jct_s = np.random.default_rng(0).lognormal(3, 2, 500)

    assert range_of_gain([(jct_s, jct_s)], miss=0.3) == (0, 0)


def test_room_that_the_record_shows_in_use_is_not_taken_to_be_withheld():
    log = recorded_on(Cluster.of_slots(10))
    jobs = [replace(job, recorded_jct_s=job.recorded_jct_s + 20) for job in log.jobs]

    _, best, *others = study_of(replace(log, jobs=jobs), policies=["fifo", "srpt"]).replays

    assert best.limits.delays_s == pytest.approx([20] * 4)
    assert not any(each.limits.withheld for each in others)
    assert any(each.limits.downtime for each in others)


def test_the_fit_never_sees_the_jobs_that_it_is_checked_on():
    log = recorded_on(Cluster.of_slots(7))
    split = Split.of(np.array([job.arrival_s for job in log.jobs]), recorded_jct_s(log))
    jobs = list(log.jobs)
    for index in split.unseen:
        jobs[index] = replace(jobs[index], recorded_jct_s=2 * jobs[index].recorded_jct_s)

    first, second = (
        study_of(replace(log, jobs=j), policies=["fifo", "srpt"]) for j in (log.jobs, jobs)
    )

    assert [each.limits for each in first.replays] == [each.limits for each in second.replays]
    assert (second.simulator_error.jobs, second.simulator_error.error) == (
        1000,
        pytest.approx(-0.5, abs=0.01),
    )
    assert second.verdict.outcome == "simulator-error"


def test_the_fit_replays_a_bounded_number_of_jobs(monkeypatch):
    monkeypatch.setattr(calibration, "MOST_FITTED_JOBS", 200)
    monkeypatch.setattr(calibration, "LEAD_IN_JOBS", 5)
    log = recorded_on(Cluster.of_slots(7))
    scenario, recorded_s, sizes = Scenario(log, log.cluster), 9 * recorded_jct_s(log), []
    replay = replayer(FIFO, scenario, Question())

    def counting(site, limits):
        sizes.append(len(site.users))
        return replay(site, limits)

    split = Split.of(scenario.packed.arrivals["arrival_s"], recorded_s)
    fit(scenario.site, recorded_s, replay(scenario.site, SiteLimits()), split, counting)

    assert max(sizes) <= 250
    assert len(sizes) <= 16


def test_a_delay_that_no_order_cuts_lowers_the_gain_that_is_claimed():
    jobs = [replace(job, recorded_jct_s=job.recorded_jct_s + 15) for job in pairs(recorded=1).jobs]

    study = study_of(replace(pairs(), jobs=jobs))

    assert study.simulator_error.plain_error == pytest.approx(35 / 50 - 1)
    assert study.verdict.range == pytest.approx((10 / 50, 10 / 35))
    assert "by 20% to 29% against easy" in study.verdict.headline


def test_a_record_that_is_mostly_unexplained_earns_no_allowance():
    def outcome(extra_s):
        jobs = [
            replace(job, recorded_jct_s=job.recorded_jct_s + extra_s * (1 + index // 20 % 2 / 5))
            for index, job in enumerate(pairs(200, gap_s=1000, recorded=1).jobs)
        ]
        return study_of(replace(pairs(), jobs=jobs)).verdict.outcome

    assert (outcome(80), outcome(120)) == ("gain", "simulator-error")
