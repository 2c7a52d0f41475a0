"""One reader for each format of workload file, picked by content."""

from collections.abc import Mapping
from pathlib import Path

from sim.errors import InputError, located
from sim.traces import native, sequence, spark
from sim.workload import Dag, Workload


def read_workload(
    path: Path, profiles: Mapping[str, Dag] | None = None, columns: str | None = None
) -> Workload:
    """`profiles` supplies the jobs that an arrival sequence names.

    `columns` names the columns of a table that has no header, with commas between them.
    """
    with located(path):
        if not path.exists():
            raise InputError("no such file or folder")
        is_event_log = spark.recognises(path)
    if is_event_log:
        return spark.read(path)  # It names the file within a folder itself.
    with located(path):
        if sequence.recognises(path):
            return sequence.read(path, profiles)
        if native.recognises(path):
            return native.read(path)
        raise InputError(
            "not a format that schedd reads: a workload in YAML or JSON, a Spark event log, "
            "or a CSV with the columns job and arrival_s"
        )
