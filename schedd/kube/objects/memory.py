"""What says whether a container's memory request may be lowered, and how far."""

import json
import math
from typing import NamedTuple

from schedd.kube.objects import names
from schedd.kube.objects.requests import Json, read_amounts, read_requests

_EVICTIONS = ("TerminationByKubelet", "EvictionByEvictionAPI")


class MemoryRange(NamedTuple):
    """A LimitRange's terms. The API server would refuse a pod that was lowered past them."""

    least: float
    most_ratio: float
    """Of a limit to its request."""

    def floor_of(self, container: Json) -> float:
        return max(self.least, self._least_by_ratio(container.get("resources", {})))

    def allows_lowering(self, pod: Json) -> bool:
        """Not if one container is past the ratio, and the others' requests make up for it."""
        resources = (each.get("resources", {}) for each in _containers(pod))
        return all(self._least_by_ratio(r) <= read_requests(r)["memory"] for r in resources)

    def _least_by_ratio(self, resources: Json) -> float:
        if self.most_ratio == math.inf:
            return 0.0
        return read_amounts(resources.get("limits", {})).get("memory", math.inf) / self.most_ratio


def read_memory_range(limit_range: Json) -> MemoryRange:
    """Terms for a whole pod hold if each of its containers keeps to them."""
    terms = limit_range["spec"].get("limits") or ()
    least = [read_amounts(each.get("min", {})).get("memory", 0) for each in terms]
    ratios = filter(None, (each.get("maxLimitRequestRatio", {}).get("memory") for each in terms))
    in_thousandths = (read_amounts({"cpu": ratio})["cpu"] for ratio in ratios)
    return MemoryRange(max(least, default=0), min(in_thousandths, default=math.inf) / 1000)


def may_be_lowered(pod: Json) -> bool:
    """Not if it is Guaranteed, has a budget as a whole, reads its request, or was lowered."""
    spec, containers = pod["spec"], _containers(pod)
    readers = [spec.get("volumes"), *(each.get("env") for each in containers)]
    return not (
        all(_is_guaranteed(each.get("resources", {})) for each in containers)
        or spec.get("resources")
        or '"requests.memory"' in json.dumps(readers)
        or names.ORIGINAL_REQUESTS in pod["metadata"].get("annotations", {})
    )


def was_killed(pod: Json) -> bool:
    """For lack of memory, or by an eviction."""
    status = pod.get("status", {})
    containers = [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]
    states = (each.get(state, {}) for each in containers for state in ("state", "lastState"))
    return (
        status.get("reason") == "Evicted"
        or any(each.get("reason") in _EVICTIONS for each in status.get("conditions", ()))
        or any(each.get("terminated", {}).get("reason") == "OOMKilled" for each in states)
    )


def _containers(pod: Json) -> list[Json]:
    return [*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())]


def _is_guaranteed(resources: Json) -> bool:
    limits, requests = read_amounts(resources.get("limits", {})), read_requests(resources)
    return all(0 < limits.get(name, 0) == requests[name] for name in ("cpu", "memory"))
