"""What tasks asked for in memory, and what they used."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class MemoryUse(NamedTuple):
    """Of one task that succeeded. Amounts are in bytes."""

    stage: str
    """Equal for tasks that do the same thing."""
    submit_s: float
    start_s: float
    end_s: float
    run_s: float
    """How long it used its memory, which leaves out any staging."""
    cpus: float
    requested: float
    peak: float


class MemoryTrace(NamedTuple):
    tasks: Sequence[MemoryUse]
    skipped: Mapping[str, int]
    """What the reader could not use, counted by reason."""
