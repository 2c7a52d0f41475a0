"""Picks a recurring Spark application's next settings from its past runs.

After URL and CoTuner, which tune resources and the application's own settings together, and forbid
moves that its use of memory shows to be unsafe. Every trial here is a production run, so a model of
the best run's tasks picks each step in place of exploration. Only a measured run becomes the best.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from schedd.sim.limits import MIB
from schedd.sim.traces.spark.usage import Run, Settings, StageUse

SLOWDOWN = 1.1
"""The most that JCT may be, over that with the first settings. Steps aim at half the allowance."""
LEAST_SAVING = 0.05
"""A step that promises less is not worth its risk."""
MARGIN = 1.25
"""Over the memory that tasks needed."""
BACK_OFF = 1.5
"""Over a heap that proved too small."""
MOST_GC = 0.1
"""Of task time. Above this, where Spark's UI turns red, the heap is too small."""

_RESERVED_MIB, _LEAST_MIB, _STEP_MIB = 300, 512, 64


class Recommendation(NamedTuple):
    settings: Settings
    reason: str
    first: Run
    """Typical of the settings that the search began with."""
    best: Run


def recommend(runs: Sequence[Run]) -> Recommendation:
    """`runs` are of one application, oldest first."""
    by_settings = defaultdict(list)
    for run in runs:
        if run.cores == runs[-1].cores:  # With other cores, the same settings mean another thing.
            by_settings[run.settings].append(run)
    whole = ([run for run in each if not _broke(run)] for each in by_settings.values())
    typical, last = [_typical(each) for each in whole if each], runs[-1]
    first = typical[0] if typical else last

    short = [run for each in by_settings.values() for run in each[-3:] if _fault(run, first)]
    sound = [run for run in typical if all(run.settings != other.settings for other in short)]
    limit_s = SLOWDOWN * first.duration_s
    in_time = [run for run in sound if run.duration_s <= limit_s]
    best = min(in_time or sound[-1:] or [first], key=lambda run: run.gb_s)
    if last.out_of_memory and last.settings.memory_mib >= first.settings.memory_mib and not sound:
        more = last.settings._replace(memory_mib=_rounded(BACK_OFF * last.settings.memory_mib))
        return Recommendation(more, "more memory: the last run ran out", first, best)
    if fault := _fault(last, first):
        return Recommendation(best.settings, f"no step: the last run {fault}", first, best)
    is_new = len(by_settings[last.settings]) == 1 and last is not best
    if is_new and min(last.duration_s, predicted_s(last, best.settings)) > limit_s:
        reason = "the same again: the last run was slow, and its settings do not explain why"
        return Recommendation(last.settings, reason, first, best)

    slow = [run.settings for run in sound if run not in in_time]
    most_s = max(best.duration_s, (1 + SLOWDOWN) / 2 * first.duration_s)
    costs = {
        step: _relative_cost(best, step)
        for step in _steps(best, short, first.settings.memory_mib)
        if step not in by_settings
        and not any(_repeats(step, tried, best.settings) for tried in slow)
        and predicted_s(best, step) <= most_s
    }
    step = min(costs, key=costs.__getitem__, default=None)
    if step is None or costs[step] > 1 - LEAST_SAVING:
        return Recommendation(best.settings, "settled: no safe step saves more", first, best)
    return Recommendation(step, f"a step that should save {1 - costs[step]:.0%}", first, best)


def predicted_s(run: Run, settings: Settings) -> float:
    """Its JCT with other settings, if no task then spills."""
    return run.duration_s + _task_time_s(run, settings) - _task_time_s(run, run.settings)


def needed_mib(run: Run, partitions: int) -> float:
    """The heap in which no task would spill, by Spark's unified memory model."""
    task_bytes = 0.0
    for stage in run.stages.values():
        mean = stage.needed_bytes / stage.tasks
        skew = stage.most_needed_bytes - mean  # One large key is not split by more partitions.
        task_bytes = max(task_bytes, skew + stage.needed_bytes / _tasks(run, stage, partitions))
    managed = MARGIN * run.slots * task_bytes + run.cached_bytes
    return _RESERVED_MIB + managed / run.memory_fraction / MIB


