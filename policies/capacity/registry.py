"""Every capacity policy, by name."""

import re
from pathlib import Path

from schedd.policies.capacity.advisor import CapacityPolicy
from schedd.policies.capacity.burst.policy import Burst
from schedd.policies.capacity.config import CapacityConfig
from schedd.policies.capacity.dqn.network import SHIPPED, WEIGHTS
from schedd.policies.capacity.dqn.policy import Dqn
from schedd.policies.capacity.rules import Reactive, Static
from schedd.policies.capacity.when_empty import WhenEmpty
from schedd.sim.errors import InputError, located
from schedd.sim.units import parse_duration

NAMES = ("static", "reactive", "dqn", "burst", "when-empty")
_HIGHEST_TARGET = 10


def load_capacity_policy(name: str, config: CapacityConfig) -> CapacityPolicy:
    """A new one, which has seen no observation. Each of NAMES but `static` needs no argument."""
    family, _, argument = name.partition(":")
    with located(f"capacity policy {name!r}"):
        if family == "static":
            return _static(argument, config)
        if family == "reactive":
            return _reactive(argument) if argument else Reactive.shipped(config)
        if name == "burst":
            return Burst(config)
        if name == "when-empty":
            return WhenEmpty(config)
    if family == "dqn":
        return Dqn(WEIGHTS.load(Path(argument).expanduser() if argument else SHIPPED), config)
    raise InputError(f"unknown capacity policy {name!r}; choose from {', '.join(NAMES)}")


def _static(argument: str, config: CapacityConfig) -> Static:
    if not re.fullmatch(r"[0-9]{1,7}", argument):
        raise InputError("give its nodes, as in static:8")
    if not config.min_nodes <= int(argument) <= config.max_nodes:
        raise InputError(
            f"the cluster is held to {config.min_nodes:,} to {config.max_nodes:,} nodes"
        )
    return Static(int(argument))


def _reactive(argument: str) -> Reactive:
    target, comma, cool_down = argument.partition(",")
    if not (comma and re.fullmatch(r"[0-9]*\.?[0-9]+", target) and float(target) > 0):
        raise InputError("give its target utilisation and its cool-down, as in reactive:0.8,5m")
    if float(target) > _HIGHEST_TARGET:
        raise InputError(
            f"its target is at most {_HIGHEST_TARGET}, and not a percentage: 80% is 0.8"
        )
    return Reactive(float(target), parse_duration(cool_down))
