"""Starts the tracker, with the history that it learned before and its source of readings."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from functools import partial

import aiohttp

from schedd.advice.requests import RequestAdvice, RequestBounds
from schedd.history.recorder import History
from schedd.kube.api.client import Api, repeat
from schedd.kube.cache.cluster import ClusterCache
from schedd.kube.options import METRICS_API, SizingOptions
from schedd.kube.release.metrics import KubeMetrics
from schedd.kube.sizing.tracker import STALE_AFTER, UsageTracker
from schedd.kube.sizing.usage import UsageReader, from_metrics_api, from_prometheus


@contextlib.asynccontextmanager
async def tracking_usage(
    options: SizingOptions,
    api: Api,
    cluster: ClusterCache,
    history: History,
    metrics: KubeMetrics,
    now_s: Callable[[], float],
) -> AsyncIterator[UsageTracker]:
    advice = RequestAdvice(RequestBounds(options.least_bytes, options.least_share))
    tracker = UsageTracker(cluster, advice, options.interval_s, history.add_usage, metrics, now_s)
    tracker.recall(history.usage())
    async with aiohttp.ClientSession() as session:
        reader: UsageReader = partial(from_metrics_api, api)
        if options.source != METRICS_API:
            window_s = (STALE_AFTER + 1) * options.interval_s
            reader = partial(from_prometheus, session, options.source, options.token, window_s)
        read = partial(tracker.read, reader)
        reading = asyncio.create_task(repeat(read, options.interval_s, "read what pods use"))
        try:
            yield tracker
        finally:
            reading.cancel()
