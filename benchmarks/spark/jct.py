"""Mean JCT on real Spark under FIFO, FAIR and schedd, for the same orders of arrival.

Runs are kept in --out, and one that is there already is not run again.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.common import print_markdown
from benchmarks.spark import harness, sleeping, tpch
from benchmarks.spark.harness import FAIR, FIFO, Mix

MIXES = {"sleep": sleeping.mix, "sql": tpch.mix}

Run = tuple[str, int]
"""A scheduler and a seed."""


def result_file(out: Path, run: Run) -> Path:
    return out / "{}-{}.json".format(*run)


def log_folder(out: Path, run: Run) -> Path:
    return out / "logs" / "{}-{}".format(*run)


def measure(mix: Mix, runs: list[Run], out: Path) -> None:
    with harness.new_daemon() as daemon:
        harness.run_earlier_passes(mix, daemon)
        for run in runs:
            scheduler, seed = run
            shutil.rmtree(log_folder(out, run), ignore_errors=True)
            conf = harness.scheduler_conf(scheduler, daemon)
            order = harness.shuffled(mix, seed)
            with harness.application(mix, conf | harness.logged_to(log_folder(out, run))) as spark:
                jcts_s = harness.run_together(spark, mix, order)
            result_file(out, run).write_text(json.dumps(dict(zip(order, jcts_s, strict=True))))
            print(f"{scheduler}, seed {seed}: {fmean(jcts_s):.2f} s", file=sys.stderr)


def in_turns(schedulers: list[str], seeds: list[int]) -> list[Run]:
    """Each scheduler takes its turn to go first, as the JVM is still getting faster."""
    count = len(schedulers)
    return [(schedulers[(seed + turn) % count], seed) for seed in seeds for turn in range(count)]


def report(out: Path, schedulers: list[str], seeds: list[int]) -> None:
    def read(run: Run) -> list[float]:
        return list(json.loads(result_file(out, run).read_text()).values())

    jcts_s = {name: np.array([read((name, seed)) for seed in seeds]) for name in schedulers}
    print_markdown(
        ["Scheduler", "Mean JCT, s", "p95", "Max", "Against FIFO", "Against FAIR", "Mean by order"],
        (
            [
                name,
                *(f"{figure:.2f}" for figure in (own.mean(), np.percentile(own, 95), own.max())),
                *(f"{own.mean() / jcts_s[base].mean() - 1:+.0%}" for base in (FIFO, FAIR)),
                ", ".join(f"{mean_s:.1f}" for mean_s in own.mean(axis=1)),
            ]
            for name, own in jcts_s.items()
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    parser.add_argument("--policies", nargs="+", default=["srpt", "decima"])
    flags = parser.parse_args()
    schedulers = [FIFO, FAIR, *flags.policies]
    runs = in_turns(schedulers, flags.seeds)
    if missing := [run for run in runs if not result_file(flags.out, run).exists()]:
        measure(MIXES[flags.mix](), missing, flags.out)
    report(flags.out, schedulers, flags.seeds)


if __name__ == "__main__":
    main()
