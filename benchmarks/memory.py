"""A process's peak memory. It is not in `common`, whose imports would add to the figure."""

import re
from pathlib import Path


def peak_mb(pid: int | str = "self") -> float:
    """`getrusage` would give a child the peak of its parent."""
    (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak_kib) * 1024 / 1e6
