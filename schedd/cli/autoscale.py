"""`autoscale`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar

import typer

from schedd.cli import flags, output
from schedd.cli.capacity_flags import ElasticFlags
from schedd.cli.panels import with_panels
from schedd.cli.simulate import Report
from schedd.policies.capacity.config import CapacityConfig
from schedd.sim.errors import located

HEADINGS = {
    "policy": "policy",
    "cost": "cost",
    "node_cost": "of\nnodes",
    "delay_cost": "of\ndelay",
    "mean_wait_s": "mean\nwait s",
    "p95_wait_s": "p95\nwait s",
    "max_wait_s": "max\nwait s",
    "node_hours": "node-\nhours",
    "peak_nodes": "peak\nnodes",
    "energy_kwh": "energy\nkWh",
}

Policies = Annotated[
    list[str] | None,
    typer.Option(
        help="static, reactive, dqn, burst or when-empty; repeat it to compare. Default: all."
    ),
]


@dataclass(frozen=True)
class PowerFlags:
    TITLE: ClassVar = "A node's power"

    idle_watts: Annotated[float, typer.Option(help="With no task.", min=0)] = (
        CapacityConfig.idle_watts
    )
    busy_watts: Annotated[float, typer.Option(help="At full use.", min=0)] = (
        CapacityConfig.busy_watts
    )
    boot_watts: Annotated[float, typer.Option(help="While it starts.", min=0)] = (
        CapacityConfig.boot_watts
    )


@with_panels
def autoscale(
    file: Path,
    limits: ElasticFlags,
    power: PowerFlags,
    policy: Policies = None,
    placement: flags.Placement = None,
    report: Report = None,
    move_delay: flags.MoveDelay = None,
    load: flags.Load = 1.0,
    profiles: flags.Profiles = None,
    columns: flags.Columns = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Replay a trace on a cluster that grows and shrinks, and compare capacity policies."""
    from schedd.policies.capacity.registry import NAMES, load_capacity_policy
    from schedd.policies.placement.placers import load_placer
    from schedd.whatif.autoscaling import Comparison, on_nodes
    from schedd.whatif.scenario import Changes

    # A mistake in the flags should not wait for a long trace to be read.
    output.check_outputs([report], [file, profiles])
    terms, policies = replace(limits.terms(), **vars(power)), list(dict.fromkeys(policy or NAMES))
    for name in policies:
        if name != "static":
            load_capacity_policy(name, terms)
    load_placer(placement)
    shape, changes = limits.shape(), Changes(limits.node_slots, move_delay_s=move_delay, load=load)

    workload = flags.trace_reader(profiles, columns)(file)
    with located(file):
        comparison = Comparison(
            file.absolute().name, on_nodes(workload, shape, changes), terms, seed, placement
        )
        output.print_notes(comparison.name, workload, comparison.assumptions)
        with output.working_on(comparison.name):
            for name in policies:
                comparison.run(name)

    if report:
        from schedd.report.autoscaling import render

        with output.writing(report) as out:
            out.write(render(comparison))
    if as_json:
        output.print_json({"results": comparison.rows()})
    else:
        output.print_table(comparison.rows(), HEADINGS)
        print(f"\n{comparison.verdict()}")
