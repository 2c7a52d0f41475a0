"""The history as a workload. docs/reference/formats.md says what is replayed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from schedd.history import FORMAT
from schedd.history.database import Database, reading
from schedd.history.delays import ended_s, usual_pause_s, with_delays
from schedd.history.drivers import with_driver_split
from schedd.history.promoted import with_path
from schedd.history.renames import across_renames
from schedd.history.rows import IMPORTED, Origin, Record, Setup
from schedd.history.sizes import (
    NodeGroups,
    changing_cluster,
    closing_size,
    needs_of,
    within_most_pools,
)
from schedd.sim.cluster import Resize
from schedd.sim.errors import InputError
from schedd.sim.window import ALL_TIME, OUTSIDE, Window
from schedd.sim.workload import Job, Workload

SLACK = 2.0
"""A cluster may take this many times as long as it did before the next one's jobs arrive."""
LATE_SETUP_S = 60.0
"""A job is reported a moment after it arrives, and with it the size of the cluster."""
OTHER_KIND = "job of another kind of cluster"
OWN_ORDERS = ("fifo", "fair", "oldest-task", "easy")
"""These stand for a cluster's own scheduler. A job that names another policy ran under schedd."""


@dataclass(frozen=True, slots=True)
class History(Workload):
    own_order: str = ""
    """The policy that stands for its clusters without schedd, if that is known."""
    starts_s: Sequence[tuple[float, float]] = ()
    """For each cluster, when its first job arrives here, and the Unix time at which it did."""


@dataclass
class _Run:
    """One cluster's jobs by arrival, and its setups by time."""

    origin: Origin
    records: list[Record]
    setups: list[Setup]
    closing: NodeGroups = ()

    @property
    def start_s(self) -> float:
        return self.records[0].arrival_s

    @property
    def span_s(self) -> float:
        return max(map(ended_s, self.records)) - self.start_s

    @property
    def kind(self) -> tuple[str, float | None]:
        """Only clusters of one kind can stand in one workload."""
        return self.origin.source, self.setups[-1].cluster.move_delay_s if self.setups else None


def read(path: Path, group: str | None = None, window: Window = ALL_TIME) -> History:
    """`path` is the file or its folder. A daemon may be writing to it."""
    skipped: Counter[str] = Counter()
    with reading(path) as database:
        stored = list(database.records(group))
        picked = window.pick(stored, lambda record: (record.arrival_s, ended_s(record)))
        skipped[OUTSIDE] = len(stored) - len(picked)
        runs = _of_one_kind(_runs(database, picked, skipped), skipped)
        if not runs:
            raise InputError(_why_empty(database, group, skipped))
    policy = _commonest(record.policy for run in runs for record in run.records)
    starts_s = list(_one_after_another(runs))
    sizes = [each for run, at_s in zip(runs, starts_s, strict=True) for each in _resizes(run, at_s)]
    jobs = across_renames(list(_jobs(runs, starts_s, policy)), sizes)
    jobs, resizes, merged = within_most_pools(jobs, sizes)
    _, move_delay_s = runs[0].kind
    return History(
        name=group or path.absolute().name,
        jobs=jobs,
        cluster=None if move_delay_s is None else changing_cluster(resizes, move_delay_s),
        queues={name: q for run in runs for s in run.setups for name, q in s.queues.items()},
        format=FORMAT,
        exact=False,
        skipped=dict(sorted((+skipped).items())),
        epoch_s=runs[0].start_s if len(runs) == 1 else None,
        assumptions=tuple(_assumptions(runs, policy, merged)),
        recorded_policy=with_path(policy, path if path.is_dir() else path.parent),
        own_order=_own_order(stored, runs),
        starts_s=[(at_s, run.start_s) for run, at_s in zip(runs, starts_s, strict=True)],
    )


def _own_order(stored: Sequence[Record], runs: Sequence[_Run]) -> str:
    """The latest on record for these groups, even before the window."""
    groups, source = {run.origin.group for run in runs}, runs[0].origin.source
    own = (r for r in stored if r.policy in OWN_ORDERS and r.origin.group in groups)
    if latest := max(own, key=lambda record: record.arrival_s, default=None):
        return latest.policy
    return {IMPORTED: "", "kubernetes": "oldest-task"}.get(source, "fifo")


def _runs(database: Database, picked: Sequence[Record], skipped: Counter[str]) -> list[_Run]:
    by_origin: dict[Origin, list[Record]] = defaultdict(list)
    for record in picked:
        if record.job:
            by_origin[record.origin].append(record)
        else:
            skipped["job that finished no task"] += 1

    runs = []
    for origin, records in by_origin.items():
        records.sort(key=lambda record: record.arrival_s)
        run = _Run(origin, records, database.setups(origin))
        if run.setups:
            _close(run)
            skipped["job that fits no recorded node"] += len(records) - len(run.records)
        if run.records:
            runs.append(run)
    return sorted(runs, key=lambda run: run.start_s)


