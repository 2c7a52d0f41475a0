"""Memory wasted and tasks failed under each sizer, on Nextflow traces and on generated runs."""

import argparse
from pathlib import Path

from benchmarks.common import print_markdown
from benchmarks.sizing.workflows import workflow
from schedd.policies.sizing.registry import SIZERS
from schedd.policies.sizing.replay import Sized, failed_share, replay, waste_gb_h
from schedd.sim.memory_use import MemoryUse
from schedd.sim.traces import read_memory_trace

SEEDS = range(20, 40)
"""`learned` was tuned on seeds from 100."""

Replays = dict[str, list[Sized]]


def _replays(tasks: list[MemoryUse]) -> Replays:
    return {name: replay(tasks, sizer()) for name, sizer in SIZERS.items()}


def _row(name: str, *runs: Replays) -> list[str]:
    joined = {policy: [each for run in runs for each in run[policy]] for policy in SIZERS}
    cells = (f"{waste_gb_h(each):,.1f} / {failed_share(each):.2%}" for each in joined.values())
    change = waste_gb_h(joined["learned"]) / waste_gb_h(joined["max"]) - 1
    return [name, f"{len(joined['max']):,}", *cells, f"{change:+.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, nargs="+")
    real = {p.name: _replays([*read_memory_trace(p).tasks]) for p in parser.parse_args().traces}
    generated = [_replays(workflow(seed)) for seed in SEEDS]
    rows = [_row(name, run) for name, run in real.items()]
    rows += [_row("Together", *real.values()), _row(f"{len(SEEDS)} generated runs", *generated)]
    print_markdown(["Run", "Tasks", *(f"`{name}`" for name in SIZERS), "Against `max`"], rows)
    changes = sorted(waste_gb_h(run["learned"]) / waste_gb_h(run["max"]) - 1 for run in generated)
    print("\nEach generated run:", ", ".join(f"{change:+.0%}" for change in changes))


if __name__ == "__main__":
    main()
