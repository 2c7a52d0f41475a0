"""Live capacity advice. Nodes have 4 slots, and a decision is due every minute."""

import asyncio
import time
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from schedd import Client, InputError, limits
from schedd.advice.pool import SETTLING_S, Report
from schedd.advice.service import AdviceConfig, AdviceService
from schedd.cli import app
from schedd.core.state import ClusterState
from schedd.daemon import Daemon, DaemonConfig
from schedd.policies.capacity.config import CapacityConfig
from schedd.policies.capacity.registry import NAMES, load_capacity_policy
from schedd.policies.capacity.rules import Reactive
from schedd.policies.estimation.memory import new_memory
from schedd.policies.pipeline import assess
from schedd.rpc.server import serving_grpc
from schedd.sim.burstiness import burst_index_of
from schedd.sim.generators.bursty import short_jobs
from schedd.sim.limits import Limit
from schedd.v1 import scheduler_pb2 as pb
from testbed.builders import after, capacity, progressed, stage, submitted, whole_state
from testbed.credentials import SecureDaemon
from testbed.support import wait_until

MEMORY = new_memory(64)
TERMS = CapacityConfig(max_nodes=50)


class Watcher:
    """Wants what is demanded. Its copies share one list of readings."""

    def __init__(self):
        self.readings = []

    def __deepcopy__(self, _):
        return self

    def want(self, reading):
        self.readings.append(reading)
        return reading.running + reading.waiting


class Rig:
    """A service, with clusters that call when they are told to, on a clock that tests move."""

    def __init__(self, policy=None, terms=TERMS):
        self.policy = policy or Watcher()
        self.reports, self.now_s = {}, time.monotonic()
        self.service = AdviceService(AdviceConfig(self.policy, terms), self.reports.values)

    def call(self, *events, name="app", group="etl", slots=8):
        info = pb.ClusterInfo(group=group, elastic=True, trust_estimates=True)
        state = after(ClusterState(name, info), [capacity(slots), *events], 0.0)
        view = state.view()
        assess(view.snapshot, MEMORY)
        self.reports[name] = Report(name, group, self.now_s, view, state.cluster)
        self.service.follow(self.now_s)

    def wait(self, seconds=60.0, silent=(), leads=True):
        self.now_s += seconds
        for name in self.reports.keys() - set(silent):
            self.reports[name] = self.reports[name]._replace(heard_at_s=self.now_s)
        self.service.follow(self.now_s, leads)
        return {advice.group: advice.nodes for advice in self.service.advice()}

    def gauges(self):
        samples = [sample for family in self.service.collect() for sample in family.samples]
        return {(sample.name, sample.labels["group"]): sample.value for sample in samples}


def job(name, tasks, running=0, **fields):
    return submitted(name, stage(tasks=tasks, **fields)), progressed(name, running=running)


def nodes(count, **resources):
    groups = [pb.NodeGroup(count=count, resources=resources)] if count else []
    return pb.Event(capacity_set=pb.CapacitySet(node_groups=groups))


@pytest.fixture
def rig():
    return Rig()


def test_the_advice_follows_demand_once_an_interval(rig):
    rig.call(*job("a", 20, running=8))
    assert rig.wait() == {"etl": 5}
    (advice,) = rig.service.advice()
    assert (advice.ready_nodes, advice.running_nodes, advice.waiting_nodes) == (2, 2, 3)

    rig.call()
    assert rig.wait(59) == {"etl": 5}
    assert rig.wait(2) == {"etl": 0}
    assert rig.policy.readings[-1].booting == 3


def test_a_group_is_summed_once_all_of_it_has_had_time_to_call(rig):
    rig.call(*job("a", 8, running=8), name="first")
    assert rig.wait(SETTLING_S / 2) == {}
    rig.call(*job("a", 12, gang=12), name="second")
    rig.call(*job("a", 4), name="third", group="other")

    assert rig.wait(SETTLING_S + 1) == {"etl": 5, "other": 1}
    assert (rig.policy.readings[0].ready, rig.policy.readings[0].widest) == (4, 3)


def test_each_group_has_a_policy_of_its_own():
    rig = Rig(Reactive(1.0, cool_down_s=600))
    rig.call(*job("a", 40), name="busy", group="busy")
    rig.call(name="idle", group="idle")
    assert rig.wait() == {"busy": 10, "idle": 0}


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_with_no_fresh_input_the_advice_is_held_and_its_timestamp_stands(rig, is_forgotten):
    rig.call(*job("a", 20))
    rig.wait()
    before = rig.gauges()
    rig.call()  # Its last word, which is stale by the time that a decision is due.
    if is_forgotten:
        rig.reports.clear()

    assert rig.wait(86_400, silent=["app"]) == {"etl": 5}
    assert rig.service.advice()[0].held
    assert rig.gauges() == pytest.approx(before, abs=0.5)

    rig.call(*job("b", 4))
    assert [(advice.nodes, advice.held) for advice in rig.service.advice()] == [(1, False)]


