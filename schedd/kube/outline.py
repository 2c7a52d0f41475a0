"""The stages that a job is declared to have, and how large a job schedd will manage."""

from collections.abc import Sequence
from dataclasses import dataclass

from schedd.kube.shapes import Amounts

MAX_STAGES = 2_000
MAX_EDGES = 50_000
MAX_TASKS = 1_000_000


class TooLargeError(Exception):
    """The job is past a limit, and is to run unmanaged."""


@dataclass(frozen=True, slots=True)
class DeclaredStage:
    id: str
    parents: tuple[str, ...] = ()
    tasks: int = 1
    hint_s: float = 0.0
    requests: Amounts | None = None


def check_limits(stages: Sequence[DeclaredStage]) -> None:
    if len(stages) > MAX_STAGES:
        raise TooLargeError(f"it has over {MAX_STAGES:,} stages")
    if sum(len(stage.parents) for stage in stages) > MAX_EDGES:
        raise TooLargeError(f"it has over {MAX_EDGES:,} dependencies")
    if any(stage.tasks > MAX_TASKS for stage in stages):
        raise TooLargeError(f"it has a stage of over {MAX_TASKS:,} pods")
