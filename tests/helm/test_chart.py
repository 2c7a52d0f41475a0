"""What the chart renders. No cluster is needed."""

import json
import re

import pytest
import yaml

from schedd.security.tokens import read_grants
from schedd.sim.traces.queues import read_rules, read_rules_file
from testbed.helm.chart import CHART, GRANTS, MONITORED, SECOND_SCHEDULER, HelmError, helm, render
from testbed.support import ROOT

pytestmark = pytest.mark.kubernetes

PEM = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
SECURITY = {"certManager": True, "clientCaBundle": PEM, "tokens": GRANTS}
EVERYTHING = {"replicas": 2, "scheduler": SECOND_SCHEDULER, "security": SECURITY, **MONITORED}
LEARNING = {"schedule": "@weekly", "secret": "operator"}
VARIANTS = {
    "learning": {"learning": LEARNING, "security": SECURITY},
    "default": {},
    "everything": EVERYTHING,
    "shadow": {"shadow": True, "security": {"insecure": True}, **MONITORED},
    "cert-manager": {"webhook": {"certManager": True}},
    "secret": {"webhook": {"existingSecret": "mine", "caBundle": PEM}},
}


def rules_of(objects):
    return [
        rule
        for (kind, _), each in objects.items()
        if "Role" in kind
        for rule in each.get("rules", ())
    ]


@pytest.mark.parametrize("values", VARIANTS.values(), ids=VARIANTS)
def test_it_lints_and_renders_the_same_twice(values):
    helm("lint", "--strict", CHART, **values)
    assert render(**values) == render(**values)


def test_queues_reach_the_daemon_and_restart_no_pod(tmp_path):
    guide = (ROOT / "docs/guides/promises.md").read_text()
    queues = yaml.safe_load(re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1])["queues"]
    before, after = render(), render(queues=queues)

    def mounted(objects):
        path = tmp_path / "queues.yaml"
        path.write_text(objects["ConfigMap", "schedd-queues"]["data"]["queues.yaml"])
        return read_rules_file(path)

    assert [key for key in after if before[key] != after[key]] == [("ConfigMap", "schedd-queues")]
    assert mounted(before) is None
    assert mounted(after).rules == read_rules(queues).rules
    with pytest.raises(HelmError, match="minimun"):
        render(queues={"etl": {"minimun": "30%"}})


def test_an_upgrade_may_reuse_the_first_releases_values():
    """Those take the place of the chart's defaults, so every later value is absent."""
    absent = "--set=learning=null,queues=null,jobLabels=null,kueue=null,webhook.port=null,"
    absent += "sizing=null,"
    before, after = render(), render(absent + "airflow=null")
    assert [key for key in before if before[key] != after[key]] == [("StatefulSet", "schedd")]
    timeouts = "airflow.queueTimeoutSeconds=null,airflow.startupTimeoutSeconds=null"
    secret = {"apiSecret": "api"}
    assert render(absent + timeouts, airflow=secret) == render(airflow=secret)


def test_no_template_reads_the_cluster():
    for path in (CHART / "templates").iterdir():
        assert not re.search(r"\{\{[^}]*\blookup\b", path.read_text()), path


def test_its_version_is_the_packages():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"\n' in (ROOT / "pyproject.toml").read_text()


def test_every_value_is_in_the_docs():
    def names(schema, prefix=""):
        for key, inner in schema["properties"].items():
            yield from names(inner, f"{key}.") if "properties" in inner else [prefix + key]

    schema = json.loads((CHART / "values.schema.json").read_text())
    docs = (ROOT / "docs/reference/chart.md").read_text()
    assert [name for name in names(schema) if f"`{name}`" not in docs] == ["global"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 3}, "replicas"),
        ({"replica": 2}, "replica"),
        ({"learning": LEARNING}, "nothing listens"),
        ({"learning": {"schedule": "@weekly"}, "security": SECURITY}, "needs learning.secret"),
        ({"capacity": {"policy": "static"}}, "policy"),
        ({"capacity": {"minNodes": 2}}, "needs capacity.policy"),
        ({"capacity": {"policy": "dqn", "minNodes": 2, "maxNodes": 1}}, "is above"),
        ({"watchdog": {"patienceSeconds": "2m"}}, "patienceSeconds"),
        ({"scheduler": {"enabled": True}}, "needs scheduler.image"),
        ({"shadow": True, "replicas": 2}, "read access alone"),
        ({"webhook": {"port": 443}}, "port"),
        ({"webhook": {"port": 7451}}, "port"),
        ({"webhook": {"existingSecret": "mine"}}, "go together"),
        ({"webhook": {"existingSecret": "mine", "caBundle": "QUJD"}}, "caBundle"),
        ({"webhook": {"certManager": True, "existingSecret": "mine"}}, "not both"),
        ({"security": SECURITY | {"existingSecret": "mine"}}, "not both"),
        ({"security": {"tokens": GRANTS}}, "needs a certificate"),
        ({"security": {"certManager": True}}, "and callers"),
        ({"security": SECURITY | {"insecure": True}}, "no other security value"),
        ({"security": SECURITY | {"tokens": [GRANTS[0] | {"sha256": "abc"}]}}, "sha256"),
        ({"networkPolicy": {"grpcFrom": [{"podSelector": {}}]}}, "nothing listens"),
        ({"security": SECURITY, "monitoring": {"serviceMonitor": True}}, "tokenSecret"),
        ({"monitoring": {"serviceMonitor": True}}, "httpFrom"),
    ],
)
def test_wrong_values_are_refused(values, message):
    with pytest.raises(HelmError, match=message):
        render(**values)


