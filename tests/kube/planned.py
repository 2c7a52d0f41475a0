"""The make-believe cluster, planned by the real daemon."""

import asyncio

from schedd.daemon import Daemon, DaemonConfig
from schedd.kube.objects import names
from schedd.kube.objects.installation import CLUSTER
from schedd.kube.release.reclaim import survey_of
from schedd.kube.sync.client import SyncClient
from testbed.kube.objects import pod
from tests.kube.model import Model


class Planned(Model):
    def __init__(self, *node_cpus, max_gated_s=3600.0, max_nodes=None, **config):
        self.daemon = Daemon(DaemonConfig(policy_budget_s=600, **config))
        super().__init__(*node_cpus, max_gated_s=max_gated_s, max_nodes=max_nodes)

    @property
    def rules(self):
        return self.daemon.queues.rules

    def restart(self):
        super().restart()
        self.link = SyncClient(self.daemon.scheduler.sync, self.cluster)
        self.dispatcher.reclaim.survey = lambda: survey_of(self.daemon.clusters)
        self.daemon.queries.finders[CLUSTER] = self.cluster.jobs_of_pod
        self.daemon.queries.obstacles[CLUSTER] = self.cluster.obstacle_of

    def sync(self):
        self.wait(0)
        self.dispatcher.adopt(asyncio.run(self.link.sync(self.now_s)))
        return {status.name: status for status in self.daemon.queries.jobs()}

    def run(self):
        self.sync()
        return super().run()

    def run_for(self, seconds, manifest, namespace="team"):
        self.create(manifest, namespace=namespace)
        released = self.run()
        self.wait(seconds)
        self.finish(*released)
        self.sync()

    def explain(self, name):
        self.sync()
        return self.daemon.queries.explain("", name)

    def completions(self):
        name = "schedd_job_completion_time_seconds_count"
        families = self.daemon.metrics.registry.collect()
        return sum(s.value for family in families for s in family.samples if s.name == name)


def hinted(name, duration, **details):
    return pod(name, annotations={names.DURATION: duration}, **details)
