"""The daemon's one searching thread, which takes its clusters in turn and keeps to a CPU cap."""

import logging
import threading
import time
from collections.abc import Iterator

from schedd.policies.spear.live.task import SearchTask

log = logging.getLogger(__name__)

BURST_S = 0.1
"""This much CPU may be spent at once, since tasks wait for the answer."""


class Searcher:
    def __init__(self, cpu: float) -> None:
        """`cpu` is the fraction of one core that it may use."""
        self._cpu, self._paid_off_at_s = cpu, 0.0
        self._lock = threading.Lock()
        self._work: dict[SearchTask, Iterator[None]] = {}
        """What is left of each, next first."""
        self._running = False

    def start(self, task: SearchTask) -> None:
        with self._lock:
            self._work[task] = task.work()
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="search", daemon=True).start()

    def drop(self, task: SearchTask) -> None:
        with self._lock:
            self._work.pop(task, None)

    def _run(self) -> None:
        while turn := self._next():
            (task, work), started_s = turn, time.thread_time()
            try:
                next(work)
            except StopIteration:
                self.drop(task)
            except Exception:
                log.exception("a search failed; its cluster follows decima's plan")
                self.drop(task)
            now_s, spent_s = time.monotonic(), time.thread_time() - started_s
            self._paid_off_at_s = max(self._paid_off_at_s, now_s - spent_s) + spent_s / self._cpu
            time.sleep(max(0.0, self._paid_off_at_s - now_s - BURST_S / self._cpu))

    def _next(self) -> tuple[SearchTask, Iterator[None]] | None:
        with self._lock:
            self._running = bool(self._work)
            if task := next(iter(self._work), None):
                self._work[task] = work = self._work.pop(task)
                return task, work
            return None
