"""A cluster's nodes, and the tasks that its client says are on them."""

import math
from collections.abc import Iterable
from itertools import islice

import numpy as np

from schedd.core.state import NamedSnapshot
from schedd.policies.defaults import MOST_SEARCHED_NODES, MOST_SEARCHED_TASKS
from schedd.sim.cluster import Cluster
from schedd.sim.occupancy import PLACED_TASK, Occupancy
from schedd.v1 import scheduler_pb2 as pb


def read_occupancy(
    cluster: Cluster, view: NamedSnapshot, placed: Iterable[pb.PlacedTask]
) -> Occupancy | None:
    """None if there are too many nodes. A task that makes no sense is left out: it only informs."""
    groups = cluster.node_groups
    counts = [group.count for group in groups]
    if not 0 < sum(counts) <= MOST_SEARCHED_NODES:
        return None
    shapes = [[group.resources.get(name, 0.0) for name in view.resources] for group in groups]
    nodes = np.repeat(np.array(shapes, np.float64), counts, 0)
    pools = np.repeat([view.pools.index(group.pool) for group in groups], counts)

    stages, rows = view.snapshot.stages, {}
    for row in np.flatnonzero(stages["running"])[:MOST_SEARCHED_TASKS].tolist():
        job = stages["job"][row]
        place = row - view.snapshot.jobs["first_stage"][job]
        rows[view.jobs[job].id, view.jobs[job].stage_names[place].id] = row
    tasks = [
        (rows[task.job, task.stage], task.node, task.started_s)
        for task in islice(placed, MOST_SEARCHED_TASKS)
        if (task.job, task.stage) in rows
        and 0 <= task.node < len(nodes)
        and math.isfinite(task.started_s)
    ]
    return Occupancy(nodes, pools, np.array(tasks, PLACED_TASK))
