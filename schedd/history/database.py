"""The SQLite file: a row for each job that ended, change to a cluster, period and container."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from schedd.advice.requests import Setback
from schedd.history import FILE_NAME
from schedd.history.identity import BY_ARRIVAL, insert_once
from schedd.history.rows import (
    IMPORTED,
    JobRow,
    Origin,
    Record,
    Setup,
    StoredPeriod,
    job_row,
    period_row,
    read_period,
    read_record,
    read_setup,
    setup_text,
)
from schedd.policies.estimation.memory import RUNS_AVERAGED
from schedd.sim.errors import InputError, located
from schedd.sim.memory_use import MemoryUse

FORMAT_VERSION = 3
DEFAULT_MOST_BYTES = 256 * 2**20
SETUPS_SHARE = 1 / 8
"""Of the file. A cluster that never stops changing must not push the jobs out."""

MOST_PERIODS = 50_000
"""Of all clusters together. The oldest go."""
MOST_USAGE = 50_000
"""Containers' peaks and setbacks. The oldest go."""

_USUAL_LOG_BYTES = 8 * 2**20
"""The log grows while somebody reads, and is then cut back to this."""

# A period's `trial` is the trial's record, or empty if `auto` chose the policy.
# A row of `usage` with no peak is a setback, at `end_s`.
_NEW_IN_3 = """
CREATE TABLE usage (
    id TEXT NOT NULL UNIQUE,
    stage TEXT NOT NULL,
    submit_s REAL,
    start_s REAL,
    end_s REAL NOT NULL,
    run_s REAL,
    cpus REAL,
    requested REAL NOT NULL,
    peak REAL
);
CREATE TABLE periods (
    cluster_group TEXT NOT NULL,
    cluster TEXT NOT NULL,
    source TEXT NOT NULL,
    start_s REAL NOT NULL,
    end_s REAL NOT NULL,
    policy TEXT NOT NULL,
    trial TEXT NOT NULL,
    UNIQUE (cluster_group, start_s, cluster)
);
"""
# A setup's position counts the bytes of all that were ever written, up to its own end.
_TABLES = f"""
{_NEW_IN_3}
CREATE TABLE jobs (
    serial INTEGER PRIMARY KEY,
    cluster_group TEXT NOT NULL,
    cluster TEXT NOT NULL,
    source TEXT NOT NULL,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    arrival_s REAL NOT NULL,
    policy TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    job TEXT,
    times TEXT NOT NULL,
    UNIQUE (cluster_group, scope, id, arrival_s)
);
CREATE TABLE setups (
    position INTEGER PRIMARY KEY,
    cluster_group TEXT NOT NULL,
    cluster TEXT NOT NULL,
    at_s REAL NOT NULL,
    setup TEXT NOT NULL,
    UNIQUE (cluster_group, cluster, at_s)
);
"""
_SCHEMA = f"{_TABLES} PRAGMA user_version = {FORMAT_VERSION};"

# Version 1 kept only jobs that succeeded, and not where or under what they ran.
_JOBS_OF_VERSION_1 = """
SELECT serial, cluster_group, '' AS cluster, '' AS source, scope, id, arrival_s, '' AS policy,
    fingerprint, 1 AS succeeded, job, '[]' AS times
"""
_UPGRADES = {
    0: _SCHEMA,
    1: f"""
        ALTER TABLE jobs RENAME TO old_jobs;
        {_SCHEMA}
        INSERT INTO jobs {_JOBS_OF_VERSION_1} FROM old_jobs;
        DROP TABLE old_jobs;
    """,
    2: f"{_NEW_IN_3} PRAGMA user_version = {FORMAT_VERSION}",
}

# What a reader lays over an older file, to see it as the present version without changing it.
_TEMPORARY_TABLES = _TABLES.replace("CREATE TABLE", "CREATE TEMP TABLE")
_OVERLAYS = {
    0: _TEMPORARY_TABLES,
    1: f"""
        {_TEMPORARY_TABLES}
        DROP TABLE temp.jobs;
        CREATE TEMP VIEW jobs AS {_JOBS_OF_VERSION_1} FROM main.jobs;
    """,
    2: _NEW_IN_3.replace("CREATE TABLE", "CREATE TEMP TABLE"),
}

_NAMED = "? IN ('', cluster_group, cluster, substr(cluster, 1, instr(cluster, '/')))"
"""Whether a row is of this group, cluster or tenant. An empty name stands for all."""

_LATEST_RUNS = """
WHERE serial IN (
    SELECT serial FROM (
        SELECT serial, fingerprint, row_number() OVER (
            PARTITION BY cluster_group, scope, fingerprint ORDER BY serial DESC
        ) AS age FROM jobs WHERE succeeded
    ) WHERE age <= ? OR fingerprint = '' ORDER BY serial DESC LIMIT ?
)
"""


