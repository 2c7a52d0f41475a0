"""Runs a cluster's policy against the clock, and has its plan checked and guarded."""

import asyncio
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol, cast

from schedd.policies.backlog.shortlist import Reach, reach_of
from schedd.policies.builtin import Builtin, load_builtin
from schedd.policies.pipeline import Decision, Failure, Fault, PlanChecker, attempt
from schedd.policies.registry import row_of
from schedd.policies.safety.guard import Guard, enforce
from schedd.runtime.threads import off_the_loop
from schedd.scheduling.policy_cache import ClusterPolicy, PolicyCache
from schedd.sim.occupancy import Occupancy
from schedd.sim.plan import Plan, Policy
from schedd.sim.snapshot import Snapshot

QUICK_STAGES = 2000
"""Over this many stages a `quick` policy takes about a millisecond, and it always returns.
So it is not handed to a thread, which would take about as long."""
_FIFO = load_builtin("fifo")
"""Lists the jobs of a cluster that is off, whichever policies are loaded."""


class _Searching(Protocol):
    occupancy: Callable[[Snapshot], Occupancy | None]


class PolicyRunner:
    """One cluster's. A policy cannot be interrupted, so one that overruns is left to finish,
    and is not asked again until it has."""

    def __init__(
        self,
        cache: PolicyCache,
        checker: PlanChecker,
        budget_s: float,
        guard: Guard,
        guarded: bool | None,
    ) -> None:
        self._cache, self._checker, self._budget_s = cache, checker, budget_s
        self._guard, self._guarded = guard, guarded
        self.guards_all = False
        """Under `auto`, promises must hold whichever policy it runs."""
        self._instance = ClusterPolicy()
        self._late = Failure(Fault.TIMEOUT, f"it took more than {budget_s:g} s")
        self._overrun_returned: threading.Event | None = None

    async def decide(
        self, name: str, snapshot: Snapshot, occupancy: Callable[[Snapshot], Occupancy | None]
    ) -> Decision:
        policy, failure = self._policy_named(name)
        if row_of(policy.name).searches:
            cast(_Searching, policy).occupancy = occupancy
        proposal = failure or await self._propose(policy, snapshot)
        guard = self._guard_of(policy)
        finalize = partial(self._checker.finalize, snapshot, policy, proposal, guard)
        return await off_the_loop(finalize) if len(snapshot.stages) > QUICK_STAGES else finalize()

    def reach(self, name: str) -> Reach | None:
        """How deep into a backlog the policy looks. None if it must see every job."""
        policy = self._compiled(name)
        return reach_of(policy, self._guard_of(policy)) if policy else None

    def replan(self, name: str, snapshot: Snapshot) -> Plan:
        """A plan made at once, so by the fallback unless the policy is compiled."""
        policy = self._compiled(name) or self._checker.fallback
        return enforce(snapshot, policy.plan(snapshot), self._guard_of(policy))

    def to_simulate(self, name: str) -> Policy:
        """What a forecast takes for this policy: only a compiled one is fast enough."""
        return self._compiled(name) or self._checker.fallback

    def close(self) -> None:
        """Ends the cluster's instance of its policy. The next decision makes another."""
        self._instance.close()

    def _compiled(self, name: str) -> Builtin | None:
        policy = _FIFO if name == "fifo" else self._cache.policies.get(name)
        return policy if isinstance(policy, Builtin) else None

    def _guard_of(self, policy: Policy) -> Guard:
        usual = self.guards_all or row_of(policy.name).guarded
        guarded = usual if self._guarded is None else self._guarded
        return self._guard._replace(enabled=guarded)

    def _policy_named(self, name: str) -> tuple[Policy, Failure | None]:
        if name not in self._cache.policies:
            self.close()
            return self._checker.fallback, Failure(Fault.ERROR, self._cache.why_missing(name))
        try:
            return self._instance.of(self._cache.policies[name]), None
        except Exception as error:
            return self._checker.fallback, Failure(Fault.ERROR, repr(error))

    async def _propose(self, policy: Policy, snapshot: Snapshot) -> Plan | Failure:
        if self._overrun_returned and not self._overrun_returned.is_set():
            return self._late
        if not row_of(policy.name).quick or len(snapshot.stages) > QUICK_STAGES:
            return await self._propose_on_a_thread(policy, snapshot)
        started_s = time.thread_time()
        proposal = attempt(policy, snapshot)
        return proposal if time.thread_time() - started_s <= self._budget_s else self._late

    async def _propose_on_a_thread(self, policy: Policy, snapshot: Snapshot) -> Plan | Failure:
        returned = threading.Event()

        def work() -> Plan | Failure:
            try:
                return attempt(policy, snapshot)
            finally:
                returned.set()

        try:
            async with asyncio.timeout(self._budget_s):
                return await off_the_loop(work)
        except TimeoutError:
            self._overrun_returned = returned
            return self._late
        except asyncio.CancelledError:  # The client gave up before the budget was spent.
            self._overrun_returned = returned
            raise
