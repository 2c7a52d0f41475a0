"""Which node a pod goes to. The scoring is the simulator's own."""

import numpy as np
from numpy.typing import NDArray

from policies.placement.placers import place
from sim.compiled import Floats32

Floats = NDArray[np.float64]
Columns = NDArray[np.intp]


def choose_node(
    placer: Floats32, candidates: Columns, room: Floats, allocatable: Floats, demand: Floats
) -> int:
    """`room` and `allocatable` are [resource, node]."""
    if len(candidates) == 1:
        return int(candidates[0])
    return place(placer, allocatable.T.copy(), room.T.copy(), demand, candidates)
