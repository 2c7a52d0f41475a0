"""Finds room for a pod as it is created, if the loop would only have released it at once."""

import numpy as np

from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.ledger import Hold
from schedd.kube.objects import names
from schedd.kube.objects.metadata import PodMetadata
from schedd.kube.objects.pods import Placement
from schedd.kube.objects.requests import Json, read_pod_request
from schedd.kube.release.queue_terms import QueueTerms
from schedd.kube.release.steering import steering_term

_MOST_KINDS_WAITING = 32
"""Each is tried on every node while the API server waits for the answer."""
_NOT_YET_SET = {"name": "", "uid": "", "creationTimestamp": "1970-01-01T00:00:00Z"}


def admit(
    cluster: ClusterCache, terms: QueueTerms, namespace: str, pod: Json, now_s: float
) -> Placement | None:
    """Keep room on a node that no waiting pod could use. None if the pod needs its gate."""
    if cluster.ledger.usage.nodes.places_by_end:  # Only a plan has the pod's estimate.
        return None
    waiting = cluster.gated.by_request.keys() | cluster.without_room.by_request.keys()
    if len(waiting) > _MOST_KINDS_WAITING:
        return None
    metadata = PodMetadata(pod["metadata"] | _NOT_YET_SET, pod["spec"])
    account = terms.unbounded_account(namespace, metadata.user_in(namespace))
    if account is None or not _goes_by_itself(cluster, metadata):
        return None
    # Only a gated pod is read with its preferences.
    request = read_pod_request({"spec": pod["spec"] | {"schedulingGates": [{"name": names.GATE}]}})
    nodes, free = cluster.ledger.usage.nodes, cluster.ledger.usage.free
    wanted = np.zeros(len(nodes.names), bool)
    for other in waiting:
        wanted |= nodes.possible(other)
    candidates = nodes.fitting(free, request)
    if not candidates.size or wanted[column := nodes.choose(free, request, candidates)]:
        return None
    cluster.arrivals.expect(namespace, Hold(nodes.names[column], request, account), now_s)
    steering = steering_term(request, nodes.infos[column], cluster.has_karpenter)
    return Placement(nodes.names[column], steering)


def _goes_by_itself(cluster: ClusterCache, pod: PodMetadata) -> bool:
    """It is no driver and of no gang, and neither a volume nor another gate has a say."""
    if pod.spec.get("schedulingGates") or pod.min_available or names.NODE in pod.annotations:
        return False
    volumes = pod.spec.get("volumes") or ()
    if any("persistentVolumeClaim" in each or "ephemeral" in each for each in volumes):
        return False
    _, member = cluster.tracker.match(pod)
    return not (member.first_workers or member.attempt)
