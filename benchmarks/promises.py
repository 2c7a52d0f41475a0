"""Deadlines against `edf`, warnings and ranges, and the bound on the tail, in simulation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.common import SEEDS, SLOTS, Tpch, change, cluster_of, mean_of, print_markdown
from benchmarks.spark.profiles import read_profiles
from benchmarks.spear.families import pipelines
from schedd.policies.defaults import DEFAULT_AGEING
from schedd.policies.estimation.memory import learn, new_memory
from schedd.policies.forecast.ranges import FinishRanges, ForecastErrors
from schedd.policies.pipeline import assess, run_stepwise
from schedd.policies.registry import load_policy
from schedd.policies.safety.guard import Guard, enforce
from schedd.policies.simulation import memory_of, simulate
from schedd.sim.cluster import Cluster
from schedd.sim.engine import Knowledge, PackedWorkload, new_world, pack
from schedd.sim.plan import Plan
from schedd.sim.results import Results
from schedd.sim.snapshot import Snapshot
from schedd.sim.workload import Dag, Job, Workload

DEFAULT, FOR_THE_MEAN = Guard(ageing=DEFAULT_AGEING), Guard()
KNOWLEDGE = {"exact": Knowledge.EXACT, "learned": Knowledge.HISTORY}
WITH_DEADLINES, TIMES_ALONE = 0.4, (1.7, 4.0)
QUERIES, LOAD = 2000, 0.92


def with_deadlines(workload: Workload, cluster: Cluster, seed: int) -> PackedWorkload:
    """A job's time alone is its JCT under srpt on the empty cluster."""
    random, srpt = np.random.default_rng([seed, 1]), load_policy("srpt")

    @cache
    def alone_s(dag: Dag) -> float:
        packed = pack(Workload("alone", [Job("job", 0.0, dag)]), cluster)
        return float(simulate(packed, srpt, memory=new_memory(8)).jct_s[0])

    jobs = [
        replace(job, deadline_s=alone_s(job.dag) * random.uniform(*TIMES_ALONE))
        if random.random() < WITH_DEADLINES
        else job
        for job in workload.jobs
    ]
    return pack(replace(workload, jobs=jobs), cluster)


def runs_of(
    cases: Sequence[PackedWorkload], policy: str, knowledge: Knowledge, guard: Guard | None = None
) -> list[Results]:
    """With learned durations, each job has been seen once before, with other draws."""
    return [
        simulate(
            packed,
            load_policy(policy),
            knowledge=knowledge,
            guard=guard,
            seed=seed,
            memory=memory_of(packed, seed) if knowledge == Knowledge.HISTORY else new_memory(64),
        )
        for seed, packed in enumerate(cases)
    ]


def deadline_rows(families: dict[str, list[PackedWorkload]]) -> Iterator[list[str]]:
    for name, cases in families.items():
        for told, knowledge in KNOWLEDGE.items():
            edf, ours = (
                runs_of(cases, "edf", knowledge),
                runs_of(cases, "decima", knowledge, DEFAULT),
            )
            met = (f"{mean_of(runs, 'deadlines_met'):.1%}" for runs in (edf, ours))
            tail = mean_of(ours, "p95_jct_s") / mean_of(edf, "p95_jct_s") - 1
            yield [name, told, *met, change(ours, edf), f"{tail:+.0%}"]


