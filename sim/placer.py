"""Picks a task's node, for the engine and for the Kubernetes ledger alike.

A *placer* is a vector: a weight for each of three rules, then, if it was learned, a small network.
The network scores one resource of one node and the scores are summed, so it serves any number of
nodes and any resources. Amounts are fractions of the node's own, so nothing has a unit.

A placer with one more number in place of the network goes *by end*: it scores only the nodes that
running tasks would keep on for most of the new task's time.
"""

import math

import numpy as np

from schedd.sim.compiled import TINY, Floats, Floats32, Indices, inlined, subkernel

FEATURE_VERSION = 1
FULLNESS, SPREAD, ALIGNMENT = range(RULES := 3)
FEATURES, HIDDEN = 8, 8
SHAPES = {"rules": (RULES,), "units": (HIDDEN, FEATURES + 2)}
"""A hidden unit has a weight for each feature, then its bias, then its weight in the score."""
FINALISTS = 32
"""The network scores no more nodes than this: the best fit in each run of the candidates."""

BY_END = RULES + 1
"""Such a placer's length."""
LEAST_LEFT = 0.3
"""Estimates err, so a running task is taken to have at least this fraction of its own left."""

_BUSY, _RARITY, _LARGEST, _RELEVANCE = range(4)


@subkernel
def best_node(
    placer: Floats32, nodes: Floats, free: Floats, demand: Floats, candidates: Indices
) -> int:
    """The first candidate with the best score. An empty placer scores by best fit.

    `nodes` and `free` are [node, resource], over the whole cluster.
    """
    if len(candidates) == 1 or len(placer) <= BY_END:
        return _best_by_rules(placer, nodes, free, demand, candidates)
    survey = np.empty((len(demand), 4))
    for resource in range(len(demand)):
        _survey(nodes, free, demand, resource, survey[resource])

    best, best_score = 0, -math.inf
    run = (len(candidates) - 1) // FINALISTS + 1
    for first in range(0, len(candidates), run):
        node = _best_by_rules(placer[:0], nodes, free, demand, candidates[first : first + run])
        score = _by_rules(placer, nodes[node], free[node], demand)
        score += _by_network(placer, nodes[node], free[node], demand, survey)
        if first == 0 or score > best_score:
            best, best_score = node, score
    return best


@inlined
def _best_by_rules(
    placer: Floats32, nodes: Floats, free: Floats, demand: Floats, candidates: Indices
) -> int:
    best, best_score = candidates[0], -math.inf
    for index in range(len(candidates)):
        node = candidates[index]
        if index == 0 or not _are_alike(nodes, free, node, candidates[index - 1]):
            score = _by_rules(placer, nodes[node], free[node], demand)
            if score > best_score:
                best, best_score = node, score
    return int(best)


@inlined
def _are_alike(nodes: Floats, free: Floats, one: int, other: int) -> bool:
    alike = True
    for resource in range(nodes.shape[1]):
        alike &= nodes[one, resource] == nodes[other, resource]
        alike &= free[one, resource] == free[other, resource]
    return alike


@inlined
def _by_rules(placer: Floats32, size: Floats, free: Floats, demand: Floats) -> float:
    fullness = spread = alignment = asked = 0.0
    for resource in range(len(size)):
        if size[resource] > 0:
            left = (free[resource] - demand[resource]) / size[resource]
            fullness -= left
            alignment += demand[resource] * free[resource] / (size[resource] * size[resource])
            if demand[resource] > 0:
                spread, asked = spread + left, asked + 1
    if len(placer) == 0:
        return fullness
    spread /= max(1.0, asked)
    return float(
        placer[FULLNESS] * fullness + placer[SPREAD] * spread + placer[ALIGNMENT] * alignment
    )


@inlined
def _survey(nodes: Floats, free: Floats, demand: Floats, resource: int, found: Floats) -> None:
    """How one resource stands over the whole cluster."""
    total, used, largest, present, lacking = TINY, 0.0, TINY, TINY, 0.0
    for node in range(len(nodes)):
        size = nodes[node, resource]
        total, largest = total + size, max(largest, size)
        used += size - min(size, max(0.0, free[node, resource]))
        exists = size > 0
        for other in range(0 if exists else len(demand)):
            exists |= nodes[node, other] > 0
        present += exists
        lacking += exists and size <= 0
    found[_BUSY], found[_RARITY], found[_LARGEST] = used / total, lacking / present, largest
    # What every node has and nobody wants, such as local disk, must not sway the choice.
    found[_RELEVANCE] = min(1.0, found[_BUSY] + found[_RARITY] + demand[resource] / largest)


@inlined
def _by_network(
    placer: Floats32, size: Floats, free: Floats, demand: Floats, survey: Floats
) -> float:
    least_free = least_left = 1.0
    for resource in range(len(size)):
        if size[resource] > 0:
            least_free = min(least_free, free[resource] / size[resource])
            least_left = min(least_left, (free[resource] - demand[resource]) / size[resource])

    score = 0.0
    for resource in range(len(size)):
        if size[resource] > 0 and survey[resource, _RELEVANCE] > 0:
            features = (
                max(0.0, (free[resource] - demand[resource]) / size[resource]),
                demand[resource] / size[resource],
                1.0 if demand[resource] > 0 else 0.0,
                max(0.0, least_left),
                max(0.0, least_free),
                survey[resource, _BUSY],
                survey[resource, _RARITY],
                size[resource] / survey[resource, _LARGEST],
            )
            score += survey[resource, _RELEVANCE] * _perceptron(placer, features)
    return score


@inlined
def _perceptron(placer: Floats32, features: tuple[float, ...]) -> float:
    output = 0.0
    for unit in range(HIDDEN):
        first = RULES + unit * (FEATURES + 2)
        level = float(placer[first + FEATURES])
        for feature in range(FEATURES):
            level += placer[first + feature] * (features[feature] - 0.5)
        output += placer[first + FEATURES + 1] * max(0.0, level)
    return output
