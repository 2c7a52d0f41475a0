"""Generated workflow runs: a chain of stages for each input, on a cluster that they fill."""

import heapq

import numpy as np

from schedd.sim.memory_use import MemoryUse

GIB = 2**30
REQUESTS_GIB = (1, 2, 4, 6, 12, 16, 36, 72)


def workflow(seed: int) -> list[MemoryUse]:
    random = np.random.default_rng(seed)
    count = int(np.exp(random.uniform(np.log(12), np.log(150))))
    sizes = random.lognormal(0, random.choice([0.1, 0.3, 0.7]), count)
    if random.random() < 0.5:  # Inputs come in batches, which differ.
        sizes *= np.repeat(random.lognormal(0, 0.4, 4), count // 4 + 1)[:count]
    stages = [_stage(random, sizes) for _ in range(random.integers(5, 20))]
    slots_free_s = [0.0] * int(random.integers(4, 96))
    ready, tasks = [(0.0, 0, sample) for sample in range(count)], []
    while ready:
        submit_s, stage, sample = heapq.heappop(ready)
        requested, peaks, runs_s = stages[stage]
        start_s = max(submit_s, slots_free_s[0]) + 1
        end_s = start_s + runs_s[sample]
        heapq.heapreplace(slots_free_s, end_s)
        times_s = submit_s, start_s, end_s, runs_s[sample]
        tasks.append(MemoryUse(f"stage-{stage}", *times_s, 2, requested, peaks[sample]))
        if stage + 1 < len(stages):
            heapq.heappush(ready, (end_s, stage + 1, sample))
    return tasks


def _stage(
    random: np.random.Generator, sizes: np.ndarray
) -> tuple[float, list[float], list[float]]:
    """Its request, and each input's peak and run time. Larger inputs take longer."""
    count = len(sizes)
    shapes = (
        np.ones(count),  # An index, which every task loads.
        1 + random.uniform(0.05, 0.5) * sizes,
        sizes,
        np.minimum(sizes, random.uniform(0.6, 1.2)),  # A buffer, which large inputs fill.
        np.where(random.random(count) < 0.1, random.uniform(1.3, 3), 1),
        random.lognormal(0, 0.4, count),
    )
    shape = shapes[random.choice(len(shapes), p=[0.25, 0.25, 0.15, 0.15, 0.1, 0.1])]
    shape = shape * random.lognormal(0, random.choice([0.002, 0.01, 0.05]), count)
    requested = float(random.choice(REQUESTS_GIB) * GIB)
    used = 0.95 * 10 ** -random.exponential(1.0)
    mean_run_s = random.lognormal(np.log(400 * used**0.4), 1.2)
    runs_s = mean_run_s * sizes * random.lognormal(0, 0.2, count)
    return requested, (requested * used * shape / shape.max()).tolist(), runs_s.tolist()
