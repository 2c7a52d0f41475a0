"""gRPC, with health and reflection, as a thin shell around the daemon's parts."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import cast

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from schedd.advice.service import AdviceService
from schedd.gain.service import GainService
from schedd.gain.training_data import training_data
from schedd.gain.trials import start_trial
from schedd.rpc.authorization import SERVICE
from schedd.rpc.call_limits import SERVER_OPTIONS, CallContext, CallLimiter
from schedd.rpc.connections import Connections
from schedd.rpc.planning import PlanWorkloadService
from schedd.runtime.errors import FlagError
from schedd.scheduling.clusters import ClusterTable
from schedd.scheduling.queries import JobQueries
from schedd.scheduling.routing import Routing
from schedd.scheduling.scheduler import Scheduler
from schedd.scheduling.settings_service import SettingsService
from schedd.security.access import Access
from schedd.v1 import scheduler_pb2 as pb
from schedd.v1 import scheduler_pb2_grpc as pb_grpc

STOP_GRACE_S = 2.0


@asynccontextmanager
async def serving_grpc(
    service: "GrpcService", address: str, access: Access | None = None
) -> AsyncIterator[int]:
    """Yields the port. With no `access`, whoever connects is an operator."""
    access, connections = access or Access(), Connections()
    options = [
        *SERVER_OPTIONS,
        ("grpc.so_reuseport", 0),  # Or a second daemon would silently take half of the calls.
    ]
    server = grpc.aio.server(options=options, interceptors=[CallLimiter(access, connections)])
    servicer = cast(pb_grpc.SchedulerServiceServicer, service)  # But for its CallContext.
    pb_grpc.add_SchedulerServiceServicer_to_server(servicer, server)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    await checks.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    services = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(services, server)
    try:
        if access.certificate:
            port = server.add_secure_port(address, access.certificate.grpc_credentials())
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        problem = f"cannot listen on {address}: it is in use, or not this host's"
        raise FlagError(problem, address.removeprefix("unix:")) from None

    await server.start()
    sharing = asyncio.create_task(connections.keep_sharing(port))
    if address.startswith("unix:"):
        sharing.cancel()
    try:
        yield port
    finally:
        sharing.cancel()
        await checks.enter_graceful_shutdown()
        await server.stop(STOP_GRACE_S)


@dataclass
class GrpcService:
    """Hands each method to the part of the daemon that answers it."""

    scheduler: Scheduler
    clusters: ClusterTable
    queries: JobQueries
    settings: SettingsService
    advice: AdviceService
    gains: GainService
    routing: Routing
    share_settings: Callable[[], Awaitable[None]] | None = None
    planning: PlanWorkloadService = field(default_factory=PlanWorkloadService)

    async def Sync(self, request: pb.SyncRequest, context: CallContext) -> pb.SyncResponse:
        return await self.scheduler.sync(request, context.call)

    async def ListJobs(
        self, request: pb.ListJobsRequest, context: CallContext
    ) -> pb.ListJobsResponse:
        await self.queries.refresh_forecasts(request.cluster, context.call.peer, context.namespaces)
        response = pb.ListJobsResponse()
        for job in self.queries.jobs(request.cluster, context.namespaces):
            response.jobs.append(job)
            await context.call.pause()
        return response

    async def ExplainJob(
        self, request: pb.ExplainJobRequest, context: CallContext
    ) -> pb.ExplainJobResponse:
        await self.queries.refresh_forecasts(request.cluster, context.call.peer, context.namespaces)
        await context.call.pause()
        return self.queries.explain(request.cluster, request.job, context.namespaces)

    async def GetSettings(
        self, request: pb.GetSettingsRequest, context: CallContext
    ) -> pb.GetSettingsResponse:
        return pb.GetSettingsResponse(settings=self._listed_settings())

    async def UpdateSettings(
        self, request: pb.UpdateSettingsRequest, context: CallContext
    ) -> pb.UpdateSettingsResponse:
        self.settings.check_spelling(request.cluster, self.clusters.groups())
        async with self._changing_settings(context):
            await self.settings.update(request)
        return pb.UpdateSettingsResponse(settings=self._listed_settings())

    async def StartTrial(
        self, request: pb.StartTrialRequest, context: CallContext
    ) -> pb.StartTrialResponse:
        async with self._changing_settings(context):
            return await start_trial(request, self.settings, self.clusters, self.gains)

    async def StopTrial(
        self, request: pb.StopTrialRequest, context: CallContext
    ) -> pb.StopTrialResponse:
        async with self._changing_settings(context):
            self.settings.stop_trial(request.cluster)
        return pb.StopTrialResponse()

    async def GetGain(self, request: pb.GetGainRequest, context: CallContext) -> pb.GetGainResponse:
        return await self.gains.gain(request)

    async def GetTrainingData(
        self, request: pb.GetTrainingDataRequest, context: CallContext
    ) -> pb.GetTrainingDataResponse:
        return await training_data(request, self.settings, self.clusters, self.gains)

    async def PromoteWeights(
        self, request: pb.PromoteWeightsRequest, context: CallContext
    ) -> pb.PromoteWeightsResponse:
        async with self._changing_settings(context):
            policy = await self.settings.promote(request, self.clusters.groups())
        return pb.PromoteWeightsResponse(policy=policy)

    async def GetCapacityAdvice(
        self, request: pb.GetCapacityAdviceRequest, context: CallContext
    ) -> pb.GetCapacityAdviceResponse:
        if not self.advice.capacity:
            problem = "capacity advice is off; start the daemon with --capacity"
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, problem)
        return pb.GetCapacityAdviceResponse(advice=self.advice.advice(request.cluster))

    async def PlanWorkload(
        self, request: pb.PlanWorkloadRequest, context: CallContext
    ) -> pb.PlanWorkloadResponse:
        return await self.planning.plan(request, context.time_remaining(), context.call.peer)

    async def RouteJob(
        self, request: pb.RouteJobRequest, context: CallContext
    ) -> pb.RouteJobResponse:
        return await self.routing.route(request, context.call)

    @asynccontextmanager
    async def _changing_settings(self, context: CallContext) -> AsyncIterator[None]:
        try:
            yield
            if self.share_settings:
                await self.share_settings()
        except OSError as error:
            problem = f"the change is in force, but will not survive a restart: {error}"
            await context.abort(grpc.StatusCode.DATA_LOSS, problem)

    def _listed_settings(self) -> list[pb.Settings]:
        return self.settings.listed(self.clusters.groups())
