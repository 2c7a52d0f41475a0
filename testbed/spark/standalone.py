"""A real standalone master with one worker, on loopback."""

import contextlib
import os
import signal
import subprocess

from testbed.spark.driver import QUICK_JVM
from testbed.spark.setups import spark_environment
from testbed.support import free_port, wait_until


@contextlib.contextmanager
def standalone(version, folder, cores):
    """Yields the master's URL. Executors' output goes under `folder`/work."""
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    size = ["--cores", cores, "--memory", "16g", "--work-dir", folder / "work"]
    with (
        _running(version, folder, "master.Master", "--port", port, ready="elected leader"),
        _running(version, folder, "worker.Worker", *size, url, ready="registered with master"),
    ):
        yield url


@contextlib.contextmanager
def _running(version, folder, role, *arguments, ready):
    environment = spark_environment(version) | {
        "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
        "SPARK_LOCAL_DIRS": str(folder),
    }
    command = [f"{environment['SPARK_HOME']}/bin/spark-class", f"org.apache.spark.deploy.{role}"]
    command += ["--host", "127.0.0.1", "--webui-port", "0", *map(str, arguments)]
    log = folder / f"{role}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, env=os.environ | environment, stdout=output, stderr=output, process_group=0
        )
    try:
        wait_until(lambda: ready in log.read_text(), role, 120, every_s=0.2)
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
