"""The weights that were promoted on a daemon, as files beside its history.

Their policy names hold no path, so that they mean the same on every replica.
"""

import hashlib
import re
from datetime import UTC, datetime
from pathlib import Path

from schedd.sim.files import replacing

PREFIX = "decima:promoted/"
_NAME = re.compile(rf"{PREFIX}[0-9]{{8}}-[0-9a-f]{{8}}")


def is_promoted(policy: str) -> bool:
    return bool(_NAME.fullmatch(policy))


def name_for(weights: bytes) -> str:
    return f"{PREFIX}{datetime.now(UTC):%Y%m%d}-{hashlib.sha256(weights).hexdigest()[:8]}"


def file_of(policy: str, state_dir: Path) -> Path:
    return state_dir / "promoted" / f"{policy.removeprefix(PREFIX)}.safetensors"


def with_path(policy: str, state_dir: Path | None) -> str:
    """The name by which any process on this host can load the policy."""
    return f"decima:{file_of(policy, state_dir)}" if state_dir and is_promoted(policy) else policy


def store(policy: str, weights: bytes, state_dir: Path) -> None:
    """Raises OSError."""
    path = file_of(policy, state_dir)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.buffer.write(weights)
