"""`size`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from schedd.cli import flags, output
from schedd.sim.errors import InputError, located

HEADINGS = {
    "policy": "policy",
    "waste_gb_h": "waste\nGB-h",
    "failed_percent": "tasks that\nfail, %",
    "mean_jct_s": "mean\nJCT s",
    "p95_jct_s": "p95\nJCT s",
    "nodes": "nodes for\ntoday's JCT",
}
STAGE_HEADINGS = {
    "stage": "stage",
    "tasks": "tasks",
    "requested_gb": "requested\nGB",
    "peak_gb": "peak\nGB",
    "advised_gb": "advised\nGB",
}
STAGES_SHOWN = 20

Policies = Annotated[
    list[str] | None,
    typer.Option(
        help="requested, max, percentile or learned; repeat it to compare. Default: all. "
        "The last one advises."
    ),
]
Nodes = Annotated[
    str | None,
    typer.Option(
        help="The cluster, as in 8:cpu=16,memory=64Gi. Default: enough for what ran at once.",
        metavar="COUNT[:NAME=AMOUNT,...]",
    ),
]


def size(
    file: Path,
    policy: Policies = None,
    nodes: Nodes = None,
    columns: flags.Columns = None,
    as_json: flags.Json = False,
) -> None:
    """Say what memory each stage should request, and what that would save."""
    from schedd.policies.sizing.registry import SIZERS
    from schedd.sim.traces import spark
    from schedd.whatif.inputs import read_memory
    from schedd.whatif.memory import Comparison

    if (file.is_dir() or file.is_file()) and spark.recognises(file):
        from schedd.cli.size_spark import print_next_settings

        if policy or nodes or columns:
            raise InputError(f"{file}: Spark event logs take no --policy, --nodes or --columns")
        print_next_settings(file, as_json)
        return

    policies = list(dict.fromkeys(policy or SIZERS))
    for name in policies:
        if name not in SIZERS:
            raise InputError(f"unknown policy {name!r}; choose from {', '.join(SIZERS)}")

    trace = read_memory(file, columns)
    _print_notes(file, [f"skipped {count}: {why}" for why, count in trace.skipped.items()])
    with located(file):
        comparison = Comparison(trace.tasks, nodes)
        _print_notes(file, comparison.assumptions)
        with output.working_on(file.name):
            results = list(map(comparison.result, policies))
    stages = comparison.advice(policies[-1])

    if as_json:
        output.print_json({"results": results, "stages": stages})
        return
    output.print_table([r | {"failed_percent": 100 * r["failed_share"]} for r in results], HEADINGS)
    print(f"\nWhat {policies[-1]} would request next, the largest saving first:\n")
    output.print_table(stages[:STAGES_SHOWN], STAGE_HEADINGS)
    if len(stages) > STAGES_SHOWN:
        print(f"\n--json lists all {len(stages):,} stages.")


def _print_notes(file: Path, notes: list[str]) -> None:
    for note in notes:
        print(output.cell(f"{file.name}: {note}"), file=sys.stderr)
