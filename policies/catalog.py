"""Every policy, by name. One with kernels of its own is imported only when it is asked for."""

from policies.builtin import BUILTIN_NAMES, load_builtin
from policies.extensions import extension_names, load_extension
from sim.errors import InputError
from sim.plan import Policy

NAMES = BUILTIN_NAMES


def load_policy(name: str) -> Policy:
    """`name` is one of NAMES, an extension's, or `decima:PATH` for weights of one's own."""
    if name in BUILTIN_NAMES or name.startswith("decima:"):
        return load_builtin(name)
    if name in extension_names():
        return load_extension(name)
    choices = ", ".join([*NAMES, *extension_names()])
    raise InputError(f"unknown policy {name!r}; choose from {choices} or decima:PATH")
