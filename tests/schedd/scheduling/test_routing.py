import asyncio
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from schedd import Client, InputError, limits
from schedd.daemon import Daemon, DaemonConfig
from schedd.scheduling.clusters import ConnectedCluster
from schedd.scheduling.routing import NoClusterError
from schedd.v1 import scheduler_pb2 as pb
from testbed.builders import changes, ended, progressed, stage, submitted, whole_state


class Clusters:
    """`a` and `b`, in groups of their own, with four slots each."""

    def __init__(self, daemon):
        self.daemon, self._sequences = daemon, {"a": 1, "b": 1}
        for name in self._sequences:
            self.sync(whole_state(cluster=name, group=f"group-{name}", trust_estimates=True))

    def sync(self, request):
        asyncio.run(self.daemon.scheduler.sync(request))

    def report(self, cluster, *events):
        self._sequences[cluster] += 1
        self.sync(changes(self._sequences[cluster], *events, cluster=cluster))

    def route(self, job="etl", **fields):
        request = pb.RouteJobRequest(job=job, **fields)
        return asyncio.run(self.daemon.routing.route(request)).cluster

    def run(self, cluster, jct_s, name="etl", outcome=None, **fields):
        done = progressed("id", finished=4, finished_work_s=40)
        job = submitted("id", stage(tasks=4), name=name, **fields)
        self.report(cluster, job, done, ended("id", jct_s, outcome=outcome))


@pytest.fixture
def clusters():
    with closing(Daemon(DaemonConfig("srpt", policy_budget_s=600))) as daemon:
        yield Clusters(daemon)


def later(monkeypatch, limit):
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + limit.most + 1)


def test_a_job_counts_on_its_way_and_only_once_when_it_has_arrived(clusters):
    least = {"policy": "least-work"}
    assert clusters.route("first", work_s=40, **least) == "a"
    assert clusters.route("second", work_s=60, **least) == "b"

    clusters.report("a", submitted("id", stage(tasks=40), aliases=["first"]))

    assert clusters.route("third", work_s=30, **least) == "a"
    assert clusters.route("fourth", **least) == "b"


def test_a_job_that_never_arrives_stops_counting(clusters, monkeypatch, caplog):
    assert clusters.route(work_s=1000, policy="least-work") == "a"

    later(monkeypatch, limits.ON_ITS_WAY)
    clusters.report("a")
    clusters.report("b", submitted("small"))

    assert clusters.route(work_s=1000, policy="least-work") == "a"
    assert "1 routed jobs were never reported" in caplog.text


def test_a_late_job_of_the_same_name_is_not_taken_for_a_lost_one(clusters, monkeypatch, caplog):
    clusters.route(clusters=["a"])

    later(monkeypatch, limits.ON_ITS_WAY)
    clusters.run("a", 60)

    assert "1 routed jobs were never reported" in caplog.text


@pytest.mark.parametrize(
    ("name", "reported", "outcome", "expected"),
    [
        ("etl", "etl", None, "b"),
        ("select 1 from t", "select 1 from t", None, "b"),
        ("etl", "another", None, None),
        ("etl", "etl", pb.OUTCOME_FAILED, None),
    ],
)
def test_it_learns_from_the_routed_jobs_that_succeed(clusters, name, reported, outcome, expected):
    for cluster, jct_s in [("a", 60), ("b", 20)] * 3:
        clusters.route(name, clusters=[cluster])
        clusters.run(cluster, jct_s, reported, outcome)

    assert {clusters.route(name), clusters.route(name)} == set(expected or "ab")


def test_a_stream_teaches_nothing(clusters):
    for cluster, jct_s in [("a", 60), ("b", 20)] * 3:
        clusters.route(clusters=[cluster])
        clusters.run(cluster, jct_s, continuous=True)

    assert {clusters.route(), clusters.route()} == {"a", "b"}


def test_a_routed_job_may_end_with_a_stage_that_needs_nothing_and_never_ran(clusters):
    clusters.route(clusters=["a"])

    clusters.report("a", submitted("etl", stage(resources={"slots": 0})), ended("etl", 0))

    assert clusters.route(clusters=["a"]) == "a"


def test_a_cluster_that_keeps_its_own_order_makes_a_small_job_wait_for_a_large_one(clusters):
    def route():
        clusters.report("a")
        return clusters.route(work_s=4)

    clusters.report("a", submitted("large", stage(tasks=1000)))
    clusters.report("b", *(submitted(str(number), stage(tasks=4)) for number in range(5)))

    assert route() == "a"
    asyncio.run(clusters.daemon.settings.update(pb.UpdateSettingsRequest(mode=pb.MODE_SHADOW)))
    assert route() == "b"


def test_only_the_named_clusters_that_still_call_take_jobs(clusters, monkeypatch):
    clusters.sync(whole_state(cluster="replay", slots=1000, source=pb.SOURCE_REPLAY))
    assert {clusters.route() for _ in range(4)} == {"a", "b"}
    assert {clusters.route(clusters=["group-b", "gone"]) for _ in range(4)} == {"b"}

    later(monkeypatch, limits.ROUTING_SILENCE)
    clusters.report("a")

    assert {clusters.route() for _ in range(4)} == {"a"}
    with pytest.raises(NoClusterError, match="no cluster is connected among 'b'"):
        clusters.route(clusters=["b"])


@pytest.mark.parametrize(("elastic", "expected"), [(False, "b"), (True, "a")])
def test_a_cluster_with_no_slots_takes_jobs_only_if_it_may_grow(clusters, elastic, expected):
    clusters.sync(whole_state(cluster="a", slots=0, session="new", elastic=elastic))
    clusters.report("b", submitted("busy"))

    assert clusters.route(policy="least-work") == expected


def test_a_routed_job_may_end_on_a_cluster_of_next_to_no_slots(clusters):
    clusters.sync(whole_state(cluster="c", slots=1e-320, elastic=True))
    clusters.route(clusters=["c"])

    clusters.sync(changes(2, submitted("etl"), ended("etl", 1), cluster="c"))

    assert clusters.route() == "a"


def test_other_calls_have_a_turn_between_the_first_looks_at_two_clusters(clusters, monkeypatch):
    steps, status = [], ConnectedCluster.status.fget

    def look(cluster):
        steps.append(cluster.name)
        return status(cluster)

    async def pause():
        steps.append("pause")

    monkeypatch.setattr(ConnectedCluster, "status", property(look))
    request = pb.RouteJobRequest(job="etl")
    asyncio.run(clusters.daemon.routing.route(request, SimpleNamespace(pause=pause)))

    assert list(dict.fromkeys(steps)) == ["a", "pause", "b"]


def test_the_client_does_not_take_a_name_for_a_list_of_its_letters(tmp_path):
    with Client(f"unix:{tmp_path}/none") as client, pytest.raises(InputError, match="a list"):
        client.route("etl", clusters="large")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"job": ""}, "names no job"),
        ({"kind": "k" * 1025}, "kind is over the limit"),
        ({"work_s": float("nan")}, "work_s must be a finite number"),
        ({"path_s": -1}, "path_s must be"),
        ({"policy": "srpt"}, "unknown router"),
        ({"clusters": ["a"] * 1001}, "over the limit"),
    ],
)
def test_a_bad_request_is_refused(clusters, fields, cause):
    with pytest.raises(InputError, match=cause):
        clusters.route(**fields)
