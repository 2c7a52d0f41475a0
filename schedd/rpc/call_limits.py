"""What every gRPC call goes through: it is authorized, read in good time, parsed and queued."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, NoReturn, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from schedd import limits
from schedd.core.state import EventPlace
from schedd.limits import FullError
from schedd.rpc.authorization import authorize
from schedd.rpc.connections import Connections
from schedd.runtime.fair_queue import OWN_WORK, Call, Locks, Peer, track_call
from schedd.scheduling.queries import UnknownJobError
from schedd.scheduling.routing import NoClusterError
from schedd.security.access import Access
from schedd.sim.errors import InputError, places_of

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Handler: TypeAlias = Any
_Work = Callable[[Handler, Context, Call, Any], Awaitable[Any]]

SERVER_OPTIONS = (
    ("grpc.max_receive_message_length", limits.MESSAGE.most),
    ("grpc.max_concurrent_streams", limits.STREAMS.most),
    # With room for newcomers, until the greediest host has given way to them.
    ("grpc.max_allowed_incoming_connections", limits.GRPC_CONNECTIONS.most * 3 // 2),
    ("grpc.server_handshake_timeout_ms", 1000 * limits.SENDING.most),
    ("grpc.max_connection_idle_ms", 1000 * limits.IDLE.most),
    ("grpc.keepalive_time_ms", 1000 * limits.IDLE.most),
    # Or a call that has yet to be read could have megabytes buffered for it.
    ("grpc.http2.bdp_probe", 0),
)

_LARGE_BYTES = 64 * 2**10
"""A message can take fifty times its size once parsed, so a caller's larger ones go one by one."""
_HUGE_BYTES = 2**20
"""Once a larger one is refused, it is freed at once, whatever cycle its error is in."""
_FULL_DELAY_S = 0.25
"""A flood that was refused at once would come straight back, and queue in gRPC ahead of others."""
_MOST_DETAILS_BYTES = 1500
"""Escaped, more may not fit in the trailers."""


class CallContext(NamedTuple):
    """What a unary method is given in place of gRPC's context."""

    call: Call
    abort: Callable[..., Awaitable[NoReturn]]
    time_remaining: Callable[[], float | None]
    namespaces: frozenset[str] = frozenset()
    """If the caller is a tenant, those whose jobs it may see."""


class CallLimiter(grpc.aio.ServerInterceptor):
    """Has gRPC treat each request as a stream, so that it is not read until it is wanted."""

    def __init__(self, access: Access, connections: Connections) -> None:
        self._access, self._connections, self._locks = access, connections, Locks()

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Handler]], details: Any
    ) -> Handler:
        handler, caller = authorize(self._access, details, await continuation(details))
        if not (handler and handler.request_deserializer):
            return handler  # There is no such method, or the caller has been refused.
        serve = partial(self._serve, details.method, caller, handler)

        async def answer(_: object, context: Context) -> Any:
            return await serve(context, _answer)

        async def write_answers(_: object, context: Context) -> None:
            await serve(context, _watch)

        async def answer_each(messages: AsyncIterator[bytes], context: Context) -> None:
            async for message in messages:
                await serve(context, _reply, message)

        if not handler.response_streaming:
            return grpc.stream_unary_rpc_method_handler(answer)
        behaviour = answer_each if handler.request_streaming else write_answers
        return grpc.stream_stream_rpc_method_handler(behaviour, None, handler.response_serializer)

    async def _serve(
        self,
        method: str,
        caller: str,
        handler: Handler,
        context: Context,
        work: _Work,
        message: bytes | None = None,
    ) -> Any:
        """Does the work in the peer's turn. An InputError from it becomes a status."""
        connection, call = context.peer(), OWN_WORK
        peer = Peer(caller or connection.rpartition(":")[0], connection)
        self._connections.heard(connection)
        with ExitStack() as held:
            try:
                call = held.enter_context(track_call(peer))
                async with self._locks[peer]:
                    message = await _read(context) if message is None else message
                    if len(message) > _LARGE_BYTES:
                        await (lane := self._locks[peer.caller, method, None]).acquire()
                        held.callback(lane.release)
                return await work(handler, context, call, await _parsed(message, handler, call))
            except InputError as error:
                code, details = _status_of(error)
                trailers = _trailers_of(error)
            if code is grpc.StatusCode.RESOURCE_EXHAUSTED:
                await asyncio.sleep(_FULL_DELAY_S)
            if message and len(message) > _HUGE_BYTES:
                await call.pause()
                started_s = perf_counter()
                gc.collect()
                await asyncio.sleep(perf_counter() - started_s)  # It could not give way midway.
        del message  # gRPC keeps what `abort` raises, and so this frame, in a cycle.
        return await context.abort(code, details, trailers)


async def _read(context: Context) -> bytes:
    try:
        async with asyncio.timeout(limits.SENDING.most):
            message = await context.read()
    except TimeoutError:
        await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, limits.SENDING.refusal)
    if not isinstance(message, bytes):
        raise InputError("the call has no message")
    return message


async def _parsed(message: bytes, handler: Handler, call: Call) -> Any:
    await call.pause()
    started_s = perf_counter()
    try:
        return handler.request_deserializer(message)
    except DecodeError as error:
        raise InputError(f"the message cannot be parsed: {error}") from None
    finally:
        if len(message) > _LARGE_BYTES:
            await asyncio.sleep(perf_counter() - started_s)  # Parsing cannot give way midway.
            await call.pause()


def _status_of(error: InputError) -> tuple[grpc.StatusCode, str]:
    code = grpc.StatusCode.INVALID_ARGUMENT
    if isinstance(error, UnknownJobError):
        code = grpc.StatusCode.NOT_FOUND
    elif isinstance(error, NoClusterError):
        code = grpc.StatusCode.FAILED_PRECONDITION
    elif isinstance(error, FullError):
        code = grpc.StatusCode.RESOURCE_EXHAUSTED
    details = str(error).encode(errors="replace")
    if len(details) > _MOST_DETAILS_BYTES:  # The place comes first, and the cause last.
        half = _MOST_DETAILS_BYTES // 2
        details = details[:half] + b"..." + details[-half:]
    return code, details.decode(errors="ignore")


def _trailers_of(error: InputError) -> tuple[tuple[str, str], ...]:
    events = (place for place in places_of(error) if isinstance(place, EventPlace))
    return tuple(("schedd-refused-event", str(event.position)) for event in events)


async def _answer(handler: Handler, context: Context, call: Call, request: Any) -> Any:
    given = CallContext(call, context.abort, context.time_remaining)
    return handler.response_serializer(await handler.unary_unary(request, given))


async def _watch(handler: Handler, context: Context, _: Call, request: Any) -> None:
    await handler.unary_stream(request, context)


async def _reply(handler: Handler, context: Context, _: Call, request: Any) -> None:
    async def requests() -> AsyncIterator[Any]:
        yield request

    async for response in handler.stream_stream(requests(), context):
        await context.write(response)


def _is_our_fault(record: logging.LogRecord) -> bool:
    """gRPC logs an error if an answer cannot be sent because the call has just been broken off."""
    return not (record.exc_info and type(record.exc_info[1]).__name__ == "ExecuteBatchError")


logging.getLogger("grpc._cython.cygrpc").addFilter(_is_our_fault)