def _typical(runs: Sequence[Run]) -> Run:
    """The low median of the last three: it follows data that grows, but not one slow run."""
    latest = sorted(runs[-3:], key=lambda run: run.duration_s)
    return latest[(len(latest) - 1) // 2]


def _broke(run: Run) -> bool:
    return run.failed or run.out_of_memory


def _fault(run: Run, first: Run) -> str:
    """A sign of too little memory. Any failure is one, since that fails a job in many ways."""
    if _broke(run):
        return "ran out of memory" if run.out_of_memory else "failed"
    if run.settings == first.settings:
        return ""
    if run.spilled_bytes > MARGIN * first.spilled_bytes:
        return "spilled"
    return "spent too long in GC" if _gc_share(run) > max(MOST_GC, 2 * _gc_share(first)) else ""


def _gc_share(run: Run) -> float:
    return run.gc_s / max(1.0, sum(stage.work_s for stage in run.stages.values()))


def _steps(best: Run, short: Sequence[Run], most_mib: int) -> Iterator[Settings]:
    """Executors and memory fall by at most half. `short` are the runs that lacked memory."""
    executors, memory_mib, partitions = best.settings
    # A heap's peak includes garbage, so it is enough. Below it, nothing says what is live.
    used_mib = best.heap_bytes / MIB or memory_mib
    least_mib = max(_LEAST_MIB, memory_mib / 2, min(MARGIN * used_mib, 0.75 * memory_mib))
    if _gc_share(best) > MOST_GC:
        least_mib = memory_mib
    least_mib = max([least_mib, *(BACK_OFF * run.settings.memory_mib for run in short)])
    is_split = any(_tasks(best, stage, 0) == 0 for stage in best.stages.values())

    for count in sorted({math.ceil(executors * n / 16) for n in range(8, 17)}, reverse=True):
        slots = count * best.slots
        waves = {max(1, round(times * partitions / slots)) for times in (0.5, 1, 1.5, 2, 4)}
        for parts in [partitions, *(slots * each for each in sorted(waves) if is_split)]:
            heap_mib = _rounded(max(least_mib, needed_mib(best, parts)))
            if parts >= partitions:  # The best run shows that its heap will do.
                heap_mib = min(heap_mib, memory_mib)
            if heap_mib <= max(most_mib, memory_mib):
                yield Settings(count, heap_mib, parts)


def _repeats(step: Settings, slow: Settings, best: Settings) -> bool:
    """Whether the step makes the change that most likely slowed that run."""
    if slow.executors < best.executors:
        return step.executors <= slow.executors
    if slow.memory_mib < best.memory_mib:
        return step.memory_mib < min(MARGIN * slow.memory_mib, best.memory_mib)
    return step.partitions == slow.partitions != best.partitions


def _relative_cost(best: Run, step: Settings) -> float:
    now = best.settings
    held = step.executors * step.memory_mib / (now.executors * now.memory_mib)
    # Partitions also decide the files that a job writes, so they change only for a clear gain.
    bias = 1.0 if step.partitions == now.partitions else 1 + LEAST_SAVING / 2
    return bias * held * predicted_s(best, step) / best.duration_s


def _task_time_s(run: Run, settings: Settings) -> float:
    """Stages that overlapped share the slots. The rest run one after another, in waves."""
    slots = settings.executors * run.slots
    total_s = group_s = group_work_s = group_end_s = 0.0
    for stage in sorted(run.stages.values(), key=lambda stage: stage.start_s):
        if stage.start_s >= group_end_s:
            total_s, group_s, group_work_s = total_s + group_s, 0.0, 0.0
        tasks = _tasks(run, stage, settings.partitions)
        mean_s = stage.overhead_s + (stage.work_s - stage.tasks * stage.overhead_s) / tasks
        longest_s = mean_s + stage.longest_s - stage.work_s / stage.tasks
        group_work_s += tasks * mean_s
        group_s = max(group_s, longest_s, math.ceil(tasks / slots) * mean_s, group_work_s / slots)
        group_end_s = max(group_end_s, stage.end_s)
    return total_s + group_s


def _tasks(run: Run, stage: StageUse, partitions: int) -> int:
    """A scan, or a shuffle that adaptive execution coalesced, does not follow the setting."""
    follows = stage.reads_shuffle and stage.tasks == run.settings.partitions
    return partitions if follows else stage.tasks


def _rounded(memory_mib: float) -> int:
    return _STEP_MIB * math.ceil(memory_mib / _STEP_MIB)