def test_a_silent_member_counts_as_it_was_if_it_had_jobs(rig):
    rig.call(*job("a", 20), name="cut-off")
    rig.call(name="ended", slots=400)
    rig.call(*job("a", 4), name="alive")
    heard_at_s = rig.now_s

    assert rig.wait(silent=["cut-off", "ended"]) == {"etl": 6}
    (advice,) = rig.service.advice()
    assert advice.ready_nodes == 4
    assert advice.input_timestamp_s == pytest.approx(
        heard_at_s + time.time() - time.monotonic(), abs=1
    )


def test_a_pool_of_no_slots_is_woken(rig):
    rig.call(*job("a", 10), slots=0)
    assert rig.wait() == {"etl": 3}


def test_an_empty_cluster_is_taken_to_grow_the_nodes_that_it_had(rig):
    work = job("a", 6, resources={"cpu": 3})
    rig.call(nodes(0), *work)
    assert rig.wait() == {"etl": 1}  # It has yet to see one.
    rig.call(nodes(1, cpu=8, memory=64), *work)
    assert rig.wait() == {"etl": 3}
    rig.call(nodes(0), *work)
    assert rig.wait() == {"etl": 3}


def test_a_job_that_comes_and_goes_between_decisions_arrives_once(rig):
    old, brief = job("old", 4), job("brief", 8, estimate_s=5.0)
    rig.call(*old)
    rig.wait()
    rig.call(*old, *brief)
    rig.wait(1)
    rig.call(*old)
    rig.wait()
    rig.wait()

    arrivals = [(each.arrived, each.arrived_work.tolist()) for each in rig.policy.readings]
    assert arrivals == [(0, []), (2, [10]), (0, [])]


def test_the_burst_index_is_that_of_the_trace(rig):
    workload = short_jobs(0, burst_index=0.8, jobs=1500, span_s=3600)
    rig.call()
    rig.wait()
    assert ("schedd_burst_index", "etl") not in rig.gauges()
    start_s = rig.now_s
    for each in workload.jobs:
        (only,) = each.dag.stages
        rig.wait(start_s + each.arrival_s - rig.now_s)
        size = {"resources": only.resources, "estimate_s": only.duration_s}
        rig.call(*job(each.name, only.tasks, **size))
    rig.wait()

    index = rig.gauges()["schedd_burst_index", "etl"]
    assert index == pytest.approx(burst_index_of(workload), abs=0.02)


def test_a_policy_that_fails_leaves_its_last_advice(rig, caplog):
    rig.call(*job("a", 20))
    rig.wait()
    rig.policy.readings = None

    assert rig.wait() == rig.wait(1) == {"etl": 5}
    assert rig.service.advice()[0].held
    assert caplog.text.count("cannot make capacity advice") == 1


def test_a_platform_that_cannot_see_its_cluster_holds_the_advice(rig):
    answers = [lambda reading: reading._replace(waiting=7), lambda _: None]
    rig.service.surveys["etl"] = lambda reading: answers.pop(0)(reading)
    rig.call()

    assert rig.wait() == rig.wait() == {"etl": 7}
    assert rig.service.advice()[0].held


def test_nodes_are_named_for_release_unless_the_advice_is_held(rig):
    rig.service.releasers["etl"] = lambda keep: [f"node-{number}" for number in range(keep, 3)]
    rig.call(*job("a", 4))

    rig.wait()
    assert rig.service.advice()[0].nodes_to_release == ["node-1", "node-2"]
    assert rig.gauges()["schedd_node_to_release", "etl"] == 1
    rig.wait(silent=["app"])
    assert not rig.service.advice()[0].nodes_to_release


def test_a_standby_exports_nothing_and_drops_the_groups_that_left_it(rig):
    rig.call(*job("a", 4), name="kubernetes", group="kubernetes")
    rig.call(*job("a", 20))
    rig.wait()
    del rig.reports["app"]

    rig.wait(leads=False)
    assert rig.gauges() == {}
    assert rig.wait(0) == {"kubernetes": 1}
    assert rig.gauges()["schedd_advised_nodes", "kubernetes"] == 1


def test_only_a_group_that_has_gone_gives_way_and_the_greediest_tenant_pays(rig, monkeypatch):
    monkeypatch.setattr(limits, "ADVISED_GROUPS", Limit(3, "groups"))
    for group in ("a/1", "b/1", "b/2", "b/3"):
        rig.call(name=group, group=group)
    assert list(rig.wait()) == ["a/1", "b/1", "b/2"]

    del rig.reports["a/1"], rig.reports["b/1"]
    rig.wait()
    assert list(rig.wait()) == ["a/1", "b/2", "b/3"]


def test_a_tenant_that_has_taken_every_place_gives_way_until_the_shares_are_even(rig, monkeypatch):
    monkeypatch.setattr(limits, "ADVISED_GROUPS", Limit(3, "groups"))
    for group in ("a/1", "a/2", "a/3", "b/1", "b/2"):
        rig.call(name=group, group=group)

    assert list(rig.wait()) == list(rig.wait()) == ["a/1", "a/2", "b/1"]


