"""JCT on a real control plane, of recurring Jobs that request three times the memory they use.

Two namespaces get the same jobs at the same time, each on nodes of its own. One is sized.
"""

import os
import sys
import time

import numpy as np

from benchmarks.common import print_markdown
from benchmarks.kube.harness import Figures, each, fresh_bed, mean
from schedd.kube.objects.requests import Json
from testbed.kube.bed import Bed
from testbed.kube.memory import ended_pods, holding_job, measured_pods, request_of, sized_namespace
from testbed.kube.objects import NODE_POOL, in_pools

NODES, NODE_MIB = 3, 144
KINDS = {"load": (12, 8.0), "join": (16, 10.0), "score": (12, 12.0), "train": (24, 10.0)}
"""The MiB that a pod uses, and its seconds."""
JOBS, PODS = 12, 3
LOAD = 0.9
"""Requested memory times its seconds, over the nodes'."""
SEEDS = (1, 2, 3)
INTERVAL_S = 1.0


def _submit(bed: Bed, team: str, kind: str, run: int, growth: int = 1, **sizes: int) -> Json:
    used_mib, seconds = KINDS[kind]
    job = holding_job(f"{kind}-{run}", growth * used_mib, 3 * used_mib, seconds, **sizes)
    job["spec"]["template"]["spec"] |= in_pools(team)
    bed.call("POST", f"/apis/batch/v1/namespaces/{team}/jobs", job)
    return job


def _arrivals(seed: int) -> list[tuple[float, str]]:
    """A Poisson process, given how many jobs it has."""
    random = np.random.default_rng(seed)
    kinds = random.permutation([*KINDS] * (JOBS // len(KINDS))).tolist()
    span_s = sum(3 * PODS * np.prod(KINDS[kind]) for kind in kinds) / (NODES * NODE_MIB * LOAD)
    return list(zip(np.sort(random.uniform(0, span_s, JOBS)), kinds, strict=True))


def _run(bed: Bed, teams: dict[str, str], arrivals: list[tuple[float, str]], first: int) -> Figures:
    began_s, jobs, figures = time.monotonic(), {arm: [] for arm in teams}, {}
    for run, (arrival_s, kind) in enumerate(arrivals, first):
        time.sleep(max(0.0, began_s + arrival_s - time.monotonic()))
        for arm, team in teams.items():
            jobs[arm].append((time.monotonic(), _submit(bed, team, kind, run, pods=PODS)))
    for arm, team in teams.items():
        ended = [(at_s, ended_pods(bed, team, job)) for at_s, job in jobs[arm]]
        jcts_s = [max(pod.ended_s for pod in pods) - at_s for at_s, pods in ended]
        mib = [int(request_of(pod).removesuffix("Mi")) for _, pods in ended for pod in pods]
        figures[arm] = {"mean": np.mean(jcts_s), "max": max(jcts_s), "mib": np.mean(mib)}
    print(figures, f"at a load average of {os.getloadavg()[0]:.0f}", file=sys.stderr)
    return figures


def main() -> None:
    with (
        fresh_bed() as (bed, scratch),
        measured_pods(bed, scratch, INTERVAL_S) as flags,
        bed.schedd(scratch / "state", *flags),
    ):
        teams = {"as requested": bed.gating_namespace(), "sized": sized_namespace(bed)}
        for team in teams.values():
            bed.add_nodes(NODES, 16, memory=f"{NODE_MIB}Mi", labels={NODE_POOL: team})
        _run(bed, teams, [(0.0, kind) for kind in KINDS], first=0)
        time.sleep(3 * INTERVAL_S)
        results = [_run(bed, teams, _arrivals(seed), 100 * seed) for seed in SEEDS]
        team = teams["sized"]
        doubled = [_submit(bed, team, kind, 999, 2, pods=2, parallelism=1) for kind in KINDS]
        requests = [" then ".join(map(request_of, ended_pods(bed, team, job))) for job in doubled]

    def row(arm: str) -> list[str]:
        change = mean(results, arm, "mean") / mean(results, "as requested", "mean") - 1
        jcts = each(results, arm, "mean"), f"{change:+.0%}", each(results, arm, "max")
        return [arm, f"{mean(results, arm, 'mib'):.0f}", *jcts]

    headings = ["", "Mean request, MiB", "Mean JCT, s", "Change", "Longest, s"]
    print_markdown(headings, map(row, teams))
    print("\nThe requests of two pods in turn, once use has doubled:", ", ".join(requests))


if __name__ == "__main__":
    main()