class Database:
    def __init__(
        self, path: Path, most_bytes: int = DEFAULT_MOST_BYTES, *, read_only: bool = False
    ) -> None:
        self._path, self._most_bytes = path, most_bytes
        self._connection = _read_only(path) if read_only else sqlite3.connect(path, timeout=1.0)
        try:
            self._prepare(read_only)
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def abandon(self) -> None:
        """Close it without moving the log into the file, as SQLite does when nobody else reads."""
        with suppress(sqlite3.Error, OSError, InputError), closing(_read_only(self._path)) as other:
            with suppress(sqlite3.Error):
                other.execute("PRAGMA user_version")
            self.close()
        self.close()

    def check(self) -> None:
        """Reads every page."""
        (verdict,) = self._connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise InputError(f"it is damaged: {verdict.splitlines()[-1]}")

    def never_wait(self) -> None:
        """From now on, a write fails at once if another process is writing."""
        self._pragma("busy_timeout = 0")

    def add(self, records: Sequence[Record], setups: Iterable[Setup] = ()) -> int:
        """All or none. Returns how many were new. If any was, their cluster has the setups."""
        rows = list(map(job_row, records))
        with self._connection:
            if added := self._insert_jobs(rows):
                for setup in setups:
                    self._insert_setup(records[0].origin, setup)
        return added

    def add_rows(self, rows: Sequence[JobRow]) -> int:
        """They are encoded before the transaction, since the daemon may be waiting for that."""
        with self._connection:
            return self._insert_jobs(rows)

    def add_setup(self, origin: Origin, setup: Setup) -> int:
        """Returns the bytes that it takes."""
        with self._connection:
            return self._insert_setup(origin, setup)

    def add_period(self, period: StoredPeriod) -> None:
        with self._connection:
            insert = "INSERT OR REPLACE INTO periods VALUES (?, ?, ?, ?, ?, ?, ?)"
            row = self._connection.execute(insert, period_row(period)).lastrowid or 0
            self._connection.execute("DELETE FROM periods WHERE rowid <= ?", [row - MOST_PERIODS])

    def periods(self, name: str = "") -> list[StoredPeriod]:
        """Of a group, cluster or tenant, in the order that they were stored."""
        query = f"SELECT * FROM periods WHERE {_NAMED} ORDER BY rowid"
        return list(map(read_period, self._connection.execute(query, [name])))

    def add_usage(self, event_id: str, event: MemoryUse | Setback) -> None:
        values: Sequence[object] = event
        if isinstance(event, Setback):
            values = event.stage, None, None, event.at_s, None, None, event.requested, None
        with self._connection:
            insert = "INSERT OR IGNORE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self._connection.execute(insert, (event_id, *values))
            trim = "DELETE FROM usage WHERE rowid <= (SELECT max(rowid) FROM usage) - ?"
            self._connection.execute(trim, [MOST_USAGE])

    def usage(self) -> list[MemoryUse | Setback]:
        """In the order that they were stored."""
        rows = self._connection.execute("SELECT * FROM usage ORDER BY rowid")
        uses = (MemoryUse._make(row[1:]) for row in rows)
        return [use if use.peak else Setback(use.stage, use.requested, use.end_s) for use in uses]

    def latest_runs(self, most: int) -> Iterator[Record]:
        """The last few runs of each job, oldest first: all that the estimator would retain."""
        return self._records(_LATEST_RUNS, int(RUNS_AVERAGED), most)

    def latest(self, most: int) -> Iterator[Record]:
        """Those that a daemon saw finish a task, oldest first."""
        seen = "SELECT serial FROM jobs WHERE job NOT NULL AND source != ? ORDER BY serial DESC"
        return self._records(f"WHERE serial IN ({seen} LIMIT ?)", IMPORTED, most)

    def records(self, group: str | None = None) -> Iterator[Record]:
        """`group` may also be a cluster or a tenant."""
        return self._records(f"WHERE {_NAMED}", group or "")

    def records_after(self, serial: int, most: int) -> Iterator[tuple[int, Record]]:
        """The latest of them, oldest first, each with its serial."""
        after = "max(?, (SELECT max(serial) FROM jobs) - ?)"
        query = f"SELECT * FROM jobs WHERE serial > {after} ORDER BY serial"
        rows = self._connection.execute(query, (serial, most))
        return ((row[0], read_record(row)) for row in rows)

    def setups(self, origin: Origin, most: int = -1) -> list[Setup]:
        """The latest, oldest first."""
        query = "SELECT at_s, setup FROM setups WHERE cluster_group = ? AND cluster = ?"
        rows = self._connection.execute(f"{query} ORDER BY 1 DESC LIMIT ?", (*origin[:2], most))
        return [read_setup(*row) for row in rows][::-1]

    def groups(self) -> list[str]:
        query = "SELECT DISTINCT cluster_group FROM jobs ORDER BY 1"
        return [group for (group,) in self._connection.execute(query)]

    def _prepare(self, read_only: bool) -> None:
        version = self._pragma("user_version")
        if version not in (*_UPGRADES, FORMAT_VERSION):
            raise InputError(f"it has format version {version}; this schedd reads {FORMAT_VERSION}")
        if not version and self._connection.execute("SELECT 1 FROM sqlite_master").fetchall():
            raise InputError("it is not a history that schedd wrote")
        self._connection.execute("PRAGMA temp_store = MEMORY")  # Reading must need no room.
        if read_only:
            self._connection.executescript(_OVERLAYS.get(version, ""))
            return
        # A commit survives the death of the process, though the last few may not survive
        # a loss of power. In return it does not wait for the disk.
        self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        self._pragma(f"journal_size_limit = {_USUAL_LOG_BYTES}")
        if version in _UPGRADES:
            self._upgrade()
        self._connection.execute(BY_ARRIVAL)

    def _upgrade(self) -> None:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            # Read again under the lock, since another process may have done it meanwhile.
            for statement in _UPGRADES.get(self._pragma("user_version"), "").split(";"):
                self._connection.execute(statement)

    def _insert_jobs(self, rows: Sequence[JobRow]) -> int:
        self._connection.execute("BEGIN IMMEDIATE")
        added = sum(insert_once(self._connection, row) for row in rows)
        self._trim_jobs()
        return added

    def _insert_setup(self, origin: Origin, setup: Setup) -> int:
        text = setup_text(setup)
        size = len(text) + 2 * len(origin.group + origin.cluster) + 50  # With its index entry.
        position = self._connection.execute(
            "INSERT OR REPLACE INTO setups "
            "SELECT coalesce(max(position), 0) + ?, ?, ?, ?, ? FROM setups",
            (size, origin.group, origin.cluster, setup.at_s, text),
        ).lastrowid
        oldest = (position or 0) - SETUPS_SHARE * self._most_bytes
        self._connection.execute("DELETE FROM setups WHERE position < ?", [int(oldest)])
        return size

    def _records(self, condition: str, *parameters: object) -> Iterator[Record]:
        query = f"SELECT * FROM jobs {condition} ORDER BY serial"
        return map(read_record, self._connection.execute(query, parameters))

    def _trim_jobs(self) -> None:
        """Drop the oldest jobs until the rest fit. Their pages are used again."""
        most_pages = self._most_bytes / self._pragma("page_size")
        oldest = (
            "DELETE FROM jobs WHERE serial IN (SELECT serial FROM jobs ORDER BY serial LIMIT 16)"
        )
        while self._pragma("page_count") - self._pragma("freelist_count") > most_pages:
            if not self._connection.execute(oldest).rowcount:
                return

    def _pragma(self, name: str) -> int:
        return int(self._connection.execute(f"PRAGMA {name}").fetchone()[0])


