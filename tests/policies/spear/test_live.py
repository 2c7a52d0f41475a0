import math
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.catalog import load_policy
from policies.spear import instances
from policies.spear.background import Searcher
from sim.engine import Knowledge
from sim.errors import InputError
from tests.builders import logged_run, progressed, snapshot_of, stage, submitted, worlds
from tests.policies.test_planning import TWO_SLOTS, patience_pays
from tests.support import wait_until

FILLER = 1
PATIENCE_PAYS = submitted(
    "job",
    stage("first"),
    stage("filler", estimate_s=10.0),
    stage("wide", parents=["first"], resources={"slots": 2}),
    stage("last", estimate_s=10.0, parents=["wide"]),
)


def held_until_s(plan):
    return {int(e["stage"]): e["not_before_s"] for e in plan.entries if e["not_before_s"] > 0}


@settings(max_examples=60)
@given(worlds(), st.sampled_from(["spear:20", "graphene"]), st.sampled_from(Knowledge))
def test_any_workload_runs_to_its_end_on_valid_plans(world, policy, knowledge):
    results, launches = logged_run(*world, policy, knowledge=knowledge)
    assert results.tasks == len(launches)


def test_a_simulation_holds_work_back_when_that_pays():
    jct_s = {p: logged_run(patience_pays(), TWO_SLOTS, p)[0].jct_s[0] for p in ("spear", "srpt")}
    assert jct_s == {"spear": 12, "srpt": 21}


def test_a_simulation_repeats_and_beats_srpt_on_a_dag_that_needs_packing():
    workload = instances.layered(100_000, 40)
    runs = [logged_run(workload, workload.cluster, p) for p in ("spear", "spear", "srpt")]
    assert runs[0][1].tolist() == runs[1][1].tolist()
    assert runs[0][0].jct_s[0] < runs[2][0].jct_s[0]


def test_the_search_plans_around_tasks_that_are_running():
    running = progressed("job", "first", running=1, running_since_s=100.0)
    plan = load_policy("spear").plan(snapshot_of(PATIENCE_PAYS, running, slots=2, now_s=100.25))
    assert held_until_s(plan) == {FILLER: pytest.approx(102)}


def test_with_several_jobs_the_objective_is_their_mean():
    """srpt would start the long job, which has the least work, and waste the slot beside it."""
    long = submitted("long", stage(estimate_s=6.5))
    wide = [submitted(f"wide-{n}", stage(estimate_s=5.0, resources={"slots": 2})) for n in (1, 2)]
    snapshot = snapshot_of(long, *wide, slots=2)
    assert load_policy("srpt").plan(snapshot).order[0] == 0
    plan = load_policy("spear").plan(snapshot)
    assert plan.entries["stage"][-1] == plan.order[-1] == 0


def test_a_served_spear_answers_as_srpt_does_and_improves_in_the_background():
    served, snapshot = load_policy("spear").for_cluster(), snapshot_of(PATIENCE_PAYS, slots=2)
    first = served.plan(snapshot)
    assert first.entries.tolist() == load_policy("srpt").plan(snapshot).entries.tolist()
    assert first.replan_at_s < 1

    wait_until(lambda: held_until_s(served.plan(snapshot)) == {FILLER: 2}, "the search")
    assert served.plan(snapshot).replan_at_s == math.inf
    served.close()


def test_the_searcher_rests_in_proportion_to_the_cpu_that_it_used():
    class Busy:
        def __init__(self):
            self.begun_at_s = []

        def work_a_slice(self):
            self.begun_at_s.append(time.monotonic())
            until_s = time.thread_time() + 0.01
            while time.thread_time() < until_s:
                pass
            return len(self.begun_at_s) < 3

    errand = Busy()
    Searcher(cpu=0.1).start(errand, snapshot=None)
    wait_until(lambda: len(errand.begun_at_s) == 3, "three slices")
    assert errand.begun_at_s[2] - errand.begun_at_s[0] >= 0.2


def test_a_budget_that_is_no_number_is_refused():
    with pytest.raises(InputError, match="a number of iterations"):
        load_policy("spear:lots")
