"""What the daemon and the watchdog both need in order to be servers."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from sim.errors import InputError


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"{address!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def check_free(address: str) -> None:
    """Raises InputError now if it could not be listened on later."""
    host, port = split_address(address)
    host = "0.0.0.0" if host == "::" else host  # gRPC falls back on that where there is no IPv6.
    loop = asyncio.get_running_loop()
    with _refusing(address):
        (await loop.create_server(asyncio.Protocol, host, port, start_serving=False)).close()


def metrics_route(registry: CollectorRegistry) -> web.RouteDef:
    async def answer(_: web.Request) -> web.Response:
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=generate_latest(registry), headers=headers)

    return web.get("/metrics", answer)


@asynccontextmanager
async def serving_http(
    application: web.Application, address: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Yields the port."""
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2.0)
    await runner.setup()
    try:
        with _refusing(address):
            await web.TCPSite(runner, *split_address(address), ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@contextmanager
def _refusing(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot listen on {address}: {cause}") from None
