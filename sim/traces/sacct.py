"""Slurm's accounting records, as `sacct` prints them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from schedd.sim.cluster import DEFAULT_QUEUE
from schedd.sim.errors import InputError
from schedd.sim.memory_use import MemoryTrace, MemoryUse
from schedd.sim.traces.batch import BRIEF_PAUSE, Run, arrival_and_wait, workload_of
from schedd.sim.traces.columns import COUNT, MOMENT, SIZE, TEXT, Column, Kind, Row, Rows, keys_of
from schedd.sim.traces.notation import Notation, clock_s
from schedd.sim.traces.skipped import Skipped
from schedd.sim.traces.table import Table
from schedd.sim.workload import Workload

COMMAND = (
    "sacct --allusers --allocations --parsable2 "
    "--format JobID,JobName,User,Partition,Submit,Eligible,Start,End,Timelimit,NCPUS"
)
MEMORY_COMMAND = (
    "sacct --allusers --parsable2 "
    "--format JobID,JobName,User,State,Submit,Start,End,NCPUS,NNodes,NTasks,ReqMem,MaxRSS"
)

_UNFINISHED_STATES = ("RUNNING", "PENDING", "SUSPENDED")
_NO_LIMIT = ("UNLIMITED", "INFINITE", "INVALID", "PARTITION_")
_STATE = re.compile(r"\b(COMPLETED|FAILED|CANCELLED|TIMEOUT|RUNNING|PENDING)\b", re.IGNORECASE)
_JOB_WITH_A_TIME = re.compile(r"""["\s]*\d[\w.+\[\]-]*\W.*\d:\d\d""")
_CPUS_IN_TRES = re.compile(r"\bcpu=(\d+)", re.IGNORECASE)
_FREE_TEXT = (
    *("jobname", "constraints", "submitline", "workdir", "stdin", "stdout", "stderr", "licenses"),
    *("comment", "admincomment", "systemcomment", "extra"),
)
_STEP_NAMES = ("batch", "extern", "interactive")
_ROUNDING_S = 60
"""Elapsed can lose its seconds in a column of fixed width."""


def _read_clock(notation: Notation, text: str) -> float:
    # A column of fixed width cuts `10-00:00:00` to `10-00:00:+`.
    return clock_s(re.sub(r"\d?\+$", "00", text)) if ":" in text else notation.number(text)


def _read_limit(notation: Notation, text: str) -> float:
    """Zero if there is none. A bare number is minutes."""
    if text.upper().startswith(_NO_LIMIT):
        return 0.0
    return _read_clock(notation, text) * (1 if ":" in text else 60)


def _read_cpus(notation: Notation, text: str) -> float:
    if "=" in text:
        return notation.number(match[1]) if (match := _CPUS_IN_TRES.search(text)) else 0
    return round(1024 * notation.number(text[:-1])) if text[-1] in "Kk" else notation.count(text)


def _read_request(notation: Notation, text: str) -> tuple[float, bool]:
    """Bytes, and whether for each CPU. Before Slurm 21.08 it ends in `c` or `n`, for a node."""
    return notation.size(text.rstrip("cn?")), text.endswith("c")


