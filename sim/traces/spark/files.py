"""Finds the event logs under a path, and reads the parts of each in order, to its end or cut."""

import codecs
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from schedd.sim.errors import InputError
from schedd.sim.limits import LimitError
from schedd.sim.traces.compression import CHUNK_BYTES, read_chunks, read_lines
from schedd.sim.traces.spark import events
from schedd.sim.traces.spark.application import Application

BAD_LINE = "line that is not a valid event"
LOST_PARTS = _DAMAGED, _MISSING = "rest of a damaged file", "missing part of a rolling log"

_EVENT = re.compile(
    rb'[{,][ \t]*"Event"\s*:\s*"(SparkListener|org\.apache\.spark\.|DBCEventLogging)'
)
_ROLLING_PART = re.compile(r"events_([0-9]+)_(.+?)(\.(zstd|lz4|snappy|lzf|gz))?(\.compact)?")
_DATABRICKS_PART = re.compile(r"eventlog(-[0-9]{4}-[0-9-]+)?(\.gz)?")


@dataclass(frozen=True, slots=True)
class Log:
    name: str
    """Stands in for the application's id if the log has lost it."""
    parts: list[Path]


def check_holds_events(file: Path) -> None:
    head = b""
    for chunk in read_chunks(file):
        head += chunk
        if _EVENT.search(head):
            return
        if len(head) >= CHUNK_BYTES:
            break
    raise InputError("does not begin with Spark events, as JSON in UTF-8 with one on each line")


def holds_events(file: Path) -> bool:
    try:
        check_holds_events(file)
    except InputError:
        return False
    return True


def find_logs(path: Path, skipped: Counter[str]) -> Iterator[Log]:
    """A file is taken as a log. A folder is searched, with the folders in it."""
    if not path.is_dir():
        yield _single_file(path)
        return
    for folder, subfolders, names in os.walk(
        path, onerror=lambda _: skipped.update(["folder that cannot be read"])
    ):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        files = [Path(folder, name) for name in sorted(names) if not _is_marker(name)]
        for log in _group(files, skipped):
            # Opening anything but a regular file, such as a pipe, could block for ever.
            parts = [part for part in log.parts if os.path.isfile(part)]  # noqa: PTH113
            if any(map(holds_events, parts)):
                yield Log(log.name, parts)
            else:
                skipped["file that is not a readable event log"] += len(log.parts)


def _is_marker(name: str) -> bool:
    """Checksums and status files, which Spark writes beside a log."""
    return name.startswith((".", "appstatus_"))


def _single_file(path: Path) -> Log:
    return Log(path.name.removesuffix(".inprogress"), [path])


def _group(files: list[Path], skipped: Counter[str]) -> Iterator[Log]:
    rolling: dict[str, dict[int, Path]] = defaultdict(dict)
    databricks = []
    for file in files:
        if part := _ROLLING_PART.fullmatch(file.name):
            # In name order, a compacted part comes after the one that it replaces.
            rolling[part[2]][int(part[1])] = file
        elif _DATABRICKS_PART.fullmatch(file.name):
            databricks.append(file)
        else:
            yield _single_file(file)
    for application, parts in rolling.items():
        yield Log(application, _rolling_order(parts, skipped))
    if databricks:
        dated_first = sorted(databricks, key=lambda file: ("-" not in file.name, file.name))
        yield Log(databricks[0].absolute().parent.name, dated_first)


def _rolling_order(parts: dict[int, Path], skipped: Counter[str]) -> list[Path]:
    """A compacted part stands for all the parts before it."""
    first = max((index for index, part in parts.items() if part.suffix == ".compact"), default=1)
    indexes = sorted(index for index in parts if index >= first or first == 1)
    if (missing := indexes[-1] - first + 1 - len(indexes)) > 0:
        skipped[_MISSING] += missing
    return [parts[index] for index in indexes]


def read_applications(log: Log, skipped: Counter[str]) -> Iterator[Application]:
    """There is one, unless several logs were joined into a file."""
    application = Application(log.name)
    for part in log.parts:
        for event in read_events(part, events.decode, skipped):
            if isinstance(event, events.LogStart) and application.queries:
                yield application
                application = Application(log.name)
            application.apply(event)
    yield application


def read_events(path: Path, decode: events.Decode, skipped: Counter[str]) -> Iterator[object]:
    cuts = []
    try:
        for line in read_lines(path, on_cut=lambda: cuts.append(path)):
            try:
                yield decode(line.removeprefix(codecs.BOM_UTF8))
            except events.MALFORMED:
                if not line.strip():
                    continue
                if line.endswith(b"\n"):
                    skipped[BAD_LINE] += 1
                else:
                    cuts.append(path)
    except LimitError as error:
        raise InputError(f"{path.name}: {error}") from None
    except InputError:
        skipped[_DAMAGED] += 1
    else:
        skipped["end of a file that was cut off"] += bool(cuts)