def _close(run: _Run) -> None:
    """Choose its closing size, and drop the jobs that do not fit even that."""
    needs = [needs_of(record.job) if record.job else set() for record in run.records]
    distinct = sorted(set().union(*needs))
    run.closing = closing_size([setup.cluster.node_groups for setup in run.setups], distinct)
    unmet = {need for need in distinct if not need.fits(run.closing)}
    run.records = [r for r, each in zip(run.records, needs, strict=True) if not each & unmet]


def _of_one_kind(runs: Sequence[_Run], skipped: Counter[str]) -> list[_Run]:
    """Those with the most jobs. What the daemon saw goes before imports, which may repeat it."""
    if not runs:
        return []
    seen = [run for run in runs if run.origin.source != IMPORTED] or runs
    sized = [run for run in seen if run.setups] or seen
    kind = Counter(run.kind for run in sized for _ in run.records).most_common(1)[0][0]
    for run in runs:
        if run.kind == kind:
            continue
        if run.origin.source == IMPORTED:
            reason = "imported job; replay the file that it came from"
        elif not run.setups:
            reason = "job of a cluster whose size is no longer recorded"
        else:
            reason = f"{OTHER_KIND}; export the group {run.origin.group!r}"
        skipped[reason] += len(run.records)
    return [run for run in runs if run.kind == kind]


def _why_empty(database: Database, group: str | None, skipped: Counter[str]) -> str:
    if reasons := "; ".join(f"{count}: {reason}" for reason, count in (+skipped).items()):
        return f"none of its jobs can be replayed ({reasons})"
    if group is None:
        return "no job has ended yet; pods count only in a namespace that has opted in"
    groups = ", ".join(database.groups()) or "none"
    return f"there are no jobs in the group {group!r}; the groups are: {groups}"


def _commonest(names: Iterable[str]) -> str:
    return Counter(names).most_common(1)[0][0]


def _one_after_another(runs: Sequence[_Run]) -> Iterator[float]:
    """When each starts. A job can use only its own cluster, so clusters must not overlap."""
    free_at_s = 0.0
    for run in runs:
        start_s = max(free_at_s, run.start_s - runs[0].start_s)
        yield start_s
        free_at_s = start_s + SLACK * run.span_s


def _jobs(runs: Sequence[_Run], starts_s: Sequence[float], policy: str) -> Iterator[Job]:
    pause_s = usual_pause_s(run.records for run in runs)
    one_scope = len({(r.origin.group, r.scope) for run in runs for r in run.records}) == 1
    for run, start_s in zip(runs, starts_s, strict=True):
        for record in run.records:
            assert record.job
            job = with_driver_split(with_delays(record.job, record.times, pause_s), record.times)
            if record.policy != policy:
                job = replace(job, recorded_jct_s=None, recorded_wait_s=None)
            if job.fingerprint and not one_scope:
                job = replace(
                    job, fingerprint=f"{run.origin.group}/{record.scope}/{job.fingerprint}"
                )
            yield replace(job, arrival_s=start_s + (record.arrival_s - run.start_s))


def _resizes(run: _Run, start_s: float) -> Iterator[Resize]:
    span_s = run.span_s
    for index, setup in enumerate(run.setups):
        since_s = max(0.0, setup.at_s - run.start_s) if index else 0.0
        if since_s <= span_s:
            yield Resize(start_s + since_s, setup.cluster.node_groups)
    yield Resize(start_s + span_s, run.closing)


def _assumptions(runs: Sequence[_Run], policy: str, merged_pools: int) -> Iterator[str]:
    records = [record for run in runs for record in run.records]
    if merged_pools:
        yield f"The {merged_pools:,} pools that were least often there are replayed as one."
    if len(runs) > 1:
        yield (
            f"The {len(runs):,} clusters are replayed one after another, each at its own size, "
            "since a job can use only its own."
        )
    if any(setup.cluster.node_groups != run.closing for run in runs for setup in run.setups):
        yield (
            "Nodes come and go when they really did, whatever the policy. Once a cluster's last "
            "job had really ended, it is given its largest size."
        )
    if any(run.setups and run.setups[0].at_s > run.start_s + LATE_SETUP_S for run in runs):
        yield "Some jobs are older than the first size on record, which is taken to hold for them."
    if others := sum(record.policy != policy for record in records):
        yield (
            f"Most jobs ran under {policy or 'an unknown policy'}. The {others:,} that did not "
            "are replayed, but not compared with what happened."
        )