@pytest.mark.parametrize(
    ("asked", "groups"),
    [("", ["a/x", "ab/x"]), ("a/", ["a/x"]), ("a/x", ["a/x"]), ("a/app", ["a/x"]), ("x", [])],
)
def test_advice_is_found_by_tenant_group_or_cluster(rig, asked, groups):
    rig.call(name="a/app", group="a/x")
    rig.call(name="ab/app", group="ab/x")
    rig.wait()
    assert [advice.group for advice in rig.service.advice(asked)] == groups


@pytest.mark.parametrize("name", [name for name in NAMES if name != "static"])
def test_each_policy_grows_a_pool_for_a_backlog_and_empties_it_afterwards(name):
    rig = Rig(load_capacity_policy(name, TERMS))
    rig.call(slots=0)
    advised = rig.wait()["etl"]
    for _ in range(30):
        slots = 4 * advised
        jobs = [job(f"j{n}", 4, 4 * (n < advised), estimate_s=3600.0) for n in range(20)]
        rig.call(*sum(jobs, ()), slots=slots)
        advised = rig.wait()["etl"]
    assert advised >= 5

    for _ in range(240):
        rig.call(slots=4 * advised)
        advised = rig.wait()["etl"]
    assert advised == 0


def test_a_replay_gets_no_advice_and_a_cluster_that_is_off_does():
    parts = Daemon(DaemonConfig(mode="off", capacity=AdviceConfig(Watcher(), TERMS)))
    asyncio.run(parts.scheduler.sync(whole_state(*job("a", 8), cluster="real")))
    asyncio.run(parts.scheduler.sync(whole_state(cluster="replay", source=pb.SOURCE_REPLAY)))
    for later_s in (0, SETTLING_S):
        parts.advice.follow(time.monotonic() + later_s)

    assert [(advice.group, advice.nodes) for advice in parts.advice.advice()] == [("real", 2)]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--boot", "1m"], "--boot needs --capacity"),
        (["--max-nodes", "3"], "--max-nodes needs --capacity, --kubeconfig"),
        (["--capacity", "static:3"], "cannot be static"),
        (["--capacity", "best"], "unknown capacity policy 'best'"),
        (["--capacity", "reactive", "--min-nodes", "4", "--max-nodes", "3"], "above max nodes"),
    ],
)
def test_flags_that_make_no_sense_are_refused(flags, cause, tmp_path, caplog):
    result = CliRunner().invoke(app, ["serve", f"--state-dir={tmp_path}", *flags])
    assert result.exit_code == 2
    assert cause in caplog.text


def test_a_daemon_with_no_capacity_policy_says_so():
    async def ask():
        async with serving_grpc(
            Daemon(DaemonConfig(policy="srpt")).grpc_service(), "127.0.0.1:0"
        ) as port:
            with Client(f"127.0.0.1:{port}", timeout_s=30) as client:
                await asyncio.to_thread(client.capacity_advice)

    with pytest.raises(InputError, match="start the daemon with --capacity"):
        asyncio.run(ask())


@pytest.mark.slow
def test_a_tenant_gets_its_own_advice_alone_and_a_restart_leaves_none(tmp_path):
    flags = "--capacity", "reactive:1,0s", "--interval", "0.2s", "--node-slots", "2"
    with SecureDaemon(tmp_path, *flags) as daemon:

        def advice_for(caller, cluster=""):
            with daemon.client(caller) as client:
                return {each.group: each.nodes for each in client.capacity_advice(cluster)}

        for tenant, tasks in (("etl", 10), ("bi", 2)):
            with daemon.client(tenant) as client:
                client.sync(whole_state(*job("a", tasks), cluster="app", group="pool"))
        wait_until(lambda: advice_for("reader") == {"etl/pool": 5, "bi/pool": 1}, "the advice")

        for own in ("", "app", "pool", "bi/"):
            assert advice_for("bi", own) == {"bi/pool": 1}
        for anothers in ("etl/", "etl/app", "etl/pool", "/"):
            assert advice_for("bi", anothers) == {}
        assert daemon.metric("schedd_advised_nodes", group="etl/pool") == 5
        input_s = daemon.metric("schedd_advice_input_timestamp_seconds", group="etl/pool")
        assert -1 < time.time() - input_s < 60

        daemon.kill()
        daemon.start()
        assert advice_for("reader") == {}
        assert "schedd_advised_nodes{" not in daemon.get("/metrics")


def test_calls_that_are_refused_do_not_pass_for_fresh_input(monkeypatch):
    monotonic, waited_s = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(waited_s))
    parts = Daemon(DaemonConfig("fifo", capacity=AdviceConfig(Watcher(), TERMS)))

    def is_held_after(request, wait_s):
        parts.advice.follow(time.monotonic())
        waited_s.append(wait_s)
        with suppress(InputError):
            asyncio.run(parts.scheduler.sync(request))
        parts.advice.follow(time.monotonic())
        return parts.advice.advice()[0].held

    asyncio.run(parts.scheduler.sync(whole_state(*job("a", 20))))
    assert not is_held_after(whole_state(*job("a", 20), sequence=2), 60)
    assert is_held_after(whole_state(*job("a", -1), sequence=3), 60)
    assert not is_held_after(whole_state(*job("a", 20), sequence=3), 1)
