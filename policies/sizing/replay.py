"""Sizes a trace's tasks as they started, and counts what that would have wasted."""

from collections import deque
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from schedd.policies.sizing.rules import Sizer
from schedd.sim.memory_use import MemoryUse

GB_H = 1e9 * 3600
"""In byte-seconds."""


class Sized(NamedTuple):
    task: MemoryUse
    tries: Sequence[float]
    """The bytes that each was given. All but the last failed, after the whole run time."""

    @property
    def waste_gb_h(self) -> float:
        return max(0.0, sum(self.tries) - self.task.peak) * self.task.run_s / GB_H


def replay(tasks: Sequence[MemoryUse], sizer: Sizer) -> list[Sized]:
    """In the order that they started. By the end, the sizer has seen them all."""
    unseen, sized = deque(sorted(tasks, key=attrgetter("end_s"))), []
    for task in sorted(tasks, key=attrgetter("start_s")):
        while unseen and unseen[0].end_s < task.start_s:
            sizer.observe(unseen.popleft())
        tries = [sizer.request_for(task.stage, task.requested)]
        while tries[-1] < min(task.peak, task.requested):  # It did succeed with its own request.
            tries.append(2 * tries[-1])
        sized.append(Sized(task, tries))
    for task in unseen:
        sizer.observe(task)
    return sized


def waste_gb_h(sized: Sequence[Sized]) -> float:
    return sum(each.waste_gb_h for each in sized)


def failed_share(sized: Sequence[Sized]) -> float:
    return sum(len(each.tries) > 1 for each in sized) / len(sized)
