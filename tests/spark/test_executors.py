"""A real application gives an executor back. Its rival is only a client of the daemon."""

import itertools
import time

import grpc
import pytest

from schedd.v1.scheduler_pb2_grpc import SchedulerServiceStub
from testbed.spark import sharing
from testbed.spark.setups import PATIENT, plugin_conf
from testbed.support import wait_until

pytestmark = [pytest.mark.spark, pytest.mark.slow]

MASTER = "local-cluster[2,1,1024]"
TASKS = 100


def test_executors_go_in_either_stage_of_a_shuffle_and_return_without_the_daemon(
    driver, daemon, gate, tmp_path
):
    conf = plugin_conf(daemon.target) | PATIENT | sharing.giving_back(2)
    conf |= sharing.dynamic_allocation(1, tmp_path / "logs")
    conf |= {"spark.dynamicAllocation.initialExecutors": "2", "spark.locality.wait": "0"}
    application = driver.start(MASTER, conf)
    rows = driver.submit("sleeping_shuffle", "long", [2.0] * TASKS, [2.0] * TASKS, gate)

    def await_executors(stage, count):
        wait_until(lambda: len(list(gate.folder.glob(f"{stage}.*.ran"))) == count, stage, 120)

    with grpc.insecure_channel(daemon.target) as channel:
        stub, numbers = SchedulerServiceStub(channel), itertools.count(1)

        def rival_is_served():
            terms = {"master": MASTER, "shared_cores": 2, "queue": "other"}
            stub.Sync(sharing.report(f"{application}+", next(numbers), time.time(), 1, **terms))
            return driver.run("executors") == 1

        await_executors("map", 2)
        wait_until(rival_is_served, "an executor with map output to leave", 120, every_s=0.3)
        with daemon.frozen():
            await_executors("map", 3)
        gate.open("map")
        await_executors("reduce", 2)  # Each has been told where the other's output is.
        wait_until(rival_is_served, "another to leave", 120, every_s=0.3)
        gate.open("reduce")

    assert rows.result(120) == TASKS * TASKS
    driver.run("stop")
    assert sharing.task_outcomes(tmp_path / "logs" / application) == ["Success"] * 2 * TASKS
