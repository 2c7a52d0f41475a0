"""Calibrated replay: on simulated sites, whose true gain is known, or on the logs that are named.

A site's record is made under `easy` with limits that its log then leaves out. The engine enforces
them, in other ways than calibration models them. The true gain is that of the default policy on
the same jobs under the same limits.
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import print_markdown
from schedd.sim.cluster import SLOTS, Cluster, NodeGroup, Resize
from schedd.sim.generators.hpc import DAY_S, HOUR_S, Site, generate_log
from schedd.sim.traces import read_workload
from schedd.sim.workload import Dag, Job, Workload
from schedd.whatif.gain import AS_INSTALLED
from schedd.whatif.setup import Question, set_up
from schedd.whatif.study import Study, conduct
from schedd.whatif.wording import percent, percent_range

JOBS = 4000
FIRST_SEED = 1000
"""The models and the range were chosen on lower ones."""
LIMITED_USERS = 12

Limit = Callable[[Workload, random.Random], Workload]


def outages(log: Workload, luck: random.Random) -> Workload:
    """About twice a week, part or all of the machine is down for some hours."""
    assert log.cluster
    (whole,) = log.cluster.node_groups
    resizes, at_s = [], 0.0
    while (at_s := at_s + luck.expovariate(1 / (3 * DAY_S))) < log.jobs[-1].arrival_s:
        left = whole.resources[SLOTS] * luck.choice([0, 0.5, 0.75])
        resizes.append(Resize(at_s, (NodeGroup(1, {**whole.resources, SLOTS: left}),)))
        at_s += luck.uniform(2, 16) * HOUR_S
        resizes.append(Resize(at_s, (whole,)))
    return replace(log, cluster=replace(log.cluster, resizes=tuple(resizes)))


def user_limits(log: Workload, luck: random.Random) -> Workload:
    """The busiest users may each hold a part of the machine, or run one larger job."""
    assert log.cluster
    slots = log.cluster.capacity[SLOTS]
    busiest = Counter(job.user for job in log.jobs).most_common(LIMITED_USERS)
    limits = dict.fromkeys((user for user, _ in busiest), slots * luck.uniform(0.1, 0.3))

    def limited(job: Job) -> Job:
        need = job.dag.stages[0].resources[SLOTS]
        return _with(job, resources={SLOTS: need, job.user: min(need, limits[job.user])})

    jobs = [limited(job) if job.user in limits else job for job in log.jobs]
    return replace(log, jobs=jobs, cluster=Cluster((NodeGroup(1, {SLOTS: slots, **limits}),)))


def late_starts(log: Workload, luck: random.Random) -> Workload:
    """Jobs that ask for long wait until the evening, and any job takes some minutes to start."""
    longest_by_day_s, usual_s = luck.choice([2, 4, 8]) * HOUR_S, luck.uniform(60, 900)

    def delayed(job: Job) -> Job:
        until_evening_s = max(0.0, 18 * HOUR_S - job.arrival_s % DAY_S)
        is_long = (job.dag.stages[0].estimate_s or 0.0) > longest_by_day_s
        return _with(job, delay_s=is_long * until_evening_s + luck.expovariate(1 / usual_s))

    return replace(log, jobs=list(map(delayed, log.jobs)))


def _with(job: Job, **changes: Any) -> Job:
    return replace(job, dag=Dag((replace(job.dag.stages[0], **changes),)))


KINDS: dict[str, Sequence[Limit]] = {
    "outages": [outages],
    "user-limits": [user_limits],
    "late-starts": [late_starts],
    "all": [user_limits, outages, late_starts],
}


def study_of(log: Workload) -> Study:
    """As `schedd simulate` does it, without the policies that the verdict is not about."""
    setup = set_up(log.name, log, Question(guard=AS_INSTALLED))
    return conduct(replace(setup, contenders=setup.contenders[-1:]))


def site(kind: str, seed: int) -> tuple[float, Study]:
    """The true gain, and what its log alone gives."""
    log = real = generate_log(Site.drawn(seed), JOBS, seed)
    luck = random.Random(seed)
    for limit in KINDS[kind]:
        real = limit(real, luck)
    truth = study_of(real)
    assert truth.baseline
    assert truth.verdict
    pairs = zip(log.jobs, truth.baseline.jct_s.tolist(), strict=True)
    jobs = [replace(job, recorded_jct_s=jct_s) for job, jct_s in pairs]
    return truth.verdict.gain, study_of(replace(log, jobs=jobs))


def row_of_sites(kind: str, sites: int) -> list[object]:
    first = FIRST_SEED + list(KINDS).index(kind)
    seeds = range(first, first + sites * len(KINDS), len(KINDS))  # No two rows share their jobs.
    errors, counts = [], []
    for truth, study in (site(kind, seed) for seed in seeds):
        check, verdict = study.simulator_error, study.verdict
        assert check
        assert verdict
        gains = [each.gain for each in study.replays]
        spans = (min(gains), max(gains)), verdict.range, verdict.interval
        holds = [bool(span and span[0] <= truth <= span[1]) for span in spans]
        is_wrong = verdict.is_given and (verdict.outcome == "gain") != (truth > 0)
        errors.append([check.plain_error, check.error, *(np.ptp(s or np.nan) for s in spans[1:])])
        counts.append([*holds, verdict.is_given, is_wrong])
    medians = np.nanmedian(np.abs(errors), axis=0)
    return [kind, len(seeds), *map(percent, medians), *np.sum(counts, axis=0)]


def rows_of_logs(paths: Sequence[Path]) -> Iterator[list[object]]:
    for path in paths:
        log = read_workload(path)
        started_s, study = time.process_time(), study_of(log)
        check, verdict = study.simulator_error, study.verdict
        assert check
        assert verdict
        errors = (percent(error, signed=True) for error in (check.plain_error, check.error))
        gains = percent(verdict.gain), percent_range(*verdict.range)
        interval = percent_range(*verdict.interval) if verdict.interval else ""
        cpu_s = round(time.process_time() - started_s)
        yield [path.name, f"{check.jobs:,}", *errors, *gains, interval, verdict.outcome, cpu_s]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path, nargs="*")
    parser.add_argument("--kind", choices=KINDS, action="append", help="default: each")
    parser.add_argument("--sites", type=int, default=15, help="of each kind")
    given = parser.parse_args()
    errors = ["Plain error", "Calibrated error"]
    if given.logs:
        headings = ["Log", "Unseen jobs", *errors, "Plain gain", "Range", "Interval", "Outcome"]
        print_markdown([*headings, "CPU, s"], rows_of_logs(given.logs))
        return
    widths = ["Range's width", "Interval's width"]
    holds = ["Replays alone hold", "Range holds", "Interval holds"]
    headings = ["Limits", "Sites", *errors, *widths, *holds, "Verdicts", "Wrong"]
    print_markdown(headings, (row_of_sites(kind, given.sites) for kind in given.kind or KINDS))


if __name__ == "__main__":
    main()
