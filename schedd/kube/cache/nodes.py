"""The cluster's nodes as arrays, and what fits where in a given amount of room."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schedd.kube.cache.node_index import Mask, NodeIndex
from schedd.kube.objects.node_rules import NodeRules, read_term
from schedd.kube.objects.requests import KARPENTER_POOL, NodeInfo, PodRequest
from schedd.policies.placement.placers import place
from schedd.sim.compiled import Floats, Floats32, Indices
from schedd.sim.placer import BY_END


class _NodeMatches(NamedTuple):
    """What a pod's rules make of each node."""

    allowed: Mask
    allowed_once_healthy: Mask
    preference: NDArray[np.int64]


class _Fit(NamedTuple):
    least_room: Floats
    """[resource, 1]. An overcommitted resource is no bar to a pod that does not ask for it."""
    possible: Mask
    """[node]: where the pod could run if the node were empty and healthy."""
    matches: _NodeMatches


class NodeArrays:
    """Never changes. Room is a [resource, node] array, so a node is known by its column."""

    def __init__(self, nodes: Sequence[NodeInfo], placer: Floats32) -> None:
        self.infos = nodes
        self.index = NodeIndex(nodes)
        self.has_karpenter = any(KARPENTER_POOL in node.labels for node in nodes)
        self._placer = placer
        self.places_by_end = len(placer) == BY_END
        self.names = [node.name for node in nodes]
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.resources = sorted({name for node in nodes for name in node.allocatable})
        self.allocatable = np.array(
            [[node.allocatable.get(name, 0.0) for node in nodes] for name in self.resources],
            dtype=float,
        ).reshape(len(self.resources), len(nodes))
        self.schedulable = np.array([node.is_healthy for node in nodes], dtype=bool)
        self._matches = lru_cache(maxsize=1024)(self._match)
        self._fit = lru_cache(maxsize=4096)(self._measure)
        self._demand = lru_cache(maxsize=8192)(self._vectorise)

    @property
    def known_resources(self) -> set[str]:
        """Tenants can invent names for their requests, so only these are reported."""
        return {"cpu", "memory", "pods", *self.resources}

    def demand(self, request: PodRequest) -> Floats:
        """[resource]"""
        return self._demand(request)

    def unknown_resources(self, request: PodRequest) -> list[str]:
        return sorted(k for k, n in request.amounts.items() if n > 0 and k not in self.resources)

    def accepted(self, request: PodRequest) -> Mask:
        """The nodes that its rules allow once they are healthy, whatever their size."""
        return self._fit(request).matches.allowed_once_healthy

    def possible(self, request: PodRequest) -> Mask:
        return self._fit(request).possible

    def could_ever_fit(self, request: PodRequest) -> bool:
        return bool(self.possible(request).any())

    def share_of_a_node(self, request: PodRequest) -> float:
        """One over the number of such pods that the roomiest node holds. 1 if none holds any."""
        copies = self._copies(self.allocatable, request)[self._fit(request).possible]
        return 1 / float(copies.max(initial=1.0))

    def fitting(self, room: Floats, request: PodRequest) -> Indices:
        fit = self._fit(request)
        enough = (room >= fit.least_room).all(axis=0)
        return np.flatnonzero(enough & fit.possible & fit.matches.allowed)

    def choose(
        self, room: Floats, request: PodRequest, candidates: Indices, shared_s: Floats | None = None
    ) -> int:
        """`shared_s` is [node]: for how much of the pod's time it would be on anyway."""
        if request.rules.preferred:
            preference = self._fit(request).matches.preference[candidates]
            candidates = candidates[preference == preference.max()]
        if shared_s is not None:
            candidates = candidates[shared_s[candidates] == shared_s[candidates].max()]
        if len(candidates) == 1:
            return int(candidates[0])
        sizes, free = self.allocatable.T.copy(), room.T.copy()  # The placer takes [node, resource].
        return place(self._placer, sizes, free, self.demand(request), candidates)

    def pack(
        self, room: Floats, requests: Sequence[PodRequest], shared_s: Floats | None = None
    ) -> list[int] | None:
        """A node for every pod, or None if they do not all fit together."""
        if len(requests) == 1:
            candidates = self.fitting(room, requests[0])
            return (
                [self.choose(room, requests[0], candidates, shared_s)] if candidates.size else None
            )
        if any(self.count_fitting(room, request) < n for request, n in Counter(requests).items()):
            return None
        room, columns = room.copy(), [0] * len(requests)
        shares = {request: self.share_of_a_node(request) for request in set(requests)}
        for index, request in sorted(enumerate(requests), key=lambda each: -shares[each[1]]):
            if (chosen := self.pack(room, [request], shared_s)) is None:
                return None
            columns[index] = chosen[0]
            room[:, chosen[0]] -= self.demand(request)
        return columns

    def count_fitting(self, room: Floats, request: PodRequest) -> int:
        return int(self._copies(room[:, self.fitting(room, request)], request).sum())

    def _copies(self, room: Floats, request: PodRequest) -> Floats:
        amounts = self.demand(request)
        asked = amounts > 0
        copies: Floats = (room[asked] // amounts[asked, None]).min(axis=0, initial=np.inf)
        return copies

    def _match(self, rules: NodeRules) -> _NodeMatches:
        index, preference = self.index, np.zeros(len(self.names), np.int64)
        for term in rules.preferred:
            preference += term["weight"] * index.matching(read_term(term["preference"]))
        selected = index.selected_by(rules.affinities)
        return _NodeMatches(
            selected & index.tolerated_by(rules, once_healthy=False),
            selected & index.tolerated_by(rules, once_healthy=True),
            preference,
        )

    def _vectorise(self, request: PodRequest) -> Floats:
        return np.array([request.amounts.get(name, 0.0) for name in self.resources], dtype=float)

    def _measure(self, request: PodRequest) -> _Fit:
        amounts = self.demand(request)
        least_room = np.where(amounts > 0, amounts, -np.inf)[:, None]
        matches = self._matches(request.rules)
        offered = not self.unknown_resources(request)
        large_enough = (self.allocatable >= least_room).all(axis=0)
        possible = large_enough & matches.allowed_once_healthy & offered
        return _Fit(least_room, possible, matches)
