"""Corrects the scheduler's figures for capacity advice by the pods and nodes themselves.

The scheduler also counts pods that are declared and not yet created. Its figures are for all the
nodes together, so it takes any free room to be of use.
"""

import math
from collections import Counter
from itertools import chain

import numpy as np

from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.jobs import PodState, TrackedStage
from schedd.kube.objects.requests import PodRequest
from schedd.policies.capacity.pool_state import PoolState


def correct_pool_state(cluster: ClusterCache, reported: PoolState) -> PoolState:
    usage = cluster.ledger.usage
    nodes = usage.nodes
    pods = _waiting_pods(cluster)
    if not nodes.names:  # The scheduler's figures are all that there is.
        return reported._replace(waiting_jobs=_jobs_of(pods))

    shares = {request: nodes.share_of_a_node(request) for _, request in pods}
    shares = {request: share for request, share in shares.items() if nodes.could_ever_fit(request)}
    pods = Counter({key: count for key, count in pods.items() if key[1] in shares})
    waiting = math.fsum(count * shares[request] for (_, request), count in pods.items())
    widths = (min(n, max(1, stage.gang)) * shares[request] for (stage, request), n in pods.items())

    taken = nodes.allocatable - usage.free
    use = (taken / nodes.allocatable.clip(min=1.0)).max(axis=0, initial=0.0).clip(max=1.0)
    used = float(use[nodes.schedulable].sum())
    if shares:  # A node that can take none of the waiting pods is as good as full.
        with_room = np.concatenate([nodes.fitting(usage.free, request) for request in shares])
        use[~np.isin(np.arange(len(use)), with_room)] = 1.0
    running = float(use[nodes.schedulable].sum())
    work = reported.waiting_work * waiting / reported.waiting if reported.waiting else 0.0
    return reported._replace(
        ready=float(nodes.schedulable.sum()),
        occupied=float((cluster.node_ends.occupied() | (use == 1))[nodes.schedulable].sum()),
        used=used,
        running=running,
        ending=min(reported.ending, running),
        waiting=waiting,
        waiting_jobs=_jobs_of(pods),
        waiting_work=work,
        widest=max(widths, default=0.0),
    )


def _waiting_pods(cluster: ClusterCache) -> Counter[tuple[TrackedStage, PodRequest]]:
    """A driver that waits brings its first workers, since it needs room for them too."""
    pods = Counter((t.stage, t.pod.request) for t in chain(cluster.gated, cluster.without_room))
    for driver, application in cluster.tracker.applications.items():
        if driver.state in (PodState.GATED, PodState.UNGATED_NO_ROOM):
            pods[driver.stage, application.expected_worker] += application.first_workers.pods
    return pods


def _jobs_of(pods: Counter[tuple[TrackedStage, PodRequest]]) -> float:
    return float(len({stage.job for stage, _ in pods}))
