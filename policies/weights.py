"""A model's weights as a file: safetensors, with versions and the recipe in its metadata."""

import contextlib
import hashlib
import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from schedd.sim.compiled import Floats32
from schedd.sim.errors import InputError, located

FORMAT_VERSION = 1


@dataclass(frozen=True)
class WeightsFormat:
    """How one model's flat vector of parameters is stored."""

    model: str
    feature_version: int
    shapes: Mapping[str, tuple[int, ...]]
    """Every tensor, in the order in which they are laid end to end."""

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def split(self, parameters: Floats32) -> dict[str, Floats32]:
        """The named tensors, as views of the vector."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(parameters, ends[:-1]), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def save(self, path: Path, parameters: Floats32, recipe: Mapping[str, object]) -> None:
        write_tensors(path, self.split(parameters), self._versions | {"recipe": json.dumps(recipe)})

    def load(self, path: Path) -> Floats32:
        with located(path):
            try:
                with safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]
                    self._check_versions(file.metadata() or {})
                    tensors = {name: file.get_tensor(name) for name in self.shapes}
            except (OSError, SafetensorError, TypeError) as error:
                raise InputError(f"cannot be read as {self.model} weights: {error}") from None
            for name, tensor in tensors.items():
                if tensor.shape != self.shapes[name]:
                    raise InputError(f"{name} has shape {tensor.shape}, not {self.shapes[name]}")
                if tensor.dtype != np.float32:
                    raise InputError(f"{name} holds {tensor.dtype} values, not float32")
                if not np.isfinite(tensor).all():
                    raise InputError(f"{name} holds values that are not finite")
        return np.concatenate([tensor.ravel() for tensor in tensors.values()])

    @property
    def _versions(self) -> dict[str, str]:
        return {
            "model": self.model,
            "format_version": str(FORMAT_VERSION),
            "feature_version": str(self.feature_version),
        }

    def _check_versions(self, metadata: Mapping[str, str]) -> None:
        for key, expected in self._versions.items():
            if (found := metadata.get(key)) != expected:
                raise InputError(f"its {key} is {found!r}; this schedd reads {expected!r}")


def feature_version_in(path: Path) -> str | None:
    """None if the file cannot be read, of which loading it gives the cause."""
    with contextlib.suppress(OSError, SafetensorError), safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]
        return dict(file.metadata() or {}).get("feature_version")
    return None


def write_tensors(path: Path, tensors: dict[str, NDArray[Any]], metadata: dict[str, str]) -> None:
    """Replace the file in one step, so that a reader never sees half of it."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(save(tensors, metadata))
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def digest_of(parameters: Floats32) -> str:
    """Tells one set of weights from another."""
    return hashlib.sha256(parameters.tobytes()).hexdigest()[:12]
