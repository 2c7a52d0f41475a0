"""What a policy of one's own is shown.

These are public, and a policy's tests may build them. So no field may change, and a new one needs
a default.
"""

from dataclasses import dataclass, field, replace
from operator import index
from typing import Self


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Stage:
    """A stage that has tasks ready to start. All durations are estimates."""

    ready_tasks: int
    running_tasks: int
    task_s: float
    """The duration of one task."""
    task_share: float
    """The fraction of the cluster that one task takes, by its dominant resource."""
    critical_path_s: float
    """The longest chain of stages that starts with it, each with the cluster to itself."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Job:
    """An active job. All durations but its age are estimates."""

    age_s: float
    priority: int
    ready_tasks: int
    running_tasks: int
    remaining_work_s: float
    """Task-seconds, with stages that are yet to be revealed."""
    task_share: float
    """The fraction of the cluster that its typical task takes."""
    critical_path_s: float
    ready_stages: tuple[Stage, ...]
    """Longest critical path first."""
    _handle: object = field(default_factory=object, repr=False)
    """The same in its limited copies."""
    _limit: int | None = field(default=None, repr=False)

    def limited_to(self, tasks: int) -> Self:
        """Serve this in the job's place, and it runs more tasks only on room that nobody wants."""
        if index(tasks) < 0:
            raise ValueError(f"a limit must not be negative, but is {tasks}")
        return replace(self, _limit=index(tasks))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Snapshot:
    """One cluster, at the moment when a plan is due."""

    now_s: float
    jobs: tuple[Job, ...]
    """Oldest first."""
