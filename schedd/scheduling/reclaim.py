"""Finds room for waiting work under a plan, and picks the executors that are to make way for it."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from schedd.core.state import NamedSnapshot
from schedd.scheduling.applications import Application
from schedd.sim.compiled import Floats, Indices
from schedd.sim.plan import Plan

_WORK_MARGIN = 2.0
"""Rank alone takes an executor only from a job with this many times the work left."""
_MOST_STEPS = 5000
"""In one round. The next goes on from there."""
_SLACK = 1e-6

_log = logging.getLogger(__name__)


class Walk(IntEnum):
    """As a follower makes them. Only the first takes executors."""

    UNDER_SOFT_LIMIT = 0
    UNDER_SHARE = 1
    UNDER_HARD_LIMIT = 2


class Room(NamedTuple):
    """As it will be once the executors that are leaving have left."""

    free: Floats
    """[resource, node]"""
    pools: Indices
    """[node]: the plan's column."""
    pool_sizes: Floats
    """[resource, pool]"""
    shares: Floats
    """[queue, pool]: what each holds."""
    running: Indices
    """[job]"""

    def take(self, row: int, queue: int, node: int, amounts: Floats, count: int) -> None:
        self.free[:, node] -= count * amounts
        self.shares[queue, self.pools[node]] += count * self.share_of(amounts)[self.pools[node]]
        self.running[row] += count

    def share_of(self, amounts: Floats) -> Floats:
        """[pool]"""
        shares: Floats = (amounts[:, None] / self.pool_sizes.clip(min=_SLACK)).max(axis=0)
        return shares


class Need(NamedTuple):
    amounts: Floats
    nodes: NDArray[np.bool_]


class Executor(NamedTuple):
    row: int
    id: str
    running_tasks: int
    node: int
    amounts: Floats


class _Move(NamedTuple):
    row: int
    node: int
    amounts: Floats
    tasks: int
    """1 for a task that starts, and -1 for an executor that leaves."""
    executor: str = ""


