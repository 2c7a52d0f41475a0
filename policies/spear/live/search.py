"""Monte Carlo tree search over edits of a plan, on common draws of the tasks' durations.

A node is a whole plan. A child is raced against its parent, two draws at a time, and joins the tree
only if it is still ahead after them all. So the best node so far is always a usable answer.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from schedd.policies.decima.architecture import RESERVES
from schedd.policies.spear.live.edits import Edits, edited, in_order, possible_edits
from schedd.policies.spear.live.guide import Guide
from schedd.policies.spear.live.remainder import UNSEEN, remainder_of
from schedd.policies.spear.live.rollout import STEP, new_bench, roll_out
from schedd.sim.compiled import TINY, Floats, Indices, Table, entry_point
from schedd.sim.occupancy import Occupancy
from schedd.sim.plan import UNLIMITED, Plan
from schedd.sim.snapshot import Snapshot

TASKS_A_ROLLOUT = 200
"""A larger one counts as several, so that the budget bounds the time."""


class SearchConfig(NamedTuple):
    rollouts: int = 64
    draws: int = 8
    caution: float = 0.4
    """A child must be ahead by this many standard errors."""
    exploration: float = 0.003
    """As a fraction of the first plan's cost."""
    horizon_jobs: int = 3
    """A rollout stops when the guide expects this many jobs to have ended."""
    least_score: float = -2.0
    """An edit that the guide scores lower is not tried."""
    noise: float = 0.01
    """Added to the scores."""


@dataclass(eq=False)
class Node:
    steps: Table
    costs: Floats
    """[draw]"""
    edits: Edits
    gain: float = 0.0
    """Over the root, as a fraction of its cost."""
    best_gain: float = 0.0
    """Of the nodes from here down."""
    tries: int = 0
    visits: int = 0
    """Tries from here down."""
    children: list["Node"] = field(default_factory=list)
    untried: list[int] = field(default_factory=list)
    """Edits, as rank * EDIT_KINDS + kind. The most promising is last."""

    @property
    def is_spent(self) -> bool:
        return not self.untried and all(child.is_spent for child in self.children)


class Tried(NamedTuple):
    """An edit of the root."""

    edit: int
    steps: Table
    first_gain: float
    """On the first two draws, which every edit gets."""
    won: float
    """Its gain on all the draws if it joined the tree, or else zero."""


