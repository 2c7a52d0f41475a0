"""What other memory requests would have saved: in memory, in JCT and in nodes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from schedd.policies.sizing.registry import SIZERS
from schedd.policies.sizing.replay import Sized, failed_share, replay, waste_gb_h
from schedd.policies.sizing.rules import Sizer
from schedd.sim.cluster import Cluster, NodeGroup
from schedd.sim.engine import Knowledge
from schedd.sim.errors import InputError
from schedd.sim.limits import MIB
from schedd.sim.memory_use import MemoryUse
from schedd.sim.traces.sizing import peak_use
from schedd.sim.workload import Dag, Job, Stage, Workload
from schedd.whatif.clusters import node_groups
from schedd.whatif.fewest import smallest
from schedd.whatif.runs import run
from schedd.whatif.scenario import Scenario
from schedd.whatif.setup import Contender, Question
from schedd.whatif.verdict import NEGLIGIBLE

MOST_SIMULATED = 10_000
"""JCT and nodes go by this many of the latest tasks, as each policy takes a dozen runs."""

_OLDEST_FIRST = Contender("oldest-task", Knowledge.EXACT, guarded=False)


class Comparison:
    def __init__(self, tasks: Sequence[MemoryUse], nodes: str | None = None) -> None:
        """`nodes` is the value of --nodes."""
        if not tasks:
            raise InputError("no task in it has both a request and a peak")
        self._tasks = tasks
        self._as_requested = replay(tasks, Sizer())[-MOST_SIMULATED:]
        self._nodes = _nodes_held([each.task for each in self._as_requested])
        if nodes:
            (self._nodes,) = node_groups([nodes], Cluster((replace(self._nodes, count=2),)))
        self._sizers: dict[str, Sizer] = {}

    @property
    def assumptions(self) -> list[str]:
        cpus, memory = (self._nodes.resources.get(name, 0) for name in ("cpu", "memory"))
        mib = math.ceil(memory / MIB)  # Or the largest task would not fit, given this as a flag.
        return [
            f"JCT and nodes are simulated: each of {len(self._as_requested):,} tasks is a job, "
            "with the request that it would have had when it really started.",
            f"The cluster is --nodes {self._nodes.count}:cpu={cpus:g},memory={mib}Mi.",
        ]

    def result(self, policy: str) -> dict[str, Any]:
        """`nodes` is the fewest that keep the mean JCT of the tasks as requested, if any do."""
        self._sizers[policy] = SIZERS[policy]()
        sized = replay(self._tasks, self._sizers[policy])
        workload = _workload(sized[-MOST_SIMULATED:])
        summary_on = cache(lambda count: self._simulate(workload, count))
        enough_s = (1 + NEGLIGIBLE) * self._today_s
        return {
            "policy": policy,
            "waste_gb_h": waste_gb_h(sized),
            "failed_share": failed_share(sized),
            "mean_jct_s": summary_on(self._nodes.count)["mean_jct_s"],
            "p95_jct_s": summary_on(self._nodes.count)["p95_jct_s"],
            "nodes": smallest(lambda n: summary_on(n)["mean_jct_s"] <= enough_s, self._nodes.count),
        }

    def advice(self, policy: str) -> list[dict[str, Any]]:
        """For each stage's next task, once `result` has run. The largest saving is first."""
        stages: dict[str, list[MemoryUse]] = {}
        for task in sorted(self._tasks, key=lambda task: task.start_s):
            stages.setdefault(task.stage, []).append(task)
        rows = []
        for stage, tasks in stages.items():
            requested = tasks[-1].requested
            advised = self._sizers[policy].request_for(stage, requested)
            row = {"stage": stage, "tasks": len(tasks), "requested_gb": requested / 1e9}
            row |= {"peak_gb": max(task.peak for task in tasks) / 1e9, "advised_gb": advised / 1e9}
            rows.append(((advised - requested) * sum(task.run_s for task in tasks), row))
        return [row for _, row in sorted(rows, key=lambda pair: pair[0])]

    @cached_property
    def _today_s(self) -> float:
        return self._simulate(_workload(self._as_requested), self._nodes.count)["mean_jct_s"]

    def _simulate(self, workload: Workload, count: int) -> dict[str, float]:
        scenario = Scenario(workload, Cluster((replace(self._nodes, count=count),)))
        return run(_OLDEST_FIRST, scenario, Question()).summary


def _nodes_held(tasks: Sequence[MemoryUse]) -> NodeGroup:
    """Just large enough for any task, and just enough of them for all that ran at once."""
    size, count = {}, 1
    for name, field in (("cpu", "cpus"), ("memory", "requested")):
        size[name] = max(getattr(task, field) for task in tasks)
        uses = ((task.start_s, task.start_s + task.run_s, getattr(task, field)) for task in tasks)
        count = max(count, math.ceil(peak_use(uses) / (size[name] or 1)))
    return NodeGroup(count, size)


def _workload(sized: Sequence[Sized]) -> Workload:
    first_s = min(each.task.submit_s for each in sized)
    jobs = [Job(each.task.stage, each.task.submit_s - first_s, _tries(each)) for each in sized]
    return Workload("", jobs)


def _tries(sized: Sized) -> Dag:
    """One after another. None is larger than the request, for which a node is sure to have room."""
    task, stages = sized.task, list[Stage]()
    for number, memory in enumerate(sized.tries):
        needs = {"cpu": task.cpus, "memory": min(memory, task.requested)}
        parents = tuple(stage.id for stage in stages[-1:])
        stages.append(Stage(str(number), task.run_s, parents=parents, resources=needs))
    return Dag(tuple(stages))
