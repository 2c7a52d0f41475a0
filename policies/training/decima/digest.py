"""The name by which a checkpoint knows its data. It must not change as the engine's arrays do."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schedd.sim.engine import Knowledge, PackedWorkload

_ARRIVALS = "arrival_s history_key queue_key input_bytes dag queue priority continuous"
_DAGS = (
    "first_stage stage_count edge_count tasks revealed widening cold_start_s first_wave_s "
    "told_widening alone_s"
)
_STAGES = (
    "signature duration_s sigma estimate_s delay_s limit_s tasks gang first_parent parent_count "
    "first_recorded first_cell width_count"
)


def digest_of_data(packed: PackedWorkload, knowledge: Knowledge) -> str:
    digest = hashlib.sha256(knowledge.name.encode())
    for part in _first_released(packed):
        digest.update(part.tobytes())
    for name, part in _added_since(packed).items():
        if part.any():
            digest.update(name.encode() + part.tobytes())
    return digest.hexdigest()[:12]


def _first_released(packed: PackedWorkload) -> Iterator[NDArray[Any]]:
    for table, names in (
        (packed.arrivals, _ARRIVALS),
        (packed.dags, _DAGS),
        (packed.stages, _STAGES),
    ):
        yield from (table[name] for name in names.split())
    yield from (packed.demands, packed.parents)
    yield from (packed.cells[name] for name in ("width", "first_sample", "sample_count"))
    minimums, capacity = packed.bound_amounts[:, :, 0].sum(axis=1), packed.capacity
    shares = (minimums / np.where(capacity, capacity, np.inf)).max(axis=1).clip(max=1)
    yield from (packed.samples, packed.queues["weight"], shares, minimums, packed.nodes, capacity)
    yield from (packed.node_changes["at_s"], packed.node_changes["node"], packed.changed_to)
    yield from map(np.asarray, (packed.move_delay_s, packed.slotted))


def _added_since(packed: PackedWorkload) -> dict[str, NDArray[Any]]:
    """Each is all zeros for a workload that does not use it."""
    return {
        "deadline": packed.arrivals["deadline_s"],
        "parallelism": packed.arrivals["parallelism"],
        "patience": packed.stages["patience_s"],
        "barred": packed.stages["barred"],
        "pool": packed.node_pools,
        "target": packed.queues["target_s"],
        "minimum share": packed.bounds["minimum"],
        "minimum by pool": packed.bound_amounts[:, 1:, 0],
        "maximum share": np.nan_to_num(packed.bounds["maximum"], posinf=0),
        "maximum": np.nan_to_num(packed.bound_amounts[:, :, 1], posinf=0),
    }