@contextmanager
def reading(path: Path) -> Iterator[Database]:
    """For commands: `path` is the file or its folder, and any failure is an InputError."""
    path = path / FILE_NAME if path.is_dir() else path
    with _refusals(path):
        if not path.exists():
            raise InputError("no such file; no daemon has kept its history here")
        with closing(Database(path, read_only=True)) as database:
            yield database


@contextmanager
def writing(folder: Path) -> Iterator[Database]:
    """As `reading`. It makes the folder if need be, and refuses a file that is damaged."""
    path = folder / FILE_NAME
    with _refusals(path):
        folder.mkdir(parents=True, exist_ok=True)
        if exists(path):
            with closing(Database(path, read_only=True)) as database:
                database.check()
        with closing(Database(path)) as database:
            yield database


def log_of(path: Path) -> Path:
    """SQLite's write-ahead log, which holds the latest jobs."""
    return path.with_name(f"{path.name}-wal")


def exists(path: Path) -> bool:
    """Whether there is anything to lose."""
    return any(file.exists() and file.stat().st_size for file in (path, log_of(path)))


def is_damage(error: Exception) -> bool:
    """Whether the file is at fault, and not the disk, so that trying again is of no use."""
    faults = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
    return isinstance(error, ValueError) or _code(error) in faults or "UTF-8" in str(error)


def is_busy(error: Exception) -> bool:
    """Whether another process is writing."""
    return _code(error) == sqlite3.SQLITE_BUSY


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def _refusals(path: Path) -> Iterator[None]:
    with located(path):
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise InputError(str(error)) from None
        except OSError as error:
            raise InputError(error.strerror) from None


def _read_only(path: Path) -> sqlite3.Connection:
    path = path.resolve()
    log = log_of(path)
    # With no log beside it no daemon has it open, and SQLite need not create files to read it.
    if not log.exists():
        return sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
    if log.stat().st_size and not (path.exists() and path.stat().st_size):
        raise InputError(f"it is empty or gone, but {log.name} is not")  # SQLite would delete that.
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
