"""The nodes, and the tasks on them: what a search of the future needs beside a snapshot."""

from typing import NamedTuple

import numpy as np

from schedd.sim.compiled import COUNT, REAL, Floats, Indices, Table, columns
from schedd.sim.engine.world import NO_NODE, World
from schedd.sim.snapshot import Snapshot

PLACED_TASK = columns(
    stage=COUNT,  # a row of the snapshot
    node=COUNT,
    started_s=REAL,
)


class Occupancy(NamedTuple):
    nodes: Floats
    """[node, resource]"""
    node_pools: Indices
    """[node]: its row of the snapshot's pools."""
    tasks: Table
    """[task] of PLACED_TASK. A running task that is not listed may be anywhere."""


def pooled_occupancy(snapshot: Snapshot) -> Occupancy:
    """For want of the nodes, each pool is taken for one."""
    return Occupancy(snapshot.pools, np.arange(len(snapshot.pools)), np.zeros(0, PLACED_TASK))


def occupancy_of(world: World, snapshot: Snapshot) -> Occupancy:
    """`snapshot` is the last that was observed."""
    events = world.events[: world.clock["events"][0]]
    running = np.flatnonzero(events["node"] != NO_NODE)
    rows, tasks = events["stage"][running], np.empty(len(running), PLACED_TASK)
    first_stages = snapshot.jobs["first_stage"][world.stages["job"][rows]]
    tasks["stage"] = first_stages + world.stages["shown_at"][rows]
    tasks["node"], tasks["started_s"] = events["node"][running], events["start_s"][running]
    return Occupancy(world.nodes, world.packed.node_pools, tasks)
