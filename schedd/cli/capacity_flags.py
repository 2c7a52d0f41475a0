"""The flags with which `autoscale` and `serve` describe a cluster that can be resized."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import typer

from policies.capacity.terms import MOST_NODES, Terms
from schedd.cli import flags

SHORTEST_INTERVAL_S = 1.0


@dataclass(frozen=True)
class TermsFlags:
    TITLE: ClassVar = "Capacity"

    min_nodes: Annotated[int, typer.Option(help="The fewest nodes to run.", min=0)] = (
        Terms.min_nodes
    )
    max_nodes: Annotated[
        int | None,
        typer.Option(
            help="The most nodes to run. On Kubernetes, it turns on elastic mode.",
            min=1,
            max=MOST_NODES,
            show_default=str(Terms.max_nodes),
        ),
    ] = None
    max_change: Annotated[
        int, typer.Option(help="The most nodes to add or remove in an interval.", min=1)
    ] = Terms.max_change
    boot: Annotated[float, flags.duration("How long a node takes to start.")] = Terms.boot_s
    interval: Annotated[
        float | None, flags.duration("Between one decision and the next. Default: half a boot.")
    ] = None
    node_slots: Annotated[
        int | None,
        typer.Option(
            help="A node's size, where work is counted in slots or processors.",
            min=1,
            max=2**20,
            show_default=str(Terms.node_slots),
        ),
    ] = None
    node_price: Annotated[float, typer.Option(help="For an hour of a node.", min=0)] = (
        Terms.node_price
    )
    delay_price: Annotated[float, typer.Option(help="For a second that a job waits.", min=0)] = (
        Terms.delay_price
    )

    def terms(self) -> Terms:
        half_a_boot_s = max(self.boot / 2, SHORTEST_INTERVAL_S)
        return Terms(
            min_nodes=self.min_nodes,
            max_nodes=self.max_nodes or Terms.max_nodes,
            max_change=self.max_change,
            boot_s=self.boot,
            interval_s=half_a_boot_s if self.interval is None else self.interval,
            node_slots=self.node_slots or Terms.node_slots,
            node_price=self.node_price,
            delay_price=self.delay_price,
        )
