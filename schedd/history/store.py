"""The daemon's hold on its database. It outlasts a full disk, and leaves a damaged file alone."""

import logging
import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from schedd.advice.requests import Setback
from schedd.history.database import Database, exists, is_busy, is_damage, log_of
from schedd.history.records import as_finished
from schedd.history.rows import JobRow, Origin, Record, Setup, StoredPeriod, job_row
from schedd.sim.errors import InputError
from schedd.sim.memory_use import MemoryUse
from schedd.sim.snapshot import Snapshot

JOBS_LOADED = 5000
"""At most this many are read at start-up, to keep it quick."""
MOST_BACKLOG_BYTES = 32 * 2**20
"""Jobs that cannot be written wait in memory. Past this, the oldest go."""
BATCH = 64
"""How many of them are written at a time, since calls wait meanwhile."""

_FAILURES = (sqlite3.Error, OSError, ValueError)

_log = logging.getLogger(__name__)


class Store:
    """A job is committed before `add` returns, unless the store `is_failing`."""

    def __init__(self, path: Path, on_loss: Callable[[], None]) -> None:
        self._path, self._on_loss = path, on_loss
        self._database: Database | None = None
        self._backlog: deque[JobRow] = deque()
        self._backlog_bytes = 0
        self._sound_inode: int | None = None
        """Of the file that passed inspection; 0 if there was none to inspect."""
        self._damaged_as: object = None
        self._has_complained = False

    @property
    def is_failing(self) -> bool:
        return self._database is None or bool(self._backlog)

    @property
    def needs_inspection(self) -> bool:
        """It is another file than the one that passed, and has changed since it last failed."""
        return self._sound_inode != self._inode() and self._damaged_as != self._signature()

    def inspect(self) -> Snapshot:
        """Reads every page, and returns the latest runs. Slow, but it may run on a thread."""
        inode, signature, runs = self._inode(), self._signature(), as_finished([])
        try:
            if exists(self._path):
                with closing(Database(self._path, read_only=True)) as found:
                    found.check()
                    runs = as_finished(list(found.latest_runs(JOBS_LOADED)))
            self._sound_inode = inode
        except _FAILURES as error:
            self._damaged_as = signature if is_damage(error) else None
            self._complain(error)
        return runs

    def let_go_if_moved(self) -> None:
        if self._database and self._sound_inode != self._inode():
            self._fail(OSError("it was moved or removed"))

    def open(self) -> None:
        """Only a file that has passed inspection."""
        if self._database or self._sound_inode != self._inode():
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = Database(self._path)
            self._database.never_wait()
            self._sound_inode = self._inode()
        except _FAILURES as error:
            self._fail(error)

    def close(self) -> None:
        self.open()
        while self.catch_up():
            pass
        if self._backlog:
            _log.error("%d jobs were never stored", len(self._backlog), extra={"path": self._path})
        if self._database:
            self._database.close()
        self._database = self._sound_inode = None

    def add(self, record: Record) -> bool:
        """False if it was stored already."""
        row = job_row(record)
        self.catch_up()
        if self._database and not self._backlog:
            try:
                return bool(self._database.add_rows([row]))
            except (sqlite3.Error, InputError) as error:
                self._fail(error)
        self._backlog.append(row)
        self._backlog_bytes += _size(row)
        while self._backlog_bytes > MOST_BACKLOG_BYTES:
            self._drop_oldest()
            self._on_loss()
        return True

    def add_setup(self, origin: Origin, setup: Setup) -> int:
        """Returns its bytes, or 0. A failure is not reported, since storing a job will do so."""
        with suppress(sqlite3.Error):
            if self._database and not self._backlog:
                return self._database.add_setup(origin, setup)
        return 0

    def add_period(self, period: StoredPeriod) -> bool:
        """Whether it was stored. As with a setup, a failure is not reported."""
        with suppress(sqlite3.Error):
            if self._database:
                self._database.add_period(period)
                return True
        return False

    def add_usage(self, event_id: str, event: MemoryUse | Setback) -> None:
        """Nor is a failure of this."""
        with suppress(sqlite3.Error):
            if self._database:
                self._database.add_usage(event_id, event)

    def usage(self) -> list[MemoryUse | Setback]:
        with suppress(sqlite3.Error):
            if self._database:
                return self._database.usage()
        return []

    def catch_up(self) -> bool:
        """Write a batch of the backlog. Returns whether it is worth calling again at once."""
        if self._database and self._backlog:
            batch = list(islice(self._backlog, BATCH))
            try:
                self._database.add_rows(batch)
            except (sqlite3.Error, InputError) as error:
                self._fail(error)
                return False
            for _ in batch:
                self._drop_oldest()
        if self._has_complained and not self.is_failing:
            self._has_complained = False
            _log.info("the history is being stored again", extra={"path": self._path})
        return bool(self._database and self._backlog)

    def _drop_oldest(self) -> None:
        self._backlog_bytes -= _size(self._backlog.popleft())

    def _fail(self, error: Exception) -> None:
        self._complain(error)
        if self._database and not is_busy(error):
            self._database.abandon()  # It may have been opened while the disk was read-only.
            self._database = None
        if is_damage(error):
            self._sound_inode, self._damaged_as = None, self._signature()

    def _complain(self, error: Exception) -> None:
        fields = {"path": self._path}
        if is_damage(error):
            advice = "It is left as it is; to store jobs again, move it and its -wal aside"
            _log.error("the history cannot be used: %s. %s", error, advice, extra=fields)
        elif not self._has_complained:
            _log.error("the history cannot be stored for now: %s", error, extra=fields)
        self._has_complained = True

    def _inode(self) -> int:
        return _stamp(self._path)[0]

    def _signature(self) -> object:
        return _stamp(self._path), _stamp(log_of(self._path))


def _stamp(path: Path) -> tuple[int, int, int]:
    try:
        found = path.stat()
    except OSError:
        return 0, 0, 0
    return found.st_ino, found.st_size, found.st_mtime_ns


def _size(row: JobRow) -> int:
    return 300 + sum(len(value) for value in row if isinstance(value, str))
