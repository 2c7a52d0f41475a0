"""Jobs, their stages, and the state of each of their pods."""

import math
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import chain

from schedd.kube.cache.ledger import Account
from schedd.kube.cache.namespaces import Namespace
from schedd.kube.integrations.base import (
    Attempt,
    FirstWorkers,
    Integration,
    Outcome,
    Owner,
    Timeout,
)
from schedd.kube.objects.declared_dag import DeclaredStage
from schedd.kube.objects.pods import Pod
from schedd.kube.objects.requests import Amounts, PodRequest


class PodState(Enum):
    NEW = auto()
    BLOCKED = auto()
    """Not to be released yet: another gate holds it, or the API server just refused."""
    GATED = auto()
    RESERVED = auto()
    """Released, with room kept for it until it is bound."""
    UNGATED_NO_ROOM = auto()
    """Ungated, and lacking room. The scheduler will bind it to the first room that frees."""
    UNSCHEDULABLE = auto()
    """Ungated, and left to the scheduler, which knows some reason why it does not fit."""
    RUNNING = auto()
    ENDED = auto()


@dataclass(slots=True, eq=False)
class Task:
    """One of our pods."""

    pod: Pod
    stage: "TrackedStage"
    ordinal: int
    """How many of its job's pods were seen before it."""
    created_s: float
    waiting_since_s: float
    """Since when nothing but schedd has kept it waiting."""
    state: PodState = PodState.NEW
    since_s: float = 0.0
    """When it entered that state."""
    released: bool = False
    """The gate is gone, or the patch that removes it is on its way."""
    refusals: int = 0
    wakings: int = 0
    attempt: Attempt | None = None
    counted_s: float | None = None
    """Its duration, if it was counted as a finished task."""

    @property
    def held(self) -> bool:
        return self.pod.gated and not self.released and self.state is not PodState.ENDED


class PodQueue:
    """Tasks by request, oldest first, so that one that does not fit answers for all its like."""

    __slots__ = ("_unsorted", "by_request")

    def __init__(self) -> None:
        self.by_request: dict[PodRequest, OrderedDict[Task, None]] = {}
        self._unsorted: set[PodRequest] = set()
        """A list comes in order of name, and an old pod may come back or change its request."""

    def __bool__(self) -> bool:
        return bool(self.by_request)

    def __iter__(self) -> Iterator[Task]:
        self._sort()
        return chain.from_iterable(self.by_request.values())

    def add(self, task: Task) -> None:
        alike = self.by_request.setdefault(task.pod.request, OrderedDict())
        if alike and task.waiting_since_s < next(reversed(alike)).waiting_since_s:
            self._unsorted.add(task.pod.request)
        alike[task] = None

    def remove(self, task: Task) -> None:
        alike = self.by_request[task.pod.request]
        del alike[task]
        if not alike:
            del self.by_request[task.pod.request]
            self._unsorted.discard(task.pod.request)

    def first(self, request: PodRequest) -> Task | None:
        self._sort()
        return next(iter(self.by_request.get(request, ())), None)

    def counts(self) -> Counter[PodRequest]:
        return Counter({request: len(alike) for request, alike in self.by_request.items()})

    def heads(self) -> list[Task]:
        """The first task of each request, oldest first."""
        self._sort()
        return sorted((next(iter(alike)) for alike in self.by_request.values()), key=_waiting_since)

    def _sort(self) -> None:
        while self._unsorted:
            alike = self.by_request[request := self._unsorted.pop()]
            self.by_request[request] = OrderedDict.fromkeys(sorted(alike, key=_waiting_since))


@dataclass(slots=True, eq=False)
class TrackedStage:
    id: str
    job: "TrackedJob"
    requests: Amounts
    parents: tuple[str, ...] = ()
    declared: int = 0
    """How many pods it is to have, if anything says."""
    hint_s: float = 0.0
    gang: int = 0
    is_driver: bool = False
    is_elastic: bool = False
    """Its job runs, and gives pods back when asked, so it can wait for more for any time."""
    passed: bool = False
    """A later stage has begun, so pods that were declared and never came are not awaited."""

    # Each is the least that any of its pods was given, since they are released oldest first.
    patience_s: float = math.inf
    """From a pod's creation to its start."""
    admitted_patience_s: float = math.inf
    """From a pod's admission by Kueue to its start."""
    timeout_s: float = math.inf
    """From a pod's creation to its end."""
    max_gated_s: float = math.inf

    pod_requests: Counter[PodRequest] = field(default_factory=Counter)
    """Of all the pods that it has had. Its pools follow from them."""
    pinned_claims: tuple[str, ...] = ()
    pools: tuple[str, ...] | None = None
    """Empty if it may use all. None until they are worked out."""

    is_expected: bool = False
    """It is part of the job's declared DAG."""
    attempts: dict[str, Task] = field(default_factory=dict)
    """The pod that counts for each of its tasks, if a task can have several."""
    replaced: set[Task] = field(default_factory=set)
    """The live pods that do not count."""
    has_launchers: bool = False
    """Each of its pods is a worker that launches another, or one that is launched."""
    launched: PodRequest | None = None

    gated: PodQueue = field(default_factory=PodQueue)
    running: set[Task] = field(default_factory=set)
    """Those that are reserved, too."""
    counts: Counter[PodState] = field(default_factory=Counter)
    live: int = 0
    finished: int = 0
    finished_work_s: float = 0.0
    finished_work_squares: float = 0.0
    ready_s: float | None = None
    """When its first pod was created."""
    first_start_s: float | None = None
    last_end_s: float = 0.0

    estimate_s: float = 0.0
    """A task's duration, according to the last plan that gave one."""
    backfill_until_s: float | None = None
    """The first time at which the plan promised room to its next task."""
    time_left_s: float = 0.0
    """From the start of its next pod to the job's end. Kept only if the job has time-outs."""

    @property
    def task_s(self) -> float:
        return self.estimate_s or self.hint_s

    @property
    def tasks(self) -> int:
        awaited = 0 if self.passed and not self.live else max(self.declared, self.gang)
        return max(awaited, self.finished + self.live - len(self.replaced))

    @property
    def out(self) -> int:
        """Its pods that are past their gates and have not ended."""
        return self.live - self.counts[PodState.GATED] - self.counts[PodState.BLOCKED]

    @property
    def gang_missing(self) -> int:
        """How many more pods must be released together."""
        return max(0, self.gang - self.out - self.finished) if self.gang else 0


