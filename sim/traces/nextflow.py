"""Nextflow's trace file. It has no dependencies, so each task is a job."""

from collections.abc import Iterator
from dataclasses import replace

from schedd.sim.cluster import DEFAULT_QUEUE
from schedd.sim.errors import InputError
from schedd.sim.memory_use import MemoryTrace, MemoryUse
from schedd.sim.traces.batch import Run, workload_of
from schedd.sim.traces.columns import COUNT, MOMENT, SIZE, TEXT, Column, Kind, Row, Rows, keys_of
from schedd.sim.traces.notation import Notation
from schedd.sim.traces.table import Table
from schedd.sim.workload import Workload


def _read_time(notation: Notation, text: str) -> float:
    """With `trace.raw`, it is a bare number of milliseconds."""
    is_raw = ":" not in text and text[-1].isdigit()
    return notation.count(text) / 1000 if is_raw else notation.seconds(text)


_TIME = Kind(_read_time, "a duration such as 2h 10m 5s, or milliseconds")
_COLUMNS = {
    **{name: Column(TEXT, (name,)) for name in ("name", "process", "status", "queue")},
    **{name: Column(MOMENT, (name,)) for name in ("submit", "start", "complete")},
    **{name: Column(_TIME, (name,)) for name in ("duration", "realtime", "time")},
    "cpus": Column(COUNT, ("cpus",)),
}
_MEMORY_COLUMNS = {
    **{name: each for name, each in _COLUMNS.items() if name not in ("duration", "time")},
    "memory": Column(SIZE, ("memory",)),
    "peak": Column(SIZE, ("peakrss",)),
}
_MEMORY_NEEDS = ("start", "realtime", "memory", "peak")
_OWN_KEYS = {"hash", "nativeid", "realtime", "%cpu", "peakrss"}
KEYS = keys_of(_COLUMNS.values()) | _OWN_KEYS | {"taskid"}


def is_header(keys: set[str]) -> bool:
    """Other tables have a `task_id` or a `process`, and may have one of Nextflow's own too."""
    return bool(keys & _OWN_KEYS) and len(keys & (_OWN_KEYS | {"taskid", "process"})) > 1


def read(table: Table) -> Workload:
    rows = Rows(table, _COLUMNS, ("name", "tag"), _slot_seconds)
    has_run_times = rows.has("realtime") or rows.has("start", "complete")
    timed = has_run_times or rows.has("duration")
    workload = workload_of(table.path.name, list(_runs(rows, timed)), rows.skipped)
    notes = ["Each task is a job that arrives when it was submitted, as no dependencies are given."]
    if not rows.has("submit"):
        notes.append("There is no submit field, so a task arrives when it started, or at zero.")
    if not rows.has("cpus"):
        notes.append("There is no cpus field, so each task takes one slot; add it to trace.fields.")
    if not has_run_times:
        notes.append("There is no realtime field, so a task's duration includes its wait.")
    return replace(
        workload,
        format="nextflow",
        assumptions=(*workload.assumptions, *notes) if timed else (),
        missing_durations="" if timed else "it has no durations; add realtime to trace.fields",
    )


def read_memory(table: Table) -> MemoryTrace:
    rows, tasks = Rows(table, _MEMORY_COLUMNS, ("name", "tag")), []
    if not (rows.has(*_MEMORY_NEEDS) and (rows.has("process") or rows.has("name"))):
        raise InputError(
            "it needs process or name, start, realtime, memory and peak_rss; "
            "add them to trace.fields"
        )
    for number, row in enumerate(rows, 1):
        if row.get("status", "COMPLETED").upper() != "COMPLETED":
            rows.skipped["task that did not complete in this run"] += 1
        elif not (row.keys() >= set(_MEMORY_NEEDS) and row["memory"] and row["peak"]):
            rows.skipped["task with no request, peak or times"] += 1
        else:
            run, start_s = _run(row, number), row["start"]
            times_s = run.arrival_s, start_s, row.get("complete", start_s + run.duration_s)
            amounts = run.duration_s, run.slots, row["memory"], row["peak"]
            tasks.append(MemoryUse(run.program, *times_s, *amounts))
    return MemoryTrace(tasks, rows.skipped)


def _runs(rows: Rows, timed: bool) -> Iterator[Run]:
    for number, row in enumerate(rows, 1):
        if row.get("status", "").upper() == "CACHED":
            rows.skipped["task that is cached from an earlier run"] += 1
        elif timed and _run_s(row) is None and "duration" not in row:
            never_ran = rows.has("start") and "start" not in row
            rows.skipped.drop("unfinished task", 0 if never_ran else None)
        else:
            yield _run({key: value for key, value in row.items() if value != "-"}, number)


def _run(row: Row, number: int) -> Run:
    run_s, whole_s = _run_s(row), row.get("duration", _until_complete_s(row, "submit"))
    wait_s = None if run_s is None or whole_s is None else max(0.0, whole_s - run_s)
    return Run(
        name=row.get("name") or row.get("process") or f"task-{number}",
        arrival_s=row["submit"] if "submit" in row else row.get("start", 0.0),
        duration_s=(whole_s or 0.0) if run_s is None else run_s,
        slots=row.get("cpus") or 1,
        wait_s=wait_s if "submit" in row else None,
        requested_s=row.get("time"),
        program=row.get("process") or row.get("name", "").partition(" (")[0],
        queue=row.get("queue", DEFAULT_QUEUE),
    )


def _run_s(row: Row) -> float | None:
    """Not its `duration`, which includes the wait."""
    run_s: float | None = row.get("realtime", _until_complete_s(row, "start"))
    return run_s


def _until_complete_s(row: Row, since: str) -> float | None:
    return max(0.0, row["complete"] - row[since]) if {since, "complete"} <= row.keys() else None


def _slot_seconds(row: Row) -> float | None:
    return None if (run_s := _run_s(row)) is None else run_s * row.get("cpus", 1)
