"""`srpt`, `decima` and `spear` in the simulator, on tasks of mixed sizes.

Each table compares with the rule that `srpt` is without its packing: sizes play no part, and no
node is reserved.
"""

import argparse
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks.common import print_markdown
from benchmarks.spear.families import FAMILIES
from schedd.policies.builtin import load_builtin, tuned_rule
from schedd.policies.decima.weights import PACKING, with_packing
from schedd.policies.defaults import DEFAULT_SEARCH_CPU
from schedd.policies.rules.srpt import NO_PACKING
from schedd.policies.simulation import memory_of, simulate
from schedd.policies.spear.live.task import SearchTask
from schedd.policies.spear.policy import Spear, load_spear, search_at_once
from schedd.policies.training.decima.initial_weights import packing_textbook
from schedd.policies.training.decima.rollouts import as_policy
from schedd.policies.training.evaluation import Change
from schedd.sim.compiled import Floats, Floats32
from schedd.sim.engine import Knowledge, PackedWorkload, pack
from schedd.sim.plan import Policy

PLAIN = "`srpt` without packing"
SEEDS = 30


@cache
def workload(family: str, seed: int) -> PackedWorkload:
    return pack(*FAMILIES[family](seed))


def costs_of(policy: Policy, seeds: int, learned: bool = False) -> Floats:
    """[family, seed, mean or p95], as logarithms of JCT."""

    def run(family: str, seed: int) -> Floats:
        packed = workload(family, seed)
        told = (
            {"knowledge": Knowledge.HISTORY, "memory": memory_of(packed, seed)} if learned else {}
        )
        jct_s = simulate(packed, policy, seed=seed, **told).jct_s
        return np.log([jct_s.mean(), np.percentile(jct_s, 95)])

    return np.array([[run(family, seed) for seed in range(seeds)] for family in FAMILIES])


def cells(costs: Floats, baseline: Floats) -> list[str]:
    """For each family and then for all, the change in the mean and in p95."""
    changes = [*(costs - baseline), (costs - baseline).mean(axis=0)]
    return [f"{Change.of(each[:, 0])} / {Change.of(each[:, 1]).mean:+.0%}" for each in changes]


class Timed:
    """Searches at once, and notes each search's CPU time and rollouts."""

    def __init__(self) -> None:
        self.times_s, self.rollouts = list[float](), list[int]()

    def __call__(self, task: SearchTask) -> None:
        started_s = time.thread_time()
        search_at_once(task)
        self.times_s.append(time.thread_time() - started_s)
        self.rollouts.append(task.search.rollouts if task.search else 0)

    def cells(self) -> list[str]:
        mean_ms, p99_ms = 1e3 * np.mean(self.times_s), 1e3 * np.percentile(self.times_s, 99)
        return [f"{np.mean(self.rollouts):.0f}", f"{mean_ms:.1f} / {p99_ms:.1f}"]


def shipped_spear() -> Spear:
    return load_spear("spear", DEFAULT_SEARCH_CPU)


def policies(seeds: int, learned: bool = False) -> None:
    timed, measure = Timed(), partial(costs_of, seeds=seeds, learned=learned)
    plain, srpt = measure(tuned_rule("srpt", NO_PACKING)), measure(load_builtin("srpt"))
    ours = {"`decima`": measure(load_builtin("decima"))}
    ours["`spear`"] = measure(replace(shipped_spear(), start=timed))
    rows = [
        [f"{name} against {PLAIN}", *cells(c, plain)]
        for name, c in ({"`srpt`": srpt} | ours).items()
    ]
    rows += [[f"{name} against `srpt`", *cells(costs, srpt)] for name, costs in ours.items()]
    print_markdown(["Mean JCT / p95", *FAMILIES, "All"], rows)
    print("\nA search: {} rollouts, and {} ms of CPU as mean / p99.".format(*timed.cells()))


def guide(seeds: int) -> None:
    spear, srpt = shipped_spear(), costs_of(load_builtin("srpt"), seeds)
    untrained = packing_textbook(0)
    plans_only = spear.decima.parameters[-PACKING.size :].copy()
    for name, tensor in PACKING.split(plans_only).items():
        if name.startswith(("edit_head", "value_head")):
            tensor[:] = 0

    def row(name: str, packing: Floats32 | None, rollouts: int) -> list[str]:
        timed, config = Timed(), spear.config._replace(rollouts=rollouts)
        decima = spear.decima if packing is None else _with(packing)
        found = costs_of(replace(spear, decima=decima, config=config, start=timed), seeds)
        return [name, *timed.cells(), cells(found, srpt)[-1]]

    most = spear.config.rollouts
    rows = [
        ("No network: `srpt`'s plan, and edits at random", untrained, most),
        ("The network's plan, and edits at random", plans_only, most),
        ("The whole guide", None, most // 3),
    ]
    headings = ["Search", "Rollouts", "CPU, mean / p99 ms", "Mean JCT / p95 against `srpt`"]
    print_markdown(headings, (row(*each) for each in rows))


def _with(packing: Floats32) -> Policy:
    return as_policy(with_packing(load_builtin("decima").parameters, packing))


def main() -> None:
    tables: Mapping[str, Callable[[int], None]] = {
        "exact": policies,
        "learned": partial(policies, learned=True),
        "guide": guide,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--seeds", type=int, default=SEEDS)
    arguments = parser.parse_args()
    tables[arguments.table](arguments.seeds)


if __name__ == "__main__":
    main()
