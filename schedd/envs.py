"""Importing this registers the Gymnasium environments. See docs/extending.md.

A version rises with any change that could alter an agent's results.
"""

import os
from pathlib import Path
from typing import Any

import gymnasium


def _capacity(trace: str | os.PathLike[str] | None = None, **arguments: Any) -> Any:
    from policies.envs.capacity import Capacity
    from schedd.traces import read_trace

    return Capacity(None if trace is None else read_trace(Path(trace)), **arguments)


gymnasium.register("schedd/Capacity-v0", _capacity)
gymnasium.register("schedd/DagScheduling-v0", "policies.envs.dag:DagScheduling")
gymnasium.register("schedd/Packing-v0", "policies.envs.packing:Packing")
