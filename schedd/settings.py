"""The off switch: the mode, policy and running trial of each cluster, kept across restarts."""

import json
import math
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from schedd import limits
from schedd.modes import WIRE_MODES
from schedd.security.tenants import tenant_of
from schedd.sim.errors import InputError, located
from schedd.sim.files import replacing
from schedd.sim.periods import Trial

FILE_NAME = "settings.json"
FORMAT_VERSION = 2
"""Version 1 has no trials. It is written while none runs, so that an older release can read it."""
EVERY_CLUSTER = ""


class ClusterSetting(NamedTuple):
    mode: str
    policy: str


Overrides = dict[str, dict[str, Any]]
"""For each cluster or group, the fields of its setting that were set for it. A policy that is read
from a file has its `digest` beside it, so that naming the file again is a change. All are text but
`trial`, which is a Trial."""


class SettingsStore:
    def __init__(self, defaults: ClusterSetting, path: Path | None) -> None:
        self._defaults, self._path = defaults, path
        self.overrides: Overrides = _read(path) if path else {}
        self.is_failing = False
        """Whether a change is in force that could not be stored."""

    def of(self, cluster: str, group: str = EVERY_CLUSTER) -> ClusterSetting:
        """The most specific setting wins."""
        setting = self._defaults
        for name in names_of(cluster, group):
            if fields := self.overrides.get(name):
                mode, policy = setting
                setting = ClusterSetting(fields.get("mode", mode), fields.get("policy", policy))
        return setting

    def trial_of(self, cluster: str, group: str = EVERY_CLUSTER) -> Trial | None:
        """A trial outranks a mode that is no more specific than it is, unless that is `off`."""
        trial = None
        for name in names_of(cluster, group):
            fields = self.overrides.get(name, {})
            trial = fields.get("trial", None if "mode" in fields else trial)
        return trial if trial and self.of(cluster, group).mode != "off" else None

    def policies(self) -> set[str]:
        tried = (trial.policy for trial in trials_in(self.overrides).values())
        return {self._defaults.policy, *(self.of(name).policy for name in self.overrides), *tried}

    def amend(self, cluster: str, changes: dict[str, Any], reset: bool) -> None:
        """Takes effect even if it cannot be stored, in which case it raises OSError."""
        self.overrides = amended(self.overrides, cluster, changes, reset)
        self._store()

    def replace_fields(self, cluster: str, changes: dict[str, Any]) -> None:
        """As `amend`, but whatever was set for any other cluster or group stays."""
        self.overrides = self.overrides | {cluster: self.overrides.get(cluster, {}) | changes}
        self._store()

    def recover(self) -> None:
        if self.is_failing:
            with suppress(OSError):
                self._store()

    def _store(self) -> None:
        if self._path:
            self.is_failing = True
            _write(self._path, self.overrides)
            self.is_failing = False


def names_of(cluster: str, group: str) -> tuple[str, ...]:
    """All that stand for a cluster, the most specific last."""
    return EVERY_CLUSTER, tenant_of(cluster), group, cluster


def amended(
    overrides: Overrides, cluster: str, changes: dict[str, Any], reset: bool = False
) -> Overrides:
    """A change to every cluster replaces what was set for any one. Any change ends a trial."""
    replaced = {*changes, "trial", *(["digest"] if "policy" in changes else [])}
    result = dict(overrides)
    for name in overrides if cluster == EVERY_CLUSTER else [cluster]:
        stored = result.pop(name, {})
        if kept := {key: stored[key] for key in stored if key not in replaced and not reset}:
            result[name] = kept
    if changes:
        result[cluster] = result.get(cluster, {}) | changes
    return result


def trials_in(overrides: Overrides) -> dict[str, Trial]:
    return {name: fields["trial"] for name, fields in overrides.items() if "trial" in fields}


def weights_named(overrides: Overrides) -> set[tuple[str, str, str]]:
    """The cluster, policy and digest of each file of weights."""
    named = {(name, f["policy"], f["digest"]) for name, f in overrides.items() if "digest" in f}
    return named | {
        (name, t.policy, t.digest) for name, t in trials_in(overrides).items() if t.digest
    }


def check_period(period_s: float) -> None:
    if not 1 <= period_s <= limits.PERIOD.most:
        raise InputError(
            f"a period must be from 1 to {limits.PERIOD.most:,} s, but is {period_s:g}"
        )


def encode(overrides: Overrides) -> str:
    document = {"version": FORMAT_VERSION if trials_in(overrides) else 1, "clusters": overrides}
    return json.dumps(document, indent=2, default=asdict)


def decode(text: str | bytes) -> Overrides:
    try:
        document = json.loads(text)
        if document["version"] not in (1, FORMAT_VERSION):
            raise ValueError(f"it has version {document['version']}, not 1 or {FORMAT_VERSION}")
        overrides: Overrides = document["clusters"]
        for fields in overrides.values():
            if not _is_setting(fields):
                raise ValueError(f"{fields} is not a mode and a policy")
            if "trial" in fields:
                fields["trial"] = trial = msgspec.convert(fields["trial"], Trial)
                check_period(trial.period_s)
                limits.TIME.check(abs(trial.start_s) if math.isfinite(trial.start_s) else math.inf)
        return overrides
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(str(error)) from None


def _is_setting(fields: dict[str, Any]) -> bool:
    keys = ("mode", "policy", "digest") if "policy" in fields else ("mode",)
    is_text = all(key in keys and isinstance(fields[key], str) for key in fields.keys() - {"trial"})
    return is_text and fields.get("mode", "on") in WIRE_MODES


def _read(path: Path) -> Overrides:
    # Guessing could switch on a cluster that was switched off, so refuse to start.
    try:
        return decode(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, InputError) as error:
        with located(path):
            raise InputError(f"cannot be read ({error}); mend it or remove it") from None


def _write(path: Path, overrides: Overrides) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(encode(overrides))
