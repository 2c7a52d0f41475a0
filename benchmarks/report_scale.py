"""CPU time, peak memory and page size of `schedd simulate LOG --report`, as the log grows.

The logs are generated in Standard Workload Format: 128 processors, 70% busy, with 200 users.
Every job has a recorded wait, of zero, so that the check against the record is timed too.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import print_markdown

SIZES = (1_000, 100_000, 300_000, 1_000_000)
PROCESSORS, LOAD, USERS = 128, 0.7, 200
CHUNK = 1000
"""Jobs written at a time. A child starts with its parent's peak memory, so that is kept low."""


def write_log(path: Path, jobs: int) -> None:
    random = np.random.default_rng(0)
    usual_s, widths = random.lognormal(6, 1.2, USERS), 2 ** random.integers(0, 7, USERS)
    gap_s = np.mean(usual_s * widths) * np.exp(0.5**2 / 2) / PROCESSORS / LOAD
    last_s = 0.0
    with path.open("w") as file:
        file.write(f"; Version: 2.2\n; MaxProcs: {PROCESSORS}\n")
        for first in range(0, jobs, CHUNK):
            user = random.integers(USERS, size=CHUNK)
            submitted_s = last_s + random.exponential(gap_s, CHUNK).cumsum()
            run_s = np.ceil(usual_s[user] * random.lognormal(0, 0.5, CHUNK))
            requested_s = 900 * np.ceil(run_s * random.uniform(1, 4, CHUNK) / 900)
            fields = np.full((18, CHUNK), -1)
            fields[:5] = first + np.arange(CHUNK) + 1, submitted_s, 0 * user, run_s, widths[user]
            fields[7], fields[8], fields[10] = widths[user], requested_s, 1
            fields[11], fields[14] = user + 1, user % 4 + 1
            np.savetxt(file, fields.T, "%d")
            last_s = submitted_s[-1]


def measure(jobs: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        log, report = Path(folder, "log.swf"), Path(folder, "report.html")
        write_log(log, jobs)
        command = [sys.executable, "-m", "schedd", "simulate", log, "--report", report]
        with subprocess.Popen(command, stdout=sys.stderr) as process:
            _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit("schedd simulate failed")
        cpu_s, peak_mb = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6
        return [
            f"{jobs:,}",
            f"{cpu_s:.1f}",
            f"{peak_mb:,.0f}",
            f"{report.stat().st_size / 1e6:.2f}",
        ]


def main() -> None:
    measure(CHUNK)  # Compiles the kernels.
    print_markdown(["Jobs", "CPU (s)", "Peak memory (MB)", "Report (MB)"], map(measure, SIZES))


if __name__ == "__main__":
    main()
