"""What each role may do, and what one tenant can do to another."""

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given
from hypothesis import strategies as st

from schedd import InputError
from schedd.rpc.authorization import ROLES
from schedd.security.tenants import tenant_of, under
from schedd.security.tokens import Role
from schedd.v1 import scheduler_pb2 as pb
from testbed.builders import changes, ended, progressed, submitted, whole_state

SERVICE = pb.DESCRIPTOR.services_by_name["SchedulerService"]
CALLERS = {"etl": Role.TENANT, "reader": Role.READER}


@pytest.fixture
def etl(daemon):
    with daemon.client("etl") as client:
        yield client


@pytest.fixture
def bi(daemon):
    with daemon.client("bi") as client:
        yield client


@pytest.fixture
def operator(daemon):
    with daemon.client("operator") as client:
        yield client
        client.update_settings(reset=True)


def status_of(daemon, name, method):
    """Of an empty request."""
    with daemon.client(name) as client:
        call, token = getattr(client._stub, method.name), client._link.token.as_metadata()
        try:
            call(GetMessageClass(method.input_type)(), timeout=240, metadata=token)
        except grpc.RpcError as error:
            return error.code()


@given(st.lists(st.text("ab.", min_size=1), min_size=2, max_size=2, unique=True), st.text("ab./"))
def test_no_name_that_a_tenant_gives_is_anothers(tenants, name):
    assert tenant_of(under(tenants[0], name)) == f"{tenants[0]}/"
    assert under(tenants[0], name) != under(tenants[1], name)


@pytest.mark.parametrize("method", list(SERVICE.methods), ids=lambda method: method.name)
def test_a_call_that_is_open_to_tenants_can_be_confined(method):
    if Role.TENANT in ROLES.get(f"/{SERVICE.full_name}/{method.name}", ()):
        assert (method.client_streaming, method.server_streaming) == (False, False)
        names_cluster = {"cluster", "clusters"} & set(method.input_type.fields_by_name)
        assert names_cluster or method.name in ("GetSettings", "PlanWorkload")


@pytest.mark.slow
@pytest.mark.parametrize("method", list(SERVICE.methods), ids=lambda method: method.name)
def test_every_call_needs_a_token_and_is_for_operators_unless_it_is_listed(daemon, method):
    assert status_of(daemon, None, method) is grpc.StatusCode.UNAUTHENTICATED
    listed = ROLES.get(f"/{SERVICE.full_name}/{method.name}", ())
    for name, role in CALLERS.items():
        if role not in listed:
            assert status_of(daemon, name, method) is grpc.StatusCode.PERMISSION_DENIED


@pytest.mark.slow
def test_only_an_operator_changes_the_mode_or_the_model(daemon, operator):
    before = operator.settings()
    for name in CALLERS:
        for change in ({"mode": "off"}, {"policy": "fifo", "cluster": "etl/"}, {"reset": True}):
            with daemon.client(name) as client, pytest.raises(InputError, match="needs operator"):
                client.update_settings(**change)
    assert operator.settings() == before
    assert operator.update_settings(mode="off")[0].mode == pb.MODE_OFF


@pytest.mark.slow
def test_a_reader_sees_every_cluster_and_can_report_none(daemon, etl):
    etl.sync(whole_state(submitted("job"), cluster="read"))
    with daemon.client("reader") as reader:
        assert reader.explain("job", "etl/read").job.cluster == "etl/read"
        with pytest.raises(InputError, match="has the role reader"):
            reader.sync(whole_state(cluster="etl/read", sequence=2))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["app", "etl/app", "../etl/app", "/etl/app", "kubernetes"])
def test_a_tenant_cannot_replace_a_cluster_of_another(etl, bi, operator, name):
    etl.sync(whole_state(submitted("theirs"), cluster="app", session=name))
    operator.sync(whole_state(submitted("pod"), cluster="kubernetes", session=name))

    assert bi.sync(changes(2, ended("theirs", 1.0), cluster=name)).whole_state_required
    bi.sync(whole_state(submitted("mine"), cluster=name, session=name, group="etl/app"))

    assert [job.job for job in etl.jobs("app")] == ["theirs"]
    assert [job.job for job in operator.jobs("kubernetes")] == ["pod"]
    assert f"bi/{name}" in [job.cluster for job in operator.jobs("bi/")]


@pytest.mark.slow
def test_a_tenant_cannot_tell_whether_anothers_job_exists(etl, bi, operator):
    def all_that_bi_learns():
        answers = [bi.settings()]
        for cluster in ("", "/", "etl", "etl/", "secret", "etl/secret", "etl/hidden"):
            answers.append([job.job for job in bi.jobs(cluster)])
            with pytest.raises(InputError) as refusal:
                bi.explain("payroll", cluster)
            answers.append(str(refusal.value))
        return answers

    before = all_that_bi_learns()
    etl.sync(whole_state(submitted("payroll"), cluster="secret", group="hidden"))
    operator.update_settings(mode="shadow", cluster="etl/hidden")

    assert all_that_bi_learns() == before
    for cluster in ("", "secret", "etl/secret", "hidden"):
        assert etl.explain("payroll", cluster).job.cluster == "etl/secret"
    assert "etl/hidden" in [each.cluster for each in etl.settings()]


@pytest.mark.slow
def test_a_tenant_can_neither_read_nor_spoil_anothers_estimates(etl, bi):
    def teach(client, group, work_s):
        done = progressed("1", finished=1, finished_work_s=work_s), ended("1", work_s)
        job = submitted("1", fingerprint="nightly")
        client.sync(whole_state(job, *done, cluster=f"taught {group}", group=group, now_s=work_s))

    def estimate_s(client, group):
        job = submitted("2", fingerprint="nightly")
        request = whole_state(job, cluster=f"asks {group}", group=group)
        return client.sync(request).plan.entries[0].task_estimate_s

    teach(etl, "etl/shared", 77)
    assert estimate_s(bi, "etl/shared") == estimate_s(bi, "shared") == estimate_s(bi, "unknown")
    teach(bi, "etl/shared", 5000)
    teach(bi, "shared", 5000)
    assert estimate_s(etl, "shared") == pytest.approx(77)


@pytest.mark.slow
def test_a_tenant_that_is_switched_off_cannot_name_its_way_back_on(etl, bi, operator):
    operator.update_settings(mode="off", cluster="etl/")
    operator.update_settings(mode="on", cluster="trusted")
    request = whole_state(cluster="trusted", group="trusted")
    assert (etl.sync(request).mode, bi.sync(request).mode) == (pb.MODE_OFF, pb.MODE_ON)


@pytest.mark.slow
def test_a_tenant_is_refused_a_nameless_cluster_and_any_policy_from_a_file(etl, tmp_path):
    with pytest.raises(InputError, match="names no cluster"):
        etl.sync(whole_state(cluster=""))
    for policy in (f"decima:{tmp_path}", f"spear:{tmp_path}", "testbed.support:Daemon"):
        with pytest.raises(InputError, match="must be spear or graphene"):
            etl.plan_workload(pb.PlanWorkloadRequest(policy=policy))


@pytest.mark.slow
def test_a_tenant_is_routed_only_among_its_own_clusters(etl, bi, operator):
    etl.sync(whole_state(cluster="small", slots=1, group="routed"))
    operator.sync(whole_state(cluster="large", slots=1000, group="routed"))

    assert etl.route("job", clusters=["routed"]).group == "etl/routed"
    assert etl.route("job").cluster.startswith("etl/")
    for name in "routed", "large", "etl/small", "etl/":
        with pytest.raises(InputError, match="no cluster is connected"):
            bi.route("job", clusters=[name])