def test_learning_gets_the_daemons_ca_but_not_its_key_and_no_secret_that_it_does_not_need():
    def secrets(security):
        cron_job = render(learning=LEARNING, security=security)["CronJob", "schedd-learning"]
        volumes = cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["volumes"]
        return [each["secret"] for each in volumes if "secret" in each]

    ca = {"secretName": "schedd-grpc", "items": [{"key": "ca.crt", "path": "ca.crt"}]}
    assert secrets(SECURITY) == [ca, {"secretName": "operator"}]
    assert secrets({"insecure": True}) == []


def test_each_engines_labels_become_a_flag():
    rendered = json.dumps(list(render(jobLabels=["run", "a.io/id,step"]).values()))
    assert '"--job-labels=run", "--job-labels=a.io/id,step"' in rendered


@pytest.mark.parametrize("order", [False, True])
def test_kueues_workloads_may_be_changed_only_if_they_are_to_be_ordered(order):
    objects = render(kueue={"order": order})
    for role in ("schedd", "schedd-watchdog"):
        rules = objects["ClusterRole", role]["rules"]
        verbs = {verb for r in rules if "workloads" in r["resources"] for verb in r["verbs"]}
        assert ({"list", "patch"} <= verbs) if order else not verbs
    assert ("--order-kueue" in json.dumps([*objects.values()])) == order


@pytest.mark.parametrize(
    ("usage", "granted"),
    [("", set()), ("http://p:9090", {""}), ("metrics-api", {"", "metrics.k8s.io"})],
)
def test_usage_becomes_flags_and_is_granted_only_what_it_reads(usage, granted):
    objects = render(sizing={"usage": usage, "minShare": 0, "tokenSecret": "token"})
    rules = objects["ClusterRole", "schedd"]["rules"]
    added = [r for r in rules if "limitranges" in r["resources"] or "metrics" in r["apiGroups"][0]]
    (daemon,) = objects["StatefulSet", "schedd"]["spec"]["template"]["spec"]["containers"]

    assert {rule["apiGroups"][0] for rule in added} == granted
    assert ({f"--usage={usage}", "--min-request-share=0"} <= {*daemon["args"]}) == bool(usage)


def test_a_shadow_install_can_only_read_and_has_no_webhook():
    values = {"webhook": {"certManager": True}, "kueue": {"order": True}}
    objects = render("--is-upgrade", shadow=True, **values)
    assert {verb for rule in rules_of(objects) for verb in rule["verbs"]} == {
        "get",
        "list",
        "watch",
    }
    assert not {"MutatingWebhookConfiguration", "Certificate"} & {kind for kind, _ in objects}


@pytest.mark.parametrize("variant", ["cert-manager", "secret"])
def test_with_a_certificate_from_elsewhere_the_daemon_may_not_change_the_webhook(variant):
    def may(objects):
        return any("mutatingwebhookconfigurations" in r["resources"] for r in rules_of(objects))

    assert may(render())
    assert not may(render(**VARIANTS[variant]))


@pytest.mark.parametrize(
    ("flags", "shadow", "hooks"),
    [
        (["--is-upgrade"], False, "pre-delete"),
        ([], True, "pre-rollback"),
        (["--is-upgrade"], True, "pre-rollback,pre-upgrade"),
    ],
)
def test_a_drain_comes_before_whatever_takes_write_access_away(flags, shadow, hooks):
    job = render(*flags, shadow=shadow)["Job", "schedd-drain"]
    assert job["metadata"]["annotations"]["helm.sh/hook"] == hooks


