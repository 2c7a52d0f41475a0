"""Puts the scheduler behind its listeners, and runs it until it is told to stop."""

import asyncio
import contextlib
import gc
import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from http import HTTPStatus
from typing import NamedTuple

from aiohttp import web

from schedd.rpc.server import serving_grpc
from schedd.scheduler import Options, Scheduler
from schedd.serving import join_address, metrics_route, serving_http, split_address, stop_signal
from schedd.warm_up import load_kernels

log = logging.getLogger(__name__)

TICK_S = 0.25
SWITCH_INTERVAL_S = 1e-4
"""A call takes the GIL many times, and a forecast or a compile must hand it over promptly."""


class Platform(NamedTuple):
    """What the daemon asks of a platform that it drives itself."""

    is_ready: Callable[[], bool] = lambda: True
    is_healthy: Callable[[], bool] = lambda: True
    leads: Callable[[], bool] = lambda: True
    share_settings: Callable[[], Awaitable[None]] | None = None
    """Tells the other replicas of a change. Raises OSError."""


Attachment = Callable[[Scheduler, web.Application], AbstractAsyncContextManager[Platform]]
"""It is entered before HTTP starts, to add routes."""


async def serve(options: Options, listen: str, http: str, attach: Attachment | None = None) -> None:
    grpc_host, http_host = split_address(listen)[0], split_address(http)[0]
    async with AsyncExitStack() as stack:
        scheduler = stack.enter_context(contextlib.closing(Scheduler(options)))
        scheduler.forecaster.compile_elsewhere()
        await load_kernels()
        gc.freeze()  # Or a call would now and then wait while all of Numba's objects are scanned.
        sys.setswitchinterval(SWITCH_INTERVAL_S)
        stopping = stop_signal()

        application, platform = web.Application(), Platform()
        if attach:
            platform = await stack.enter_async_context(attach(scheduler, application))
        application.add_routes(
            [
                metrics_route(scheduler.metrics.registry),
                _probe_route("/healthz", platform.is_healthy),
                _probe_route("/readyz", platform.is_ready),
            ]
        )
        grpc = _LeadersGrpc(scheduler, platform, join_address(*split_address(listen)))
        stack.push_async_callback(grpc.close)
        await grpc.follow_the_lead()
        http_port = await stack.enter_async_context(serving_http(application, http))
        grpc_at = join_address(grpc_host, grpc.port) if grpc.port else f"{listen} once it leads"
        log.info("ready: gRPC on %s, HTTP on %s", grpc_at, join_address(http_host, http_port))

        while not stopping.is_set():
            await asyncio.sleep(TICK_S)
            await grpc.follow_the_lead()
            scheduler.forget_silent_clusters()


class _LeadersGrpc:
    """A standby does not listen at all, so a client that knows every replica finds the leader."""

    def __init__(self, scheduler: Scheduler, platform: Platform, address: str) -> None:
        self.port: int | None = None
        self._scheduler, self._platform, self._address = scheduler, platform, address
        self._open = AsyncExitStack()

    async def follow_the_lead(self) -> None:
        if not self._platform.leads():
            await self.close()
        elif self.port is None:
            server = serving_grpc(self._scheduler, self._address, self._platform.share_settings)
            self.port = await self._open.enter_async_context(server)

    async def close(self) -> None:
        self.port = None
        await self._open.aclose()


def _probe_route(path: str, passes: Callable[[], bool]) -> web.RouteDef:
    async def answer(_: web.Request) -> web.Response:
        if passes():
            return web.Response(text="ok\n")
        return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE, text="see the log\n")

    return web.get(path, answer)
