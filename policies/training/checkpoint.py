"""All that a run needs to carry on exactly where it stopped."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from schedd.policies.weights import write_tensors
from schedd.sim.compiled import Floats32
from schedd.sim.errors import InputError

FORMAT_VERSION = 2

State: TypeAlias = dict[str, NDArray[Any]]


class Validation(NamedTuple):
    step: int
    cost: float
    """For decima and dqn, a ratio to a shipped rule's: a geometric mean over episodes."""


@dataclass
class Checkpoint:
    settings: str
    """What must be the same for a run to be resumed."""
    state: State
    """The learner's own arrays."""
    best: Floats32
    steps: int = 0
    spent_s: float = 0.0
    validations: list[Validation] = field(default_factory=list)

    @property
    def kept(self) -> Validation:
        """The one that `best` had."""
        return min(self.validations, key=lambda validation: validation.cost)

    def save(self, path: Path) -> None:
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "settings": self.settings,
            "progress": json.dumps([self.steps, self.spent_s, self.validations]),
        }
        write_tensors(path, self.state | {"best": self.best}, metadata)

    def restore(self, path: Path) -> None:
        advice = "remove it to start again, or choose another --out"
        try:
            with safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]
                metadata = file.metadata() or {}
                tensors = {name: file.get_tensor(name) for name in list(file.keys())}
        except (OSError, SafetensorError, TypeError) as error:
            raise InputError(f"{path}: not a checkpoint ({error}); {advice}") from None
        if metadata.get("format_version") != str(FORMAT_VERSION):
            raise InputError(f"{path}: not a checkpoint that this schedd reads; {advice}")
        if metadata.get("settings") != self.settings:
            raise InputError(f"{path}: it is from a run with other data or settings; {advice}")
        try:
            self.steps, self.spent_s, validations = json.loads(metadata["progress"])
            self.validations = [Validation(*each) for each in validations]
            for name, array in (self.state | {"best": self.best}).items():
                array[:] = tensors[name].reshape(array.shape)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: it is damaged ({error!r}); {advice}") from None


def weights_in(path: Path) -> int | None:
    """How many the run learns. None if it cannot be read, of which restoring it gives the cause."""
    with contextlib.suppress(OSError, SafetensorError, TypeError, KeyError):
        return load_file(path)["best"].size
    return None