_CLOCK = "a duration such as 1-12:30:00"
_CPU_KEYS = ("alloccpus", "ncpus", "reqcpus", "reqtres", "alloctres")
_COLUMNS = {
    "id": Column(TEXT, ("jobid", "jobidraw"), required=True),
    "cluster": Column(TEXT, ("cluster",)),
    "name": Column(TEXT, ("jobname",)),
    "user": Column(TEXT, ("user", "uid", "account")),
    "partition": Column(TEXT, ("partition",)),
    "state": Column(TEXT, ("state",)),
    "submit": Column(MOMENT, ("submit",)),
    "eligible": Column(MOMENT, ("eligible",)),
    "start": Column(MOMENT, ("start",)),
    "end": Column(MOMENT, ("end",)),
    "elapsed": Column(Kind(_read_clock, _CLOCK), ("elapsed", "elapsedraw")),
    "suspended": Column(Kind(_read_clock, _CLOCK), ("suspended",)),
    "limit": Column(Kind(_read_limit, _CLOCK), ("timelimit", "timelimitraw")),
    "slots": Column(Kind(_read_cpus, COUNT.expected), (*_CPU_KEYS, "nnodes", "allocnodes")),
}
_MEMORY_COLUMNS = {
    "request": Column(Kind(_read_request, "a size such as 4G or 500Mc"), ("reqmem",)),
    "peak": Column(SIZE, ("maxrss",)),
    "tasks": Column(Kind(_read_cpus, COUNT.expected), ("ntasks",)),
    "nodes": Column(Kind(_read_cpus, COUNT.expected), ("nnodes", "allocnodes")),
    "slots": Column(Kind(_read_cpus, COUNT.expected), _CPU_KEYS),
}
_MEMORY_NEEDS = {
    "name": "JobName",
    "start": "Start",
    "end": "End",
    "slots": "NCPUS",
    "tasks": "NTasks",
    "request": "ReqMem",
    "peak": "MaxRSS",
}
_CUT_SHORT = "JobID is cut short; run sacct with --parsable2"
KEYS = keys_of(_COLUMNS.values())


def is_header(keys: set[str]) -> bool:
    known = keys & KEYS
    return not known.isdisjoint(_COLUMNS["id"].keys) and len(known) > 1


def lacks_header(opening: str) -> bool:
    """Whether these lines look like the output of `sacct --noheader`."""
    lines = [line[:1000] for line in opening.split("\n") if line.strip()]
    rows = [line for line in lines if _JOB_WITH_A_TIME.match(line) or _STATE.search(line)]
    return 2 * len(rows) > len(lines)


def read(table: Table) -> Workload:
    rows = Rows(table, _COLUMNS, _FREE_TEXT, lambda row: _slot_seconds(row) or None)
    return from_rows(table.path.name, _without_steps(rows), rows.has, rows.skipped)


def read_memory(table: Table) -> MemoryTrace:
    """A job's peak is that of its largest step, as if every task of it used its `MaxRSS`."""
    rows = Rows(table, _COLUMNS | _MEMORY_COLUMNS, _FREE_TEXT)
    if missing := [title for name, title in _MEMORY_NEEDS.items() if not rows.has(name)]:
        raise InputError(f"it needs {', '.join(missing)}; get them with: {MEMORY_COMMAND}")
    jobs: dict[str, Row] = {}
    peaks: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        job, _, step = row["id"].partition(".")
        if job.endswith("+"):
            raise InputError(f"line {rows.line}: {_CUT_SHORT}")
        job = f"{row.get('cluster')}/{job}"
        peaks[job] = max(peaks[job], row.get("peak", 0.0) * (row.get("tasks") or 1))
        if not step:
            jobs[job] = row
    tasks = []
    for job, row in jobs.items():
        requested, is_per_cpu = row.get("request", (0.0, False))
        if row.get("state", "COMPLETED").upper() != "COMPLETED" or _why_unusable(row, True):
            rows.skipped["job that did not complete"] += 1
        elif row.get("nodes", 1) > 1:
            rows.skipped["job on several nodes"] += 1
        elif not (requested and peaks[job]):
            rows.skipped["job with no ReqMem, or no step with a MaxRSS"] += 1
        else:
            run = _run(row)
            times_s = run.arrival_s, row["start"], row["end"], run.duration_s
            amounts = run.slots or 1, requested * (run.slots if is_per_cpu else 1), peaks[job]
            tasks.append(MemoryUse(f"{run.user}/{run.program}", *times_s, *amounts))
    return MemoryTrace(tasks, rows.skipped)


def _without_steps(rows: Rows) -> Iterator[Row]:
    only_of_jobs = set(filter(rows.has, ("user", "partition", "limit")))
    has_jobs = False
    for row in rows:
        if "." not in row["id"] and not row["id"].endswith("+"):
            has_jobs = True
            yield row
        elif "." in row["id"] or row.get("name") in _STEP_NAMES or only_of_jobs - row.keys():
            rows.skipped["job step"] += 1
        else:
            raise InputError(f"line {rows.line}: {_CUT_SHORT}")
    if rows.skipped["job step"] and not has_jobs:
        raise InputError("every JobID has a point, as a step's does; a job's is as 17, not 17.0")


