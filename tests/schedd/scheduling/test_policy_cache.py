import asyncio
import shutil
import threading

import pytest

from schedd import settings
from schedd.daemon import Daemon, DaemonConfig
from schedd.policies import registry
from schedd.policies.decima.features import FEATURE_VERSION
from schedd.policies.decima.weights import SHIPPED, WEIGHTS
from schedd.policies.registry import PolicyRow, load_policy
from schedd.sim.errors import InputError
from schedd.v1 import scheduler_pb2 as pb
from testbed.builders import changes, submitted, whole_state


class Counting:
    """Each cluster's instance counts its plans."""

    name, guarded = "counting", False

    def __init__(self):
        self.instances, self.plans, self.closes = [], 0, 0

    def for_cluster(self):
        self.instances.append(Counting())
        return self.instances[-1]

    def plan(self, snapshot):
        self.plans += 1
        return load_policy("fifo").plan(snapshot)

    def close(self):
        self.closes += 1


def change(**fields):
    return pb.UpdateSettingsRequest(**fields)


def test_each_cluster_has_its_own_instance_until_it_or_the_policy_goes(monkeypatch):
    monkeypatch.setattr(
        registry, "ROWS", [*registry.ROWS, PolicyRow("counting", "", stateful=True)]
    )
    counting = Counting()
    policies = {"counting": counting, "fifo": load_policy("fifo")}
    daemon = Daemon(DaemonConfig("counting", policy_budget_s=600, load=policies.get))

    def closes():
        return [instance.closes for instance in counting.instances]

    async def scenario():
        for cluster in "ab":
            await daemon.scheduler.sync(whole_state(submitted("job"), cluster=cluster))
        await daemon.scheduler.sync(changes(2, cluster="a"))
        assert [each.plans for each in (counting, *counting.instances)] == [0, 2, 1]

        await daemon.settings.update(change(cluster="a", policy="fifo"))
        await daemon.scheduler.sync(changes(3, cluster="a"))
        assert closes() == [1, 0]

        daemon.clusters.forget_silent(0)
        await daemon.scheduler.sync(whole_state(submitted("job"), cluster="b"))
        assert closes() == [1, 1, 0]

        daemon.close()
        assert closes() == [1, 1, 1]

    asyncio.run(scenario())


@pytest.fixture
def slow():
    """A daemon that loads `fifo` only once the event is set."""
    release = threading.Event()

    def load(name):
        assert name != "fifo" or release.wait(60)
        return load_policy(name)

    return Daemon(DaemonConfig(policy_budget_s=600, load=load)), release


def test_calls_are_answered_while_a_policy_loads_and_a_later_off_wins(slow):
    daemon, release = slow

    async def scenario():
        switch = asyncio.create_task(daemon.settings.update(change(mode=pb.MODE_ON, policy="fifo")))
        await asyncio.sleep(0)
        assert (await daemon.scheduler.sync(whole_state(submitted("job")))).plan.policy == "decima"
        await daemon.settings.update(change(mode=pb.MODE_OFF))
        release.set()
        with pytest.raises(InputError, match="changed while the policy was loading"):
            await switch
        assert (await daemon.scheduler.sync(changes(2))).mode == pb.MODE_OFF

    asyncio.run(scenario())


def test_another_replicas_mode_holds_at_once_and_its_policy_once_loaded(slow):
    daemon, release = slow

    async def scenario():
        daemon.settings.adopt({"": {"mode": "shadow", "policy": "fifo"}})
        response = await daemon.scheduler.sync(whole_state(submitted("job")))
        assert (response.mode, response.plan.policy) == (pb.MODE_SHADOW, "srpt")
        release.set()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        assert (await daemon.scheduler.sync(changes(2))).plan.policy == "fifo"

    asyncio.run(scenario())


def test_naming_a_model_again_reads_it_anew_and_a_bad_file_leaves_the_old_one(tmp_path):
    path = shutil.copy(SHIPPED, tmp_path / "model.safetensors")
    daemon = Daemon(DaemonConfig(f"decima:{path}", policy_budget_s=600))
    digest = load_policy(f"decima:{SHIPPED}").digest
    old = {"policy": f"decima:{path}", "digest": digest, "feature_version": str(FEATURE_VERSION)}
    path.write_bytes(b"half a file")

    with pytest.raises(InputError, match=r"model\.safetensors"):
        asyncio.run(daemon.settings.update(change(policy=f"decima:{path}")))

    response = asyncio.run(daemon.scheduler.sync(whole_state(submitted("job"))))
    assert response.plan.policy == f"decima:{path}"
    assert daemon.metrics.registry.get_sample_value("schedd_model_info", old) == 1


def test_a_standby_reads_a_model_anew_when_the_leader_does_and_only_then(tmp_path):
    path = shutil.copy(SHIPPED, tmp_path / "model.safetensors")
    name = f"decima:{path}"
    leader, standby = Daemon(DaemonConfig(name)), Daemon(DaemonConfig(name))

    def digest(daemon):
        [model] = [f for f in daemon.metrics.collect() if f.name == "schedd_model_info"]
        return model.samples[0].labels["digest"]

    async def after_a_new_file(**fields):
        WEIGHTS.save(path, WEIGHTS.load(path) + 1, {})
        await leader.settings.update(change(**fields))
        standby.settings.adopt(settings.decode(settings.encode(leader.settings.overrides)))
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        assert digest(standby) == digest(leader)
        return digest(standby)

    first = digest(standby)
    second, third = (asyncio.run(after_a_new_file(policy=name)) for _ in range(2))

    assert len({first, second, third}) == 3
    assert asyncio.run(after_a_new_file(mode=pb.MODE_OFF)) == third
