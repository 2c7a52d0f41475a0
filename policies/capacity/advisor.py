"""The limits that hold whatever a capacity policy asks for."""

import math
from typing import Protocol

from policies.capacity.reading import Reading
from policies.capacity.terms import Terms

ROUNDING = 1e-6
"""A sum of tasks' sizes can pass a whole number of nodes by this much."""


class CapacityPolicy(Protocol):
    """It may remember its readings, so each cluster and each run needs one of its own."""

    def want(self, reading: Reading) -> float:
        """How many nodes should be ready or booting. It is asked about once an interval."""


def whole_nodes(nodes: float) -> int:
    return math.ceil(nodes - ROUNDING)


class Advisor:
    """Turns what a policy wants into advice that can be trusted."""

    def __init__(self, policy: CapacityPolicy, terms: Terms) -> None:
        self.policy, self.terms = policy, terms
        self.nodes: int | None = None
        """The last advice."""

    def advise(self, reading: Reading) -> int:
        """Each limit overrules those before it: the widest job, the rate, the two bounds."""
        terms, last = self.terms, self.nodes
        if last is None:
            last = whole_nodes(reading.ready + reading.booting)
        wanted = self.policy.want(reading)
        wanted = max(last if math.isnan(wanted) else wanted, reading.widest)
        wanted = min(max(wanted, last - terms.max_change), last + terms.max_change)
        self.nodes = min(max(whole_nodes(wanted), terms.min_nodes), terms.max_nodes)
        return self.nodes
