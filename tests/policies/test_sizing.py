import numpy as np
import pytest

from benchmarks.sizing.workflows import workflow
from schedd.policies.sizing.learned import Learned
from schedd.policies.sizing.registry import SIZERS
from schedd.policies.sizing.replay import failed_share, replay, waste_gb_h
from schedd.sim.memory_use import MemoryUse

GB, HOUR = 1e9, 3600


def in_turn(peaks_gb, stage="a", run_s=HOUR, requested_gb=16):
    spans_s = [(2 * HOUR * n, 2 * HOUR * n + run_s) for n in range(len(peaks_gb))]
    return [
        MemoryUse(stage, start_s, start_s, end_s, run_s, 1, requested_gb * GB, peak * GB)
        for (start_s, end_s), peak in zip(spans_s, peaks_gb, strict=True)
    ]


def margin(tasks, *others):
    sizer = Learned()
    for task in (*(task for stage in others for task in stage), *tasks):
        sizer.observe(task)
    return sizer.request_for("a", 16 * GB) / max(task.peak for task in tasks)


def test_a_failure_wastes_all_that_it_held_and_doubles():
    sized = replay(in_turn([1, 2, 1, 5]), SIZERS["max"]())

    assert [each.tries for each in sized[:3]] == [[16 * GB]] * 3
    assert sized[3].tries == pytest.approx([2.3 * GB, 4.6 * GB, 9.2 * GB])
    assert waste_gb_h(sized) == pytest.approx(15 + 14 + 15 + 2.3 + 4.6 + 4.2)
    assert failed_share(sized) == 0.25


def test_a_request_lies_between_the_least_and_the_tasks_own():
    small, large = (replay(in_turn([peak] * 4), SIZERS["max"]())[-1] for peak in (0.01, 17))

    assert (small.tries, large.tries) == ([250 * 2**20], [16 * GB])


def test_the_percentile_is_numpys():
    peaks, sizer = np.random.default_rng(0).uniform(1, 9, 27), SIZERS["percentile"]()
    replay(in_turn(peaks), sizer)

    assert sizer.request_for("a", 16 * GB) == pytest.approx(1.15 * np.percentile(peaks, 90) * GB)


@pytest.mark.parametrize("policy", SIZERS)
def test_no_request_depends_on_a_task_that_has_yet_to_end(policy):
    tasks = workflow(0)[:300]
    now_s = tasks[200].start_s
    changed = [t if t.end_s < now_s else t._replace(peak=t.peak / 3, run_s=1) for t in tasks]

    def requests(tasks):
        return [s.tries[0] for s in replay(tasks, SIZERS[policy]()) if s.task.start_s <= now_s]

    assert requests(tasks) == requests(changed)


def test_the_margin_is_wide_where_peaks_are_few_or_scattered_or_cheap():
    steady = np.linspace(4, 4.02, 12)

    assert 1 < margin(in_turn(steady)) < 1.1 < margin(in_turn(steady[:1]))
    assert margin(in_turn(np.linspace(2, 4, 12))) > 1.1
    long = in_turn(steady, "b", requested_gb=64)
    assert margin(in_turn(steady, run_s=5), long) > margin(in_turn(steady), long)


def test_a_new_stage_borrows_the_spread_of_the_others():
    steady = [in_turn([4, 4.01, 4.02], stage) for stage in "bcde"]
    scattered = [in_turn([2, 3, 4], stage) for stage in "bcde"]

    assert margin(in_turn([4]), *steady) < 1.1 < 1.5 < margin(in_turn([4]), *scattered)


def test_learned_wastes_less_than_max_on_generated_runs():
    runs = [workflow(seed) for seed in range(4)]
    learned, by_max = (
        [each for run in runs for each in replay(run, SIZERS[name]())]
        for name in ("learned", "max")
    )

    assert waste_gb_h(learned) < 0.9 * waste_gb_h(by_max)
    assert failed_share(learned) < failed_share(by_max) + 0.005
