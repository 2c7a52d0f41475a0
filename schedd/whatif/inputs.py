"""Reads any trace, the daemon's own history included."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from schedd.history import FILE_NAME
from schedd.sim.errors import InputError, located
from schedd.sim.memory_use import MemoryTrace, MemoryUse
from schedd.sim.traces import read_memory_trace, read_workload
from schedd.sim.window import ALL_TIME, OUTSIDE, Window
from schedd.sim.workload import Dag, Job, Workload

_SQLITE_MAGIC = b"SQLite format 3\0"


def read_trace(
    path: Path,
    profiles: Mapping[str, Dag] | None = None,
    columns: str | None = None,
    window: Window = ALL_TIME,
) -> Workload:
    """As `read_workload`, but `path` may also be a history or the state folder that holds one."""
    if not _is_history(path):
        workload = read_workload(path, profiles, columns)
        with located(path):
            return workload if window == ALL_TIME else _within(window, workload)
    from schedd.history import trace  # It brings in the compiler, which is slow to import.

    return trace.read(path, window=window)


def read_memory(path: Path, columns: str | None = None) -> MemoryTrace:
    if not _is_history(path):
        return read_memory_trace(path, columns)
    from schedd.history.database import reading

    with reading(path) as database:
        if not (tasks := [each for each in database.usage() if isinstance(each, MemoryUse)]):
            raise InputError("it has no pod's memory use; the daemon records that with --usage")
    return MemoryTrace(tasks, {})


def _within(window: Window, workload: Workload) -> Workload:
    if workload.epoch_s is None and window.has_dates:
        raise InputError("it has no dates, so give the time window as durations, such as 7d")

    def span_of(job: Job) -> tuple[float, float]:
        arrival_s = (workload.epoch_s or 0.0) + job.arrival_s
        return arrival_s, arrival_s + (job.recorded_jct_s or 0.0)

    jobs = window.pick(workload.jobs, span_of)
    outside = {OUTSIDE: left_out} if (left_out := len(workload.jobs) - len(jobs)) else {}
    return replace(workload, jobs=jobs, skipped={**workload.skipped, **outside})


def _is_history(path: Path) -> bool:
    try:
        if not path.is_file():
            return (path / FILE_NAME).is_file()
        with path.open("rb") as file:
            return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    except OSError:
        return False  # The other readers say why it cannot be read.
