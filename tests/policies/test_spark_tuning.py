"""The search, on a modelled application: a scan of 16 splits, then a shuffle of 8 GiB."""

import math
import random
from dataclasses import replace

import pytest

from schedd.policies.spark_tuning import SLOWDOWN, needed_mib, predicted_s, recommend
from schedd.sim.limits import MIB
from schedd.sim.traces.spark.usage import Run, Settings, StageUse

START = Settings(executors=16, memory_mib=16384, partitions=64)


def stage(start_s, tasks, task_s, slots, needed_mib=0.0):
    end_s = start_s + math.ceil(tasks / slots) * task_s
    needed = round(needed_mib * MIB)
    return StageUse(
        start_s, end_s, tasks, tasks * task_s, task_s, 0.1, tasks * needed, needed, needed > 0
    )


def ran(settings, live_mib=0, unseen_mib=0, luck=1.0):
    """It fails in a heap under `live_mib`, and `unseen_mib` is not there for tasks to use."""
    executors, memory_mib, partitions = settings
    slots, task_mib = 4 * executors, 8192 / partitions
    scan = stage(20, 16, 300, slots)
    shuffle = stage(scan.end_s, partitions, 0.1 + 200 / partitions, slots, task_mib)
    duration_s = luck * shuffle.end_s
    return Run(
        settings=settings,
        cores=4,
        slots=4,
        duration_s=duration_s,
        gb_s=executors * memory_mib * duration_s,
        failed=memory_mib < live_mib,
        out_of_memory=memory_mib < live_mib,
        spilled_bytes=int(4 * task_mib > 0.6 * (memory_mib - 300 - unseen_mib)),
        heap_bytes=min(memory_mib, live_mib + 900) * MIB,
        stages={0: scan, 1: shuffle},
    )


def search(start=START, noise=0.0, seed=0, **application):
    runs, draw = [ran(start, **application)], random.Random(seed)
    while len(runs) < 12:
        luck = draw.lognormvariate(0, noise)
        runs.append(ran(recommend(runs).settings, luck=luck, **application))
    return runs


def test_the_model_predicts_waves_and_the_heap_that_avoids_a_spill():
    run = ran(START)

    for other in (Settings(3, 2048, 24), Settings(4, 2048, 256)):
        assert predicted_s(run, other) == pytest.approx(ran(other).duration_s)
    assert needed_mib(run, 128) == pytest.approx(300 + 1.25 * 4 * 64 / 0.6)


def test_stages_that_overlapped_share_the_slots():
    run = replace(ran(START), stages={n: stage(0, 32, 100, 64) for n in range(2)})

    assert predicted_s(run, START._replace(executors=8)) == pytest.approx(run.duration_s + 100)


def test_it_settles_on_the_executors_that_the_scan_needs_and_trades_heap_for_partitions():
    runs = search()

    assert runs[-1].settings.executors == 4
    assert runs[-1].settings.memory_mib <= 1024
    assert runs[-1].settings.partitions > START.partitions
    assert max(run.duration_s for run in runs) <= SLOWDOWN * runs[0].duration_s
    assert not any(run.failed or run.spilled_bytes for run in runs)
    assert recommend(runs).reason.startswith("settled")


@pytest.mark.parametrize("hidden", [{"live_mib": 3000}, {"unseen_mib": 2000}])
def test_after_a_failure_or_a_spill_the_next_run_is_a_proven_one(hidden):
    runs = search(**hidden)
    bad = [n for n, run in enumerate(runs[:-1]) if run.failed or run.spilled_bytes]

    assert 1 <= len(bad) <= 2
    for n in bad:
        assert runs[n + 1].settings in {run.settings for run in runs[:n]}
        assert n + 1 not in bad
        assert runs[n].settings not in {run.settings for run in runs[n + 1 :]}
    assert recommend(runs).best.gb_s < 0.1 * runs[0].gb_s


def test_a_slow_run_that_its_settings_do_not_explain_gets_one_more_try():
    runs = [ran(START)]
    step = recommend(runs).settings

    runs.append(ran(step, luck=1.5))
    assert recommend(runs).settings == step
    runs.append(ran(step, luck=1.5))
    assert recommend(runs).settings.executors > step.executors
    assert recommend(runs).best.settings == START


def test_proven_settings_are_given_up_at_the_second_slow_run():
    lean = Settings(4, 4096, 64)
    runs = [ran(START), ran(lean), ran(lean, luck=1.5), ran(lean, luck=1.5)]

    assert [recommend(runs[:count]).best.settings for count in (3, 4)] == [lean, START]


def test_a_run_that_too_few_executors_slowed_is_not_repeated():
    assert recommend([ran(START), ran(START._replace(executors=2))]).settings.executors > 2


@pytest.mark.parametrize("seed", range(10))
def test_noise_in_run_times_does_not_stop_it(seed):
    best = recommend(search(noise=0.05, seed=seed)).best

    assert best.settings.executors >= 4
    assert ran(best.settings).gb_s < 0.25 * ran(START).gb_s


def test_an_application_that_starts_with_too_little_memory_gets_more():
    runs = search(Settings(4, 1024, 256), live_mib=2000)

    assert [run.settings.memory_mib for run in runs[:3]] == [1024, 1536, 2304]
    assert not any(run.failed for run in runs[2:])


def test_a_failure_for_another_cause_changes_nothing():
    failed = replace(ran(START), failed=True)

    assert recommend([failed]).settings == recommend([ran(START), failed]).settings == START
    assert recommend([failed, ran(START)]).settings != START


def test_partitions_that_no_stage_follows_are_left_alone():
    coalesced = replace(ran(START), settings=START._replace(partitions=2000))

    assert recommend([coalesced]).settings.partitions == 2000


def test_time_in_gc_keeps_the_heap():
    assert recommend([replace(ran(START), gc_s=1000)]).settings.memory_mib == START.memory_mib
