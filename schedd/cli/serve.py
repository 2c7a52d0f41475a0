"""`serve`."""

import asyncio
import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from schedd.cli import flags
from schedd.rpc.client import DEFAULT_TARGET
from sim.errors import InputError

DEFAULT_HTTP = "127.0.0.1:7451"


def serve(
    policy: Annotated[
        str, typer.Option(help="The policy, until `schedd mode` sets another.")
    ] = "srpt",
    mode: Annotated[
        flags.ModeName, typer.Option(help="The mode, until `schedd mode` sets another.")
    ] = flags.ModeName.ON,
    listen: Annotated[str, typer.Option(help="For gRPC.", metavar="HOST:PORT")] = DEFAULT_TARGET,
    http: Annotated[
        str, typer.Option(help="For /metrics, /healthz and /readyz.", metavar="HOST:PORT")
    ] = DEFAULT_HTTP,
    state_dir: flags.StateDir = None,
    guard: flags.GuardFlag = flags.GuardName.AUTO,
    overdue_floor: flags.OverdueFloor = None,
    overdue_factor: flags.OverdueFactor = 20.0,
    policy_budget: Annotated[
        float, flags.duration("srpt answers if the policy takes longer.")
    ] = 1.0,
    idle_limit: Annotated[
        float, flags.duration("srpt answers if the policy leaves room idle for longer.")
    ] = 30.0,
    search_cpu: Annotated[
        float, typer.Option(help="The share of one core that spear may search with.")
    ] = 0.5,
    kubeconfig: Annotated[
        Path | None, typer.Option(help="Schedule this Kubernetes cluster.")
    ] = None,
    in_cluster: Annotated[
        bool, typer.Option("--in-cluster", help="Or the one that this pod is in.")
    ] = False,
    namespace: Annotated[
        str | None, typer.Option(help="Run as a replica of the chart that is installed there.")
    ] = None,
    max_gated: Annotated[float, flags.duration("A pod gated for this long is released.")] = 3600.0,
    max_nodes: Annotated[
        int | None,
        typer.Option(help="Elastic mode: the most nodes that the autoscaler may reach.", min=1),
    ] = None,
    kube_qps: Annotated[
        int, typer.Option(help="The most writes a second to the API server.", min=1)
    ] = 200,
    webhook: Annotated[
        str | None, typer.Option(help="For the webhook that gates pods.", metavar="HOST:PORT")
    ] = None,
    webhook_certs: Annotated[
        Path | None, typer.Option(help="A folder with its tls.crt and tls.key.")
    ] = None,
    max_priority: Annotated[
        int, typer.Option(help="The webhook gates no pod above this.")
    ] = 1_000_000,
    scheduler_name: Annotated[
        str | None, typer.Option(help="The webhook sends the pods that it gates to this scheduler.")
    ] = None,
    placement: Annotated[
        str | None,
        typer.Option(
            help="A pod's node: learned, best-fit, least-allocated, alignment or learned:PATH."
        ),
    ] = None,
) -> None:
    """Run the daemon."""
    from policies.catalog import load_policy
    from schedd import daemon
    from schedd.scheduler import Options

    if not 0.01 <= search_cpu <= 1:
        raise InputError(f"--search-cpu must be from 0.01 to 1, but is {search_cpu}")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    options = Options(
        policy=policy,
        mode=mode.value,
        state_dir=flags.state_folder(state_dir),
        stores_settings=namespace is None,
        guarded=guard.forced,
        guard=flags.guard_from(overdue_floor, overdue_factor),
        policy_budget_s=policy_budget,
        idle_limit_s=idle_limit,
        load=partial(load_policy, search_cpu=search_cpu),
    )
    attachment = None
    if kubeconfig and in_cluster:
        raise InputError("give --kubeconfig or --in-cluster, not both")
    if kubeconfig or in_cluster:
        from schedd.kube.options import Options as KubeOptions
        from schedd.kube.service import schedule_kubernetes
        from schedd.serving import split_address

        kube_options = KubeOptions(
            kubeconfig=kubeconfig,
            namespace=namespace,
            max_gated_s=max_gated,
            writes_per_s=kube_qps,
            max_nodes=max_nodes,
            webhook=split_address(webhook) if webhook else None,
            webhook_certs=webhook_certs,
            max_priority=max_priority,
            scheduler_name=scheduler_name,
            placement=placement,
        )
        attachment = partial(schedule_kubernetes, kube_options)
    elif namespace or webhook or webhook_certs or max_nodes or scheduler_name or placement:
        raise InputError("the Kubernetes flags need --kubeconfig")
    asyncio.run(daemon.serve(options, listen, http, attachment))
