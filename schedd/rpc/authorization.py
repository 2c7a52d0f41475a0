"""Who may make each call, and the confinement of a tenant to its own clusters.

The names that tenant `etl` gives are put under `etl/` before the scheduler sees them. So it has no
way to name another's cluster, group or history, or to learn whether one exists.
"""

import logging
from typing import Any, TypeAlias

import grpc

from schedd import limits
from schedd.security.access import Access, Denial, DeniedError
from schedd.security.tenants import under
from schedd.security.tokens import Grant, Role
from schedd.v1 import scheduler_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["SchedulerService"].full_name

ROLES = {
    f"/{SERVICE}/Sync": [Role.TENANT],
    f"/{SERVICE}/ListJobs": [Role.TENANT, Role.READER],
    f"/{SERVICE}/ExplainJob": [Role.TENANT, Role.READER],
    f"/{SERVICE}/GetSettings": [Role.TENANT, Role.READER],
    f"/{SERVICE}/GetCapacityAdvice": [Role.TENANT, Role.READER],
    f"/{SERVICE}/GetGain": [Role.TENANT, Role.READER],
    f"/{SERVICE}/PlanWorkload": [Role.TENANT],
    f"/{SERVICE}/RouteJob": [Role.TENANT],
    "/grpc.health.v1.Health/Watch": [Role.TENANT, Role.READER],
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": [Role.TENANT, Role.READER],
}
"""Who may call it, besides an operator. What is not listed is for operators alone."""

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
"""It needs no token, as a probe has none."""

_Handler: TypeAlias = Any
"""gRPC's stubs describe only handlers that are not coroutines."""
_Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

_log = logging.getLogger(__name__)


def authorize(
    access: Access, details: grpc.HandlerCallDetails, handler: _Handler
) -> tuple[_Handler, str]:
    """What is to answer the call, and the name on its token, which is empty if it needed none."""
    method = details.method
    if method == _HEALTH_CHECK or not access.needs_tokens:
        return handler, ""
    header = dict(details.invocation_metadata).get("authorization", "")
    try:
        grant = access.admit(str(header), ROLES.get(method, ()))
    except DeniedError as error:
        return _refusal(error), ""
    if handler and method not in ROLES:
        _log.info("operator %r calls %s", grant.name, method)
    is_confined = grant.role is Role.TENANT and method.startswith(f"/{SERVICE}/")
    return _confined(handler, grant) if is_confined else handler, grant.name


def _refusal(error: DeniedError) -> _Handler:
    """As a stream, so that the answer goes without the request being read."""
    known = error.denial is Denial.WRONG_ROLE
    code = grpc.StatusCode.PERMISSION_DENIED if known else grpc.StatusCode.UNAUTHENTICATED
    message = str(error)

    async def refuse(_: object, context: _Context) -> None:
        await context.abort(code, message)

    return grpc.stream_stream_rpc_method_handler(refuse)


def _confined(handler: _Handler, grant: Grant) -> _Handler:
    tenant = grant.name

    async def answer(request: Any, context: Any) -> Any:
        _confine_request(request, tenant)
        namespace = isinstance(request, pb.SyncRequest) and request.application.namespace
        if namespace and namespace not in grant.namespaces:
            request.ClearField("application")  # It may not speak for those pods.
        response = await handler.unary_unary(request, context._replace(namespaces=grant.namespaces))
        if isinstance(response, pb.GetSettingsResponse):
            own = [s for s in response.settings if s.cluster in ("", under(tenant, s.cluster))]
            return pb.GetSettingsResponse(settings=own)
        return response

    return grpc.unary_unary_rpc_method_handler(
        answer, handler.request_deserializer, handler.response_serializer
    )


def _confine_request(request: Any, tenant: str) -> None:
    if isinstance(request, pb.SyncRequest):
        # Left empty, the first is refused and the second is the cluster's name.
        if request.cluster:
            request.cluster = under(tenant, request.cluster)
        if request.whole_state.group:
            request.whole_state.group = under(tenant, request.whole_state.group)
    elif isinstance(request, pb.RouteJobRequest):
        limits.CLUSTERS_NAMED.check(len(request.clusters))
        request.clusters[:] = [under(tenant, name) for name in request.clusters or [""]]
    elif not isinstance(request, pb.GetSettingsRequest | pb.PlanWorkloadRequest):
        request.cluster = under(tenant, request.cluster)  # If it was empty, all of its own.
