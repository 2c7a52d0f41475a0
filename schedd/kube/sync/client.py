"""The Kubernetes loop as a client of the daemon's core."""

import logging
import uuid
from bisect import bisect
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from itertools import accumulate

from schedd.core.state import EventPlace
from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.cache.jobs import TrackedJob
from schedd.kube.objects.installation import CLUSTER
from schedd.kube.sync.events import EventBuilder
from schedd.limits import FullError
from schedd.sim.errors import InputError, places_of
from schedd.v1 import scheduler_pb2 as pb

# Nodes and other people's pods come and go, so a task that fits nowhere today is no error.
_CLUSTER_INFO = pb.ClusterInfo(source=pb.SOURCE_KUBERNETES, elastic=True)

_SHARE_SHED = 0.25
"""Of the jobs, by size, when the core is full. It leaves room, so that this stays rare."""

_log = logging.getLogger(__name__)

Batch = tuple[TrackedJob, list[pb.Event]]
Sync = Callable[[pb.SyncRequest], Awaitable[pb.SyncResponse]]


class SyncClient:
    def __init__(self, sync: Sync, cluster: ClusterCache) -> None:
        self._sync = sync
        self._tracker = cluster.tracker
        self._events = EventBuilder(cluster)
        self._session = uuid.uuid4().hex
        self._sequence = 0
        self._in_step = self._places_tasks = False
        self._known: set[TrackedJob] = set()

    async def sync(self, now_s: float) -> pb.SyncResponse:
        """Report all that has changed, and return the mode and the plan."""
        while True:
            try:
                return await self._report(now_s)
            except FullError as error:
                if not self._shed(error):
                    raise

    def _shed(self, error: FullError) -> bool:
        """Give up on the largest and newest jobs of the namespaces that take the most room."""
        sizes = {job: _size(job) for job in self._tracker.jobs.values() if not job.unmanaged}
        taken: Counter[str] = Counter()
        depths = {}
        for job in sorted(sizes, key=lambda job: (sizes[job], job.submitted_s)):
            depths[job] = taken[job.queue] = taken[job.queue] + sizes[job]
        excess, count = _SHARE_SHED * taken.total(), 0
        for job in sorted(depths, key=depths.__getitem__, reverse=True):
            if excess > 0:
                self._tracker.changes.stop_managing(job, f"the cluster is {error}")
                excess, count = excess - sizes[job], count + 1
        _log.warning("%d jobs run unmanaged, as the cluster is %s", count, error)
        return count > 0

    async def _report(self, now_s: float) -> pb.SyncResponse:
        if not self._sequence:
            self._events.skip_ended_jobs()
        self._tracker.changes.plan_is_stale = False
        if not self._in_step:
            self._events.start_over()
            self._known.clear()
            await self._send(self._events.capacity_events(), now_s, _CLUSTER_INFO)
        self._in_step = False  # Until the events that are taken below have arrived.
        if capacity := self._events.capacity_events():
            await self._send(capacity, now_s)
        response = await self._send_jobs(list(self._events.job_events(now_s).items()), now_s)
        self._in_step = not response.whole_state_required
        return response if self._in_step else await self._report(now_s)

    async def _send_jobs(self, batches: Sequence[Batch], now_s: float) -> pb.SyncResponse:
        """A request is refused whole, at its first bad event. What came before is sent again.

        The next request is only as long as that, and doubles, so many bad jobs cost linear time.
        """
        start, count = 0, len(batches)
        while True:
            sent = batches[start : start + count]
            try:
                response = await self._send_batches(sent, now_s)
                start, count = start + count, 2 * count
            except InputError as error:
                place = next(iter(places_of(error)), None)
                if not isinstance(place, EventPlace):
                    raise
                firsts = [0, *accumulate(len(events) for _, events in sent)]
                bad = bisect(firsts, place.position) - 1
                # The job's owner is told which of its own events it was.
                own_place = EventPlace(place.position - firsts[bad])
                cause = f"{own_place}{str(error).removeprefix(str(place))}"
                withdrawal = self._give_up(sent[bad][0], cause, now_s)
                response = await self._send_batches([*sent[:bad], withdrawal], now_s)
                start, count = start + bad + 1, bad + 1
            if start >= len(batches):
                return response

    async def _send_batches(self, batches: Sequence[Batch], now_s: float) -> pb.SyncResponse:
        response = await self._send([event for _, each in batches for event in each], now_s)
        for job, _ in batches:
            if job.outcome is None and not job.unmanaged:
                self._known.add(job)
            else:
                self._known.discard(job)
        return response

    def _give_up(self, job: TrackedJob, cause: str, now_s: float) -> Batch:
        _log.warning("job %s runs unmanaged: %s", job.name, cause)
        self._tracker.changes.stop_managing(job, f"schedd cannot plan it: {cause}")
        withdrawal = self._events.withdraw(job, now_s)
        events = [withdrawal] if job in self._known else []
        self._known.discard(job)
        return job, events

    async def _send(
        self, events: list[pb.Event], now_s: float, whole_state: pb.ClusterInfo | None = None
    ) -> pb.SyncResponse:
        request = pb.SyncRequest(
            cluster=CLUSTER,
            session=self._session,
            sequence=self._sequence + 1,
            now_s=now_s,
            whole_state=whole_state,
            events=events,
            placed_tasks=self._events.placed_tasks() if self._places_tasks else (),
        )
        response = await self._sync(request)
        self._places_tasks = response.plan.wants_placed_tasks
        self._sequence += 1
        return response


def _size(job: TrackedJob) -> int:
    """In the memory of one edge."""
    return sum(10 + len(stage.parents) for stage in job.stages.values())
