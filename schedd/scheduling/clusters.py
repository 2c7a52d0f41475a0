"""The connected clusters: what is kept between each one's calls, and when it is forgotten."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache

from schedd import limits
from schedd.core.backlog import Backlog
from schedd.core.state import ClusterState
from schedd.core.status import ClusterStatus
from schedd.history.recorder import History
from schedd.history.rows import Origin
from schedd.history.sampling import SetupSampler
from schedd.metrics import DaemonMetrics, source_label
from schedd.policies.forecast.ranges import FinishRanges, ForecastErrors
from schedd.policies.pipeline import Fault, assess
from schedd.runtime.fair_queue import Call
from schedd.scheduling.applications import Application
from schedd.scheduling.policy_runner import PolicyRunner
from schedd.scheduling.quota import Quota
from schedd.scheduling.risk_log import RiskLog
from schedd.sim.periods import Period
from schedd.sim.queue_rules import QueueRules
from schedd.v1 import scheduler_pb2 as pb

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class ConnectedCluster:
    name: str
    state: ClusterState
    history: History
    runner: PolicyRunner
    ranges: FinishRanges
    setups: SetupSampler = field(default_factory=SetupSampler)
    backlog: Backlog = field(default_factory=Backlog)
    risks: RiskLog = field(default_factory=RiskLog)
    session: str | None = None
    sequence: int = 0
    heard_at_s: float = 0.0
    response: pb.SyncResponse | None = None
    _status: Callable[[], ClusterStatus | None] = lambda: None
    fault: Fault | None = None
    application: Application | None = None
    """If it is itself a job of a larger cluster."""
    period: Period | None = None
    """The last that the history has of it."""

    @property
    def origin(self) -> Origin:
        return Origin(self.state.group, self.name, source_label(self.state))

    @property
    def status(self) -> ClusterStatus | None:
        """None until its first plan. A call that is refused is heard, but leaves this as it was."""
        return self._status()

    def show(self, status: ClusterStatus, policy: str) -> None:
        """If the policy saw only a shortlist, all the jobs are planned once somebody asks."""
        state, memory, runner, ranges = self.state, self.history.memory, self.runner, self.ranges

        def of_every_job() -> ClusterStatus:
            view = state.view()
            assess(view.snapshot, memory)
            plan = runner.replan(policy, view.snapshot)
            return replace(
                status, view=view, plan=plan, outlook=ranges.outlook(view.snapshot, plan)
            )

        self._status = cache(of_every_job) if status.view.snapshot.parked else lambda: status
        if not state.is_replay:
            self.risks.note(status)


class ClusterTable:
    def __init__(
        self, history: History, metrics: DaemonMetrics, new_runner: Callable[[], PolicyRunner]
    ) -> None:
        self._history, self._metrics, self._new_runner = history, metrics, new_runner
        self._clusters: dict[str, ConnectedCluster] = {}
        self._quota = Quota()
        # A group's clusters come and go, and each learns from the forecasts of those before it.
        self._errors_of = lru_cache(limits.CLUSTERS.most)(lambda group: ForecastErrors())

    def __iter__(self) -> Iterator[ConnectedCluster]:
        return iter(self._clusters.values())

    def get(self, name: str) -> ConnectedCluster | None:
        return self._clusters.get(name)

    def groups(self) -> dict[str, str]:
        """Each cluster's."""
        return {name: each.state.group for name, each in self._clusters.items()}

    def already_applied(self, request: pb.SyncRequest) -> ConnectedCluster | None:
        """The request's cluster, if the request is a repeat."""
        cluster = self._in_session(request)
        if cluster:
            cluster.heard_at_s = time.monotonic()
        return cluster if cluster and request.sequence <= cluster.sequence else None

    async def apply(
        self, request: pb.SyncRequest, call: Call, rules: QueueRules | None
    ) -> ConnectedCluster | None:
        """Apply the request's events if they are the next ones. None if there is a gap."""
        name, cluster = request.cluster, self._in_session(request)
        if request.HasField("whole_state"):
            state = ClusterState(name, request.whole_state)
        elif cluster and request.sequence == cluster.sequence + 1:
            state = cluster.state
        else:
            return None
        state = await state.with_events(request.events, request.now_s, call.pause, rules)
        if call.peer:  # The daemon's own Kubernetes loop has its room whatever the others do.
            for displaced in self._quota.claim(name, call.peer, state.size_bytes):
                self._forget(displaced)
                fields = {"cluster": displaced}
                _log.warning("the daemon is full, so the cluster is forgotten", extra=fields)

        cluster = self._clusters.get(name)  # It may have been displaced meanwhile.
        if cluster is None or cluster.state.source != state.source:
            if cluster:
                cluster.runner.close()
            cluster = self._clusters[name] = self._connect(name, state)
        cluster.session, cluster.sequence = request.session, request.sequence
        cluster.state, cluster.response, cluster.heard_at_s = state, None, time.monotonic()
        return cluster

    def close_if_displaced(self, cluster: ConnectedCluster) -> None:
        """A call that was under way then has since made series and a policy's instance for it."""
        if cluster.name not in self._clusters:
            self._forget(cluster.name)
            cluster.runner.close()

    def forget_silent(self, silent_for_s: float = limits.SILENCE.most) -> None:
        """If one returns, it sends its whole state."""
        now_s = time.monotonic()
        for name, cluster in list(self._clusters.items()):
            # A replay never pauses, and each holds an estimator's memory of its own.
            most_s = limits.REPLAY_SILENCE.most if cluster.state.is_replay else silent_for_s
            if now_s - cluster.heard_at_s >= min(most_s, silent_for_s):
                _log.info("the cluster has gone silent and is forgotten", extra={"cluster": name})
                self._forget(name)

    def close(self) -> None:
        for name in list(self._clusters):
            self._forget(name)

    def _in_session(self, request: pb.SyncRequest) -> ConnectedCluster | None:
        cluster = self._clusters.get(request.cluster)
        return cluster if cluster and cluster.session == request.session else None

    def _connect(self, name: str, state: ClusterState) -> ConnectedCluster:
        self._metrics.connected(state)
        history = History(None) if state.is_replay else self._history
        errors = ForecastErrors() if state.is_replay else self._errors_of(state.group)
        return ConnectedCluster(name, state, history, self._new_runner(), FinishRanges(errors))

    def _forget(self, name: str) -> None:
        self._quota.release(name)
        self._metrics.forget(name)
        if cluster := self._clusters.pop(name, None):
            cluster.runner.close()
