"""Which mode and policy each cluster is under, and what `mode`, `trial` and `train` do to them."""

import logging
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from schedd import limits
from schedd.core.checks import check_names
from schedd.history import promoted
from schedd.modes import MODE_NAMES, WIRE_MODES
from schedd.policies.builtin import Builtin
from schedd.runtime.errors import about
from schedd.scheduling.policy_cache import PolicyCache
from schedd.settings import (
    EVERY_CLUSTER,
    ClusterSetting,
    Overrides,
    SettingsStore,
    check_period,
    names_of,
    trials_in,
    weights_named,
)
from schedd.sim.errors import InputError
from schedd.sim.periods import Trial
from schedd.sim.plan import Policy
from schedd.v1 import scheduler_pb2 as pb

_log = logging.getLogger(__name__)


class SettingsService(SettingsStore):
    """Keeps the policies that the settings name loaded."""

    def __init__(
        self,
        defaults: ClusterSetting,
        path: Path | None,
        load: Callable[[str], Policy],
        state_dir: Path | None = None,
    ) -> None:
        """With no path, no setting is stored. Raises InputError."""
        super().__init__(defaults, path)
        self.state_dir, load = state_dir, partial(_load_by_name, load, state_dir)
        self._changes = 0
        self._log_overrides()
        self.cache = PolicyCache(load)
        with about("--policy"):
            self.cache.policies[defaults.policy] = load(defaults.policy)
        self.cache.preload(self.policies())

    def listed(self, groups: Mapping[str, str]) -> list[pb.Settings]:
        """`groups` has the group of each connected cluster."""
        used = _names_in_use(groups)
        listed = []
        for name in sorted({EVERY_CLUSTER, *groups, *self.overrides}):
            group = groups.get(name, EVERY_CLUSTER)
            (mode, policy), trial = self.of(name, group), self.trial_of(name, group)
            each = pb.Settings(cluster=name, mode=WIRE_MODES[mode], policy=policy)
            each.unused = name not in used
            if trial:
                each.trial.CopyFrom(trial_message(trial, time.time()))
            listed.append(each)
        return listed

    def check_spelling(self, name: str, groups: Mapping[str, str]) -> None:
        """A cluster may be named before it connects, but not in a way that is plainly a slip."""
        known = {*self.overrides, *_names_in_use(groups)}
        if name not in known and (meant := min(_lookalikes(name, known), default="")):
            raise InputError(f"no cluster, group or tenant is {name!r}; did you mean {meant!r}?")

    def models(self) -> Iterator[tuple[str, str]]:
        """The name and digest of each policy in use."""
        in_use = {self.of(name).policy for name in (EVERY_CLUSTER, *self.overrides)}
        in_use |= {trial.policy for trial in trials_in(self.overrides).values()}
        for name in sorted(in_use & self.cache.policies.keys()):
            yield name, self.cache.digest_of(name)

    def adopt(self, overrides: Overrides) -> None:
        """Obey what `schedd mode` set on another replica. srpt answers while a policy loads."""
        if overrides != self.overrides:
            for _, name, digest in weights_named(overrides) - weights_named(self.overrides):
                self.cache.expect(name, digest)
            self.overrides = overrides
            self._changes += 1
            self._log_overrides()
        self.cache.load_in_background(self.policies())

    async def update(self, request: pb.UpdateSettingsRequest) -> None:
        """A policy that is named is read anew; the old one answers until then.

        Raises OSError if the change is in force but could not be stored.
        """
        check_names(request, "cluster", "policy")
        self._check_room(request.cluster)
        changes = {}
        if request.mode:
            if request.mode not in MODE_NAMES:
                raise InputError(f"unknown mode {request.mode}")
            changes["mode"] = MODE_NAMES[request.mode]
        if request.policy:
            changes["policy"] = request.policy
            if digest := await self._load(request.policy, request.cluster):
                changes["digest"] = digest
        if changes or request.reset:
            self._change(request.cluster, changes, request.reset)

    async def start_trial(self, cluster: str, group: str, policy: str, period_s: float) -> Trial:
        """With no `policy`, it tries the one that is set. Raises OSError as `update` does."""
        check_period(period_s)
        self._check_room(cluster)
        setting = self.of(cluster, group)
        if setting.mode == "off":
            raise InputError("the mode is off, which no trial overrules; set it to shadow first")
        if running := self._trials_at(cluster):
            raise InputError(f"a trial of {running[0].policy} is running; stop it first")
        if (policy or setting.policy).partition(":")[0] == "auto":
            raise InputError("auto switches policies by itself; name another to try with --policy")
        digest = await self._load(policy, cluster) if policy else ""
        trial = Trial(time.time(), period_s, secrets.randbits(31), policy or setting.policy, digest)
        self._change(cluster, {"trial": trial})
        return trial

    def stop_trial(self, cluster: str) -> None:
        """Raises OSError as `update` does."""
        if not self._trials_at(cluster):
            names = ", ".join(name or "every cluster" for name in trials_in(self.overrides))
            others = f" for {cluster!r} itself, only for {names}" if names else ""
            raise InputError(f"no trial is running{others}")
        self._change(cluster, {})

    def why_not_promote(self, setting: ClusterSetting) -> str:
        """New weights must not undo what an operator chose, or change what a trial will adopt."""
        if setting.policy.partition(":")[0] != "decima":
            return "only decima learns in place"
        if setting.mode == "off":
            return "the mode is off"
        return "a trial is running" if trials_in(self.overrides) else ""

    async def promote(self, request: pb.PromoteWeightsRequest, groups: Mapping[str, str]) -> str:
        """Returns the new policy's name. Raises OSError as `update` does."""
        check_names(request, "cluster")
        limits.WEIGHTS.check(len(request.weights))
        cluster, name = request.cluster, promoted.name_for(request.weights)
        self._check_room(cluster)
        setting = self.of(cluster, groups.get(cluster, EVERY_CLUSTER))
        if refusal := self.why_not_promote(setting):
            raise InputError(f"the policy stays {setting.policy}: {refusal}")
        if request.replaces != self.cache.digest_of(setting.policy):
            raise InputError("these weights were not compared with those in force now; train again")
        if not self.state_dir:
            raise InputError("this daemon stores nothing")
        path = promoted.file_of(name, self.state_dir)
        is_new = not path.exists()
        try:
            promoted.store(name, request.weights, self.state_dir)
            digest = await self._load(name, cluster)
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from None
        except InputError:
            if is_new:
                path.unlink()
            raise
        _log.info("%s is promoted in place of %s", name, setting.policy)
        self._changes += 1
        self.replace_fields(cluster, {"policy": name, "digest": digest})
        return name

    def _trials_at(self, cluster: str) -> list[Trial]:
        """Those that a change to it would end."""
        return [t for name, t in trials_in(self.overrides).items() if cluster in ("", name)]

    def _check_room(self, cluster: str) -> None:
        if cluster and cluster not in self.overrides:
            limits.OVERRIDES.check(len(self.overrides.keys() - {EVERY_CLUSTER}) + 1)

    async def _load(self, name: str, cluster: str) -> str:
        """Returns its digest, if it is read from a file."""
        if promoted.is_promoted(name):
            others = {policy for at, policy, _ in weights_named(self.overrides) if at != cluster}
            limits.PROMOTED.check(sum(map(promoted.is_promoted, others | {name})))
        changes_before = self._changes
        policy = await self.cache.load(name)
        # Or a slow `mode on --policy P` would undo a `mode off` that came after it.
        if self._changes != changes_before:
            raise InputError("the settings changed while the policy was loading; try again")
        self.cache.policies[name] = policy
        return self.cache.digest_of(name) if ":" in name else ""

    def _change(self, cluster: str, changes: dict[str, Any], reset: bool = False) -> None:
        fields = {"cluster": cluster} if cluster else {}
        for trial in self._trials_at(cluster):
            _log.info("the trial of %s has ended", trial.policy, extra=fields)
        if changes or reset:
            _log.info("settings changed: %s", changes or "reset", extra=fields)
        self._changes += 1
        self.amend(cluster, changes, reset)

    def _log_overrides(self) -> None:
        if self.overrides:
            _log.info("set by `schedd mode`, over the flags: %s", self.overrides)


def trial_message(trial: Trial, now_s: float | None) -> pb.Trial:
    """`now_s` is None once it has ended."""
    message = pb.Trial(policy=trial.policy, start_s=trial.start_s, period_s=trial.period_s)
    if now_s is not None:
        period = trial.period_at(now_s)
        message.running, message.period_end_s = True, period.end_s
        message.policy_in_force = bool(period.policy)
    return message


def _load_by_name(load: Callable[[str], Policy], state_dir: Path | None, name: str) -> Policy:
    policy = load(promoted.with_path(name, state_dir))
    is_promoted = isinstance(policy, Builtin) and promoted.is_promoted(name)
    return replace(cast(Builtin, policy), name=name) if is_promoted else policy


def _names_in_use(groups: Mapping[str, str]) -> set[str]:
    return {EVERY_CLUSTER, *(name for each in groups.items() for name in names_of(*each))}


def _lookalikes(name: str, known: Iterable[str]) -> Iterator[str]:
    """Those that differ only in case, a tenant's slash or a tenant's prefix."""
    plain = name.casefold().strip("/ ")
    for each in filter(None, known):
        if plain in (each.casefold().rstrip("/"), each.casefold().partition("/")[2]):
            yield each
