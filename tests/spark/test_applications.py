"""Whole applications on real Spark, each with settings of its own."""

import re
import subprocess

import pytest

from schedd.rpc.client import Client
from schedd.sim.traces import spark as event_logs
from testbed.spark.relay import Relay
from testbed.spark.setups import (
    JCT_COUNT,
    NEWEST,
    OLDEST,
    PATIENT,
    connect_server,
    java_home,
    plugin_conf,
)
from testbed.support import Daemon, free_port, wait_until

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.timeout(900)]

LOCAL = "local[4]"


def active_names(daemon, application):
    with Client(daemon.target) as client:
        return {job.name for job in client.jobs() if job.cluster == application}


def wait_until_planned(daemon, application, names):
    wait_until(lambda: active_names(daemon, application) == names, f"the daemon to see {names}")


def live_plugin_objects(driver):
    histogram = [java_home() / "bin" / "jcmd", str(driver.run("jvm_pid")), "GC.class_histogram"]
    classes = subprocess.check_output(histogram, text=True)
    return sum(map(int, re.findall(r"(\d+) +\d+ +io\.schedd\.(?:spark|shaded\.v1)\.", classes)))


def test_the_event_log_gives_the_keys_that_were_sent(
    driver, daemon, tables, stock_results, tmp_path
):
    expected = stock_results(driver.version)
    (logs := tmp_path / "logs").mkdir()
    logging = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": logs.as_uri()}
    with Relay(daemon) as relay:
        driver.start(LOCAL, plugin_conf(relay.target) | logging)
        assert driver.run("sql_results", tables) == expected
        driver.run("shuffle_twice", "first", "second")
        driver.run("create_table", "made")
        relay.ended("made")
        driver.run("stop")

    sent = {
        job.submitted.fingerprint: {
            stage.id: (stage.signature, job.progress[stage.id].finished)
            for stage in job.stages.values()
            if job.progress[stage.id].finished
        }
        for job in relay.jobs.values()
    }
    logged = {
        job.fingerprint: {stage.id: (stage.signature, stage.tasks) for stage in job.dag.stages}
        for job in event_logs.read(logs).jobs
    }
    assert len(sent) == len(expected) + 3
    assert sent == logged
    facts_bytes = sum(file.stat().st_size for file in tables.glob("facts/*.parquet"))
    assert relay.ended("q0").submitted.input_bytes == facts_bytes


def test_queries_run_while_the_daemon_is_absent_killed_or_frozen(driver, gate, tmp_path):
    daemon = Daemon(tmp_path / "state")
    application = driver.start(LOCAL, plugin_conf(daemon.target))
    assert driver.run("failing_job", "absent", 0) == 6
    with daemon:
        held = driver.submit("query", gate, "held", 2)
        wait_until_planned(daemon, application, {"held"})
        assert daemon.metric(JCT_COUNT, source="spark") == 1
        with daemon.frozen():
            assert driver.run("failing_job", "frozen", 0) == 6
        wait_until(lambda: daemon.metric(JCT_COUNT, source="spark") == 2, "the missed JCT")
    assert driver.run("failing_job", "killed", 0) == 6
    with daemon:
        wait_until_planned(daemon, application, {"held"})
        gate.open()
        assert held.result() == 2
        wait_until(lambda: daemon.metric(JCT_COUNT, source="spark") == 2, "both JCTs")


def test_nothing_is_kept_of_a_query_that_has_ended(drivers, daemon):
    driver, queries = drivers(OLDEST), 60
    with Relay(daemon) as relay:
        driver.start(LOCAL, plugin_conf(relay.target))
        counts = []
        for count in (1, queries):
            driver.run("small_queries", count)
            relay.ended(f"small {count - 1}")
            relay.settle()
            counts.append(live_plugin_objects(driver))
        driver.run("stop")
    assert counts[0] > 0
    assert counts[1] - counts[0] < queries


def test_with_a_bad_setting_it_logs_one_line_and_stays_out(driver):
    earlier = len(driver.log.read_text())
    driver.start(LOCAL, plugin_conf("nowhere"))
    assert driver.run("failing_job", "alone", 0) == 6
    assert not driver.run("has_pool", "(schedd)")
    (line,) = [line for line in driver.log.read_text()[earlier:].splitlines() if "schedd" in line]
    assert "spark.schedd.target must be HOST:PORT, but is 'nowhere'" in line


def test_the_order_only_setting_drops_the_limits(drivers, daemon, gate):
    driver = drivers(OLDEST)
    with Relay(daemon) as relay:
        driver.start(LOCAL, plugin_conf(relay.target) | PATIENT | {"spark.schedd.limits": "false"})
        relay.dictate({"b": {"hard_limit": 1}, "a": {}})
        results = [driver.submit("query", gate, "blocker", 4)]
        gate.expect(blocker=4)
        for name in "ab":
            results.append(driver.submit("query", gate, name, 3))
            relay.submitted(name)
        relay.settle()
        gate.open("blocker")
        gate.expect(b=3, a=1)
        gate.open()
        assert [result.result() for result in results] == [4, 3, 3]
        driver.run("stop")


def test_connect_sessions_follow_the_plan_each_with_its_own_labels(drivers, daemon, gate):
    driver, port = drivers(NEWEST), free_port()
    recorded = daemon.metric(JCT_COUNT, source="spark")
    with Relay(daemon) as relay:
        application = driver.start(
            LOCAL, plugin_conf(relay.target) | PATIENT | connect_server(port)
        )
        results = [driver.submit("connect_query", port, gate, "blocker", 4)]
        gate.expect(blocker=4)
        sessions = {"a": {}, "b": {"conf": {"spark.schedd.queue": "bi"}}}
        sessions["c"] = {"tag": "schedd.priority=5"}
        for name, labels in sessions.items():
            results.append(driver.submit("connect_query", port, gate, name, 4, **labels))
            relay.submitted(name)
        with Client(daemon.target) as client:
            assert client.jobs(application)[0].name == "c"

        relay.dictate({"c": {"hard_limit": 1}, "b": {}, "a": {}})
        relay.settle()
        gate.open("blocker")
        gate.expect(c=1, b=3)
        gate.open()
        assert [result.result() for result in results] == [4] * 4
        jobs = [relay.ended(name).submitted for name in sessions]
        driver.run("stop")
    assert [(job.queue, job.priority) for job in jobs] == [
        ("default", 0),
        ("bi", 0),
        ("default", 5),
    ]
    assert [job.user for job in jobs] == [f"user_{name}" for name in sessions]
    assert daemon.metric(JCT_COUNT, source="spark") == recorded + 4


@pytest.mark.parametrize("driver", [NEWEST], indirect=True)
def test_spear_lets_a_small_query_pass_a_large_one(driver, gate, tmp_path):
    with Daemon(tmp_path / "state", "--policy", "spear") as daemon, Relay(daemon) as relay:
        driver.start(LOCAL, plugin_conf(relay.target) | PATIENT)
        results = []
        for name, tasks in {"blocker": 4, "large": 40, "small": 1}.items():
            results.append(driver.submit("query", gate, name, tasks))
            relay.submitted(name)
            gate.expect(blocker=4)
        relay.settle()
        gate.open("blocker")
        gate.expect(small=1, large=3)
        gate.open()
        assert [result.result() for result in results] == [4, 40, 1]
        assert daemon.metric("schedd_model_info", policy="spear") == 1
        assert daemon.metric("schedd_fallbacks_total") == 0
