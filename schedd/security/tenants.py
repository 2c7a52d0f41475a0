"""A tenant's clusters and groups have names that start with its own and a slash."""


def tenant_of(cluster: str) -> str:
    """The name that stands for all the clusters of this one's tenant: `etl/`. Empty if none."""
    return cluster[: cluster.find("/") + 1]


def under(tenant: str, name: str) -> str:
    """A name from an answer has the prefix already, and can be sent back as it is."""
    prefix = f"{tenant}/"
    return prefix + name.removeprefix(prefix)
