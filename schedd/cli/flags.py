"""Flags that several commands share."""

import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import typer

from schedd.policies.registry import NAMES
from schedd.runtime.errors import FlagError
from schedd.runtime.logs import LogFormat, LogLevel, logging_to_stderr
from schedd.sim.errors import InputError
from schedd.sim.units import parse_duration

if TYPE_CHECKING:
    from schedd.policies.safety.guard import Guard
    from schedd.sim.engine import Knowledge
    from schedd.sim.workload import Workload


class GuardName(StrEnum):
    AUTO = "auto"
    ON = "on"
    OFF = "off"

    @property
    def forced(self) -> bool | None:
        return None if self == GuardName.AUTO else self == GuardName.ON


def policy(about: str) -> Any:
    return typer.Option(help=f"{about} Built in: {', '.join(NAMES)}.")


def duration(about: str, *names: str) -> Any:
    def parse(text: str) -> float:
        try:
            return parse_duration(text)
        except InputError as error:
            raise typer.BadParameter(str(error)) from None

    return typer.Option(*names, help=about, parser=parse, metavar="DURATION")


def address(about: str, *alternatives: str) -> Any:
    def parse(text: str) -> str:
        from schedd.runtime.http import split_address

        try:
            if text not in alternatives:
                split_address(text)
        except InputError as error:
            raise typer.BadParameter(str(error)) from None
        return text

    return typer.Option(help=about, parser=parse, metavar="HOST:PORT")


@dataclass(frozen=True)
class LogFlags:
    TITLE: ClassVar = "Logs"

    log_format: Annotated[LogFormat, typer.Option(help="JSON is one object a line.")] = (
        LogFormat.TEXT
    )
    log_level: Annotated[LogLevel, typer.Option(help="The least that is logged.")] = LogLevel.INFO

    def to_stderr(self) -> AbstractContextManager[None]:
        return logging_to_stderr(self.log_format, self.log_level)


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, not a table.")]
Seed = Annotated[int, typer.Option(help="Seeds every random draw.", min=0)]
Profiles = Annotated[
    Path | None, typer.Option(help="The job profiles that an arrival sequence names.")
]
Columns = Annotated[
    str | None,
    typer.Option(
        help="Names for a table's columns, in order, such as JobID,User,Submit,Start,End,NCPUS.",
        metavar="NAME,...",
    ),
]
StateDir = Annotated[
    Path | None,
    typer.Option(help="Where history and settings are kept.", show_default="~/.local/state/schedd"),
]
GuardFlag = Annotated[
    GuardName,
    typer.Option(help="Priorities, queues, deadlines and a bounded tail. Auto: off for baselines."),
]
OverdueFloor = Annotated[
    float | None, duration("No job is overdue sooner. Default: ten times the typical job.")
]
OverdueFactor = Annotated[
    float, typer.Option(help="A job is overdue after this many times its run time alone.", min=0)
]
Ageing = Annotated[
    float,
    typer.Option(
        help="How fast waiting jobs gain rank. More shortens the tail, and 0 gives the best mean.",
        min=0,
        max=1000,
    ),
]


class KnowledgeName(StrEnum):
    EXACT = "exact"
    NOISY = "noisy"
    DECLARED = "declared"
    HISTORY = "history"


Slots = Annotated[
    int | None,
    typer.Option(help="A pool of this many slots. Default: the file's cluster.", min=1, max=2**30),
]
Nodes = Annotated[
    list[str] | None,
    typer.Option(
        help="Nodes, as in 8:cpu=16,memory=64Gi; repeat it for other kinds. "
        "A count alone keeps the shape of the file's nodes.",
        metavar="COUNT[:NAME=AMOUNT,...]",
    ),
]
MoveDelay = Annotated[float | None, duration("What moving a slot between jobs costs.")]
Load = Annotated[float, typer.Option(help="Jobs arrive this many times as fast as in the file.")]
Placement = Annotated[
    str | None,
    typer.Option(
        help="How a task's node is picked: best-fit, least-allocated, alignment, by-end, learned."
    ),
]
Told = Annotated[
    KnowledgeName | None,
    typer.Option(help="What the scheduler is told of durations. Default: what it could know."),
]


def knowledge_from(name: KnowledgeName | None) -> "Knowledge | None":
    from schedd.sim.engine import Knowledge

    return Knowledge[name.name] if name else None


def guard_from(floor_s: float | None, factor: float, ageing: float) -> "Guard":
    from schedd.policies.safety.guard import Guard

    for flag, value in (("--overdue-factor", factor), ("--ageing", ageing)):
        if math.isnan(value):
            raise FlagError(f"{flag} must be a number", flag)
    return Guard(True, math.nan if floor_s is None else floor_s, factor, ageing)


def trace_reader(profiles: Path | None, columns: str | None) -> Callable[..., "Workload"]:
    from schedd.sim.traces.profiles import read_profiles
    from schedd.whatif.inputs import read_trace

    dags = read_profiles(profiles) if profiles else None
    return partial(read_trace, profiles=dags, columns=columns)


def state_folder(state_dir: Path | None) -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return state_dir or Path(home, "schedd")