class Search:
    def __init__(
        self,
        snapshot: Snapshot,
        occupancy: Occupancy,
        promises: Plan,
        foremost: Indices,
        guide: Guide,
        config: SearchConfig,
        seed: int,
    ) -> None:
        """`promises` is a guarded plan, and `foremost` the jobs to search."""
        self.snapshot, self.found = snapshot, guide.read(snapshot)
        self.left = left = remainder_of(snapshot, occupancy, promises, foremost, config.draws, seed)
        self.tried, self.rollouts, self._launched = list[Tried](), 0, 0
        self._guide, self._config, self._random = guide, config, np.random.default_rng(seed)
        rows = left.jobs["row"]
        self._groups, self.floors_s = _groups(promises)[rows], _floors_s(snapshot, rows)

        stretches = np.exp(guide.log_stretches(self.found, rows), dtype=float)
        expected_s = np.sort((stretches * self.floors_s)[left.jobs["is_whole"]]).tolist()
        has_more = len(expected_s) > config.horizon_jobs
        self._horizon_s = expected_s[config.horizon_jobs - 1] if has_more else math.inf
        self._bench = new_bench(left, promises, stretches)

        steps, costs = self._first_steps(), np.full(config.draws, math.nan)
        self._roll_out = entry_point(roll_out, self._bench, steps, math.inf, 0, costs)
        self._roll(steps, costs, 0)
        self.ends_s, self._scale = self._bench.ends_s.copy(), float(costs[:2].mean()) + TINY
        self.root = self.best = self._new_node(steps, costs, 0.0)

    def step(self) -> bool:
        """Try one more edit. False if there is none, or the budget is spent."""
        spent = max(self.rollouts, self._launched / TASKS_A_ROLLOUT)
        if spent >= self._config.rollouts or self.root.is_spent:
            return False
        path = [self.root]
        while child := self._select(path[-1]):
            path.append(child)
        node = path[-1]
        edit = node.untried.pop()
        steps = edited(node.steps, self.left.stages, self._groups, node.edits, edit)
        gains = self._race(node, steps)
        if node is self.root:
            self.tried.append(Tried(edit, steps, *gains))
        node.tries += 1
        for each in reversed(path):
            each.visits += 1
            each.best_gain = max([each.gain, *(child.best_gain for child in each.children)])
        return True

    def offer(self, last: "Search") -> None:
        """Race the best plan of the search before, with any new job where the root has it."""
        steps, kept = self.root.steps.copy(), last.best.steps
        ours, theirs = self.left.stages["id"][steps["stage"]], last.left.stages["id"][kept["stage"]]
        _, places, earlier = np.intersect1d(ours, theirs, return_indices=True)
        keys = np.arange(len(steps), dtype=float)
        keys[places[earlier.argsort()]] = np.sort(places)
        steps["reserves"][places] = kept["reserves"][earlier]
        self._race(self.root, in_order(steps, self.left.stages, self._groups, keys))

    def _select(self, node: Node) -> Node | None:
        """By upper confidence bound: a child, or None to try another edit of the node itself."""
        if not (children := [child for child in node.children if not child.is_spent]):
            return None
        width = self._config.exploration * math.sqrt(math.log(node.visits + 1))

        def bound(gain: float, visits: int) -> float:
            return gain + width / math.sqrt(visits + 1)

        best = max(children, key=lambda child: bound(child.best_gain, child.visits))
        is_better = bound(best.best_gain, best.visits) >= bound(node.gain, node.tries)
        return best if is_better or not node.untried else None

    def _race(self, parent: Node, steps: Table) -> tuple[float, float]:
        """Returns the gain over the parent on the first two draws, and what it won."""
        costs, gains, won = np.zeros(self._config.draws), list[float](), 0.0
        for draw in range(0, len(costs), 2):
            if math.isnan(parent.costs[draw]):
                self._roll(parent.steps, parent.costs, draw)
            self._roll(steps, costs, draw)
            gains += [
                (parent.costs.item(n) - costs.item(n)) / self._scale for n in (draw, draw + 1)
            ]
            if not sum(gains) > TINY:
                break
        else:
            mean, error = np.mean(gains), np.std(gains, ddof=1) / math.sqrt(len(gains))
            if mean > self._config.caution * error:
                won = float(mean)
                child = self._new_node(steps, costs, parent.gain + won)
                parent.children.append(child)
                self.best = child if child.gain > self.best.gain else self.best
        return (gains[0] + gains[1]) / 2, won

    def _new_node(self, steps: Table, costs: Floats, gain: float) -> Node:
        """For the plan that was rolled out last."""
        edits = possible_edits(steps, self.left.stages, self._bench.seen)
        rows = self.left.stages["row"][edits.ready]
        jobs = self.snapshot.stages["job"][rows]
        scores = self._guide.edit_scores(self.found, rows, jobs, edits.of_plan)
        worthy = np.flatnonzero(edits.possible & (scores > self._config.least_score))
        keys = scores.ravel()[worthy] + self._random.gumbel(0, self._config.noise, len(worthy))
        return Node(steps, costs, edits, gain, gain, untried=worthy[keys.argsort()].tolist())

    def _roll(self, steps: Table, costs: Floats, draw: int) -> None:
        pair = costs[draw : draw + 2]
        self._launched += self._roll_out(self._bench, steps, self._horizon_s, draw, pair)
        self.rollouts += 2

    def _first_steps(self) -> Table:
        """As `decima` would plan, and with its later stages in their places."""
        stages, found = self.left.stages, self.found
        rows = stages["row"]
        keys = np.where(rows == UNSEEN, np.inf, found.stage_keys[rows])
        steps = np.empty(len(stages), STEP)
        steps["stage"], steps["tasks"] = np.arange(len(stages)), UNLIMITED
        steps["reserves"] = found.stage_outputs[rows, RESERVES] > 0
        places = keys.argsort(kind="stable").argsort().astype(float)
        return in_order(steps, stages, self._groups, places)


def _groups(promises: Plan) -> Indices:
    """[job]: each that the guard puts ahead is a group by itself, and a tier's others are one."""
    limits = promises.limits[promises.order]
    is_ahead = limits["urgent"] | limits["pressed"] | limits["overdue"]
    groups = np.empty(len(limits), np.int64)
    groups[promises.order] = is_ahead.cumsum() - is_ahead + limits["tier"]
    return groups


def _floors_s(snapshot: Snapshot, rows: Indices) -> Floats:
    """Each job's time left, were the cluster full of those with the least work until then."""
    works = snapshot.jobs["work"][rows]
    ahead = (works[None, :] <= works[:, None]) @ works
    floors_s: Floats = np.maximum(ahead, snapshot.jobs["path_s"][rows])
    return floors_s
