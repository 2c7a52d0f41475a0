"""One reader for each format of workload file, picked by content."""

import re
from collections.abc import Mapping
from pathlib import Path

from sim.errors import InputError, located
from sim.traces import alibaba, argo, job_table, native, sacct, sequence, spark, swf, wfformat
from sim.traces.document import is_document, parse_documents
from sim.traces.table import Table, find_table, headless_table
from sim.traces.text import read_opening, read_text
from sim.workload import Dag, Workload

_FORMATS = (
    "a workload in YAML or JSON, the daemon's history, a Spark event log, an SWF log, the output "
    "of sacct, Alibaba's batch_task.csv, WfFormat, Argo Workflows, a PSPLIB instance, or a CSV "
    "with a header such as name,arrival,duration. If it is a table with other headings or none, "
    "name its columns with --columns"
)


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
        if not path.is_file():
            raise InputError("not a format that schedd reads: neither a file nor Spark event logs")
        opening = read_opening(path)
        if not opening.strip():
            raise InputError("it is empty")
        if is_document(opening):
            return _read_documents(path)
        if not columns and swf.recognises(path):
            return swf.read(path)
        table = _named_table(path, columns) if columns else _find_table(path, opening)
        return _read_table(table, profiles)


def _read_documents(path: Path) -> Workload:
    documents = parse_documents(read_text(path))
    if argo.recognises(documents):
        return argo.read(path.name, documents)
    if len(documents) != 1:
        raise InputError(f"it holds {len(documents)} documents, and none is an Argo Workflow")
    if wfformat.recognises(documents[0]):
        return wfformat.read(path.name, documents[0])
    return native.from_document(path.name, documents[0])


def _is_header(keys: set[str]) -> bool:
    return any(reader.is_header(keys) for reader in (alibaba, sacct, job_table))


def _named_table(path: Path, columns: str) -> Table:
    titles = [re.sub(r"%.*", "", title).strip() for title in re.split(r"[,|]", columns)]
    table = headless_table(path, titles)
    if table is None:
        raise InputError(f"--columns names {len(titles)} columns, but its rows have fewer fields")
    if not _is_header(set(table.keys)):
        raise InputError("--columns needs names such as JobID,Submit,Start,End or arrival,duration")
    return table


def _find_table(path: Path, opening: str) -> Table:
    if table := find_table(path, _is_header):
        return table
    if alibaba.lacks_header(opening) and (table := headless_table(path, alibaba.TITLES)):
        return table
    if sacct.lacks_header(opening):
        raise InputError(
            "it looks like the output of sacct with no header; name its columns in order, as in "
            "--columns JobID,User,Submit,Start,End,NCPUS"
        )
    raise InputError(f"not a format that schedd reads: {_FORMATS}")


def _read_table(table: Table, profiles: Mapping[str, Dag] | None) -> Workload:
    keys = set(table.keys)
    if alibaba.is_header(keys):
        return alibaba.read(table)
    if sacct.is_header(keys) and keys & job_table.SIZE_AND_TIME_KEYS <= sacct.KEYS:
        return sacct.read(table)
    if profiles is not None and sequence.is_header(keys):
        return sequence.read(table, profiles)
    return job_table.read(table)
