"""JCT of pipelines whose pods differ in CPU and memory, on a real control plane."""

import shutil
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.common import print_markdown
from benchmarks.kube.harness import Figures, each, fresh_bed, measure_seeds
from benchmarks.kube.workload import letters
from benchmarks.spear.families import NODE, pipelines
from schedd.sim.workload import Dag, Job, Stage
from testbed.kube.bed import Bed
from testbed.kube.stand_ins.client import pod_path
from testbed.kube.stand_ins.workflows import run_workload
from testbed.support import wait_until

NODES, JOBS, LOAD, TIME_SCALE = 4, 24, 2.0, 0.22
DEFAULT, POLICIES = "default scheduler", ("srpt", "decima", "spear")
STUDENT_T = dict(enumerate((12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26), 2))
"""For a 95% interval, by the number of seeds."""


def mixed_shapes(seed: int) -> list[Job]:
    random, jobs = np.random.default_rng([seed, 1]), pipelines(seed, count=JOBS)[0].jobs

    def drawn(stage: Stage) -> Stage:
        duration_s = TIME_SCALE * stage.duration_s
        recorded_s = (duration_s * random.lognormal(0, 0.2, stage.tasks)).round(3).tolist()
        return replace(stage, duration_s=duration_s, recorded_s=recorded_s)

    stages = [stage for job in jobs for stage in job.dag.stages]
    busiest_s = TIME_SCALE * max(
        sum(s.tasks * s.duration_s * s.resources[name] for s in stages) / (NODES * size)
        for name, size in NODE.items()
    )
    pace = busiest_s / LOAD / jobs[-1].arrival_s
    return [
        Job(f"dag-{letters(n)}", pace * job.arrival_s, Dag(tuple(map(drawn, job.dag.stages))))
        for n, job in enumerate(jobs)
    ]


def measure(seed: int) -> Figures:
    """Each policy starts from the history of the default scheduler's run, and from no more."""
    jobs = mixed_shapes(seed)
    with fresh_bed() as (bed, scratch):
        bed.add_nodes(NODES, int(NODE["cpu"]), memory=f"{NODE['memory']:g}Gi")
        team = bed.namespace()
        with bed.daemon(scratch / "history", "--mode", "shadow", user="reader") as daemon:
            figures = {DEFAULT: _run(bed, team, jobs, 0)}
            completions = "schedd_job_completion_time_seconds_count"
            wait_until(lambda: daemon.metric(completions) == JOBS, "the jobs to be recorded")
            daemon.process.terminate()
            daemon.process.wait()
        for number, policy in enumerate(np.roll(POLICIES, seed).tolist(), 1):
            bed.call("DELETE", pod_path(team), {"gracePeriodSeconds": 0})
            shutil.copytree(scratch / "history", scratch / policy)
            with bed.schedd(scratch / policy, "--policy", policy) as daemon:
                figures[policy] = _run(bed, team, jobs, number)
                figures[policy]["fallbacks"] = daemon.metric("schedd_fallbacks_total")
    return figures


def _run(bed: Bed, team: str, jobs: Sequence[Job], number: int) -> dict[str, float]:
    jcts_s = bed.start(run_workload(bed.client, team, jobs, f"-{number}")).result(timeout=900)
    return {"mean": np.mean(jcts_s), "p95": np.percentile(jcts_s, 95)}


def main() -> None:
    results = measure_seeds(__doc__, measure)

    def change(policy: str, baseline: str, figure: str) -> str:
        logs = np.log([result[policy][figure] / result[baseline][figure] for result in results])
        margin = STUDENT_T[min(len(logs), 10)] * logs.std(ddof=1) / np.sqrt(len(logs))
        low, high = np.expm1([logs.mean() - margin, logs.mean() + margin])
        return (
            ""
            if policy == baseline
            else f"{np.expm1(logs.mean()):+.0%} ({low:+.0%} to {high:+.0%})"
        )

    rows = [
        [
            name if name == DEFAULT else f"`{name}`",
            each(results, name, "mean"),
            change(name, DEFAULT, "mean"),
            "" if name == DEFAULT else change(name, "srpt", "mean"),
            change(name, DEFAULT, "p95"),
        ]
        for name in (DEFAULT, *POLICIES)
    ]
    print_markdown(
        ["", "Mean JCT, s", "Against the default", "Against `srpt`", "p95 against the default"],
        rows,
    )


if __name__ == "__main__":
    main()
