"""What each run of a Spark application was given and what it used, from its event log."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from schedd.sim.errors import InputError, located
from schedd.sim.limits import MIB
from schedd.sim.traces.spark import events
from schedd.sim.traces.spark.files import Log, find_logs, read_events

_Amount = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_Peak = Annotated[int, msgspec.Meta(lt=2**62)]
"""Negative if it was not measured."""
_SIZE = re.compile(r"([0-9]{1,15})(?:([kmgt])b?|(b))?")
_OUT_OF_MEMORY = re.compile(r"OutOfMemory|OOM|memory limit|(code|status):? (52|137)\b")
_DATE = re.compile(r"[0-9]{4}[0-9_:T./ -]*[0-9]")


class Settings(NamedTuple):
    executors: int
    memory_mib: int
    """Each executor's heap."""
    partitions: int
    """Of a shuffle."""


@dataclass(slots=True)
class StageUse:
    """Of its tasks that succeeded."""

    start_s: float = math.inf
    end_s: float = 0.0
    tasks: int = 0
    work_s: float = 0.0
    longest_s: float = 0.0
    overhead_s: float = math.inf
    """The least that a task took beyond its own code."""
    needed_bytes: int = 0
    """The execution memory that they would have used had none spilled, summed."""
    most_needed_bytes: int = 0
    reads_shuffle: bool = False


@dataclass(slots=True, eq=False)
class Run:
    name: str = ""
    """Its application's, with dates masked."""
    started_s: float = 0.0
    duration_s: float = 0.0
    settings: Settings = field(default=Settings(0, 0, 0))
    properties: events.Properties = field(default_factory=dict)
    cores: int = 1
    """Of an executor."""
    slots: int = 1
    memory_fraction: float = 0.6
    overhead_factor: float = 0.1
    gb_s: float = 0.0
    """Its executors' heaps, times how long it held each."""
    failed: bool = False
    out_of_memory: bool = False
    """A task did, or took its executor down, even if a retry then succeeded."""
    spilled_bytes: int = 0
    gc_s: float = 0.0
    heap_bytes: int = 0
    """An executor's peak, garbage included. Zero if the log has no executor metrics."""
    cached_bytes: int = 0
    stages: dict[int, StageUse] = field(default_factory=lambda: defaultdict(StageUse))


class _Peaks(msgspec.Struct, rename="pascal", frozen=True):
    heap: _Peak = msgspec.field(default=0, name="JVMHeapMemory")
    on_heap_storage_memory: _Peak = 0


class _ShuffleRead(events.Core):
    total_records_read: _Amount = 0


class _TaskMetrics(events.Core):
    executor_run_time: _Amount = 0
    gc_time: _Amount = msgspec.field(default=0, name="JVM GC Time")
    peak_execution_memory: _Amount = 0
    memory_bytes_spilled: _Amount = 0
    shuffle_read_metrics: _ShuffleRead = msgspec.field(default_factory=_ShuffleRead)


class _Reason(events.TaskEndReason):
    class_name: str = ""
    loss_reason: str | None = None


class TaskEnd(events.TaskEnd):
    task_end_reason: _Reason
    task_metrics: _TaskMetrics = msgspec.field(default_factory=_TaskMetrics)
    task_executor_metrics: _Peaks = _Peaks()


class StageExecutorMetrics(events.Core):
    executor_id: str
    executor_metrics: _Peaks


class _Exception(events.Core):
    message: str | None = None


class _JobResult(events.JobResult):
    exception: _Exception = msgspec.field(default_factory=_Exception)


class JobEnd(events.JobEnd):
    job_result: _JobResult


class ApplicationEnd(events.Core):
    timestamp: events.Millis
    exit_code: int = msgspec.field(default=0, name="ExitCode")


_decode = events.decoder_of(
    (events.CORE, [events.ApplicationStart, events.EnvironmentUpdate, ApplicationEnd]),
    (events.CORE, [events.ExecutorAdded, events.ExecutorRemoved]),
    (events.CORE, [TaskEnd, StageExecutorMetrics, JobEnd]),
)


def read_runs(path: Path, skipped: Counter[str]) -> dict[str, list[Run]]:
    """By application, oldest first."""
    runs: dict[str, dict[float, Run]] = defaultdict(dict)  # A copy of a log counts once.
    for log in find_logs(path, skipped):
        with located(log.parts[0]):
            run = _read_run(log, skipped)
        if run:
            runs[run.name][run.started_s] = run
    if not runs:
        why = "".join(f"; skipped {count}: {reason}" for reason, count in (+skipped).items())
        raise InputError(f"{path}: holds no whole log of an application with executors{why}")
    return {name: [each[at_s] for at_s in sorted(each)] for name, each in sorted(runs.items())}