def test_cert_manager_is_asked_for_what_the_daemon_mounts_and_the_api_server_expects():
    objects = render(**VARIANTS["cert-manager"])
    leaf = objects["Certificate", "schedd-webhook"]["spec"]
    volumes = objects["StatefulSet", "schedd"]["spec"]["template"]["spec"]["volumes"]
    assert {"name": "webhook", "secret": {"secretName": leaf["secretName"]}} in volumes
    configuration = objects["MutatingWebhookConfiguration", "schedd"]
    service = configuration["webhooks"][0]["clientConfig"]["service"]
    assert leaf["dnsNames"] == [f"{service['name']}.{service['namespace']}.svc"]
    injected = configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
    authority = objects["Certificate", injected.removeprefix(f"{service['namespace']}/")]["spec"]
    issuer = objects["Issuer", leaf["issuerRef"]["name"]]["spec"]
    assert issuer["ca"]["secretName"] == authority["secretName"]


def test_every_container_is_read_only_and_the_watchdog_has_no_volume():
    objects = render(**EVERYTHING)
    pods = {
        n: o["spec"]["template"]["spec"]
        for (_, n), o in objects.items()
        if "template" in o.get("spec", ())
    }
    assert set(pods) == {"schedd", "schedd-watchdog", "schedd-scheduler", "schedd-drain"}
    for pod in pods.values():
        assert all(each["securityContext"]["readOnlyRootFilesystem"] for each in pod["containers"])
    assert "volumes" not in pods["schedd-watchdog"]


def test_grpc_and_metrics_are_open_only_to_schedd_and_to_those_who_are_named():
    spark = {"namespaceSelector": {"matchLabels": {"team": "spark"}}}
    objects = render(security=SECURITY, networkPolicy={"grpcFrom": [spark]})
    rules = objects["NetworkPolicy", "schedd"]["spec"]["ingress"]
    peers = {port["port"]: rule.get("from") for rule in rules for port in rule["ports"]}
    own = {"podSelector": {"matchLabels": {"app.kubernetes.io/name": "schedd"}}}
    assert peers == {7450: [own, spark], 7451: [own], 7452: None, 7454: None}


def test_the_keda_example_never_settles_below_the_advice():
    guide = (ROOT / "docs/guides/autoscale.md").read_text()
    example = yaml.safe_load(re.search(r"```yaml\n(apiVersion: keda.*?)```", guide, re.DOTALL)[1])
    threshold = float(example["spec"]["triggers"][0]["metadata"]["threshold"])
    for replicas in range(1, example["spec"]["maxReplicaCount"]):
        assert (replicas + 1) / (threshold * replicas) > 1.1  # The autoscaler's tolerance.


def test_the_webhooks_port_changes_wherever_it_is_named():
    usual, moved = (str(render(**MONITORED, webhook={"port": port})) for port in (7452, 10250))
    assert usual.count("7452") == 5
    assert moved == usual.replace("7452", "10250")


def test_cert_manager_certifies_the_name_that_prometheus_expects_in_the_secret_that_is_mounted():
    objects = render(**EVERYTHING)
    leaf = objects["Certificate", "schedd-grpc"]["spec"]
    volumes = objects["StatefulSet", "schedd"]["spec"]["template"]["spec"]["volumes"]
    tls = objects["ServiceMonitor", "schedd"]["spec"]["endpoints"][1]["tlsConfig"]
    assert {"name": "grpc", "secret": {"secretName": leaf["secretName"]}} in volumes
    assert (tls["ca"]["secret"]["name"], [tls["serverName"]]) == (
        leaf["secretName"],
        leaf["dnsNames"],
    )
    assert ("Issuer", leaf["issuerRef"]["name"]) in objects
    assert ("Certificate", "schedd-webhook") not in objects


def test_new_tokens_restart_nothing_and_the_daemon_can_read_them(tmp_path):
    tokens = [GRANTS[0] | {"expires": "2031-01-01T00:00:00+00:00"}, GRANTS[1] | {"expires": None}]
    tokens[0]["namespaces"] = ["etl", "ingest"]
    before, after = render(security=SECURITY), render(security=SECURITY | {"tokens": tokens})
    assert [key for key in before if before[key] != after[key]] == [("ConfigMap", "schedd-callers")]
    file = tmp_path / "tokens.toml"
    file.write_text(after["ConfigMap", "schedd-callers"]["data"]["tokens.toml"])
    tenant, reader = read_grants(file).values()
    assert (tenant.role, tenant.expires.year, reader.expires) == ("tenant", 2031, None)
    assert tenant.namespaces == {"etl", "ingest"}
