"""Keeps the estimator's memory and the database in step. If the disk fails, scheduling goes on."""

import logging
import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from policies.memory import learn, new_memory
from schedd.core.state import ClusterState, EndedJob
from schedd.history.database import Database
from schedd.history.records import as_finished, record_of
from schedd.history.rows import Origin, Record
from schedd.history.sampling import SetupSampler
from schedd.metrics import source_label
from schedd.v1 import scheduler_pb2 as pb

log = logging.getLogger(__name__)

JOBS_LOADED = 5000
"""At most this many are read at start-up, to keep it quick."""
MOST_UNSTORED = 1000
"""Jobs that could not be written are tried again with the next. Past this many, the oldest go."""


class History:
    def __init__(self, path: Path | None, on_error: Callable[[], None] = lambda: None) -> None:
        """With no path, nothing is stored."""
        self.memory = new_memory()
        self._on_error = on_error
        self._database: Database | None = None
        self._unstored: deque[Record] = deque(maxlen=MOST_UNSTORED)
        if path is None:
            return
        try:
            self._database = Database(path)
            learn(self.memory, as_finished(list(self._database.latest_runs(JOBS_LOADED))))
            self._database.never_wait()
        except (sqlite3.Error, ValueError) as error:
            log.error("%s: %s. It is left as it is, and no history will be stored.", path, error)
            self.close()
            on_error()

    def close(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._store_unstored(self._database)
            self._database.close()
            self._database = None

    def note_setup(self, cluster: str, state: ClusterState, sampler: SetupSampler) -> None:
        """A failure is not reported: it is tried again, and storing a job will report it."""
        if self._database and (setup := sampler.due(state)):
            with suppress(sqlite3.Error):
                sampler.stored(
                    state.now_s, self._database.add_setup(_origin(cluster, state), setup)
                )

    def add(self, cluster: str, state: ClusterState, ended: EndedJob, policy: str) -> bool:
        """Store a job, and learn from it if it succeeded. False if it was already known."""
        try:
            if self._database:
                record = record_of(_origin(cluster, state), ended, policy)
                if not self._store(self._database, record):
                    return False
        except (sqlite3.Error, ValueError) as error:
            log.error("job %r is not yet stored in the history: %s", ended.job.id, error)
            self._on_error()
        if ended.outcome == pb.OUTCOME_SUCCEEDED:
            learn(self.memory, state.view([ended.job]).snapshot)
        return True

    def _store(self, database: Database, record: Record) -> bool:
        try:
            self._store_unstored(database)
            return bool(database.add([record]))
        except sqlite3.Error:
            self._unstored.append(record)
            raise

    def _store_unstored(self, database: Database) -> None:
        if self._unstored:
            database.add([self._unstored[0]])  # If it is still locked, find out cheaply.
            database.add(self._unstored)
            self._unstored.clear()


def _origin(cluster: str, state: ClusterState) -> Origin:
    return Origin(state.group, cluster, source_label(state))
