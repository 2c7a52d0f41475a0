"""A slow and obvious simulator of a pool of slots, for the compiled engine to agree with.

It shares nothing with the engine. Each slot is an object, and the order is worked out afresh at
every moment: oldest job first, each under the same soft limit.
"""

import itertools
import math
from dataclasses import dataclass, field


@dataclass(eq=False)
class Run:
    job: object
    launched: dict = field(default_factory=dict)
    finished: dict = field(default_factory=dict)
    peak: dict = field(default_factory=dict)
    ended_s: dict = field(default_factory=dict)

    def opens_s(self, stage):
        parents_s = [self.ended_s.get(parent, math.inf) for parent in stage.parents]
        return max([self.job.arrival_s, *parents_s]) + stage.delay_s

    def waiting(self, stage):
        return stage.tasks - self.launched.get(stage.id, 0)

    def ready(self, now_s):
        return [s for s in self.job.dag.stages if self.waiting(s) and self.opens_s(s) <= now_s]

    @property
    def is_over(self):
        return len(self.ended_s) == len(self.job.dag.stages)


@dataclass(eq=False)
class Slot:
    owner: Run | None = None
    stage: object = None
    busy_until_s: float | None = None
    launch: int = 0


class Reference:
    def __init__(self, workload, slots, move_delay_s, soft_limit, resizes=()):
        """`resizes` are pairs of a time and the number of slots from then on."""
        self.runs = [Run(job) for job in workload.jobs]
        self.slots = [Slot() for _ in range(slots)]
        self.move_delay_s, self.soft_limit = move_delay_s, soft_limit
        self.size, self.resizes = slots, dict(resizes)
        self.now_s, self.launches = 0.0, itertools.count()

    def end_times(self):
        while not all(run.is_over for run in self.runs):
            self.finish_tasks()
            self.resize()
            for limit in (self.soft_limit, math.inf):
                for run in self.runs:
                    for stage in run.ready(self.now_s):
                        self.serve(run, stage, limit)
            ends_s = [slot.busy_until_s for slot in self.slots if slot.busy_until_s is not None]
            opens_s = [run.opens_s(stage) for run in self.runs for stage in run.job.dag.stages]
            later_s = [s for s in [*opens_s, *self.resizes] if s > self.now_s]
            self.now_s = min(ends_s + later_s, default=math.inf)
        return [max(run.ended_s.values()) for run in self.runs]

    def finish_tasks(self):
        for slot in sorted(self.slots, key=lambda slot: slot.launch):
            if slot.busy_until_s == self.now_s:
                run, stage, slot.busy_until_s = slot.owner, slot.stage, None
                if len(self.slots) > self.size:
                    self.slots.remove(slot)
                run.finished[stage.id] = run.finished.get(stage.id, 0) + 1
                if run.finished[stage.id] == stage.tasks:
                    run.ended_s[stage.id] = self.now_s
        for slot in self.slots:
            if slot.owner and slot.owner.is_over:
                slot.owner = None

    def resize(self):
        """Idle slots leave at once, nobody's and then the youngest job's; busy ones as they end."""
        self.size = self.resizes.get(self.now_s, self.size)
        idle = [slot for owner in [None, *reversed(self.runs)] for slot in self.idle(owner)]
        for slot in idle[: max(0, len(self.slots) - self.size)]:
            self.slots.remove(slot)
        self.slots += [Slot() for _ in range(self.size - len(self.slots))]

    def idle(self, owner):
        return [slot for slot in self.slots if slot.owner is owner and slot.busy_until_s is None]

    def running(self, run):
        return sum(slot.owner is run and slot.busy_until_s is not None for slot in self.slots)

    def kept(self, run):
        if self.move_delay_s == 0 or run.ready(self.now_s):
            return 0
        unlaunched = sum(map(run.waiting, run.job.dag.stages))
        return max(0, min(self.soft_limit - self.running(run), unlaunched))

    def available(self, run):
        """Its own slots, then nobody's, then those that others do not keep, youngest job first."""
        others = [other for other in reversed(self.runs) if other is not run]
        unkept = [slot for other in others for slot in self.idle(other)[self.kept(other) :]]
        return self.idle(run) + self.idle(None) + unkept

    def serve(self, run, stage, limit):
        while run.waiting(stage) and self.running(run) < limit:
            together = max(1, stage.gang - run.launched.get(stage.id, 0))
            if len(self.available(run)) < together:
                return
            for _ in range(together):
                self.launch(run, stage, self.available(run)[0])

    def launch(self, run, stage, slot):
        dag, is_cold = run.job.dag, slot.owner is not run
        slot.owner, slot.stage, slot.launch = run, stage, next(self.launches)
        width = sum(other.owner is run for other in self.slots)
        run.launched[stage.id] = run.launched.get(stage.id, 0) + 1
        stage_width = run.launched[stage.id] - run.finished.get(stage.id, 0)

        duration_s = stage.duration_s * (1 + dag.widening * (width - 1))
        if is_cold or stage_width > run.peak.get(stage.id, 0):
            duration_s += dag.first_wave_s
        if is_cold:
            duration_s += dag.cold_start_s + self.move_delay_s
        run.peak[stage.id] = max(stage_width, run.peak.get(stage.id, 0))
        slot.busy_until_s = self.now_s + duration_s
