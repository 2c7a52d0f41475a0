"""Policies that other packages provide, through an entry point."""

from importlib.metadata import entry_points

from sim.plan import Policy

GROUP = "schedd.policies"


def extension_names() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def load_extension(name: str) -> Policy:
    policy: Policy = entry_points(group=GROUP)[name].load()()
    return policy
