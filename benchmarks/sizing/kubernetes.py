"""JCT on a real control plane, of recurring Jobs that request three times the memory they use."""

import os
import time

import numpy as np

from benchmarks.common import print_markdown
from benchmarks.kube.harness import Figures, each, fresh_bed, mean, measure_seeds
from testbed.kube.bed import Bed
from testbed.kube.memory import (
    INTERVAL_S,
    ended_pods,
    holding_job,
    measured_pods,
    request_of,
    run_job,
    sized_namespace,
)

NODES, NODE_MIB = 3, 576
KINDS = {"load": (32, 3.0, 3), "join": (64, 4.0, 4), "score": (48, 6.0, 3), "train": (96, 5.0, 3)}
"""The MiB that a pod uses, its seconds, and the job's pods."""
JOBS = 20
LOADS = (0.6, 0.9)
"""Requested memory times its seconds, over the cluster's."""


def measure(seed: int) -> Figures:
    figures = {}
    with fresh_bed() as (bed, scratch), measured_pods(bed, scratch) as flags:
        bed.add_nodes(NODES, 16, memory=f"{NODE_MIB}Mi")
        with bed.schedd(scratch / "state", *flags):
            teams = {"as requested": bed.gating_namespace(), "sized": sized_namespace(bed)}
            for arm, team in teams.items():
                _run(bed, team, [(0.0, kind) for kind in KINDS], first=0)
                time.sleep(4 * INTERVAL_S)
                for number, load in enumerate(LOADS, 1):
                    figures[f"{load} {arm}"] = _run(bed, team, _arrivals(seed, load), 100 * number)
            figures["doubled"] = {"back": sum(_is_back(bed, teams["sized"], k) for k in KINDS)}
    return figures


def _arrivals(seed: int, load: float) -> list[tuple[float, str]]:
    """A Poisson process, given how many jobs it has."""
    random = np.random.default_rng(seed)
    kinds = random.permutation([*KINDS] * (JOBS // len(KINDS))).tolist()
    span_s = sum(3 * np.prod(KINDS[kind]) for kind in kinds) / (NODES * NODE_MIB * load)
    return list(zip(np.sort(random.uniform(0, span_s, JOBS)), kinds, strict=True))


def _run(bed: Bed, team: str, arrivals: list[tuple[float, str]], first: int) -> dict[str, float]:
    began_s, jobs = time.monotonic(), []
    for number, (arrival_s, kind) in enumerate(arrivals, first):
        time.sleep(max(0.0, began_s + arrival_s - time.monotonic()))
        used_mib, seconds, pods = KINDS[kind]
        job = holding_job(f"{kind}-{number}", used_mib, 3 * used_mib, seconds, pods)
        jobs.append((time.monotonic(), job))
        bed.call("POST", f"/apis/batch/v1/namespaces/{team}/jobs", job)
    ended = [(submitted_s, ended_pods(bed, team, job)) for submitted_s, job in jobs]
    jcts_s = [max(pod.ended_s for pod in pods) - submitted_s for submitted_s, pods in ended]
    mib = [int(request_of(pod).removesuffix("Mi")) for _, pods in ended for pod in pods]
    figures = {"mean": np.mean(jcts_s), "p95": np.percentile(jcts_s, 95), "mib": np.mean(mib)}
    return figures | {"machine's load": os.getloadavg()[0]}


def _is_back(bed: Bed, team: str, kind: str) -> bool:
    """Whether a lowered pod that uses twice as much is followed by one with its own request."""
    used_mib = KINDS[kind][0]
    job = holding_job(f"{kind}-999", 2 * used_mib, 3 * used_mib, 3.0, pods=2, parallelism=1)
    first, second = map(request_of, run_job(bed, team, job))
    return first != second == f"{3 * used_mib}Mi"


def main() -> None:
    results, rows = measure_seeds(__doc__, measure), []
    for load in LOADS:
        for arm in ("as requested", "sized"):
            row = f"{load} {arm}"
            change = mean(results, row, "mean") / mean(results, f"{load} as requested", "mean") - 1
            jcts = each(results, row, "mean"), f"{change:+.0%}", f"{mean(results, row, 'p95'):.1f}"
            rows.append([load, arm, f"{mean(results, row, 'mib'):.0f}", *jcts])
    print_markdown(["Load", "", "Mean request, MiB", "Mean JCT, s", "Change", "p95, s"], rows)
    back = sum(result["doubled"]["back"] for result in results)
    print(f"\n{back} of {len(KINDS) * len(results)} were back at their request by the next pod.")


if __name__ == "__main__":
    main()