def outlooks(packed: PackedWorkload, knowledge: Knowledge, seed: int) -> dict[str, list[bool]]:
    """Whether each range held, and whether each job was flagged with a quarter of its time left."""
    world, policy = new_world(packed, knowledge, seed), load_policy("decima")
    memory, ranges = memory_of(packed, seed), FinishRanges(ForecastErrors())
    seen, flagged = [], np.zeros(len(packed.arrivals), bool)

    def decide(ended: Snapshot, active: Snapshot) -> Plan:
        learn(memory, ended)
        for serial in ended.jobs["serial"].tolist():
            ranges.succeeded(serial, ended.now_s)
        assess(active, memory)
        plan, jobs = enforce(active, policy.plan(active), DEFAULT), active.jobs
        outlook = ranges.observe(active, plan)
        in_time = jobs["due_s"] - active.now_s >= jobs["deadline_s"] / 4
        flagged[jobs["serial"]] |= outlook.at_risk & in_time
        seen.append((jobs["serial"], jobs["submitted_s"] == active.now_s, *outlook[:2]))
        return plan

    run_stepwise(world, decide)
    results = Results.of(world, 0.0)
    serials, is_new, low_s, high_s = map(np.concatenate, zip(*seen, strict=True))
    held = (low_s <= results.end_s[serials]) & (results.end_s[serials] <= high_s)
    missed, promised = results.jct_s > results.allowed_s, np.isfinite(results.allowed_s)
    return {
        "Range holds, on arrival": held[is_new].tolist(),
        "at every later plan": held[~is_new].tolist(),
        "Misses flagged in time": flagged[missed].tolist(),
        "Met, but flagged": flagged[promised & ~missed].tolist(),
    }


def print_outlooks(families: dict[str, list[PackedWorkload]]) -> None:
    rows = []
    for name, cases in families.items():
        for told, knowledge in KNOWLEDGE.items():
            found = [outlooks(packed, knowledge, seed) for seed, packed in enumerate(cases[:5])]
            pooled = {key: [each for run in found for each in run[key]] for key in found[0]}
            rows.append([name, told, *(f"{np.mean(v):.0%} of {len(v):,}" for v in pooled.values())])
    print_markdown(["Workload", "Durations", *pooled], rows)


def query_stream(slots: int, seed: int) -> PackedWorkload:
    random, dags = np.random.default_rng(seed), list(read_profiles().items())
    gap_s = np.mean([dag.task_seconds for _, dag in dags]) / slots / LOAD
    picks = zip(
        random.exponential(gap_s, QUERIES).cumsum(),
        random.integers(len(dags), size=QUERIES),
        strict=True,
    )
    jobs = [Job(dags[k][0], at_s, dags[k][1], fingerprint=dags[k][0]) for at_s, k in picks]
    return pack(Workload("queries", jobs), Cluster.of_slots(slots))


def tail_rows(tpch: Tpch) -> Iterator[list[str]]:
    families = {
        f"SQL, {slots} slots": ([query_stream(slots, seed) for seed in SEEDS], Knowledge.HISTORY)
        for slots in (2, 4, 8)
    } | {
        f"TPC-H `{name}`": (
            [pack(tpch.workload(name, s), cluster_of(name)) for s in SEEDS],
            Knowledge.EXACT,
        )
        for name in SLOTS
    }
    families["Pipelines"] = [pack(*pipelines(seed, 0.3, 3)) for seed in SEEDS], Knowledge.EXACT
    for name, (cases, knowledge) in families.items():
        fair = runs_of(cases, "fair", knowledge)
        aged, plain = (runs_of(cases, "decima", knowledge, g) for g in (DEFAULT, FOR_THE_MEAN))
        figures = ("mean_jct_s", "p95_jct_s", "p99_jct_s")
        against_fair = (
            " / ".join(f"{mean_of(runs, f) / mean_of(fair, f) - 1:+.0%}" for f in figures)
            for runs in (aged, plain)
        )
        yield [name, *against_fair, change(aged, plain)]


def main() -> None:
    tpch = Tpch.from_command_line(__doc__)
    families = {"Pipelines": [with_deadlines(*pipelines(seed, 0.3, 3), seed) for seed in SEEDS]} | {
        f"TPC-H `{name}`": [
            with_deadlines(tpch.workload(name, s), cluster_of(name), s) for s in SEEDS
        ]
        for name in ("stream", "heavy")
    }
    headings = ["Workload", "Durations", "Met by `edf`", "Met by default", "Mean JCT", "p95"]
    print_markdown(headings, deadline_rows(families))
    print()
    print_outlooks(families)
    print()
    headings = ["Mean / p95 / p99 against `fair`", "Default", "`--ageing 0`", "Cost to the mean"]
    print_markdown(headings, tail_rows(tpch))


if __name__ == "__main__":
    main()
