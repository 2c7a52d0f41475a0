"""The flags with which `autoscale`, `train` and `serve` describe a cluster that can be resized."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, ClassVar

import typer

from schedd.cli import flags
from schedd.policies.capacity.config import MOST_NODES, CapacityConfig
from schedd.runtime.errors import FlagError, about
from schedd.sim.errors import InputError, located

if TYPE_CHECKING:
    from schedd.advice.service import AdviceConfig
    from schedd.sim.cluster import Resources

SHORTEST_INTERVAL_S = 1.0


@dataclass(frozen=True)
class TermsFlags:
    TITLE: ClassVar = "Capacity"

    min_nodes: Annotated[int, typer.Option(help="The fewest nodes to run.", min=0)] = (
        CapacityConfig.min_nodes
    )
    max_nodes: Annotated[
        int | None,
        typer.Option(
            help="The most nodes to run. For serve on Kubernetes, it turns on elastic mode.",
            min=1,
            max=MOST_NODES,
            show_default=str(CapacityConfig.max_nodes),
        ),
    ] = None
    max_change: Annotated[
        int, typer.Option(help="The most nodes to add or remove in an interval.", min=1)
    ] = CapacityConfig.max_change
    boot: Annotated[float, flags.duration("How long a node takes to start.")] = (
        CapacityConfig.boot_s
    )
    interval: Annotated[
        float | None, flags.duration("Between one decision and the next. Default: half a boot.")
    ] = None
    node_slots: Annotated[
        int | None,
        typer.Option(
            help="A node's size, where work is counted in slots or processors.",
            min=1,
            max=2**20,
            show_default=str(CapacityConfig.node_slots),
        ),
    ] = None
    node_price: Annotated[float, typer.Option(help="For an hour of a node.", min=1e-9)] = (
        CapacityConfig.node_price
    )
    delay_price: Annotated[float, typer.Option(help="For a second that a job waits.", min=0)] = (
        CapacityConfig.delay_price
    )

    def terms(self) -> CapacityConfig:
        half_a_boot_s = max(self.boot / 2, SHORTEST_INTERVAL_S)
        return CapacityConfig(
            min_nodes=self.min_nodes,
            max_nodes=self.max_nodes or CapacityConfig.max_nodes,
            max_change=self.max_change,
            boot_s=self.boot,
            interval_s=half_a_boot_s if self.interval is None else self.interval,
            node_slots=self.node_slots or CapacityConfig.node_slots,
            node_price=self.node_price,
            delay_price=self.delay_price,
        )


@dataclass(frozen=True)
class ElasticFlags(TermsFlags):
    """For a trace, whose nodes need not be those that it ran on."""

    node: Annotated[
        str | None,
        typer.Option(
            help="A node's resources, as in cpu=16,memory=64Gi. Default: the file's largest.",
            metavar="NAME=AMOUNT,...",
        ),
    ] = None

    def shape(self) -> "Resources | None":
        from schedd.whatif.clusters import resources_in

        if self.node is None:
            return None
        if self.node_slots:
            raise InputError("give --node or --node-slots, not both")
        with located(f"--node {self.node!r}"):
            return resources_in(self.node)


@dataclass(frozen=True)
class AdviceFlags(TermsFlags):
    capacity: Annotated[
        str | None,
        typer.Option(
            help="Advise how many nodes to run: reactive, dqn, burst or when-empty.",
            metavar="POLICY",
        ),
    ] = None

    def loaded(self, *, on_kubernetes: bool) -> "AdviceConfig | None":
        if self.capacity is None:
            for field in fields(self):
                is_elastic_mode = field.name == "max_nodes" and on_kubernetes
                if getattr(self, field.name) != field.default and not is_elastic_mode:
                    other = ", --kubeconfig or --in-cluster" if field.name == "max_nodes" else ""
                    flag = "--" + field.name.replace("_", "-")
                    raise FlagError(f"{flag} needs --capacity{other}", flag)
            return None
        if self.capacity.partition(":")[0] == "static":
            raise FlagError(
                "--capacity cannot be static: a fixed size needs no advice", "--capacity"
            )

        from schedd.advice.service import AdviceConfig
        from schedd.policies.capacity.registry import load_capacity_policy

        terms = self.terms()
        with about("--capacity"):
            return AdviceConfig(load_capacity_policy(self.capacity, terms), terms)
