"""Turns a trace and a question into what is to be run, and says what that assumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from policies.catalog import load_policy
from policies.guard import Guard
from policies.placement.placers import DEFAULT_PLACEMENT, load_placer
from schedd import history
from schedd.whatif.scenario import Changes, Scenario
from schedd.whatif.wording import counted, describe_cluster
from sim.engine import Knowledge, Script
from sim.errors import InputError
from sim.workload import Workload

# The policies that fit each kind of trace. The first is the baseline if the trace names none.
FOR_ONE_WORKFLOW = ("oldest-task", "critical-path", "srpt")
FOR_RIGID_JOBS = ("easy", "srpt")
FOR_SLOTS = ("fair", "fifo", "weighted-fair", "sjf-cp", "srpt", "decima")
FOR_NODES = ("oldest-task", "fifo", "fair", "critical-path", "tetris", "srpt")

_TOLD = {
    Knowledge.EXACT: "Policies are told each stage's mean duration.",
    Knowledge.NOISY: "Policies are told each stage's mean duration, with a random error.",
    Knowledge.DECLARED: (
        "Policies know only the estimates that jobs came with. "
        "With --knowledge history they would also learn from the jobs that had finished."
    ),
    Knowledge.HISTORY: "Policies learn durations only from the work that had finished by then.",
}


@dataclass(frozen=True)
class Question:
    """What the user asked. Whatever is left empty is taken from the trace."""

    changes: Changes = field(default_factory=Changes)
    as_recorded: bool = False
    """The changes to the cluster correct the trace: they describe what it really ran on."""
    policies: Sequence[str] = ()
    baseline: str | None = None
    knowledge: Knowledge | None = None
    earlier: Workload | None = None
    """The estimator sees this run first."""
    guarded: bool | None = None
    guard: Guard = field(default_factory=Guard)
    placement: str | None = None
    seed: int = 0
    fewest: bool = False
    """Find each policy's smallest cluster that keeps today's mean JCT."""
    for_report: bool = False

    def __post_init__(self) -> None:
        # A wrong name should not wait for a long trace to be read.
        load_placer(self.placement)
        for name in filter(None, [*self.policies, self.baseline]):
            load_policy(name)


class Contender(NamedTuple):
    policy: str
    knowledge: Knowledge
    guarded: bool

    def labels(self) -> dict[str, str]:
        guard = "on" if self.guarded else "off"
        return {"policy": self.policy, "knowledge": self.knowledge.name.lower(), "guard": guard}


@dataclass(frozen=True)
class Setup:
    name: str
    question: Question
    today: Scenario
    """The trace as it ran."""
    asked: Scenario
    """The same object, unless the user changed the cluster or the load."""
    contenders: Sequence[Contender]
    baseline: Contender | None
    """What the platform does today. None if the user named other policies and wants no verdict."""

    @property
    def is_changed(self) -> bool:
        return self.asked is not self.today

    @property
    def has_foresight(self) -> bool:
        """Whether policies are told durations that were only known afterwards."""
        return not self.asked.workload.exact and self.contenders[0].knowledge <= Knowledge.NOISY

    @property
    def baseline_name(self) -> str:
        """Its policy, marked if that also runs with other knowledge or another guard."""
        assert self.baseline
        policy = self.baseline.policy
        recurs = any(each.policy == policy and each != self.baseline for each in self.contenders)
        return f"today's {policy}" if recurs else policy

    @property
    def assumptions(self) -> list[str]:
        return [*self.asked.workload.assumptions, *self._of_cluster(), *self._of_scheduling()]

    def _of_cluster(self) -> Iterator[str]:
        asked = self.asked
        if self.question.changes != Changes(load=asked.load):
            instead = " instead" if asked.workload.cluster else ""
            yield f"The flags{instead} make the cluster {describe_cluster(asked.cluster)}."
        elif not any(said.startswith("The cluster") for said in asked.workload.assumptions):
            yield f"The cluster is the trace's own: {describe_cluster(asked.cluster)}."
        if len(asked.script.nodes) > 1:
            yield f"Every policy picks nodes by {self.question.placement or DEFAULT_PLACEMENT}."
        if asked.load != 1:
            yield f"Jobs arrive {asked.load:g} times as fast as in the trace."
        if asked.cluster.move_delay_s and not asked.script.slotted:
            yield "It is not a pool of slots, so every task pays the move delay."
        if cut_off := int((~asked.counted).sum()):
            yield (
                f"The trace has no end for {counted(cut_off, 'job')}. "
                "What ran of such a job takes room, but it is left out of JCTs and waits."
            )

    def _of_scheduling(self) -> Iterator[str]:
        if self.baseline and not self.question.baseline:
            known = self.today.workload.recorded_policy
            why = "stands for the trace's scheduler" if known else "is usual for such jobs"
            yield f"The baseline is {self.baseline.policy}, which {why}; --baseline names another."
        yield _TOLD[self.contenders[0].knowledge]
        if earlier := self.question.earlier:
            yield f"The estimator has first seen {earlier.name} run."


def set_up(name: str, workload: Workload, question: Question) -> Setup:
    described = question.changes.of_cluster(workload)
    if question.as_recorded or workload.cluster in (None, described.cluster):
        today = described
    else:
        today = Changes().of_cluster(workload)
    asked = question.changes.of_load(described)

    fitting = _policies_for(asked.script)
    baseline = question.baseline or workload.recorded_policy or fitting[0]
    policies = dict.fromkeys(question.policies or (baseline, *fitting))
    chosen = question.knowledge
    if chosen is None and question.earlier:
        chosen = Knowledge.HISTORY
    told = knowledge_for(asked, chosen)
    contenders = [_contender(policy, told, question.guarded) for policy in policies]

    # Flags that change how schedd would run must not change what it is compared with.
    usual = knowledge_for(asked, None)
    as_today = _contender(baseline, usual if usual == Knowledge.DECLARED else told, None)
    setup = Setup(name, question, today, asked, contenders, as_today)
    wanted = question.baseline or question.for_report or question.fewest or not question.policies
    return setup if wanted or as_today in contenders else replace(setup, baseline=None)


def knowledge_for(scenario: Scenario, chosen: Knowledge | None) -> Knowledge:
    """By default, what a scheduler could have known."""
    declares = scenario.script.stages["estimate_s"].any()
    if chosen == Knowledge.DECLARED and not declares:
        raise InputError("it declares no estimates, so --knowledge cannot be declared")
    if chosen is not None:
        return chosen
    # The daemon takes estimates as hints, so its history is replayed in the same way.
    if declares and scenario.workload.format != history.FORMAT:
        return Knowledge.DECLARED
    return Knowledge.EXACT if scenario.workload.exact else Knowledge.HISTORY


def _contender(policy: str, knowledge: Knowledge, guarded: bool | None) -> Contender:
    return Contender(policy, knowledge, load_policy(policy).guarded if guarded is None else guarded)


def _policies_for(script: Script) -> Sequence[str]:
    starts_whole = script.stages["tasks"] == np.maximum(1, script.stages["gang"])
    if len(script.stages) == len(script.dags) and starts_whole.all():
        return FOR_RIGID_JOBS
    if len(script.arrivals) == 1:
        return FOR_ONE_WORKFLOW
    return FOR_SLOTS if script.slotted else FOR_NODES
