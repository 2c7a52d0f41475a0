"""Whose a job is, and when it is due."""

import pytest

from schedd.kube.objects import names
from schedd.kube.sync.events import EventBuilder
from schedd.scheduling.queue_service import QueuesFile
from testbed.kube.objects import job, pod, stamp
from testbed.kube.teams import write_queues
from tests.kube.model import START_S, Model
from tests.kube.planned import Planned


def due(name, deadline, **details):
    return pod(name, annotations={names.DEADLINE: deadline}, **details)


def due_after_s(status):
    return status.due_s - START_S if status.HasField("due_s") else None


def test_a_jobs_user_is_its_service_account_and_the_queues_go_by_it(tmp_path):
    queues = {"etl": {"users": ["system:serviceaccount:team:etl"]}, "rest": {"namespaces": ["t*"]}}
    model = Planned(4, queues=QueuesFile(write_queues(tmp_path, **queues)))
    model.set_namespace()
    model.create(pod("a", serviceAccountName="etl"), pod("b"))
    model.create(pod("c", serviceAccountName="etl"), namespace="other")
    model.add_owner(job("d", pod("t", serviceAccountName="etl"), suspend=True))
    assert {name: (each.user, each.queue) for name, each in model.sync().items()} == {
        "team/a": ("system:serviceaccount:team:etl", "etl"),
        "team/b": ("system:serviceaccount:team:default", "rest"),
        "other/c": ("system:serviceaccount:other:etl", "default"),
        "team/d": ("system:serviceaccount:team:etl", "etl"),
    }


@pytest.mark.parametrize(
    "deadline", ["1.5m", "90", stamp(START_S + 90), "2023-11-14t23:14:50.0+01:00"]
)
def test_a_deadline_is_a_duration_or_a_time_and_stands_once_it_has_passed(deadline):
    model = Planned(4)
    model.create(due("a", deadline, job="j"), due("b", "1h", job="j"))
    assert due_after_s(model.sync()["team/j"]) == 90
    model.wait(100)
    model.restart()
    assert due_after_s(model.sync()["team/j"]) == 90
    assert not model.cluster.tracker.changes.warnings


@pytest.mark.parametrize(
    ("deadline", "cause"),
    [
        ("soon", "is not a duration"),
        ("", "is not a duration"),
        ("0s", "is not after"),
        (stamp(START_S - 1), "is not after"),
        ("2023-11-15T06:00:00", "a time with a zone"),
        ("2023-11-31T06:00:00Z", "a time with a zone"),
        ("9999-12-31T23:59:59-12:00", "more than a year"),
    ],
)
def test_a_bad_deadline_is_ignored_with_one_warning(deadline, cause):
    model = Planned(4)
    model.create(*(due(name, deadline, job="j") for name in "ab"))
    assert model.run() == ["a", "b"]
    assert due_after_s(model.sync()["team/j"]) is None
    (warning,) = model.cluster.tracker.changes.warnings
    assert warning.message.startswith(f"{names.DEADLINE} is ignored")
    assert cause in warning.message


@pytest.mark.parametrize("owner_first", [True, False])
def test_the_owners_deadline_outranks_its_pods(owner_first):
    model, owner = Planned(4), job("j", pod("t"))
    owner["metadata"] |= {"uid": "j", "annotations": {names.DEADLINE: "2m"}}
    steps = [lambda: model.add_owner(owner), lambda: model.create(due("p", "1h", owner=owner))]
    for step in steps if owner_first else reversed(steps):
        step()
        listed = model.sync()
    assert due_after_s(listed["team/j"]) == 120


def test_a_job_with_no_pod_tells_its_first_of_a_bad_deadline():
    model, owner = Planned(4), job("j", pod("t"), suspend=True)
    model.set_namespace()
    owner["metadata"]["annotations"] = {names.DEADLINE: "soon"}
    model.add_owner(owner)
    assert due_after_s(model.sync()["team/j"]) is None
    model.create(pod("p", owner=owner))
    assert [warning.pod.name for warning in model.cluster.tracker.changes.warnings] == ["p"]


def test_placed_tasks_name_their_nodes_as_the_capacity_lists_them():
    model = Model(8, 2, 4, 2)
    for name, cpu, host in ("large", 5, "node-0"), ("small", 1, "node-3"), ("medium", 3, "node-2"):
        model.create_running(pod(name, cpu), host)
    builder = EventBuilder(model.cluster)

    groups = builder.capacity_events()[0].capacity_set.node_groups
    builder.job_events(model.now_s)

    sizes = [group.resources["cpu"] for group in groups for _ in range(group.count)]
    found = {task.job.split("/")[1]: sizes[task.node] for task in builder.placed_tasks()}
    assert found == {"large": 8, "small": 2, "medium": 4}
