"""The Python client."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

import grpc

from schedd.modes import WIRE_MODES
from schedd.rpc.link import Link
from schedd.rpc.session import RefusedEventError, Session
from schedd.security.credentials import Credentials
from schedd.sim.errors import InputError
from schedd.v1 import scheduler_pb2 as pb
from schedd.v1 import scheduler_pb2_grpc as pb_grpc

DEFAULT_TARGET = "127.0.0.1:7450"
LOADING_TIMEOUT_S = 600.0
"""The daemon may have to compile a policy before it can switch to it or plan with it."""

_Response = TypeVar("_Response")
_REFUSALS = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
)
_SILENCES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


class Client:
    """Calls raise InputError if the daemon refuses them, and ConnectionError if they fail."""

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        credentials: Credentials | None = None,
        timeout_s: float = 5.0,
    ) -> None:
        self._target, self._timeout_s = target, timeout_s
        self._link = Link(target, credentials or Credentials())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()

    def session(
        self, cluster: str, info: pb.ClusterInfo, whole_state: Callable[[], Iterable[pb.Event]]
    ) -> Session:
        """`whole_state` describes the cluster from nothing, as it is when it is called."""
        return Session(self, cluster, info, whole_state)

    def sync(self, request: pb.SyncRequest) -> pb.SyncResponse:
        """One bare call. A session numbers the calls for you."""
        return self._call(self._stub.Sync, request)

    def jobs(self, cluster: str = "") -> list[pb.JobStatus]:
        return list(self._call(self._stub.ListJobs, pb.ListJobsRequest(cluster=cluster)).jobs)

    def explain(self, job: str, cluster: str = "") -> pb.ExplainJobResponse:
        return self._call(self._stub.ExplainJob, pb.ExplainJobRequest(cluster=cluster, job=job))

    def settings(self) -> list[pb.Settings]:
        return list(self._call(self._stub.GetSettings, pb.GetSettingsRequest()).settings)

    def update_settings(
        self,
        *,
        mode: str = "",
        policy: str = "",
        cluster: str = "",
        reset: bool = False,
    ) -> list[pb.Settings]:
        """`mode` is "off", "shadow" or "on". With no `cluster`, it changes every one."""
        if mode and mode not in WIRE_MODES:
            raise InputError(f"unknown mode {mode!r}; choose off, shadow or on")
        wire_mode = WIRE_MODES.get(mode, pb.MODE_UNSPECIFIED)
        request = pb.UpdateSettingsRequest(
            cluster=cluster, mode=wire_mode, policy=policy, reset=reset
        )
        call = self._slow_call if policy else self._call
        return list(call(self._stub.UpdateSettings, request).settings)

    def start_trial(
        self, *, policy: str = "", period_s: float = 0.0, cluster: str = ""
    ) -> pb.StartTrialResponse:
        """By default, of the policy that is set, in periods that suit the history."""
        request = pb.StartTrialRequest(cluster=cluster, policy=policy, period_s=period_s)
        return self._slow_call(self._stub.StartTrial, request)

    def stop_trial(self, cluster: str = "") -> None:
        self._call(self._stub.StopTrial, pb.StopTrialRequest(cluster=cluster))

    def gain(
        self,
        *,
        cluster: str = "",
        since_s: float = 0.0,
        measured_only: bool = False,
        report: bool = False,
    ) -> pb.GetGainResponse:
        """What the latest trial measured, or else what a replay says, which may take minutes."""
        request = pb.GetGainRequest(
            cluster=cluster, since_s=since_s, measured_only=measured_only, report=report
        )
        return self._slow_call(self._stub.GetGain, request)

    def training_data(self, cluster: str = "", since_s: float = 0.0) -> pb.GetTrainingDataResponse:
        """The recent history, and the weights in force."""
        request = pb.GetTrainingDataRequest(cluster=cluster, since_s=since_s)
        return self._slow_call(self._stub.GetTrainingData, request)

    def promote_weights(self, weights: bytes, *, replaces: str, cluster: str = "") -> str:
        """Puts them in force, if those with the digest `replaces` still are. Returns their name."""
        request = pb.PromoteWeightsRequest(cluster=cluster, weights=weights, replaces=replaces)
        return self._slow_call(self._stub.PromoteWeights, request).policy

    def capacity_advice(self, cluster: str = "") -> list[pb.CapacityAdvice]:
        """How many nodes each group should run. A group with no advice yet is left out."""
        request = pb.GetCapacityAdviceRequest(cluster=cluster)
        return list(self._call(self._stub.GetCapacityAdvice, request).advice)

    def route(
        self,
        job: str,
        *,
        clusters: Iterable[str] = (),
        kind: str = "",
        work_s: float = 0.0,
        path_s: float = 0.0,
        policy: str = "",
    ) -> pb.RouteJobResponse:
        """Which of these clusters or groups should take the job. Submit it there, by this name."""
        if isinstance(clusters, str):
            raise InputError(f"clusters must be a list of names, such as [{clusters!r}]")
        request = pb.RouteJobRequest(
            job=job, clusters=clusters, kind=kind, work_s=work_s, path_s=path_s, policy=policy
        )
        return self._call(self._stub.RouteJob, request)

    def plan_workload(self, request: pb.PlanWorkloadRequest) -> pb.PlanWorkloadResponse:
        """A whole schedule, made ahead of time. No cluster is affected."""
        budget_s = request.budget_s if 0 < request.budget_s < math.inf else 1.0
        return self._slow_call(self._stub.PlanWorkload, request, budget_s)

    @property
    def _stub(self) -> pb_grpc.SchedulerServiceStub:
        return self._link.stub

    def _slow_call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Any, _Response]",
        request: Any,
        more_s: float = 0,
    ) -> _Response:
        self.settings()  # So that a daemon that is not there is not waited for as long.
        return self._call(method, request, self._timeout_s + LOADING_TIMEOUT_S + more_s)

    def _call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Any, _Response]",
        request: Any,
        timeout_s: float | None = None,
    ) -> _Response:
        timeout_s, token = timeout_s or self._timeout_s, self._link.token.as_metadata()
        try:
            return method(request, timeout=timeout_s, metadata=token, wait_for_ready=True)
        except grpc.RpcError as error:
            if error.code() in _REFUSALS:
                for each in error.trailing_metadata() or ():
                    if each.key == "schedd-refused-event":
                        raise RefusedEventError(str(error.details()), int(each.value)) from None
                raise InputError(error.details()) from None
            if error.code() in _SILENCES:
                problem = self._link.why_silent(timeout_s)
                self._link.renew()
                raise ConnectionError(problem) from error
            raise ConnectionError(f"the daemon at {self._target}: {error.details()}") from error
