"""Searches one problem within a budget: a tree on each thread, and the best of them wins."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

from policies.schedules.bounds import lower_bound_s
from policies.schedules.budget import Budget
from policies.schedules.problem import Problem
from policies.spear.guide import Guide, keys_of
from policies.spear.tree import Settings, Tree, grow, new_tree
from sim.compiled import TINY, Indices

SLICE_S = 0.01
"""How long a kernel runs between looks at the clock."""
TUNED = Settings()


def search(problem: Problem, budget: Budget, guide: Guide, settings: Settings = TUNED) -> Indices:
    """The best order found."""
    keys, bound_s = keys_of(problem, guide), lower_bound_s(problem) * (1 + TINY)
    seeds = [(budget.seed * budget.threads + thread) % 2**63 for thread in range(budget.threads)]
    trees = [new_tree(problem, keys, settings, each) for each in seeds]
    iterations = max(1, budget.iterations // budget.threads)

    def tend(tree: Tree) -> None:
        count = 1
        while count > 0 and best_cost(tree) > bound_s:
            each_s = timed_growth(tree, count, bound_s)
            count = int(min(min(SLICE_S + each_s, budget.left_s) / each_s, 8 * count))
            count = min(count, iterations - iterations_of(tree))
            # Which thread meets the bound first is chance, and a count of iterations must repeat.
            if budget.seconds < math.inf and min(map(best_cost, trees)) <= bound_s:
                return

    with ThreadPoolExecutor(budget.threads, "search") as pool:
        try:
            list(pool.map(tend, trees))
        except KeyboardInterrupt:
            budget.cancelled.set()
            raise
    return min(trees, key=best_cost).best_order


def timed_growth(tree: Tree, iterations: int, bound: float) -> float:
    """Returns the seconds that each iteration took."""
    started_s = time.perf_counter()
    grow(tree, iterations, bound)
    return (time.perf_counter() - started_s + TINY) / iterations


def best_cost(tree: Tree) -> float:
    return float(tree.state["best_cost"][0])


def iterations_of(tree: Tree) -> int:
    return int(tree.state["iterations"][0])