class Reclaimer:
    """Lives for one round. Jobs are the snapshot's rows."""

    def __init__(
        self,
        view: NamedSnapshot,
        plan: Plan,
        applications: Mapping[int, Application],
        room: Room,
        offered: Sequence[Executor],
    ) -> None:
        self._view, self._plan, self._applications, self._room = view, plan, applications, room
        self._queues, self._ranks = view.snapshot.jobs["queue"], np.argsort(plan.order)
        self._executors = Counter({row: len(each.staying) for row, each in applications.items()})
        self._offered = sorted(offered, key=lambda e: (e.running_tasks, -self._ranks[e.row]))
        self._donors = {executor.row for executor in offered}
        self._moves: list[_Move] = []
        self._steps = 0

    @property
    def spent(self) -> bool:
        return self._steps > _MOST_STEPS

    def grant(self, row: int, needs: Sequence[Need], walk: Walk) -> list[int] | None:
        """A node for each of the tasks, which start together. None, with no change, if not all."""
        limits, self._moves = self._plan.limits[row], []
        limit = min(limits["hard"], limits["soft"] if walk is Walk.UNDER_SOFT_LIMIT else np.inf)
        if self.spent or self._room.running[row] >= limit:
            return None
        may_take = walk is Walk.UNDER_SOFT_LIMIT and self._may_take(row)
        nodes: list[int] = []
        for need in needs:
            by_share = not nodes and walk is not Walk.UNDER_HARD_LIMIT
            fits = self._fitting(row, need, by_share, slice(None))
            node = int(fits.argmax()) if fits.any() else None
            if node is None and may_take:
                node = self._clear_a_node(row, need, by_share)
            if node is None:
                self._undo(0)
                return None
            self._make(_Move(row, node, need.amounts, 1))
            nodes.append(node)
        for move in self._moves:
            if move.tasks < 0:
                self._applications[move.row].retire(move.executor)
                names = self._view.jobs[move.row].name, move.executor, self._view.jobs[row].name
                _log.info("%s is to give executor %s back, for %s", *names)
        return nodes

    def _fitting(self, row: int, need: Need, by_share: bool, nodes: slice) -> NDArray[np.bool_]:
        self._steps += 1
        room, queue = self._room, self._queues[row]
        held, maximum = room.shares[queue], self._plan.queue_maximums[queue]
        allowed = (held <= _SLACK) | (held + room.share_of(need.amounts) <= maximum + _SLACK)
        if by_share:
            allowed &= held < self._plan.queue_shares[queue] - _SLACK
        asked = need.amounts > 0
        enough = (room.free[asked, nodes] >= need.amounts[asked, None]).all(axis=0)
        return np.asarray(enough & need.nodes[nodes] & allowed[room.pools[nodes]])

    def _clear_a_node(self, row: int, need: Need, by_share: bool) -> int | None:
        """Idle executors go first, and then those of the jobs that come last."""
        self._steps += len(self._donors)
        donors, by_node = {d for d in self._donors if self._yields(d, row)}, defaultdict(list)
        for executor in self._offered if donors else ():
            if executor.row in donors and need.nodes[executor.node]:
                by_node[executor.node].append(executor)
        for node, executors in by_node.items():
            before = len(self._moves)
            for each in executors:
                self._steps += 1
                if not self.spent and self._yields(each.row, row) and self._may_go(each, row):
                    self._make(_Move(each.row, node, each.amounts, -1, each.id))
                    if self._fitting(row, need, by_share, slice(node, node + 1))[0]:
                        return node
            self._undo(before)
        return None

    def _may_take(self, row: int) -> bool:
        application = self._applications.get(row)
        # An executor should work for at least as long as it took to come.
        return not (application and (application.has_just_given or self._ends_within(row, moves=2)))

    def _ends_within(self, row: int, moves: int) -> bool:
        application = self._applications[row]
        return bool(application.work_s < self._room.running[row] * moves * application.move_s)

    def _yields(self, donor: int, row: int) -> bool:
        """Whether the plan would rather the job had the room than that the donor kept it.

        Between owners only the queues' shares count, since no report of work can raise those.
        """
        application, count = self._applications[donor], self._executors[donor]
        ours, theirs = self._plan.limits[row], self._plan.limits[donor]
        if donor == row or count <= max(1, application.report.least_executors):
            return False
        is_spare = count > application.needed
        if not is_spare and (self._ends_within(donor, moves=1) or theirs["tier"] < ours["tier"]):
            return False
        if (queue := self._queues[donor]) != self._queues[row]:
            return bool((self._room.shares[queue] > self._plan.queue_shares[queue]).any())
        if self._view.jobs[donor].namespace != self._view.jobs[row].namespace:
            return False
        if is_spare or ours["tier"] < theirs["tier"] or self._room.running[donor] > theirs["soft"]:
            return True
        work = self._view.snapshot.jobs["work"]
        is_worth_it = ours["pressed"] or ours["overdue"] or work[donor] > _WORK_MARGIN * work[row]
        return bool(is_worth_it and self._ranks[row] < self._ranks[donor])

    def _may_go(self, executor: Executor, row: int) -> bool:
        """Unless it has gone already, or another queue would take its own below its share."""
        donor, room = executor.row, self._room
        is_moved = any((move.row, move.executor) == (donor, executor.id) for move in self._moves)
        if is_moved or self._applications[donor].is_leaving(executor.id):
            return False
        queue, pool = self._queues[donor], room.pools[executor.node]
        left = room.shares[queue, pool] - room.share_of(executor.amounts)[pool] + _SLACK
        return bool(queue == self._queues[row] or left >= self._plan.queue_shares[queue, pool])

    def _make(self, move: _Move) -> None:
        self._room.take(move.row, self._queues[move.row], move.node, move.amounts, move.tasks)
        self._executors[move.row] += move.tasks
        self._moves.append(move)

    def _undo(self, keep: int) -> None:
        for move in self._moves[keep:]:
            self._make(move._replace(tasks=-move.tasks))
        del self._moves[keep:]
