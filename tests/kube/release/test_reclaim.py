"""Spark applications whose drivers report, on a make-believe cluster."""

import asyncio
import itertools

import pytest

from schedd.kube.objects import names
from testbed.kube.objects import pod, spark_pod
from testbed.spark.sharing import report
from tests.kube.planned import Planned, hinted


class Shared(Planned):
    def __init__(self, *node_cpus, **settings):
        super().__init__(*node_cpus, **settings)
        self._numbers = itertools.count(1)

    def ask_for(self, application, *ids, namespace="team"):
        pods = (spark_pod(application, "executor", f"{application}-exec-{id_}") for id_ in ids)
        self.create(*pods, namespace=namespace)

    def tell(self, application, tasks, executors=(), namespace="team", **terms):
        """Returns the executors that it is to give back."""
        number = next(self._numbers)
        request = report(
            application, number, self.now_s, tasks, executors, namespace=namespace, **terms
        )
        return list(asyncio.run(self.daemon.scheduler.sync(request)).retire_executors)

    def run(self):
        self.wait(1)
        return super().run()

    def fill(self, tasks=400, idle=(), **terms):
        """An application takes four cores. Gives a function for its next report."""
        self.ask_for("long", 1, 2, 3, 4)
        assert len(self.run()) == 4
        executors = {id_: int(id_ not in idle) for id_ in "1234"}
        self.tell("long", tasks, executors, **terms)
        return lambda: self.tell("long", tasks, executors, **terms)


@pytest.mark.parametrize("policy", ["srpt", "decima"])
@pytest.mark.parametrize(("first", "second", "winner"), [(400, 4, "second"), (4, 400, "first")])
def test_applications_go_by_the_work_that_their_drivers_report(policy, first, second, winner):
    model = Shared(1, policy=policy)
    model.create_running(pod("server"), ours=False)
    for name, tasks in (("first", first), ("second", second)):
        model.ask_for(name, 1)
        model.tell(name, tasks)
    model.run()
    model.finish("server")
    assert model.run() == [f"{winner}-exec-1"]


def test_an_application_gets_no_wider_than_is_worth_it_while_another_waits():
    model = Shared(8, policy="srpt")
    for name, tasks in (("long", 400), ("short", 3)):
        model.ask_for(name, *range(8))
        model.tell(name, tasks)
    assert 1 <= sum(name.startswith("short") for name in model.run()) <= 4


@pytest.mark.parametrize("policy", ["srpt", "decima"])
def test_the_idle_executor_goes_and_its_replacement_waits(policy):
    model = Shared(2, 2, policy=policy)
    long = model.fill(idle="3")
    model.ask_for("short", 1)
    model.tell("short", 1)
    for _ in range(3):
        assert model.run() == []
        assert long() == ["3"]
    model.finish("long-exec-3")
    model.ask_for("long", 5)
    assert model.run() == ["short-exec-1"]
    model.finish("short-exec-1")
    assert model.run() == ["long-exec-5"]


def test_one_node_is_cleared_for_a_large_pod_and_kept_for_it():
    model = Shared(2, 2)
    long = model.fill()
    model.create(hinted("large", "5s", cpu=2))
    model.run()
    first, second = (f"long-exec-{id_}" for id_ in long())
    assert model.pods[first]["spec"]["nodeName"] == model.pods[second]["spec"]["nodeName"]
    model.finish(first)
    model.ask_for("long", 5)
    assert model.run() == []
    model.finish(second)
    assert model.run() == ["large"]


def test_a_driver_gets_room_for_its_first_executor_too():
    model = Shared(4)
    long = model.fill()
    model.create(spark_pod("short", "driver", "driver"))
    model.run()
    asked = long()
    assert len(asked) == 2
    model.finish(*(f"long-exec-{id_}" for id_ in asked))
    model.ask_for("long", 5, 6)
    assert model.run() == ["driver"]


@pytest.mark.parametrize(
    "manifest",
    [
        hinted("too-large", "5s", cpu=4),
        hinted("longer", "9h"),
        hinted("elsewhere", "5s", nodeSelector={"disk": "ssd"}),
    ],
    ids=lambda manifest: manifest["metadata"]["name"],
)
def test_nothing_is_given_back_in_vain(manifest):
    model = Shared(4)
    long = model.fill()
    model.create(manifest)
    model.run()
    assert long() == []


def test_another_namespace_takes_its_share_and_no_more_however_little_work_it_reports():
    model = Shared(4)
    long = model.fill(tasks=4000)
    model.ask_for("short", 1, 2, 3, 4, namespace="other")
    model.tell("short", 10, namespace="other", any_width=True)
    for _ in range(3):
        model.run()
    assert len(long()) == 2


def test_a_report_for_another_namespace_does_not_reach_the_pods():
    model = Shared(4)
    long = model.fill(namespace="other")
    model.create(hinted("short", "1s"))
    model.run()
    assert long() == []


@pytest.mark.parametrize(
    ("annotations", "released"), [({}, []), ({names.MAX_GATED: "1m"}, ["e-5"])]
)
def test_a_replacement_waits_past_the_daemons_maximum_but_not_its_own(annotations, released):
    model = Shared(4, max_gated_s=30)
    model.fill()
    model.create(spark_pod("long", "executor", "e-5", annotations=annotations))
    model.run()
    model.wait(100)
    assert model.run() == released


def test_the_operators_time_out_counts_only_while_the_driver_is_silent():
    def executor(id_):
        manifest = spark_pod("long", "executor", f"long-exec-{id_}")
        manifest["metadata"]["labels"]["spark.operator/spark-app-name"] = "long"
        return manifest

    model = Shared(4, max_gated_s=3600)
    model.fill()
    model.create(executor(5))
    model.run()
    model.wait(400)
    assert model.run() == []
    model.daemon.clusters.get("long").application = None
    model.run()
    assert model.run() == ["long-exec-5"]
