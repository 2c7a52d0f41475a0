"""All that a router may know of a job and of a cluster. Work is in slot-seconds."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from schedd.sim.cluster import SLOTS, Resources
from schedd.sim.compiled import Floats
from schedd.sim.snapshot import Snapshot
from schedd.sim.workload import Stage


def slots_in(resources: Resources) -> float:
    """Of a task or a cluster. A core counts as a slot."""
    return resources.get(SLOTS) or resources.get("cpu") or 1.0


class Size(NamedTuple):
    work_s: float
    path_s: float
    """How long the job would take with any number of slots."""

    @classmethod
    def of(cls, parents_first: Iterable[Stage]) -> Self:
        work_s, ends_s = 0.0, dict[str, float]()
        for stage in parents_first:
            work_s += stage.tasks * stage.duration_s * slots_in(stage.resources)
            ends_s[stage.id] = stage.duration_s + max((ends_s[p] for p in stage.parents), default=0)
        return cls(work_s, max(ends_s.values(), default=0.0))


class Route(NamedTuple):
    """A router's answer. It is handed back when the job ends."""

    cluster: str
    kind: int
    size: Size
    is_guess: bool
    """Nothing was known of the job, so its size is that of a typical one."""
    forecast_s: float


class Load(NamedTuple):
    cluster: str
    slots: float
    works_s: Floats
    """[job]: what is left of each."""
    is_first_come: bool
    """It serves jobs in order of arrival. Otherwise small ones overtake."""

    @classmethod
    def of(
        cls,
        cluster: str,
        slots: float,
        assessed: Snapshot,
        on_their_way: Iterable[Route],
        is_first_come: bool = False,
    ) -> Self:
        jobs, coming_s = assessed.jobs, [route.size.work_s for route in on_their_way]
        works_s = np.append(jobs["work"][~jobs["blocked"]] * slots, coming_s)
        return cls(cluster, slots, works_s, is_first_come)

    def forecast_s(self, size: Size) -> float:
        """The job's JCT if none came after it: the work ahead, its own, and its critical path."""
        works_s = self.works_s
        ahead_s = works_s if self.is_first_come else works_s[works_s <= size.work_s]
        return float((ahead_s.sum() + size.work_s) / self.slots + size.path_s)

    def delay_to_others_s(self, size: Size) -> float:
        """Each job that it overtakes waits for its work."""
        overtaken = 0 if self.is_first_come else np.count_nonzero(self.works_s > size.work_s)
        return float(overtaken * size.work_s / self.slots)
