"""The release loop, on the make-believe cluster."""

import asyncio
from unittest.mock import Mock

import pytest

from schedd.kube.loop import ReleaseLoop
from schedd.kube.release.dispatcher import Dispatcher
from testbed.kube.objects import job, pod
from tests.kube.planned import Planned


def first_release(model):
    async def run():
        released = asyncio.Queue()
        core = Mock(sync=model.daemon.scheduler.sync, mode=lambda: "on", advised_nodes=lambda: None)
        core.queue_rules.return_value = core.spark_applications.return_value = None
        writer = Mock(unwritten=0, finished=0, release=lambda each, _: released.put_nowait(each))
        options = Mock(max_gated_s=3600.0, max_nodes=None, writes_per_s=100.0)
        loop = ReleaseLoop(core, model.cluster, writer, Mock(), options, lambda: True)
        async with asyncio.timeout(120), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(loop.run(lambda: True))
            release = await released.get()
            running.cancel()
        return release.task.pod.name

    return asyncio.run(run())


@pytest.fixture
def model():
    model = Planned(1)
    model.set_namespace()
    model.create(pod("plain"))
    return model


def test_a_job_whose_template_cannot_be_read_stops_no_other(model, caplog):
    model.add_owner(job("odd", pod("t", cpu="1e1000000"), suspend=True))
    assert first_release(model) == "plain"
    assert caplog.text.count("cannot bring every job up to date") == 1
    model.wait(1)


def test_pods_go_though_the_plan_cannot_be_adopted(model, monkeypatch):
    monkeypatch.setattr(Dispatcher, "adopt", Mock(side_effect=ValueError))
    assert first_release(model) == "plain"
