"""Calls a kernel from a Python loop, without finding its arguments' types each time."""

from typing import Any

import numba


def entry_point(kernel: Any, *arguments: object) -> Any:
    """The kernel as compiled for arguments like these. Arrays must keep their dtype and layout."""
    return kernel.compile(tuple(map(numba.typeof, arguments)))
