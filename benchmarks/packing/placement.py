"""The placement rules on clusters of CPU, memory and GPU nodes: JCT, and stranded resources.

Training saw none of these clusters or kinds of job, no more than 20 nodes, and loads from 65% to
105% only. `srpt` orders the work, with the guard on.
"""

import numpy as np

from benchmarks.common import SEEDS, change, mean_and_tail, print_markdown
from schedd.policies.placement.placers import PLACEMENTS, load_placer
from schedd.policies.registry import load_policy
from schedd.policies.simulation import run
from schedd.sim.cluster import Cluster, NodeGroup
from schedd.sim.engine import Knowledge, World, new_world, pack
from schedd.sim.generators.pods import PodKind, generate, sized

LOADS = 0.6, 0.9, 1.2
STRANDED_AT_LOAD = 0.9
JOBS_A_NODE = 40

GENERAL, COMPUTE, ROOMY = sized(40, 160), sized(72, 144), sized(24, 384)
FOUR_GPUS, EIGHT_GPUS = sized(40, 240, 4), sized(112, 896, 8)

ORDINARY = [
    PodKind(sized(2, 8), tasks=10, duration_s=60, weight=10),
    PodKind(sized(8, 12), tasks=5, duration_s=90, weight=5),
    PodKind(sized(3, 56), tasks=4, duration_s=120, weight=3),
    PodKind(sized(30, 120), tasks=1, duration_s=200, weight=1.5),
]
ON_GPUS = [
    PodKind(sized(6, 40, 1), tasks=2, duration_s=120, weight=3),
    PodKind(sized(24, 48, 1), tasks=1, duration_s=120, weight=1),
    PodKind(sized(28, 200, 4), tasks=1, duration_s=240, weight=0.6),
    PodKind(sized(80, 640, 8), tasks=1, duration_s=300, weight=0.1),
]
MOSTLY_ON_GPUS = ORDINARY + [kind._replace(weight=8 * kind.weight) for kind in ON_GPUS]

MIXED = [(8, GENERAL), (3, COMPUTE), (3, ROOMY), (4, FOUR_GPUS), (2, EIGHT_GPUS)]
CLUSTERS = {
    "12 alike": ([(12, GENERAL)], ORDINARY),
    "16 of three shapes": ([(8, GENERAL), (4, COMPUTE), (4, ROOMY)], ORDINARY),
    "20, 6 with GPUs": (MIXED, ORDINARY + ON_GPUS),
    "14, 12 with GPUs": ([(2, GENERAL), (6, FOUR_GPUS), (6, EIGHT_GPUS)], MOSTLY_ON_GPUS),
    "100, 30 with GPUs": ([(5 * count, node) for count, node in MIXED], ORDINARY + ON_GPUS),
}


def stranded(world: World) -> np.ndarray:
    """[resource]: the share that is free while a task that needs it waits, as jobs arrive."""
    packed, launches = world.packed, world.launches
    arrivals = packed.arrivals[launches["job"]]
    demands = packed.demands[packed.dags["first_stage"][arrivals["dag"]]]
    times_s = np.concatenate([arrivals["arrival_s"], launches["launch_s"], launches["end_s"]])
    order, nothing = times_s.argsort(), np.zeros_like(demands)
    waiting = np.concatenate([demands, -demands, nothing])[order].cumsum(axis=0)[:-1]
    used = np.concatenate([nothing, demands, -demands])[order].cumsum(axis=0)[:-1]
    spans_s = np.diff(times_s[order].clip(max=arrivals["arrival_s"].max()))
    free = (packed.capacity - used) / packed.capacity.clip(min=1)
    return np.average(free * (waiting > 0), axis=0, weights=spans_s)


def main() -> None:
    srpt = load_policy("srpt")
    jct_rows, stranded_rows = [], []
    for label, (groups, kinds) in CLUSTERS.items():
        cluster = Cluster(tuple(NodeGroup(*group) for group in groups))
        jobs = JOBS_A_NODE * sum(count for count, _ in groups)
        for load in LOADS:
            runs, shares = {name: [] for name in PLACEMENTS}, {name: [] for name in PLACEMENTS}
            for seed in SEEDS:
                workload = generate(cluster, kinds, load, jobs, np.random.default_rng(seed))
                packed = pack(workload, cluster)
                for name in PLACEMENTS:
                    world = new_world(packed, Knowledge.EXACT, seed, True, load_placer(name))
                    runs[name].append(run(world, srpt))
                    shares[name].append(stranded(world))
            first, *others = runs.values()
            cells = [f"{mean_and_tail(each)} ({change(each, first)})" for each in others]
            jct_rows.append([label, f"{load:.0%}", mean_and_tail(first), *cells])
            if load == STRANDED_AT_LOAD:
                stranded_rows.append([label, *(_cell(cluster, each) for each in shares.values())])
    print_markdown(["Nodes", "Load", *PLACEMENTS], jct_rows)
    print()
    print_markdown(["Nodes", *PLACEMENTS], stranded_rows)


def _cell(cluster: Cluster, shares: list[np.ndarray]) -> str:
    means = dict(zip(cluster.capacity, 100 * np.mean(shares, axis=0), strict=True))
    present = [name for name in ("cpu", "memory", "gpu") if cluster.capacity[name]]
    return " / ".join(f"{means[name]:.1f}" for name in present)


if __name__ == "__main__":
    main()
