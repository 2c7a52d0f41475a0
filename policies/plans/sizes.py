"""How much room a stage claims at once. Small claims take every gap from large ones."""

import math

from schedd.policies.plans.reservation import starting_together
from schedd.sim.compiled import TINY, Row, inlined
from schedd.sim.snapshot import Snapshot

LEAST_RESERVED = 1 / 256
"""On a cluster this large, one node more or less is not worth looking at every running task."""


@inlined
def claim(stage: Row) -> float:
    """The share that its next task or gang takes."""
    return float(stage.task_share * starting_together(stage, 0))


@inlined
def claim_range(snapshot: Snapshot) -> tuple[float, float]:
    """The least and the greatest, over the stages that have tasks yet to start."""
    least, greatest = math.inf, 0.0
    for stage in snapshot.stages:
        if stage.tasks > stage.running + stage.finished:
            least, greatest = min(least, claim(stage)), max(greatest, claim(stage))
    return least, greatest


@inlined
def may_reserve_node(stage: Row, least_claim: float) -> bool:
    return claim(stage) >= max(LEAST_RESERVED, least_claim + TINY)
