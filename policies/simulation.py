"""Runs a policy in the simulator."""

import time
from dataclasses import replace
from functools import partial

from schedd.policies.builtin import Builtin, load_builtin
from schedd.policies.compiled_run import compile_run, run_compiled
from schedd.policies.estimation.memory import learn, new_memory
from schedd.policies.pipeline import Fault, PlanChecker, assess, attempt, run_stepwise
from schedd.policies.safety.guard import Guard
from schedd.policies.spear.policy import Spear
from schedd.policies.switchback.auto import Auto
from schedd.sim.compiled import Table
from schedd.sim.engine import Knowledge, PackedWorkload, World, new_world
from schedd.sim.errors import InputError
from schedd.sim.occupancy import occupancy_of
from schedd.sim.plan import Plan, Policy
from schedd.sim.results import Results
from schedd.sim.snapshot import Snapshot


def simulate(
    packed: PackedWorkload,
    policy: Policy,
    *,
    knowledge: Knowledge = Knowledge.EXACT,
    guard: Guard | None = None,
    seed: int = 0,
    memory: Table | None = None,
) -> Results:
    """`memory` is the estimator's, which goes on learning. The guard defaults to the policy's."""
    return run(new_world(packed, knowledge, seed), policy, guard, memory)


def memory_of(packed: PackedWorkload, seed: int) -> Table:
    """What the estimator knows once it has seen these jobs run, with other luck than `seed`'s."""
    memory = new_memory()
    simulate(packed, load_builtin("srpt"), knowledge=Knowledge.HISTORY, seed=~seed, memory=memory)
    return memory


def run(
    world: World, policy: Policy, guard: Guard | None = None, memory: Table | None = None
) -> Results:
    guard = guard or Guard(enabled=policy.guarded)
    if memory is None:
        memory = new_memory()
    if isinstance(policy, Auto):
        started_s = time.thread_time()
        policy.run(world, memory, guard)
        return Results.of(world, time.thread_time() - started_s)
    if not isinstance(policy, Builtin):
        return _run_checked(world, policy, guard, memory)

    compile_run(world)
    started_s = time.thread_time()
    run_compiled(world, policy, guard, memory)
    return Results.of(world, time.thread_time() - started_s)


def _run_checked(world: World, policy: Policy, guard: Guard, memory: Table) -> Results:
    planner = PlanChecker()
    if isinstance(policy, Spear):
        policy = replace(policy, occupancy=partial(occupancy_of, world))

    def decide(ended: Snapshot, active: Snapshot) -> Plan:
        learn(memory, ended)
        assess(active, memory)
        decision = planner.finalize(active, policy, attempt(policy, active), guard)
        # The daemon would let srpt answer. Here that would put srpt's figures under another name.
        if (failure := decision.failure) and failure.fault in (Fault.ERROR, Fault.INVALID):
            raise InputError(
                f"policy {policy.name!r} failed at {active.now_s:g} s: {failure.detail}"
            )
        return decision.plan

    started_s = time.thread_time()
    run_stepwise(world, decide)
    return Results.of(world, time.thread_time() - started_s)
