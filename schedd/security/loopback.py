"""Which addresses never leave this host. No name but `localhost` is taken on trust."""

from ipaddress import ip_address


def is_loopback(address: str) -> bool:
    """`address` is HOST:PORT, or a gRPC target."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    scheme, _, listed = address.partition(":")
    if scheme in ("ipv4", "ipv6"):
        return all(map(is_loopback, listed.split(",")))
    host = address.removeprefix("dns:///").rpartition(":")[0].strip("[]")
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