def from_rows(
    name: str, rows: Iterable[Row], has: Callable[..., bool], skipped: Skipped
) -> Workload:
    """`has` says whether the file has all of some columns, whatever one row lacks."""
    timed = has("start", "end") or has("elapsed")
    runs = _runs(rows, has, timed, skipped)
    suspended = sum(run.suspended_s > 0 for run in runs)
    workload = workload_of(name, runs, skipped, partitioned=has("start"))
    notes = []
    if suspended:
        notes.append(f"No job is suspended in a replay, although {suspended:,} were.")
    if has("eligible"):
        notes.append(
            "A job arrives when it became eligible, as no scheduler could start it sooner."
        )
    if not has("submit"):
        notes.append("There is no Submit column, so a job arrives when it started, or at zero.")
    if not has("slots"):
        notes.append("There is no NCPUS column, so each job takes one slot.")
    missing = f"it has neither Start and End nor Elapsed; get them with: {COMMAND}"
    return replace(
        workload,
        format="slurm-sacct",
        assumptions=(*workload.assumptions, *notes) if timed else (),
        missing_durations="" if timed else missing,
        recorded_policy="easy",
    )


def _runs(
    rows: Iterable[Row], has: Callable[..., bool], timed: bool, skipped: Skipped
) -> list[Run]:
    """A requeued job has a run for each start. Of the rows of one run, the last counts."""
    runs: dict[str, Run] = {}
    unusable: dict[str, tuple[str, Row]] = {}
    has_slots, has_span = has("slots"), has("start", "end")
    last_s = 0.0
    for row in rows:
        job = f"{row.get('cluster')}/{row['id']}"
        run = f"{job}/{row.get('start', row.get('submit'))}"
        repeats = bool(unusable.pop(job, None)) + (run in runs)
        skipped["earlier row of a repeated job"] += repeats
        last_s = max(last_s, row.get("end", 0), row.get("start", 0))
        reason = _why_unusable(row, has_span) if timed else ""
        if not reason and (row.get("slots") or not has_slots):
            runs[run] = _run(row)
        elif run not in runs:
            unusable[job] = reason or "job with no CPUs", row
    for reason, row in unusable.values():
        # A job that still runs has held its slots up to the end of the log.
        skipped.drop(reason, _slot_seconds({"end": last_s} | row))
    return list(runs.values())


def _why_unusable(row: Row, has_span: bool) -> str:
    if row.get("state", "").upper() in _UNFINISHED_STATES or (has_span and "end" not in row):
        return "unfinished job"
    if has_span and "start" not in row:
        return "job that never started"
    if _duration_s(row) < 0:
        return "job that ends before it starts"
    return "" if _duration_s(row) else "job of zero duration"


def _duration_s(row: Row) -> float:
    """Elapsed leaves out the time for which a job was suspended, and any change of the clocks."""
    elapsed_s: float = row.get("elapsed", 0.0)
    if "start" not in row or "end" not in row:
        return elapsed_s
    span_s: float = row["end"] - row["start"] - row.get("suspended", 0.0)
    differs = abs(elapsed_s - span_s) > max(_ROUNDING_S, BRIEF_PAUSE * span_s)
    return elapsed_s if elapsed_s and differs else span_s


def _slot_seconds(row: Row) -> float | None:
    return None if _duration_s(row) < 0 else _duration_s(row) * (row.get("slots") or 1)


def _run(row: Row) -> Run:
    duration_s = max(0.0, _duration_s(row))
    start_s = row.get("start", row["end"] - duration_s if "end" in row else None)
    ready_s = max((row[name] for name in ("submit", "eligible") if name in row), default=None)
    arrival_s, wait_s = arrival_and_wait(ready_s, start_s)
    return Run(
        name=row["id"],
        arrival_s=arrival_s,
        duration_s=duration_s,
        slots=row.get("slots", 1),
        wait_s=wait_s,
        requested_s=row.get("limit"),
        user=row.get("user", ""),
        program=row.get("name", ""),
        queue=row.get("partition", DEFAULT_QUEUE),
        suspended_s=max(0.0, round(row["end"] - start_s - duration_s)) if "end" in row else 0.0,
    )
