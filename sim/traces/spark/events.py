"""The events that the reader uses, and only the fields of them that it uses.

Decoding checks types and ranges, so the code that follows can trust what it is given. It also
steps over the task metrics and stack traces that make up most of a log without building them.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

Millis = Annotated[int, Meta(ge=0, lt=2**48)]
"""Unix time. Zero where Spark gives none."""
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Properties = dict[str, str | None]

MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def _title(name: str) -> str:
    """Core Spark writes stage_id as "Stage ID". Spark SQL writes camel case."""
    spellings = {"id": "ID", "ids": "IDs", "of": "of", "rdd": "RDD"}
    return " ".join(spellings.get(word, word.title()) for word in name.split("_"))


class Core(Struct, rename=_title):
    pass


class _Sql(Struct, rename="camel"):
    pass


class LogStart(Core):
    spark_version: str = ""


class ApplicationStart(Core):
    timestamp: Millis = 0
    app_name: str = ""
    app_id: str | None = None
    app_attempt_id: str | None = None
    user: str | None = None


class EnvironmentUpdate(Core):
    spark_properties: Properties


class ExecutorInfo(Core):
    total_cores: Count


class ExecutorAdded(Core):
    timestamp: Millis
    executor_id: str
    executor_info: ExecutorInfo


class ExecutorRemoved(Core):
    timestamp: Millis
    executor_id: str


class _Scope(Struct):
    name: str


class RddInfo(Core):
    rdd_id: int
    scope: str | None = None
    """JSON, within the string."""
    barrier: bool = False


class StageInfo(Core):
    stage_id: int
    number_of_tasks: Count
    stage_name: str = ""
    rdd_info: list[RddInfo] = []
    parent_ids: list[int] = []
    submission_time: Millis = 0
    completion_time: Millis = 0
    failure_reason: str | None = None

    @property
    def last_rdd(self) -> int | None:
        """The RDD that the stage computes. It is the same under whatever id the stage is listed."""
        return max((rdd.rdd_id for rdd in self.rdd_info), default=None)

    @property
    def scope_names(self) -> Iterator[str]:
        """The operators that made its RDDs."""
        for scope in {rdd.scope for rdd in self.rdd_info if rdd.scope}:
            with suppress(*MALFORMED):
                yield msgspec.json.decode(scope, type=_Scope).name


class JobStart(Core):
    job_id: int
    submission_time: Millis = 0
    stage_infos: list[StageInfo] = []
    stage_ids: list[int] = []
    properties: Properties | None = None


class JobResult(Core):
    result: str


class JobEnd(Core):
    job_id: int
    job_result: JobResult
    completion_time: Millis = 0


class StageSubmitted(Core):
    stage_info: StageInfo
    properties: Properties | None = None


class StageCompleted(Core):
    stage_info: StageInfo


class TaskInfo(Core):
    task_id: int
    launch_time: Millis
    finish_time: Millis = 0
    index: int = 0
    """Equal for the attempts at one task, within an attempt at the stage."""


class TaskStart(Core):
    task_info: TaskInfo


class TaskEndReason(Core):
    reason: str


class TaskEnd(Core):
    stage_id: int
    task_end_reason: TaskEndReason
    task_info: TaskInfo


class PlanMetric(_Sql):
    name: str
    accumulator_id: int


class PlanMetadata(Struct, rename="pascal", frozen=True):
    partition_filters: str = "[]"


class PlanNode(_Sql):
    node_name: str
    simple_string: str
    children: list["PlanNode"] = []
    metrics: list[PlanMetric] = []
    metadata: PlanMetadata = PlanMetadata()

    def walk(self) -> Iterator[tuple[int, "PlanNode"]]:
        """Each node with its depth, before its children."""
        pending = [(0, self)]
        while pending:
            depth, node = pending.pop()
            yield depth, node
            pending += [(depth + 1, child) for child in reversed(node.children)]


class ExecutionStart(_Sql):
    execution_id: int
    time: Millis
    root_execution_id: int | None = None
    spark_plan_info: PlanNode | None = None
    description: str | None = None
    modified_configs: Properties | None = None


class AdaptiveExecutionUpdate(_Sql):
    execution_id: int
    spark_plan_info: PlanNode


class DriverAccumUpdates(_Sql):
    execution_id: int
    accum_updates: list[tuple[int, int]]


class ExecutionEnd(_Sql):
    execution_id: int
    time: Millis
    error_message: str | None = None
    """Empty on success. Spark before 3.4 does not write it."""


class OperationStart(_Sql):
    """Of a Thrift server's statement, whose id is also its job group."""

    id: str
    statement: str | None = None
    user_name: str | None = None


class OperationClosed(_Sql):
    id: str


class _Header(Struct):
    name: str = field(name="Event")


CORE = "SparkListener"
_SQL = "org.apache.spark.sql.execution.ui.SparkListener"
_THRIFT = "org.apache.spark.sql.hive.thriftserver.ui.SparkListenerThriftServer"
_HEADER = msgspec.json.Decoder(_Header)

Decode = Callable[[bytes], Struct | None]
"""The event on a line, or None if it is of no interest. Raises one of MALFORMED."""


def decoder_of(*events_by_prefix: tuple[str, list[type[Struct]]]) -> Decode:
    decoders = {
        prefix + event.__name__: msgspec.json.Decoder(event)
        for prefix, events in events_by_prefix
        for event in events
    }

    def decode(line: bytes) -> Struct | None:
        decoder = decoders.get(_HEADER.decode(line).name)
        return decoder.decode(line) if decoder else None

    return decode


decode = decoder_of(
    (CORE, [LogStart, ApplicationStart, EnvironmentUpdate, ExecutorAdded, ExecutorRemoved]),
    (CORE, [JobStart, JobEnd, StageSubmitted, StageCompleted, TaskStart, TaskEnd]),
    (_SQL + "SQL", [ExecutionStart, AdaptiveExecutionUpdate, ExecutionEnd]),
    (_SQL, [DriverAccumUpdates]),
    (_THRIFT, [OperationStart, OperationClosed]),
)
