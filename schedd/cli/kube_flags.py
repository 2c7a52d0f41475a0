"""The flags with which `serve` schedules a Kubernetes cluster."""

import math
import re
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

import typer

from schedd.cli import flags
from schedd.runtime.errors import FlagError, about
from schedd.sim.errors import located

if TYPE_CHECKING:
    from schedd.daemon import Attachment
    from schedd.kube.options import SizingOptions

_CLUSTER_FLAGS = ("--kubeconfig", "--in-cluster")
_URL = re.compile(r"https?://[^\s/@?#]+(/[^\s?#]*)?")


@dataclass(frozen=True)
class KubernetesFlags:
    TITLE: ClassVar = "Kubernetes"

    kubeconfig: Annotated[
        Path | None, typer.Option(help="Schedule this cluster.", exists=True, dir_okay=False)
    ] = None
    in_cluster: Annotated[
        bool, typer.Option("--in-cluster", help="Or the one that this pod is in.")
    ] = False
    namespace: Annotated[
        str | None, typer.Option(help="Run as a replica of the chart that is installed there.")
    ] = None
    max_gated: Annotated[float, flags.duration("A pod gated for this long is released.")] = 3600.0
    job_labels: Annotated[
        list[str] | None,
        typer.Option(
            help="The pod labels that name a job and its stage; repeat it for each engine.",
            metavar="JOB[,STAGE]",
        ),
    ] = None
    kube_qps: Annotated[
        int, typer.Option(help="The most writes a second to the API server.", min=1)
    ] = 200
    extender: Annotated[str | None, flags.address("For the scheduler extender.")] = None
    webhook: Annotated[str | None, flags.address("For the webhook that gates pods.")] = None
    webhook_certs: Annotated[
        Path | None,
        typer.Option(help="A folder with its tls.crt and tls.key.", exists=True, file_okay=False),
    ] = None
    max_priority: Annotated[int, typer.Option(help="The webhook gates no pod above this.")] = (
        1_000_000
    )
    scheduler_name: Annotated[
        str | None, typer.Option(help="The webhook sends the pods that it gates to this scheduler.")
    ] = None
    placement: Annotated[
        str | None,
        typer.Option(
            help="A pod's node: best-fit, least-allocated, alignment, by-end or learned[:PATH]."
        ),
    ] = None
    order_kueue: Annotated[
        bool,
        typer.Option("--order-kueue", help="Order the Jobs that wait in Kueue's queues, too."),
    ] = False
    airflow_api: Annotated[
        Path | None,
        typer.Option(
            help="A folder with the files url, username and password, for Airflow's API.",
            exists=True,
            file_okay=False,
        ),
    ] = None
    airflow_queue_timeout: Annotated[
        float, flags.duration("Airflow's task_queued_timeout, for its workers.")
    ] = 600.0
    airflow_startup_timeout: Annotated[
        float, flags.duration("How long Airflow's pod operator waits for its pod to be scheduled.")
    ] = 120.0
    usage: Annotated[
        str | None,
        typer.Option(
            help="Learn what memory pods use, from a Prometheus or from metrics-api.",
            metavar="URL|metrics-api",
        ),
    ] = None
    usage_token: Annotated[
        Path | None,
        typer.Option(help="A file with Prometheus's bearer token.", exists=True, dir_okay=False),
    ] = None
    usage_interval: Annotated[
        float, flags.duration("Between readings: no less than between the source's scrapes.")
    ] = 30.0
    min_request: Annotated[str, typer.Option(help="No memory request is lowered below this.")] = (
        "250Mi"
    )
    min_request_share: Annotated[
        float, typer.Option(help="Or below this share of the original.", min=0, max=1)
    ] = 0.25

    def attachment(self, max_nodes: int | None) -> "Attachment | None":
        """What makes a daemon schedule the cluster; None if there is none."""
        if self.kubeconfig and self.in_cluster:
            raise FlagError("give --kubeconfig or --in-cluster, not both", *_CLUSTER_FLAGS)
        if not (self.kubeconfig or self.in_cluster):
            for field in fields(self):
                if getattr(self, field.name) != field.default:
                    flag = "--" + field.name.replace("_", "-")
                    raise FlagError(
                        f"{flag} needs --kubeconfig or --in-cluster", flag, *_CLUSTER_FLAGS
                    )
            return None

        from schedd.kube.options import KubeOptions
        from schedd.kube.service import schedule_kubernetes
        from schedd.policies.placement.placers import load_placer

        with about("--placement"):
            load_placer(self.placement)  # A wrong one is refused now, not after the compile.
        options = KubeOptions(
            kubeconfig=self.kubeconfig,
            namespace=self.namespace,
            max_gated_s=self.max_gated,
            writes_per_s=self.kube_qps,
            max_nodes=max_nodes,
            webhook=self.webhook,
            webhook_certs=self.webhook_certs,
            max_priority=self.max_priority,
            scheduler_name=self.scheduler_name,
            placement=self.placement,
            extender=self.extender,
            airflow_api=self.airflow_api,
            airflow_queue_timeout_s=self.airflow_queue_timeout,
            airflow_startup_timeout_s=self.airflow_startup_timeout,
            job_labels=tuple(self.job_labels or ()),
            order_kueue=self.order_kueue,
            sizing=self._sizing(self.usage) if self.usage else None,
        )
        return partial(schedule_kubernetes, options)

    def _sizing(self, source: str) -> "SizingOptions":
        from schedd.kube.options import METRICS_API, SizingOptions
        from schedd.sim.traces.quantities import read_quantity

        if source != METRICS_API and not _URL.fullmatch(source):
            problem = (
                "--usage must be metrics-api, or a URL with no password, as in http://host:9090"
            )
            raise FlagError(problem, "--usage")
        with about("--min-request"), located("--min-request"):
            least_bytes = read_quantity(self.min_request)
        for flag, value, least in (
            ("--usage-interval", self.usage_interval, 0.1),
            ("--min-request", least_bytes, 0),
            ("--min-request-share", self.min_request_share, 0),
        ):
            if not least <= value < math.inf:
                raise FlagError(f"{flag} must be a number of at least {least}", flag)
        bounds = least_bytes, self.min_request_share
        return SizingOptions(source, self.usage_token, self.usage_interval, *bounds)
