"""Stands in for the image's entry point, and lets a signal bring about a fault.

SIGUSR1 hangs the release loop and nothing else. SIGUSR2 expires the watch on pods.
"""

import asyncio
import os
import signal
from http import HTTPStatus

from kubernetes.aio.config import incluster_config

from schedd.cli import main
from schedd.rpc import link


def mount_service_account(folder):
    incluster_config.SERVICE_TOKEN_FILENAME = f"{folder}/token"
    incluster_config.SERVICE_CERT_FILENAME = f"{folder}/ca.crt"


def hang_release_loop(*_):
    from schedd.kube import loop
    from schedd.kube.sync.client import SyncClient

    loop.HUNG_AFTER_S = 3.0  # So that a test need not wait for the liveness probe to fail.
    SyncClient.sync = lambda *_: asyncio.Event().wait()


def expire_pod_watch(*_):
    from schedd.kube.api.client import RefusedError
    from schedd.kube.api.watch import Watch

    handle = Watch._handle

    async def expire(watch, *arguments, **settings):
        if watch.path != "/api/v1/pods":
            return await handle(watch, *arguments, **settings)
        Watch._handle = handle
        await asyncio.sleep(1.0)  # What happens meanwhile is missed, as in a real expiry.
        raise RefusedError(HTTPStatus.GONE, "too old resource version")

    Watch._handle = expire


if __name__ == "__main__":
    mount_service_account(os.environ["SERVICE_ACCOUNT_FOLDER"])
    if host := os.environ.get("GRPC_HOST"):
        link._OPTIONS.append(("grpc.default_authority", host))
    signal.signal(signal.SIGUSR1, hang_release_loop)
    signal.signal(signal.SIGUSR2, expire_pod_watch)
    main()
