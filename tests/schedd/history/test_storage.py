"""A disk that is full, or a history that is damaged, never stops scheduling or destroys a file."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from schedd.cli import history as cli
from schedd.daemon import Daemon, DaemonConfig
from schedd.history import FILE_NAME, database, store
from schedd.sim.errors import InputError
from schedd.v1 import scheduler_pb2 as pb
from testbed.builders import ended, progressed, submitted, whole_state
from testbed.support import ROOT, full_disk

PAGE = 4096
LOG_NAME = f"{FILE_NAME}-wal"


class Served:
    """A daemon on a state folder, and a cluster whose jobs end one by one."""

    def __init__(self, folder):
        self.daemon = Daemon(DaemonConfig(state_dir=folder, policy_budget_s=600))
        self._sequence = 0

    def close(self):
        self.daemon.close()

    def end(self, *jobs):
        self._sequence += 1
        events = [submitted("waiting")]
        for job in map(str, jobs):
            events += submitted(job), progressed(job, finished=1, finished_work_s=7), ended(job, 7)
        response = asyncio.run(
            self.daemon.scheduler.sync(whole_state(*events, sequence=self._sequence))
        )
        assert [limits.job for limits in response.plan.jobs] == ["waiting"]

    def recover(self):
        asyncio.run(self.daemon.recover_storage())

    def metric(self, name, **labels):
        return self.daemon.metrics.registry.get_sample_value(f"schedd_{name}", labels)

    def is_failing(self, store="history"):
        return self.metric("storage_failing", store=store)


@pytest.fixture(autouse=True)
def kernels_loaded():
    with closing(Served(None)) as served:
        served.end("job")


@pytest.fixture
def killed(tmp_path):
    """The folder of a daemon that was killed, with 100 jobs in its file and one in its log."""
    with closing(Served(tmp_path / "running")) as served:
        served.end(*range(100))
    with closing(Served(tmp_path / "running")) as served:
        served.end(100)
        return shutil.copytree(tmp_path / "running", tmp_path / "killed")


def stored(folder):
    with database.reading(folder) as history:
        return [int(record.job.name) for record in history.records()]


def contents(folder):
    paths = folder / FILE_NAME, folder / LOG_NAME
    return [path.read_bytes() if path.exists() else None for path in paths]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def test_jobs_that_end_while_the_disk_is_full_are_stored_when_room_returns(tmp_path, caplog):
    with closing(Served(tmp_path)) as served:
        served.end(0)
        with full_disk():
            served.end(*range(1, 200))
            served.recover()
            served.end(1, 200)
        assert served.is_failing()
        served.recover()

        assert not served.is_failing()
        assert stored(tmp_path) == list(range(201))
        assert served.metric("jobs_ended_total", source="other", outcome="succeeded") == 201
    assert caplog.text.count("cannot be stored for now") == 1


@pytest.mark.parametrize("earlier", ["none", "stopped", "killed"])
def test_a_daemon_starts_on_a_full_disk(killed, earlier):
    folder = killed.with_name({"none": "new", "stopped": "running", "killed": "killed"}[earlier])
    with full_disk():
        served = Served(folder)
        served.end(101)
        served.recover()
    assert served.is_failing()

    with closing(served):
        served.recover()
        assert not served.is_failing()
    assert stored(folder) == list(range(101 if earlier == "none" else 0, 102))


def test_jobs_that_wait_are_stored_at_a_stop_and_the_oldest_are_lost_first(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_BACKLOG_BYTES", 5000)
    with closing(Served(tmp_path)) as served, full_disk():
        served.end(*range(50))
        lost = int(served.metric("history_lost_jobs_total"))

    assert 0 < lost < 50
    assert stored(tmp_path) == list(range(lost, 50))


def test_a_switch_holds_on_a_full_disk_and_is_stored_when_room_returns(tmp_path):
    def switch(mode):
        asyncio.run(served.daemon.settings.update(pb.UpdateSettingsRequest(mode=mode)))

    def stored_mode():
        return json.loads((tmp_path / "settings.json").read_text())["clusters"][""]["mode"]

    with closing(Served(tmp_path)) as served:
        switch(pb.MODE_SHADOW)
        with full_disk(), pytest.raises(OSError, match="too large"):
            switch(pb.MODE_OFF)
        assert (served.daemon.settings.of("any").mode, stored_mode()) == ("off", "shadow")
        assert served.is_failing("settings")

        served.recover()

        assert (stored_mode(), served.is_failing("settings")) == ("off", 0)


def test_a_history_that_cannot_be_opened_is_tried_again(tmp_path):
    (tmp_path / FILE_NAME).symlink_to(tmp_path / "volume" / FILE_NAME)  # Even root cannot.
    with closing(Served(tmp_path)) as served:
        served.end(0)
        assert served.is_failing()
        (tmp_path / "volume").mkdir()
        served.recover()
        served.end(1)

        assert stored(tmp_path / "volume") == [0, 1]


def test_a_state_folder_that_is_removed_is_made_again(tmp_path):
    with closing(Served(tmp_path / "state")) as served:
        served.end(0)
        shutil.rmtree(tmp_path / "state")
        served.recover()
        served.end(1)

        assert stored(tmp_path / "state") == [1]


def from_a_newer_release(path):
    """Killed too, so that only its log says so."""
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
        left = contents(path.parent)
    path.write_bytes(left[0])
    path.with_name(LOG_NAME).write_bytes(left[1])


def with_a_garbled_job(path):
    place = path.read_bytes().index(b'"stages"')
    overwrite(path, place, b"\xff\xfe")


DAMAGE = {
    "newer": from_a_newer_release,
    "header": lambda path: overwrite(path, 0, b"x" * 100),
    "middle": lambda path: overwrite(path, 10 * PAGE, b"x" * PAGE),
    "index": lambda path: overwrite(path, 4 * PAGE, b"x" * PAGE),
    "job": with_a_garbled_job,
    "cut": lambda path: os.truncate(path, 6 * PAGE),
}


@pytest.mark.parametrize(
    ("earlier", "damage"),
    [
        *(("running", damage) for damage in DAMAGE),
        *(("killed", damage) for damage in ("middle", "job", "cut")),
        ("killed", "emptied"),
    ],
)
def test_a_damaged_history_is_left_as_it_is_until_it_is_moved_aside(killed, earlier, damage):
    folder = killed.with_name(earlier)
    DAMAGE.get(damage, lambda path: os.truncate(path, 0))(folder / FILE_NAME)
    before = contents(folder)

    with closing(Served(folder)) as served:
        served.end(101)
        served.recover()
        assert served.is_failing()
    assert contents(folder) == before

    with closing(Served(folder)) as served:
        served.end(102)
        for path in folder.glob(f"{FILE_NAME}*"):
            path.rename(folder / f"damaged-{path.name}")
        served.recover()
        assert not served.is_failing()
    assert stored(folder) == [102]


def test_damage_that_is_met_while_running_ends_all_writing(killed):
    with closing(Served(killed)) as served:
        served.end(101)
        with closing(sqlite3.connect(killed / FILE_NAME)) as other:  # So that no page is cached.
            other.executescript("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA user_version = 2")
            index = "SELECT rootpage FROM sqlite_master WHERE name = 'sqlite_autoindex_jobs_1'"
            (page,) = other.execute(index).fetchone()
        overwrite(killed / FILE_NAME, (page - 1) * PAGE, b"x" * PAGE)
        before = contents(killed)

        served.end(10, 11)
        served.recover()
        assert served.is_failing()

    assert contents(killed) == before


def test_an_import_refuses_a_damaged_history(killed):
    DAMAGE["middle"](killed / FILE_NAME)
    before = contents(killed)

    with pytest.raises(InputError, match=r"history\.sqlite: .*(damaged|malformed)"):
        cli.import_([killed.with_name("running")], "etl", state_dir=killed)

    assert contents(killed) == before


def test_an_export_from_a_mistyped_folder_makes_nothing(tmp_path):
    with pytest.raises(InputError, match="no daemon has kept its history here"):
        cli.export(tmp_path / "jobs.json", state_dir=tmp_path / "mistyped")

    assert not list(tmp_path.iterdir())


COMPILES = """
import numpy as np
from schedd.sim.compiler.cache import KernelCache
from schedd.sim.engine.world import bound_shares
from schedd.sim.snapshot import BOUNDS
bounds = np.zeros((1, 1), BOUNDS)
bound_shares(bounds, np.ones((1, 1, 2, 1)), np.full((1, 1), 4.0), bounds)
print(bounds["minimum"].item(), KernelCache.failing)
"""


@pytest.mark.slow
def test_a_kernel_cache_that_is_full_or_cut_short_costs_only_a_compile(tmp_path):
    def compiled():
        environment = os.environ | {"SCHEDD_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-B", "-c", COMPILES]
        return subprocess.check_output(command, env=environment, cwd=ROOT, text=True).split()

    with full_disk():
        value, failing = compiled()
    assert failing == "True"
    assert compiled() == [value, "False"]
    for file in tmp_path.glob("*/*.nbi"):
        os.truncate(file, 20)
    assert compiled() == [value, "False"]
