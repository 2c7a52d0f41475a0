"""Node-hours at no longer waits, on recurring pods of mixed durations and a boot of 3 minutes.

On the tuning seeds, `best-fit` with `reactive` gets the setting that costs least at a price of
delay. `when-empty` gets the same minimum size, and the lowest price at which its mean and p95 waits
are no longer. Both are then judged on other seeds.

Run it as `python -m benchmarks.capacity.by_end`.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.capacity.frontier import JUDGED_SEEDS, STUDENT_T, TUNING_SEEDS, Setting
from benchmarks.common import print_markdown
from schedd.policies.capacity.config import CapacityConfig
from schedd.policies.capacity.registry import load_capacity_policy
from schedd.policies.capacity.simulation import ElasticTrace, run
from schedd.policies.placement.placers import load_placer
from schedd.sim.cluster import Cluster, NodeGroup
from schedd.sim.compiled import Floats
from schedd.sim.engine import Knowledge
from schedd.sim.generators.bursty import arrivals
from schedd.sim.workload import Dag, Job, Stage, Workload

CONFIG = CapacityConfig(boot_s=180, interval_s=90)
NODE = {"cpu": 16.0, "memory": 64.0}
KINDS, BUSY_NODES, SPAN_S = 40, 15, 2 * 86_400.0
NOISE = 0.3
"""The sigma of a run's duration about its kind's."""
PRICES = (1, 100)
"""Of delay, as multiples of the default."""
REACTIVE = [
    Setting("reactive"),
    *(
        Setting(f"reactive:{target},{cool_down_s}", min_nodes=nodes)
        for target, cool_down_s, nodes in product((0.8, 0.9, 1, 1.3, 3), (0, 180), (0, 6))
    ),
]
WHEN_EMPTY = [
    Setting("when-empty", price) for price in (1, 25, 40, 60, 90, 130, 200, 300, 500, 1000)
]


class Pair(NamedTuple):
    name: str
    placement: str
    knowledge: Knowledge = Knowledge.HISTORY


BASELINE = Pair("`best-fit`, `reactive`", "best-fit")
OURS = Pair("`by-end`, `when-empty`", "by-end")
HINDSIGHT = Pair("The same, told each job's duration", "by-end", Knowledge.EXACT)


def mixed_pods(seed: int, burst_index: float) -> Workload:
    """Recurring jobs whose pods last from a minute to four hours, the short ones more often."""
    random = np.random.default_rng(seed)
    cpus = random.choice([1.0, 2.0, 4.0], KINDS)
    memories = cpus * random.choice([1.5, 3.0, 6.0], KINDS)
    durations_s, widths = 60 * 240 ** random.random(KINDS), random.uniform(1, 6, KINDS)
    odds = durations_s**-0.5 / (durations_s**-0.5).sum()
    shares = np.maximum(cpus / NODE["cpu"], memories / NODE["memory"])
    count = round(BUSY_NODES * SPAN_S / (odds @ (durations_s * widths * shares)))

    def job(arrival_s: float, kind: int) -> Job:
        stage = Stage(
            "main",
            durations_s[kind] * random.lognormal(-(NOISE**2) / 2, NOISE),
            math.ceil(widths[kind] * random.lognormal(0, 0.4) - 0.5) or 1,
            resources={"cpu": cpus[kind], "memory": memories[kind]},
            spread=0.2,
        )
        return Job(f"job-{kind}", arrival_s, Dag((stage,)), fingerprint=f"kind-{kind}")

    times_s = arrivals(count, SPAN_S, burst_index, random).tolist()
    jobs = list(map(job, times_s, random.choice(KINDS, count, p=odds)))
    return Workload("pods", jobs, Cluster((NodeGroup(2, NODE),)), exact=False)


@cache
def trace_of(seed: int, burst_index: float) -> ElasticTrace:
    return ElasticTrace.of(mixed_pods(seed, burst_index), CONFIG, seed)


@cache
def figures(trace: ElasticTrace, placement: str, knowledge: Knowledge, setting: Setting) -> Floats:
    """Node-hours, the part that tasks use, the mean and p95 wait, and the sum of waits."""
    price = setting.price * CONFIG.delay_price
    config = replace(CONFIG, delay_price=price, min_nodes=setting.min_nodes)
    trace = replace(trace, config=config, placer=load_placer(placement), knowledge=knowledge)
    each = run(trace, load_capacity_policy(setting.policy, config))
    waits_s = each.mean_wait_s, each.p95_wait_s, each.waits_s.sum()
    return np.array([each.node_hours, each.busy_node_hours, *waits_s])


def rows(burst_index: float, price: float) -> Iterator[tuple[object, ...]]:
    def over(seeds: range, pair: Pair, setting: Setting) -> Floats:
        traces = (trace_of(seed, burst_index) for seed in seeds)
        return np.array([figures(each, pair.placement, pair.knowledge, setting) for each in traces])

    def tuned(pair: Pair, setting: Setting) -> Floats:
        return over(TUNING_SEEDS, pair, setting).mean(axis=0)

    priced = replace(CONFIG, delay_price=price * CONFIG.delay_price)
    cheapest = min(REACTIVE, key=lambda each: priced.cost(*tuned(BASELINE, each)[[0, 4]]))
    most_s, baseline = tuned(BASELINE, cheapest)[2:4], over(JUDGED_SEEDS, BASELINE, cheapest)
    for pair in (BASELINE, OURS, HINDSIGHT):
        floored = (each._replace(min_nodes=cheapest.min_nodes) for each in WHEN_EMPTY)
        no_slower = (each for each in floored if (tuned(pair, each)[2:4] <= most_s).all())
        setting = cheapest if pair is BASELINE else next(no_slower, None)
        if setting is None:
            yield burst_index, f"{price}x", pair.name, "none waits so little", "", "", ""
            continue
        judged = over(JUDGED_SEEDS, pair, setting)
        changes = judged[:, 0] / baseline[:, 0] - 1
        margin = STUDENT_T * changes.std(ddof=1) / math.sqrt(len(changes))
        yield (
            burst_index,
            f"{price}x",
            pair.name,
            ", ".join(map(str, setting)),
            f"{np.mean(judged[:, 0] / judged[:, 1]):.2f}x",
            f"{changes.mean():+.1%} ±{100 * margin:.1f}",
            "{:.1f} / {:.0f}".format(*judged[:, 2:4].mean(axis=0)),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("burst_indexes", nargs="*", type=float, default=[0.7, 0.5])
    cases = product(parser.parse_args().burst_indexes, PRICES)
    headings = "Burst index", "Delay price", "Pair", "Setting", "Over the floor", "Change", "Wait s"
    print_markdown(headings, (row for case in cases for row in rows(*case)))


if __name__ == "__main__":
    main()
