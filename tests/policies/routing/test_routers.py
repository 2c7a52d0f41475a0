import random
from collections import Counter

import numpy as np
import pytest

from schedd.policies.routing.loads import Load, Size
from schedd.policies.routing.routers import new_router
from schedd.sim.workload import Stage

JOB = Size(40.0, 1.0)


def load(cluster, slots=4, works_s=(), is_first_come=False):
    return Load(cluster, slots, np.array(works_s, float), is_first_come)


def route_idle(router, slowness, jobs, kind=1):
    """Jobs come one at a time, and take `slowness` times their forecast."""
    chosen = []
    for _ in range(jobs):
        route = router.route(kind, JOB, list(map(load, slowness)))
        router.succeeded(route, JOB, route.forecast_s * slowness[route.cluster])
        chosen.append(route.cluster)
    return Counter(chosen)


def test_a_size_is_the_slot_seconds_and_the_longest_chain():
    stages = [
        Stage("a", 2, tasks=5, resources={"cpu": 2, "memory": 9}),
        Stage("b", 7),
        Stage("c", 1, parents=("a", "b")),
    ]

    assert Size.of(stages) == (28, 8)


def test_a_job_waits_for_smaller_ones_and_delays_larger_ones_unless_arrival_decides():
    by_size, by_arrival = (load("a", 4, [8, 400], each) for each in (False, True))

    assert (by_size.forecast_s(JOB), by_size.delay_to_others_s(JOB)) == (13, 10)
    assert (by_arrival.forecast_s(JOB), by_arrival.delay_to_others_s(JOB)) == (113, 0)


def test_round_robin_keeps_its_turns_as_clusters_come_and_go():
    router = new_router("round-robin")
    offers = ["abc", "abc", "ab", "abc", "abc"]

    assert (
        "".join(router.route(1, JOB, list(map(load, each))).cluster for each in offers) == "abacb"
    )


def test_least_work_goes_by_work_for_each_slot_and_q_routing_by_what_the_job_adds():
    loads = [load("one-large", 8, [4000]), load("many-small", 8, [30] * 5), load("tiny", 1, [20])]

    assert new_router("least-work").route(1, JOB, loads).cluster == "many-small"
    assert new_router("q-routing").route(1, JOB, loads).cluster == "one-large"


def test_an_untold_size_is_that_of_the_kind_or_else_of_a_typical_job():
    router, loads = new_router("q-routing"), [load("a")]
    for kind, work_s in (1, 10), (1, 30), (2, 110):
        router.succeeded(router.route(kind, None, loads), Size(work_s, 1), 5)

    known, new = router.route(1, None, loads), router.route(3, None, loads)

    assert (known.size.work_s, known.is_guess) == (20, False)
    assert (new.size.work_s, new.is_guess) == (50, True)


def test_a_slow_cluster_is_shunned_is_tried_now_and_then_and_wins_its_jobs_back():
    router = new_router("q-routing")
    route_idle(router, {"a": 2, "b": 1}, 20)

    assert 1 <= route_idle(router, {"a": 2, "b": 1}, 300)["a"] <= 15
    route_idle(router, {"a": 0.5, "b": 1}, 150)
    assert route_idle(router, {"a": 0.5, "b": 1}, 100)["a"] >= 95


def test_each_kind_goes_where_it_runs_best():
    router, luck = new_router("q-routing"), random.Random(0)
    slowness, late = {1: {"a": 1, "b": 3}, 2: {"a": 3, "b": 1}}, Counter()
    for number in range(400):
        kind = luck.choice([1, 2])
        (cluster,) = route_idle(router, slowness[kind], 1, kind)
        late[kind, cluster] += number >= 200

    assert late[1, "a"] + late[2, "b"] >= 180


@pytest.mark.parametrize("jct_s", [0.0, 1e15])
def test_one_absurd_time_does_not_decide_for_long(jct_s):
    router = new_router("q-routing")
    route_idle(router, {"a": 1, "b": 1.5}, 30)
    router.succeeded(router.route(1, JOB, [load("a" if jct_s else "b")]), JOB, jct_s)

    assert route_idle(router, {"a": 1, "b": 1.5}, 200)["a"] >= 150
