"""Spark applications: a driver, which may run outside the cluster, and its executors."""

from schedd.kube.integrations import base
from schedd.kube.objects import annotations, names
from schedd.kube.objects.metadata import PodMetadata
from schedd.kube.objects.pods import Pod
from schedd.limits import FIRST_EXECUTORS
from schedd.v1 import scheduler_pb2 as pb

_DRIVER, EXECUTOR = "driver", "executor"

_APACHE_OPERATOR = "spark.operator/spark-app-name"
_APACHE_OPERATOR_PATIENCE_S = 300.0
"""Its default for a driver to start, and again for the first executors. Spark itself never gives
up on a gated pod: its allocation time-out is for pods that it cannot see."""


class SparkApplication(base.Integration):
    kind = "spark"
    name_label = "spark-app-selector"
    has_gangs = False  # On a driver, min-available counts its first executors.

    def match(self, pod: PodMetadata) -> base.Membership | None:
        if not ((name := pod.labels.get(self.name_label)) and "spark-role" in pod.labels):
            return None
        family, resource = pod.labels.get("spark-app-name", ""), pod.labels.get(_APACHE_OPERATOR)
        member = base.Membership(
            name,
            EXECUTOR,
            "spark",
            family,
            patience_s=_APACHE_OPERATOR_PATIENCE_S if resource else None,
            aliases=(family, resource) if resource else (family,),
        )
        if pod.labels["spark-role"] != _DRIVER:
            return member
        count = min(pod.min_available or 1, FIRST_EXECUTORS.most)
        requests = pod.read(names.EXECUTOR_REQUESTS, annotations.read_executor_requests)
        executors = base.FirstWorkers(EXECUTOR, count, requests)
        return member._replace(stage_id=_DRIVER, first_workers=executors)

    def succeeded(self, pod: Pod, stage_id: str) -> bool:
        """A driver deletes its executors when it has no more use for them."""
        return stage_id == EXECUTOR or super().succeeded(pod, stage_id)

    def outcome(self, job: base.IdleJob, now_s: float) -> base.Outcome | None:
        """Executors end alike however a driver that is not among the pods did."""
        if job.driver:
            return base.outcome_of(job.driver)
        return None if job.may_continue(now_s) else pb.OUTCOME_UNKNOWN


def executor_id(pod: Pod) -> str:
    """By which the driver knows it. Spark names the pod PREFIX-exec-ID."""
    return pod.name.rpartition("-")[2]
