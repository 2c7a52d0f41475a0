"""What `schedd mode` sets, kept in a ConfigMap so that every replica obeys it.

Promoted weights that the settings name are kept there too, and each replica makes its own file.
"""

import asyncio
import base64
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from schedd import settings
from schedd.history import promoted
from schedd.kube.api.client import FAILURES, Api, repeat
from schedd.kube.objects import installation
from schedd.kube.objects.requests import Json
from schedd.settings import EVERY_CLUSTER, Overrides
from schedd.sim.errors import InputError

POLL_S = 1.0

_OFF: Overrides = {EVERY_CLUSTER: {"mode": "off"}}
_TIMEOUT_S = 3.0

_log = logging.getLogger(__name__)


def overrides_in(config_map: Json | None) -> Overrides:
    """Settings that are lost count as off: guessing could switch on what was switched off."""
    if config_map is None:
        _log.error("schedd is off, as its ConfigMap is missing")
        return _OFF
    try:
        text = config_map.get("data", {}).get(settings.FILE_NAME)
        return settings.decode(text) if text else {}
    except InputError as error:
        _log.error("schedd is off, as its ConfigMap cannot be read: %s", error)
        return _OFF


async def store_overrides(
    api: Api,
    namespace: str,
    overrides: Overrides,
    version: str = "",
    weights: Mapping[str, str | None] | None = None,
) -> Json:
    """With a version, it is refused if the ConfigMap has changed since."""
    patch: Json = {"data": {settings.FILE_NAME: settings.encode(overrides)}}
    patch |= {"binaryData": weights} if weights else {}
    patch |= {"metadata": {"resourceVersion": version}} if version else {}
    path = installation.settings_path(namespace)
    return await api.call("PATCH", path, body=patch, timeout_s=_TIMEOUT_S)


class Settings(Protocol):
    overrides: Overrides
    is_failing: bool
    state_dir: Path | None

    def adopt(self, overrides: Overrides) -> None: ...


class SharedSettings:
    def __init__(self, api: Api, namespace: str, settings: Settings) -> None:
        self.loaded = asyncio.Event()
        self._api, self._namespace, self._settings = api, namespace, settings
        self._version: str | None = None
        self._stored: Overrides | None = None
        self._weights: dict[str, str] = {}
        self._lock = asyncio.Lock()

    async def run(self) -> None:
        await repeat(self.load, POLL_S, "read or write the settings")

    async def load(self) -> None:
        """A change that could not be stored is tried again, unless a later one has been."""
        async with self._lock:
            path = installation.settings_path(self._namespace)
            config_map = await self._api.find(path, _TIMEOUT_S)
            version = config_map["metadata"]["resourceVersion"] if config_map else ""
            if version != self._version:
                self._version = version
                self._take_weights(config_map or {})
                if (overrides := overrides_in(config_map)) != self._stored:
                    self._adopt(overrides)
            if self._settings.is_failing:
                await self._write(self._settings.overrides, version)
        self.loaded.set()

    async def store(self) -> None:
        """Raises OSError."""
        overrides = self._settings.overrides
        async with self._lock:
            self._settings.adopt(overrides)  # A load may have brought older ones meanwhile.
            try:
                await self._write(overrides)
            except FAILURES as error:
                self._settings.is_failing = True
                problem = f"the ConfigMap cannot be written yet, and will be tried again: {error!r}"
                raise OSError(problem) from None

    async def _write(self, overrides: Overrides, version: str = "") -> None:
        weights = self._weights_for(overrides)
        stored = await store_overrides(self._api, self._namespace, overrides, version, weights)
        self._version = stored["metadata"]["resourceVersion"]
        self._take_weights(stored)
        self._adopt(overrides)

    def _weights_for(self, overrides: Overrides) -> dict[str, str | None]:
        """A patch that adds those that are named, and removes the rest."""
        patch: dict[str, str | None] = dict.fromkeys(self._weights)
        for _, policy, _ in settings.weights_named(overrides):
            if promoted.is_promoted(policy) and (folder := self._settings.state_dir):
                key = policy.removeprefix(promoted.PREFIX)
                patch[key] = self._weights.get(key)
                with suppress(OSError):  # Nothing may keep `mode off` from being stored.
                    weights = promoted.file_of(policy, folder).read_bytes()
                    patch[key] = patch[key] or base64.b64encode(weights).decode()
        return patch

    def _take_weights(self, config_map: Json) -> None:
        known, self._weights = self._weights, config_map.get("binaryData", {})
        for key in self._weights.keys() - known.keys():
            policy, folder = promoted.PREFIX + key, self._settings.state_dir
            try:
                if folder and promoted.is_promoted(policy):
                    promoted.store(policy, base64.b64decode(self._weights[key]), folder)
            except OSError as error:
                _log.error("the promoted weights cannot be stored: %s", error)

    def _adopt(self, stored: Overrides) -> None:
        self._stored, self._settings.is_failing = stored, False
        self._settings.adopt(stored)
