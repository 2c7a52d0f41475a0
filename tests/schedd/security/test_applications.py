"""Whose word the daemon takes for a Spark application on Kubernetes."""

import contextlib

import pytest

from schedd import InputError
from schedd.security.tokens import Grant, Role, add_grant, digest_of, new_token
from schedd.v1 import scheduler_pb2 as pb
from testbed.builders import submitted, whole_state
from testbed.spark.sharing import report
from testbed.support import wait_until


@pytest.mark.parametrize(("namespace", "is_heard"), [("own", True), ("other", False)])
def test_a_tenant_speaks_only_for_the_namespaces_on_its_token(daemon, namespace, is_heard):
    token, pod = new_token(), pb.Stage(id="executor", tasks=1, task_estimate_s=5)
    grant = Grant(f"for-{namespace}", Role.TENANT, digest_of(token), namespaces=frozenset(["own"]))
    add_grant(daemon.tokens_file, grant)

    with daemon.client("", token=token) as tenant, daemon.client("operator") as operator:

        def is_admitted():
            with contextlib.suppress(InputError, ConnectionError):
                return tenant.sync(report("app", 1, 0.0, 1000, namespace=namespace))

        wait_until(is_admitted, "the new token to be read", every_s=0.2)
        pods = submitted(f"{namespace}/app/spark", pod)
        operator.sync(whole_state(pods, cluster=namespace, source=pb.SOURCE_KUBERNETES))
        (job,) = operator.jobs(namespace)
    assert (job.remaining_work_s > 1000) == is_heard
