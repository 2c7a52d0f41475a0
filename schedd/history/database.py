"""The SQLite file: a row for each job that ended, and one for each change to a cluster."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from policies.memory import RUNS_AVERAGED
from schedd.history import FILE_NAME
from schedd.history.rows import Origin, Record, Setup, job_row, read_record, read_setup, setup_text
from sim.errors import InputError, located

FORMAT_VERSION = 2
DEFAULT_MOST_BYTES = 256 * 2**20
SETUPS_SHARE = 1 / 8
"""Of the file. A cluster that never stops changing must not push the jobs out."""

# A setup's position counts the bytes of all that were ever written, up to its own end.
_SCHEMA = f"""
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
PRAGMA user_version = {FORMAT_VERSION};
"""

# Version 1 kept only jobs that succeeded, and not where or under what they ran.
_FROM_VERSION_1 = f"""
ALTER TABLE jobs RENAME TO old_jobs;
{_SCHEMA}
INSERT INTO jobs SELECT
    serial, cluster_group, '', '', scope, id, arrival_s, '', fingerprint, 1, job, '[]'
FROM old_jobs;
DROP TABLE old_jobs;
"""
_UPGRADES = {0: _SCHEMA, 1: _FROM_VERSION_1}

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
        self._most_bytes = most_bytes
        self._connection = _read_only(path) if read_only else sqlite3.connect(path, timeout=1.0)
        try:
            self._prepare(read_only)
        except Exception:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def never_wait(self) -> None:
        """From now on, a write fails at once if another process is writing."""
        self._pragma("busy_timeout = 0")

    def add(self, records: Iterable[Record]) -> int:
        """Returns how many were new. Writing a job twice changes nothing."""
        rows = list(map(job_row, records))  # Before the transaction, which the daemon may wait for.
        with self._connection:
            insert = "INSERT OR IGNORE INTO jobs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            added = self._connection.executemany(insert, rows).rowcount
            self._trim_jobs()
        return added

    def add_setup(self, origin: Origin, setup: Setup) -> int:
        """Returns the bytes that it takes."""
        text = setup_text(setup)
        size = len(text) + 2 * len(origin.group + origin.cluster) + 50  # With its index entry.
        with self._connection:
            position = self._connection.execute(
                "INSERT OR REPLACE INTO setups "
                "SELECT coalesce(max(position), 0) + ?, ?, ?, ?, ? FROM setups",
                (size, origin.group, origin.cluster, setup.at_s, text),
            ).lastrowid
            oldest = (position or 0) - SETUPS_SHARE * self._most_bytes
            self._connection.execute("DELETE FROM setups WHERE position < ?", [int(oldest)])
        return size

    def latest_runs(self, most: int) -> Iterator[Record]:
        """The last few runs of each job, oldest first: all that the estimator would retain."""
        return self._records(_LATEST_RUNS, int(RUNS_AVERAGED), most)

    def records(self, group: str | None = None) -> Iterator[Record]:
        return self._records("WHERE cluster_group = coalesce(?, cluster_group)", group)

    def setups(self, origin: Origin) -> list[Setup]:
        query = "SELECT at_s, setup FROM setups WHERE cluster_group = ? AND cluster = ? ORDER BY 1"
        return [read_setup(*row) for row in self._connection.execute(query, origin[:2])]

    def groups(self) -> list[str]:
        query = "SELECT DISTINCT cluster_group FROM jobs ORDER BY 1"
        return [group for (group,) in self._connection.execute(query)]

    def _prepare(self, read_only: bool) -> None:
        version = self._pragma("user_version")
        if version not in (*_UPGRADES, FORMAT_VERSION):
            raise InputError(f"it has format version {version}; this schedd reads {FORMAT_VERSION}")
        if not version and (read_only or self._pragma("schema_version")):
            raise InputError("it is not a history that schedd wrote")
        if read_only and version in _UPGRADES:
            raise InputError(f"it has format version {version}; start `schedd serve` to upgrade it")
        if read_only:
            return
        # A commit survives the death of the process, though the last few may not survive
        # a loss of power. In return it does not wait for the disk.
        self._connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        if version in _UPGRADES:
            self._upgrade()

    def _upgrade(self) -> None:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            # Read again under the lock, since another process may have done it meanwhile.
            for statement in _UPGRADES.get(self._pragma("user_version"), "").split(";"):
                self._connection.execute(statement)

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
def opened(path: Path, *, read_only: bool) -> Iterator[Database]:
    """For commands: `path` is the file or its folder, and any failure is an InputError."""
    path = path / FILE_NAME if path.is_dir() else path
    with located(path):
        if read_only and not path.exists():
            raise InputError("no such file; no daemon has kept its history here")
        try:
            with closing(Database(path, read_only=read_only)) as database:
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise InputError(str(error)) from None


def _read_only(path: Path) -> sqlite3.Connection:
    # With no log beside it no daemon has it open, and SQLite need not create files to read it.
    path = path.resolve()
    in_use = path.with_name(f"{path.name}-wal").exists()
    return sqlite3.connect(f"{path.as_uri()}?{'mode=ro' if in_use else 'immutable=1'}", uri=True)
