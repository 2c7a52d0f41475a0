"""A standing order for a follower, and the protocol of those who make one.

`Plan` in proto/schedd/v1/scheduler.proto defines how it is carried out.
"""

import math
from typing import NamedTuple, Protocol

from schedd.sim.compiled import COUNT, FLAG, REAL, Floats, Indices, Table, columns
from schedd.sim.snapshot import Snapshot

UNLIMITED = 2**31 - 1
SOONEST = -math.inf
"""As a reservation's time: when some node will first have the room, found anew as tasks end."""

ENTRY = columns(
    stage=COUNT,  # a row of the snapshot
    tasks=COUNT,  # launch at most this many
    not_before_s=REAL,
    reserved_at_s=REAL,  # infinite if no room is to be kept for it
)

LIMITS = columns(
    soft=COUNT,
    hard=COUNT,
    tier=COUNT,
    overdue=FLAG,  # it has waited too long
    urgent=FLAG,  # its orchestrator would soon give up on one of its tasks
    pressed=FLAG,  # it goes ahead to meet its deadline or target
    has_slack=FLAG,  # it can give way, and will be pressed in time
    uses_headroom=FLAG,
)


class Plan(NamedTuple):
    entries: Table
    """[entry] of ENTRY, first served first."""
    order: Indices
    """[rank]: the snapshot's jobs, first served first."""
    limits: Table
    """[job] of LIMITS, by the snapshot's rows."""
    queue_shares: Floats
    """[queue, pool]; infinite for no bound."""
    queue_maximums: Floats
    """[queue, pool]: shares that are not lent past. Infinite for no bound."""
    headroom: Floats
    """[pool]: the share that only jobs which use headroom may take."""
    replan_at_s: float


class Policy(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def guarded(self) -> bool:
        """Whether `--guard auto` puts the guard on."""

    def plan(self, snapshot: Snapshot) -> Plan:
        """Order a snapshot that has been estimated and measured, leaving it unchanged."""
