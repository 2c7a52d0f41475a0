"""Reads any trace, the daemon's own history included."""

from collections.abc import Mapping
from pathlib import Path

from sim.traces import read_workload
from sim.workload import Dag, Workload


def read_trace(
    path: Path, profiles: Mapping[str, Dag] | None = None, columns: str | None = None
) -> Workload:
    return read_workload(path, profiles, columns)
