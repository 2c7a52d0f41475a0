from dataclasses import replace

import numpy as np
import pytest

from schedd.policies.capacity.config import CapacityConfig
from schedd.policies.capacity.pool_state import PoolState
from schedd.policies.capacity.simulation import ElasticEpisode, run
from schedd.policies.capacity.when_empty import MOST_HEADROOM, WhenEmpty
from schedd.policies.placement.placers import load_placer
from tests.policies.capacity.test_simulation import MACHINES, pods, scripted, trace_of

QUIET = PoolState(*[0.0] * (len(PoolState._fields) - 1), arrived_work=np.zeros(0))


def want(headroom, **fields):
    return WhenEmpty(CapacityConfig(), headroom).want(QUIET._replace(**fields))


def by_end(trace):
    return replace(trace, placer=load_placer("by-end"))


def test_it_keeps_every_occupied_node_and_empty_ones_only_for_headroom():
    assert want(1.0, ready=20, occupied=15, used=9) == 15
    assert want(1.0, ready=20, occupied=9, used=9) == pytest.approx(12, abs=0.1)
    assert want(1.0, ready=20) == 0


def test_brief_tasks_get_no_more_nodes_than_they_would_keep_busy_for_a_boot():
    assert want(0.0, waiting=50, waiting_work=50 * 3600) == 50
    assert want(0.0, waiting=50, waiting_work=240) == 2


@pytest.mark.parametrize(("delay_price", "headroom"), [(1e-5, 0), (1e-2, MOST_HEADROOM)])
def test_headroom_grows_only_if_the_waits_cost_more_than_a_node(delay_price, headroom):
    policy, busy = WhenEmpty(CapacityConfig(delay_price=delay_price)), QUIET._replace(used=9)

    for _ in range(500):
        policy.want(busy)
        policy.want(busy._replace(waiting=1, waiting_jobs=2))

    assert policy.headroom == pytest.approx(headroom)


def test_an_observation_counts_the_nodes_that_hold_tasks():
    episode = ElasticEpisode(trace_of(pods("a", 600.0, 2, cpu=3), cluster=MACHINES), 5)

    assert (episode.pool.ready, episode.pool.occupied, episode.pool.used) == (5, 2, 1.5)


def test_a_long_task_joins_another_and_lets_the_fuller_node_go():
    late = replace(pods("late", 3000.0, cpu=1), arrival_s=10.0)
    jobs = pods("brief", 100.0, cpu=3), pods("long", 3010.0, cpu=2), late
    trace = trace_of(*jobs, cluster=MACHINES, boot_s=0, interval_s=10)

    def node_s(trace):
        return run(trace, WhenEmpty(trace.config, headroom=0.0)).node_hours * 3600

    assert node_s(trace) == pytest.approx(2 * 3010, abs=20)
    assert node_s(by_end(trace)) == pytest.approx(100 + 3010, abs=20)


def test_by_end_the_node_that_drains_is_the_one_that_should_be_empty_first():
    trace = trace_of(pods("brief", 100.0, cpu=4), pods("long", 600.0, cpu=1), cluster=MACHINES)

    assert scripted(trace, 2, 1).node_hours * 3600 == pytest.approx(2 * 600)
    assert scripted(by_end(trace), 2, 1).node_hours * 3600 == pytest.approx(100 + 600)
