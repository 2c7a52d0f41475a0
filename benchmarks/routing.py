"""The routers on TPC-H, in front of three simulated clusters whose speeds they are not told."""

import math

import numpy as np

from benchmarks.common import MOVE_DELAY_S, SEEDS, Tpch, print_markdown
from benchmarks.spark.jct import against, p95
from schedd.policies.defaults import DEFAULT_AGEING, DEFAULT_POLICY
from schedd.policies.registry import load_policy
from schedd.policies.routing.routers import ROUTERS, new_router
from schedd.policies.routing.simulation import Scheduling, Speed, simulate_routing
from schedd.policies.safety.guard import Guard
from schedd.sim.cluster import Cluster
from schedd.sim.compiled import Floats
from schedd.sim.engine import Knowledge
from schedd.sim.workload import Workload

SLOTS = 17
"""Three of them are about the 50 that the sequences were made for."""
SPEEDS = {
    "Equal": ((1, 1, 1), None),
    "1.5, 1, 0.5": ((1.5, 1, 0.5), None),
    "1.2, 1, 0.8": ((1.2, 1, 0.8), None),
    "1.5, 1, 1; the first falls to 0.3": ((1.5, 1, 1), 0.3),
    "0.3, 1, 1; the first rises to 1.5": ((0.3, 1, 1), 1.5),
}
"""The first cluster may change when the middle job arrives. Only later jobs are then counted."""


def jct_s(workload: Workload, speeds: str, router: str, seed: int) -> Floats:
    (first, *others), later = SPEEDS[speeds]
    middle = len(workload.jobs) // 2 if later else 0
    changing = Speed(first, workload.jobs[middle].arrival_s if later else math.inf, later or first)
    cluster = Cluster.of_slots(SLOTS, MOVE_DELAY_S)
    clusters = [(cluster, speed) for speed in (changing, *map(Speed, others))]
    guard = Guard(ageing=DEFAULT_AGEING)
    how = Scheduling(load_policy(DEFAULT_POLICY), guard, Knowledge.EXACT, seed)
    return simulate_routing(workload, clusters, new_router(router), how).jct_s[middle:]


def row(workloads: list[Workload], speeds: str) -> list[str]:
    runs_s = {
        router: np.array([jct_s(each, speeds, router, seed) for seed, each in enumerate(workloads)])
        for router in ROUTERS
    }
    figures = (f"{each.mean():,.1f} / {p95(each):,.0f}" for each in runs_s.values())
    return [speeds, *figures, against(runs_s["q-routing"], runs_s["least-work"], np.mean)]


def main() -> None:
    tpch = Tpch.from_command_line(__doc__)
    workloads = [tpch.workload("stream", seed) for seed in SEEDS]
    headings = ["Speeds", *ROUTERS, "q-routing against least-work"]
    print_markdown(headings, (row(workloads, speeds) for speeds in SPEEDS))


if __name__ == "__main__":
    main()