def _read_run(log: Log, skipped: Counter[str]) -> Run | None:
    run, ended, most_executors, executor_s = Run(), False, 0, 0.0
    added_s: dict[str, float] = {}
    last_s = 0.0
    for event in (event for part in log.parts for event in read_events(part, _decode, skipped)):
        match event:
            case TaskEnd():
                _add_task(run, event)
                last_s = max(last_s, event.task_info.finish_time / 1000)
            case StageExecutorMetrics() if event.executor_id != "driver":
                _add_peaks(run, event.executor_metrics)
            case JobEnd(job_result=result) if result.result != "JobSucceeded":
                # Adaptive execution cancels the jobs that it no longer needs.
                run.failed |= not re.match(r".{0,40}Job \d+ cancel", result.exception.message or "")
            case events.ExecutorAdded() if event.executor_id != "driver":
                added_s[event.executor_id] = event.timestamp / 1000
                most_executors = max(most_executors, len(added_s))
                run.cores = max(1, event.executor_info.total_cores)
            case events.ExecutorRemoved() if event.executor_id in added_s:
                executor_s += max(0.0, event.timestamp / 1000 - added_s.pop(event.executor_id))
            case events.EnvironmentUpdate():
                run.properties = event.spark_properties
            case events.ApplicationStart():
                if run.started_s:
                    raise InputError("it holds several applications; give each its own file")
                run.name, run.started_s = _DATE.sub("*", event.app_name), event.timestamp / 1000
            case ApplicationEnd():
                ended, last_s = True, event.timestamp / 1000
                run.failed |= event.exit_code != 0

    run.failed |= run.out_of_memory and not ended
    if not (ended or run.failed) or not 0 < run.started_s < last_s:
        skipped["log with no start or no end"] += 1
        return None
    if not most_executors:
        skipped["application that had no executors, as in local mode"] += 1
        return None
    if not run.properties:
        skipped["log with no Spark properties"] += 1
        return None
    _configure(run, most_executors)
    executor_s += sum(max(0.0, last_s - since_s) for since_s in added_s.values())
    run.duration_s = last_s - run.started_s
    run.gb_s = executor_s * run.settings.memory_mib * MIB / 1e9
    return run


def _add_task(run: Run, event: TaskEnd) -> None:
    task, metrics, reason = event.task_info, event.task_metrics, event.task_end_reason
    _add_peaks(run, event.task_executor_metrics)
    run.out_of_memory |= bool(_OUT_OF_MEMORY.search(reason.loss_reason or reason.class_name))
    if reason.reason != "Success" or not 0 < task.launch_time <= task.finish_time:
        return
    run.spilled_bytes += metrics.memory_bytes_spilled
    run.gc_s += metrics.gc_time / 1000
    stage, took_s = run.stages[event.stage_id], (task.finish_time - task.launch_time) / 1000
    stage.start_s = min(stage.start_s, task.launch_time / 1000)
    stage.end_s = max(stage.end_s, task.finish_time / 1000)
    stage.tasks += 1
    stage.work_s += took_s
    stage.longest_s = max(stage.longest_s, took_s)
    stage.overhead_s = min(stage.overhead_s, max(0.0, took_s - metrics.executor_run_time / 1000))
    needed = metrics.peak_execution_memory + metrics.memory_bytes_spilled
    stage.needed_bytes += needed
    stage.most_needed_bytes = max(stage.most_needed_bytes, needed)
    stage.reads_shuffle |= metrics.shuffle_read_metrics.total_records_read > 0


def _add_peaks(run: Run, peaks: _Peaks) -> None:
    run.heap_bytes = max(run.heap_bytes, peaks.heap)
    run.cached_bytes = max(run.cached_bytes, peaks.on_heap_storage_memory)


def _configure(run: Run, most_executors: int) -> None:
    def number(key: str, default: float, may_be_zero: bool = False) -> float:
        text = (run.properties.get(key) or f"{default:f}").strip()
        if not (re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,20}", text) and (float(text) or may_be_zero)):
            raise InputError(f"{key} must be a positive number, not {text!r:.40}")
        return float(text)

    memory = run.properties.get("spark.executor.memory") or "1g"
    if not (size := _SIZE.fullmatch(memory.strip().lower())):
        raise InputError(f"spark.executor.memory must be a size such as 4g, not {memory!r:.40}")
    memory_mib = int(size[1]) * 1024 ** "bkmgt".index(size[2] or size[3] or "m") // MIB
    is_auto = run.properties.get("spark.sql.shuffle.partitions") == "auto"  # On Databricks.
    partitions = 200 if is_auto else math.ceil(number("spark.sql.shuffle.partitions", 200))
    run.settings = Settings(most_executors, max(1, memory_mib), partitions)
    run.slots = max(1, int(run.cores / number("spark.task.cpus", 1)))
    run.memory_fraction = number("spark.memory.fraction", 0.6)
    on_kubernetes = number("spark.kubernetes.memoryOverheadFactor", 0.1, may_be_zero=True)
    run.overhead_factor = number(
        "spark.executor.memoryOverheadFactor", on_kubernetes, may_be_zero=True
    )
