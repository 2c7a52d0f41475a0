"""Reads what memory containers use, from Prometheus or from the metrics API."""

import math
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path

import aiohttp
import msgspec

from schedd.kube.api.client import Api, RefusedError
from schedd.limits import USAGE_ANSWER
from schedd.sim.traces.quantities import read_quantity

TIMEOUT_S = 10.0

Usage = dict[tuple[str, str], float]
"""Bytes, by the names of a pod and of its container."""
UsageReader = Callable[[str], Awaitable[Usage]]
"""Takes a namespace. Raises one of FAILURES, or ValueError for an answer that cannot be used."""


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, float]


class _Vector(msgspec.Struct):
    result: list[_Series]


class _QueryAnswer(msgspec.Struct):
    data: _Vector


class _Named(msgspec.Struct):
    name: str
    usage: dict[str, str] = {}


class _PodMetrics(msgspec.Struct):
    metadata: _Named
    containers: list[_Named] | None = None


class _PodMetricsList(msgspec.Struct):
    items: list[_PodMetrics]


async def from_prometheus(
    session: aiohttp.ClientSession, url: str, token: Path | None, window_s: float, namespace: str
) -> Usage:
    """The peaks in the last `window_s`. A namespace's name needs no quoting."""
    series = f'container_memory_working_set_bytes{{namespace="{namespace}",container!=""}}'
    query = f"max by (pod, container) (max_over_time({series}[{math.ceil(window_s)}s]))"
    async with session.get(
        f"{url.rstrip('/')}/api/v1/query",
        params={"query": query},
        headers={"Authorization": f"Bearer {token.read_text().strip()}"} if token else {},
        allow_redirects=False,  # The token is for this address alone.
        timeout=aiohttp.ClientTimeout(total=TIMEOUT_S),
    ) as response:
        if response.status != HTTPStatus.OK:
            raise RefusedError(response.status, "Prometheus refused the query")
        answer = msgspec.json.decode(await _body(response), type=_QueryAnswer, strict=False)
    return {
        (each.metric.get("pod", ""), each.metric.get("container", "")): each.value[1]
        for each in answer.data.result
    }


async def from_metrics_api(api: Api, namespace: str) -> Usage:
    """As of its last scrape."""
    path = f"/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods"
    async with api.request("GET", path, timeout_s=TIMEOUT_S) as response:
        answer = msgspec.json.decode(await _body(response), type=_PodMetricsList)
    return {
        (pod.metadata.name, container.name): read_quantity(container.usage.get("memory", "0"))
        for pod in answer.items
        for container in pod.containers or ()
    }


async def _body(response: aiohttp.ClientResponse) -> bytearray:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        USAGE_ANSWER.check(len(body))
    return body
