"""One reader for each format of workload file, picked by content."""

import re
from collections.abc import Mapping
from pathlib import Path

from schedd.sim.errors import InputError, located
from schedd.sim.memory_use import MemoryTrace
from schedd.sim.traces import (
    alibaba,
    argo,
    job_table,
    native,
    nextflow,
    psplib,
    sacct,
    sacct_json,
    spark,
    swf,
    wfformat,
)
from schedd.sim.traces.document import has_known_key, parse_documents, shown, starts_as_document
from schedd.sim.traces.profiles import is_sequence, read_sequence
from schedd.sim.traces.table import Table, could_be_headings, find_table, headless_table
from schedd.sim.traces.text import read_opening, read_text
from schedd.sim.workload import Dag, Workload

_FORMATS = (
    "a workload in YAML or JSON, the daemon's history, a Spark event log, an SWF log, the output "
    "of sacct, a Nextflow trace, Alibaba's batch_task.csv, WfFormat, Argo Workflows, a PSPLIB "
    "instance, or a CSV with a header such as name,arrival,duration. If it is a table with other "
    "headings or none, name its columns with --columns"
)
_SPARK_EVENT = re.compile(r'"Event"\s*:\s*"SparkListener')
_PBS_RECORD = re.compile(r"^\d\d/\d\d/\d{4} [\d:.]{8,15};[A-Z];[^;\n]*;.*=", re.MULTILINE)


def read_workload(
    path: Path, profiles: Mapping[str, Dag] | None = None, columns: str | None = None
) -> Workload:
    """`profiles` supplies the jobs that an arrival sequence names.

    `columns` names the columns of a table, in place of any header, with commas between them.
    """
    with located(path):
        _check_regular(path)
        if not spark.recognises(path):
            return _read_file(path, profiles, columns)
    return spark.read(path)  # It names the file within a folder itself.


def read_memory_trace(path: Path, columns: str | None = None) -> MemoryTrace:
    with located(path):
        _check_regular(path)
        if path.is_file():
            table = _named_table(path, columns) if columns else find_table(path, _known_keys)
            if table and nextflow.is_header(set(table.keys)):
                return nextflow.read_memory(table)
            if table and sacct.is_header(set(table.keys)):
                return sacct.read_memory(table)
        raise InputError(
            "it does not say what memory tasks used; give Spark event logs as Spark wrote them, a "
            "Nextflow trace, the daemon's history, or the table that this prints: "
            + sacct.MEMORY_COMMAND
        )


def _check_regular(path: Path) -> None:
    if not path.exists():
        raise InputError("no such file or folder")
    if not (path.is_file() or path.is_dir()):
        raise InputError("a trace is read more than once, so save it to a regular file first")


def _read_file(path: Path, profiles: Mapping[str, Dag] | None, columns: str | None) -> Workload:
    if path.is_dir():
        raise InputError("not a format that schedd reads: a folder must hold Spark event logs")
    opening = read_opening(path)
    if not opening.strip():
        raise InputError("it is empty")
    if opening[257:262] == "ustar":
        raise InputError("it is a tar archive; unpack it first")
    if _PBS_RECORD.search(opening):
        raise InputError(
            "it is a PBS or Torque accounting log, which schedd does not read; write its E records "
            "as a CSV with the header id,name,user,queue,submit,start,end,cpus"
        )
    if _SPARK_EVENT.search(opening):
        raise InputError(
            "it holds Spark events, but not as Spark writes them: in UTF-8, one on each line"
        )
    if psplib.recognises(path):
        return psplib.read(path)
    if has_known_key(opening) and starts_as_document(opening):
        return _read_documents(path)
    if swf.recognises(path):
        return swf.read(path)
    if table := _named_table(path, columns) if columns else _find_table(path, opening):
        return _read_table(table, profiles)
    if has_known_key(opening):
        return _read_documents(path)  # Something stands before it, and the parser will say where.
    raise InputError(f"not a format that schedd reads: {_FORMATS}")


def _read_documents(path: Path) -> Workload:
    documents = parse_documents(read_text(path))
    if argo.recognises(documents):
        return argo.read(path.name, documents)
    if len(documents) != 1:
        raise InputError(f"it holds {len(documents)} documents, and none is an Argo Workflow")
    (document,) = documents
    if isinstance(document, dict) and "kind" in document:
        raise InputError(f"its kind is {shown(document['kind'])}, and it holds no Argo Workflow")
    if sacct_json.recognises(document):
        return sacct_json.read(path.name, document)
    if wfformat.recognises(document):
        return wfformat.read(path.name, document)
    return native.from_document(path.name, document)


def _known_keys(keys: set[str]) -> int:
    """Zero unless they are enough for some reader."""
    readers = (alibaba, nextflow, sacct, job_table)
    return max(len(keys & reader.KEYS) if reader.is_header(keys) else 0 for reader in readers)


def _named_table(path: Path, columns: str) -> Table:
    titles = [re.sub(r"%.*", "", title).strip() for title in re.split(r"[,|]", columns)]
    table = headless_table(path, titles)
    if table is None:
        raise InputError(f"--columns names {len(titles)} columns, but its rows have fewer fields")
    if not _known_keys(set(table.keys)):
        raise InputError("--columns needs names such as JobID,Submit,Start,End or arrival,duration")
    return table


def _find_table(path: Path, opening: str) -> Table | None:
    if table := find_table(path, _known_keys):
        return table
    if alibaba.lacks_header(opening) and (table := headless_table(path, alibaba.TITLES)):
        return table
    headings = re.split(r"[,;|\t]", opening.strip().partition("\n")[0])
    if could_be_headings(headings) and not has_known_key(opening):
        raise InputError(
            f"its headings are not ones that schedd knows: {', '.join(headings)[:200]}; rename "
            "its columns in order, as in --columns id,name,user,submit,start,end,cpus"
        )
    if sacct.lacks_header(opening):
        raise InputError(
            "it looks like the output of sacct with no header; name its columns in order, as in "
            "--columns JobID,User,Submit,Start,End,NCPUS"
        )
    return None


def _read_table(table: Table, profiles: Mapping[str, Dag] | None) -> Workload:
    keys = set(table.keys)
    if alibaba.is_header(keys):
        return alibaba.read(table)
    if nextflow.is_header(keys):
        return nextflow.read(table)
    # Any CSV may have a job id and a start. Of its other headings, sacct prints only Priority.
    if sacct.is_header(keys) and keys & job_table.KEYS <= sacct.KEYS | {"priority"}:
        return sacct.read(table)
    if profiles is not None and is_sequence(keys):
        return read_sequence(table, profiles)
    return job_table.read(table)
