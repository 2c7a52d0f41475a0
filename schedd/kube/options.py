"""The Kubernetes flags of `schedd serve`."""

from dataclasses import dataclass
from pathlib import Path

METRICS_API = "metrics-api"


@dataclass(frozen=True, slots=True)
class SizingOptions:
    source: str
    """METRICS_API, or the URL of a Prometheus."""
    token: Path | None
    interval_s: float
    least_bytes: float
    least_share: float


@dataclass(frozen=True, slots=True)
class KubeOptions:
    kubeconfig: Path | None
    """None for the ServiceAccount of the daemon's own pod."""
    namespace: str | None
    """Where replicas keep their Lease and settings. None for a daemon that runs alone."""
    max_gated_s: float
    """The cap on the time that a pod stays gated."""
    writes_per_s: float
    max_nodes: int | None
    """The autoscaler's ceiling. Setting it turns on elastic mode."""
    webhook: str | None
    webhook_certs: Path | None
    """A folder with tls.crt and tls.key. With none, a replica issues its own."""
    max_priority: int
    """The webhook does not gate pods above this."""
    scheduler_name: str | None
    """The webhook sends the pods that it gates to this scheduler."""
    placement: str | None = None
    """How a pod's node is picked. None for the default."""
    extender: str | None = None
    job_labels: tuple[str, ...] = ()
    """Each is the label that names a pod's job, and perhaps the one that names its stage."""
    order_kueue: bool = False
    """Whether to order the Workloads that Kueue holds."""
    airflow_api: Path | None = None
    """A folder with the address of Airflow's API, and credentials."""
    airflow_queue_timeout_s: float = 600.0
    airflow_startup_timeout_s: float = 120.0
    sizing: SizingOptions | None = None
