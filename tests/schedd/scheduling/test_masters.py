"""Applications that share a standalone master, as the daemon hears of them."""

import asyncio
import itertools
import time

import pytest

from schedd.daemon import Daemon, DaemonConfig
from schedd.limits import EXECUTOR_ID, EXECUTORS
from schedd.scheduling.queue_service import QueuesFile
from schedd.sim.errors import InputError
from testbed.spark.sharing import report

FOUR_BUSY = {"1": 1, "2": 1, "3": 1, "4": 1}


class Master:
    """Of four cores."""

    def __init__(self, monkeypatch, **config):
        self.daemon = Daemon(DaemonConfig(policy_budget_s=600, **config))
        self.now_s, self._numbers = 1000.0, itertools.count(1)
        monkeypatch.setattr(time, "monotonic", lambda: self.now_s)

    def sync(self, name, tasks, executors=(), retiring=(), **terms):
        self.now_s += 1
        terms = {"master": "spark://master", "shared_cores": 4} | terms
        request = report(name, next(self._numbers), self.now_s, tasks, executors, **terms)
        for executor in request.application.executors:
            executor.retiring = executor.id in retiring
        response = asyncio.run(self.daemon.scheduler.sync(request))
        limit = response.executor_limit if response.HasField("executor_limit") else None
        return list(response.retire_executors), limit


@pytest.fixture(params=["srpt", "decima"])
def master(monkeypatch, request):
    return Master(monkeypatch, policy=request.param)


def test_a_short_application_gets_the_idle_executor_of_a_long_one_until_it_ends(master):
    executors = FOUR_BUSY | {"3": 0}
    assert master.sync("long", 400, executors) == ([], None)
    assert master.sync("short", 1) == ([], 1)
    assert master.sync("long", 400, executors) == (["3"], 3)
    del executors["3"]
    assert master.sync("short", 1, {"1": 1}) == ([], 1)
    assert master.sync("long", 400, executors) == ([], 3)
    master.now_s += 10
    assert master.sync("long", 400, executors) == ([], None)


@pytest.mark.parametrize(("least", "given"), [(0, 3), (3, 1), (4, 0)])
def test_an_application_keeps_its_minimum_and_its_last_executor(master, least, given):
    master.sync("long", 4000, FOUR_BUSY, least_executors=least)
    master.sync("short", 100, any_width=True)
    assert len(master.sync("long", 4000, FOUR_BUSY, least_executors=least)[0]) == given


@pytest.mark.parametrize(("own", "rival"), [(400, 300), (400, 4000), (3, 1)])
def test_nothing_moves_for_a_small_gain(master, own, rival):
    master.sync("first", own, FOUR_BUSY, any_width=True)
    master.sync("second", rival)
    assert master.sync("first", own, FOUR_BUSY, any_width=True)[0] == []


@pytest.mark.parametrize(("waited_s", "given"), [(0, 1), (20, 0)])
def test_no_second_executor_is_taken_that_would_work_for_less_than_its_move(
    master, waited_s, given
):
    three = {"1": 1, "2": 1, "3": 1}
    master.sync("short", 3, any_width=True)
    master.now_s += waited_s
    master.sync("short", 3, any_width=True)
    master.sync("short", 3, {"1": 1}, any_width=True)
    assert len(master.sync("long", 400, three)[0]) == given


def test_an_executor_that_never_leaves_is_no_longer_awaited_and_no_other_is_asked(master):
    def turn(after_s):
        master.now_s += after_s
        master.sync("long", 4000, FOUR_BUSY, retiring={"1"})
        limit = master.sync("short", 1)[1]
        return master.sync("long", 4000, FOUR_BUSY, retiring={"1"})[0], limit

    assert [turn(after_s) for after_s in (0, 300, 600)] == [([], 1), ([], 1), ([], 0)]


@pytest.mark.parametrize("field", ["executor_cores", "least_executors", "wanted_executors"])
def test_a_huge_report_does_not_fail_the_others(master, field):
    master.sync("huge", 1, **{"shared_cores": 2**31 - 1, field: 2**31 - 1})
    assert master.sync("small", 1)[0] == []


def test_executors_that_have_long_been_idle_go_to_anyone_who_waits(master):
    idle = dict.fromkeys(FOUR_BUSY, 0)
    asked = []
    for _ in range(8):
        master.sync("long", 400)
        asked.append(len(master.sync("notebook", 0, idle)[0]))
    assert (asked[0], asked[-1]) == (0, 3)


def test_queues_take_from_each_other_only_up_to_their_shares(monkeypatch, tmp_path):
    (tmp_path / "queues.yaml").write_text("queues: {a: {}, b: {minimum: 75%}, c: {}}")
    for queue, given in (("b", 3), ("c", 2)):
        master = Master(monkeypatch, queues=QueuesFile(tmp_path / "queues.yaml"))
        master.sync("first", 400, FOUR_BUSY, queue="a")
        master.sync("second", 4000, queue=queue, any_width=True)
        assert len(master.sync("first", 400, FOUR_BUSY, queue="a")[0]) == given


@pytest.mark.parametrize(("name", "url"), [("bi/short", "spark://master"), ("etl/short", "other")])
def test_another_tenant_or_master_has_no_say(master, name, url):
    master.sync("etl/long", 400, FOUR_BUSY)
    assert master.sync(name, 1, master=url) == ([], None)
    assert master.sync("etl/long", 400, FOUR_BUSY) == ([], None)


def test_nothing_is_asked_in_shadow(monkeypatch):
    master = Master(monkeypatch, mode="shadow")
    master.sync("long", 400, FOUR_BUSY)
    assert master.sync("short", 1) == master.sync("long", 400, FOUR_BUSY) == ([], None)


@pytest.mark.parametrize("field", ["executor_slots", "executor_cores", "wanted_executors"])
def test_a_negative_number_is_refused(master, field):
    with pytest.raises(InputError, match=field):
        master.sync("app", 1, **{field: -1})


@pytest.mark.parametrize(
    ("limit", "ids"),
    [(EXECUTORS, lambda count: map(str, range(count))), (EXECUTOR_ID, lambda count: ["x" * count])],
)
def test_a_report_may_reach_a_limit_and_not_pass_it(master, limit, ids):
    master.sync("app", 1, dict.fromkeys(ids(limit.most), 0))
    with pytest.raises(InputError, match=str(limit)):
        master.sync("app", 1, dict.fromkeys(ids(limit.most + 1), 0))