@dataclass(slots=True, eq=False)
class Application:
    """A job that has a driver: a pod that creates its workers, and waits for them."""

    driver: Task
    first_workers: FirstWorkers
    worker: PodRequest | None
    """None until an annotation or a worker tells."""
    kept: int = 0
    """The workers for which the ledger holds room."""

    @property
    def expected_worker(self) -> PodRequest:
        return self.worker or self.driver.pod.request

    @property
    def workers(self) -> TrackedStage | None:
        return self.driver.stage.job.stages.get(self.first_workers.stage_id)

    @property
    def missing_workers(self) -> int:
        return max(0, self.first_workers.pods - (self.workers.out if self.workers else 0))


@dataclass(slots=True, eq=False)
class Launch(Application):
    """A task whose worker drives one pod of its own, as Airflow's pod operator does."""

    launched: Task | None = None

    @property
    def workers(self) -> None:
        return None

    @property
    def missing_workers(self) -> int:
        return int(self.launched is None)


@dataclass(slots=True, eq=False)
class TrackedJob:
    id: str
    name: str
    integration: Integration
    queue: str
    """The one that it asks for, which is its namespace's name."""
    namespace: Namespace
    user: str
    """Its pods' service account. Who created them says nothing, as that is often a controller."""
    account: Account
    family: str
    submitted_s: float
    owner_uid: str
    """The watched object that is the job. Other owners only create some of its pods."""
    is_declared: bool
    """Its stages are known, and not only seen as their pods appear."""
    latest: Task | None = None
    """The pod that last appeared or ended. None if the job is known only from its owner."""
    stages: dict[str, TrackedStage] = field(default_factory=dict)
    owners: dict[str, TrackedStage] = field(default_factory=dict)
    """The stage that the pods of each owner belong to, by the owner's uid."""
    is_bounded: bool = False
    """The operator's queues give it a maximum, or let another queue go before it."""
    priority: int = 0
    """Its first pod's. A template's is not known, since admission sets it."""
    deadline: str | None = None
    """As it was written."""
    deadline_s: float = 0.0
    """After its submission. Zero if it has none, or none that is valid."""
    family_is_exact: bool = False
    aliases: dict[str, None] = field(default_factory=dict)
    timeouts: list[Timeout] = field(default_factory=list)
    parallelism: int = 0
    outline: Sequence[DeclaredStage] = ()
    """Its owner's. If there is one, it stands for the DAG in the fingerprint."""
    application: Application | None = None
    reported: Owner | None = None
    """What its orchestrator's own API says of it."""
    is_continuation: bool = False
    """Its earlier pods were taken for a whole job."""
    unmanaged: bool = False
    unmanaged_because: str = ""
    warned_of: set[str] = field(default_factory=set)

    pods_seen: int = 0
    live: int = 0
    running: int = 0
    last_end_s: float = 0.0
    outcome: Outcome | None = None

    gated_by_others: set[Task] = field(default_factory=set)
    blocked_by: str = ""
    blocked_since_s: float = 0.0
    first_wait_s: float = math.inf
    """When a pod of it first waited for nothing but schedd."""
    blocked_later_s: float = 0.0
    """For how long it has been blocked after that."""
    resumed_s: float = 0.0

    @property
    def blocked_s(self) -> float:
        """The time that does not count as waiting. A restart loses only `blocked_later_s`."""
        since_s = self.first_wait_s + self.blocked_later_s if self.first_wait_s < math.inf else 0.0
        return max(0.0, max(since_s, self.resumed_s) - self.submitted_s)


def _waiting_since(task: Task) -> float:
    return task.waiting_since_s
