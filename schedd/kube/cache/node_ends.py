"""When each node should be empty, by the estimates for the pods that it runs."""

import math
from collections.abc import Iterable

import numpy as np

from schedd.kube.cache.jobs import TrackedJob
from schedd.kube.cache.ledger import Ledger
from schedd.kube.cache.node_index import Mask
from schedd.kube.objects.requests import Json
from schedd.sim.compiled import Floats
from schedd.sim.placer import LEAST_LEFT

_GO_WITH_THEIR_NODE = ("DaemonSet", "Node")
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


class NodeEnds:
    def __init__(self, ledger: Ledger, jobs: dict[str, TrackedJob]) -> None:
        self._ledger, self._jobs = ledger, jobs
        self._endless: set[str] = set()
        """The uids of other people's pods, of which nothing is predicted."""

    def set_foreign_pod(self, pod: Json) -> None:
        owners = pod["metadata"].get("ownerReferences") or ()
        if not any(owner.get("kind") in _GO_WITH_THEIR_NODE for owner in owners):
            self._endless.add(pod["metadata"]["uid"])

    def remove_pod(self, uid: str) -> None:
        self._endless.discard(uid)

    def left_s(self, now_s: float) -> Floats:
        """[node], as the simulator's `time_until_empty` works it out."""
        columns = self._ledger.usage.nodes.columns
        left_s = [0.0] * len(columns)
        for uid, pod_s in self._pods_left_s(now_s):
            if (column := columns.get(self._ledger.node_held_by(uid))) is not None:
                left_s[column] = max(left_s[column], pod_s)
        return np.array(left_s)

    def occupied(self) -> Mask:
        """[node]. Its DaemonSets do not count."""
        return self.left_s(math.inf) > 0

    def to_release(self, keep: int, now_s: float) -> list[str]:
        """Of the healthy workers, those that should be empty soonest, if they ever should."""
        nodes = self._ledger.usage.nodes
        is_worker = np.array([_CONTROL_PLANE not in each.labels for each in nodes.infos], bool)
        workers = nodes.schedulable & is_worker
        if (surplus := workers.sum() - keep) <= 0:
            return []
        left_s = self.left_s(now_s)
        may_go = workers & (left_s < math.inf)
        in_order = [nodes.names[each] for each in left_s.argsort(kind="stable") if may_go[each]]
        return in_order[:surplus]

    def _pods_left_s(self, now_s: float) -> Iterable[tuple[str, float]]:
        yield from ((uid, math.inf) for uid in self._endless)
        for job in self._jobs.values():
            for stage in job.stages.values() if job.running else ():
                for task in stage.running:
                    due_s = task.since_s + stage.task_s
                    yield task.pod.uid, max(abs(due_s - now_s), LEAST_LEFT * stage.task_s)
