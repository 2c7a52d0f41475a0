"""Runs a policy against the clock."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from policies.builtin import Builtin
from policies.pipeline import Failure, Fault, attempt
from sim.plan import Plan, Policy
from sim.snapshot import Snapshot

QUICK_STAGES = 2000
"""Over this many stages a built-in or `quick` policy takes about a millisecond, and it always
returns. So it is not handed to a thread, which would take about as long."""


class PolicyRunner:
    """One cluster's. A policy cannot be interrupted, so one that overruns is left to finish,
    and is not asked again until it has."""

    def __init__(self, budget_s: float) -> None:
        self._budget_s = budget_s
        self._late = Failure(Fault.TIMEOUT, f"it took more than {budget_s:g} s")
        self._overrun: object | None = None

    async def propose(self, policy: Policy, snapshot: Snapshot) -> Plan | Failure:
        if self._overrun:
            return self._late
        is_quick = isinstance(policy, Builtin) or getattr(policy, "quick", False)
        if not is_quick or len(snapshot.stages) > QUICK_STAGES:
            return await self._propose_on_a_thread(policy, snapshot)
        started_s = time.thread_time()
        proposal = attempt(policy, snapshot)
        return proposal if time.thread_time() - started_s <= self._budget_s else self._late

    async def _propose_on_a_thread(self, policy: Policy, snapshot: Snapshot) -> Plan | Failure:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Plan | Failure] = loop.create_future()

        def give_up() -> None:
            if not answer.done():
                self._overrun = answer
                answer.set_result(self._late)

        def finish(proposal: Plan | Failure) -> None:
            if not answer.done():
                answer.set_result(proposal)
            elif self._overrun is answer:
                self._overrun = None

        def work() -> None:
            proposal = attempt(policy, snapshot)
            with contextlib.suppress(RuntimeError):  # The daemon has stopped meanwhile.
                loop.call_soon_threadsafe(finish, proposal)

        _run_on_a_thread(work)
        alarm = loop.call_later(self._budget_s, give_up)
        try:
            return await answer
        finally:
            alarm.cancel()


_idle_threads: list[SimpleQueue[Callable[[], None]]] = []


def _run_on_a_thread(work: Callable[[], None]) -> None:
    """Not an executor's thread: those are joined at exit, and this work may never end."""

    def serve() -> None:
        while True:
            inbox.get()()
            _idle_threads.append(inbox)

    if _idle_threads:
        inbox = _idle_threads.pop()
    else:
        inbox = SimpleQueue()
        threading.Thread(target=serve, name="policy", daemon=True).start()
    inbox.put(work)
