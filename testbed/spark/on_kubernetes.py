"""Real Spark on the control plane, with its pods as local processes."""

import contextlib
import os
import subprocess

from testbed.kube.stand_ins.processes import running_as_processes
from testbed.spark.driver import QUICK_JVM
from testbed.spark.setups import LOOPBACK_ONLY, OLDEST, java_home, spark_environment

_EXECUTOR = "org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend"
_EXECUTOR_FLAGS = {
    "--driver-url": "SPARK_DRIVER_URL",
    "--executor-id": "SPARK_EXECUTOR_ID",
    "--cores": "SPARK_EXECUTOR_CORES",
    "--app-id": "SPARK_APPLICATION_ID",
    "--hostname": "SPARK_EXECUTOR_POD_IP",
    "--resourceProfileId": "SPARK_RESOURCE_PROFILE_ID",
    "--podName": "SPARK_EXECUTOR_POD_NAME",
}
# A driver's Service has no name here, and all pods share one host's ports.
_IN_DRIVER_POD = LOOPBACK_ONLY | {"spark.driver.port": "0", "spark.driver.blockManager.port": "0"}


class SparkOnKubernetes(contextlib.ExitStack):
    """Each pod's output goes to `folder`/POD/log, and spark-submit's to `folder`/NAME.log."""

    def __init__(self, bed, folder, version=OLDEST):
        super().__init__()
        self._bed, self._folder = bed, folder
        self.environment = spark_environment(version) | {
            "KUBECONFIG": str(bed.plane.kubeconfig("admin")),
            "JAVA_TOOL_OPTIONS": QUICK_JVM,
        }
        self._home = self.environment["SPARK_HOME"]
        self.master = f"k8s://{bed.plane.url}"

    def __enter__(self):
        self.enter_context(running_as_processes(self._bed, self._folder, self._command_of))
        return self

    def conf(self, namespace):
        return {"spark.kubernetes.namespace": namespace, "spark.kubernetes.container.image": "none"}

    def submit(self, namespace, name, mode, script, conf=None):
        """The process of spark-submit, which in cluster mode ends once it has made the driver."""
        settings = self.conf(namespace) | {
            "spark.kubernetes.driver.master": self._bed.plane.url,
            "spark.kubernetes.submission.waitAppCompletion": "false",
            "spark.executor.instances": "1",
        }
        settings |= (LOOPBACK_ONLY if mode == "client" else {}) | (conf or {})
        flags = ["--master", self.master, "--deploy-mode", mode, "--name", name]
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                self._spark_submit(settings, *flags, f"local://{script}"),
                cwd=self._folder,
                env=os.environ | self.environment | {"SPARK_LOCAL_DIRS": str(self._folder)},
                stdout=log,
                stderr=log,
            )
        self.enter_context(process)
        self.callback(process.terminate)
        return process

    def _spark_submit(self, conf, *arguments):
        flags = [part for key, value in conf.items() for part in ("--conf", f"{key}={value}")]
        return [f"{self._home}/bin/spark-submit", *flags, *arguments]

    def _command_of(self, pod):
        """What the image's entry point would run."""
        if "spark-role" not in pod.labels:
            return None
        given = pod.environment
        mounted, conf_folder = given["SPARK_CONF_DIR"], str(pod.path(given["SPARK_CONF_DIR"]))
        given |= self.environment
        given |= {"SPARK_LOCAL_DIRS": str(pod.folder), "SPARK_CONF_DIR": conf_folder}
        if pod.labels["spark-role"] == "driver":
            arguments = [each.replace(mounted, conf_folder) for each in pod.arguments[1:]]
            return self._spark_submit(_IN_DRIVER_POD, "--deploy-mode", "client", *arguments)
        options = [value for key, value in given.items() if key.startswith("SPARK_JAVA_OPT_")]
        flags = [part for flag, key in _EXECUTOR_FLAGS.items() for part in (flag, given[key])]
        return [
            java_home() / "bin" / "java",
            *options,
            "-cp",
            f"{self._home}/jars/*",
            _EXECUTOR,
            *flags,
        ]
