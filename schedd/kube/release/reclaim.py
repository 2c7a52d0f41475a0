"""Has Spark applications give executors back, and keeps the room for the pods that it was for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from schedd.core.status import ClusterStatus
from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.jobs import PodState, Task, TrackedStage
from schedd.kube.cache.ledger import Hold
from schedd.kube.integrations.spark import EXECUTOR, executor_id
from schedd.kube.objects.installation import CLUSTER
from schedd.kube.release.allocator import Allocator, PodGroup
from schedd.kube.release.caps import Caps
from schedd.kube.release.pod_groups import PodGrouper
from schedd.scheduling.applications import Application
from schedd.scheduling.clusters import ClusterTable
from schedd.scheduling.masters import on_kubernetes
from schedd.scheduling.reclaim import Executor, Need, Reclaimer, Room, Walk

_ROUND_S = 0.5


class Survey(NamedTuple):
    status: ClusterStatus
    applications: Mapping[int, Application]
    """By its rows, those whose drivers report."""


def survey_of(clusters: ClusterTable) -> Survey | None:
    """None unless some application gives executors back."""
    cluster = clusters.get(CLUSTER)
    gives = any(each.application and each.application.gives_back for each in clusters)
    if not (gives and cluster and (status := cluster.status)):
        return None
    return Survey(status, on_kubernetes(clusters, cluster, status.view))


class _ExecutorPod(NamedTuple):
    task: Task
    application: Application

    @property
    def is_leaving(self) -> bool:
        is_asked = self.application.is_leaving(executor_id(self.task.pod))
        return is_asked and self.task.state is PodState.RUNNING


class _Promise(NamedTuple):
    group: PodGroup
    nodes: list[str]
    awaited: list[_ExecutorPod]
    """The executors whose room it is to get."""


class Reclaim:
    def __init__(self, cluster: ClusterCache) -> None:
        self._cluster = cluster
        self.survey: Callable[[], Survey | None] = lambda: None
        self._promises: list[_Promise] = []
        self._donors: dict[int, TrackedStage] = {}
        """By row, the executors of each application that gives them back."""
        self._due_s = 0.0

    def forget_promises(self) -> list[_Promise]:
        promises, self._promises = self._promises, []
        for promise in promises:
            for index in range(len(promise.nodes)):
                self._cluster.ledger.drop((promise.group.tasks[0], index))
        return promises

    def keep_promises(self, allocator: Allocator, caps: Caps) -> None:
        """Before the plan, or smaller pods would take the room as it came free bit by bit."""
        for promise in self.forget_promises():
            group = promise.group
            waits = all(task.state is PodState.GATED for task in group.tasks)
            is_coming = any(each.is_leaving for each in promise.awaited)
            if waits and not allocator.allocate(group, barred=caps.barred(group)) and is_coming:
                self._promise(promise)

    def ask(self, grouper: PodGrouper, now_s: float) -> None:
        """After the plan has given out the room that is free."""
        if now_s < self._due_s:
            return
        self._due_s, found = now_s + _ROUND_S, self.survey()
        for stage in self._donors.values():
            stage.is_elastic = False
        self._donors = self._find_donors(*found) if found else {}
        for stage in self._donors.values():
            stage.is_elastic = True
        # A plan has no shares for a pool that it has yet to hear of.
        pools = set(self._cluster.ledger.usage.pools.names)
        if found and self._donors and self._cluster.gated and pools <= set(found.status.view.pools):
            self._find_room(*found, grouper)

    def _find_donors(
        self, status: ClusterStatus, applications: Mapping[int, Application]
    ) -> dict[int, TrackedStage]:
        donors = {}
        for row, application in applications.items():
            job = self._cluster.tracker.jobs.get(status.view.jobs[row].id)
            if job and EXECUTOR in job.stages and application.gives_back:
                donors[row] = job.stages[EXECUTOR]
        return donors

    def _find_room(
        self, status: ClusterStatus, applications: Mapping[int, Application], grouper: PodGrouper
    ) -> None:
        nodes = self._cluster.ledger.usage.nodes
        room, offered, on_node = self._room(status), [], defaultdict(list)
        for row, stage in self._donors.items():
            application, queue = applications[row], status.view.snapshot.jobs["queue"][row]
            busy = {each.id: each.running_tasks for each in application.offered}
            for task in stage.running:
                if (column := nodes.columns.get(task.pod.node)) is None:
                    continue
                id_, amounts = executor_id(task.pod), nodes.demand(task.pod.request)
                on_node[column].append(_ExecutorPod(task, application))
                if application.is_leaving(id_):
                    room.take(row, queue, column, amounts, -1)
                elif id_ in busy:
                    offered.append(Executor(row, id_, busy[id_], column, amounts))
        offered.sort(key=lambda executor: executor.id)
        reclaimer = Reclaimer(status.view, status.plan, applications, room, offered)

        # The scheduler would give the room to a pod that is already past its gate.
        is_open = nodes.schedulable.copy()
        for request in self._cluster.without_room.by_request:
            is_open &= ~nodes.possible(request)
        for row, groups in self._waiting(status, grouper):
            for group in groups if not reclaimer.spent else ():
                needs = [Need(nodes.demand(r), nodes.possible(r) & is_open) for r in group.requests]
                if not (columns := reclaimer.grant(row, needs, Walk.UNDER_SOFT_LIMIT)):
                    break
                if awaited := [
                    each for c in set(columns) for each in on_node[c] if each.is_leaving
                ]:
                    self._promise(_Promise(group, [nodes.names[c] for c in columns], awaited))

    def _room(self, status: ClusterStatus) -> Room:
        usage, view, jobs = self._cluster.ledger.usage, status.view, self._cluster.tracker.jobs
        columns = np.array([view.pools.index(name) for name in usage.pools.names], np.int64)
        sizes = np.zeros((len(usage.nodes.resources), len(view.pools)))
        shares = np.zeros((len(view.queues), len(view.pools)))
        sizes[:, columns] = usage.pool_capacity.T
        shares[:, columns] = [usage.shares(queue) for queue in view.queues]
        promised = Counter(t.stage.job.id for each in self._promises for t in each.group.tasks)
        running = [promised[j.id] + (jobs[j.id].running if j.id in jobs else 0) for j in view.jobs]
        return Room(
            usage.free.copy(), columns[usage.pools.of_node], sizes, shares, np.array(running)
        )

    def _waiting(
        self, status: ClusterStatus, grouper: PodGrouper
    ) -> Iterator[tuple[int, Iterable[PodGroup]]]:
        """Each gated stage's row and groups, in the plan's order, less those with a promise."""
        promised = {promise.group.tasks[0] for promise in self._promises}
        for row in status.plan.order.tolist():
            job = self._cluster.tracker.jobs.get(status.view.jobs[row].id)
            for stage in [stage for stage in job.stages.values() if stage.gated] if job else ():
                groups: Iterable[PodGroup] = grouper.next_of(stage)
                if not (stage.gang_missing or stage.is_driver or stage.has_launchers):
                    groups = (PodGroup([task]) for task in stage.gated)
                yield row, (group for group in groups if group.tasks[0] not in promised)

    def _promise(self, promise: _Promise) -> None:
        group = promise.group
        for index, (request, node) in enumerate(zip(group.requests, promise.nodes, strict=True)):
            hold = Hold(node, request, group.stage.job.account)
            self._cluster.ledger.hold((group.tasks[0], index), hold)
        self._promises.append(promise)
