"""A Spark driver in a process of its own, which runs the functions of `actions` on request."""

import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Client

from testbed.spark.setups import LOOPBACK_ONLY, plugin_jar, spark_environment, tasks_jar
from testbed.support import wait_until

# These JVMs are short-lived, so compiling less is faster.
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

BASE_CONF = LOOPBACK_ONLY | {
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.sql.shuffle.partitions": "4",
    "spark.sql.execution.pythonUDF.arrow.enabled": "false",
}


class Driver:
    """One JVM serves many tests: each `start` makes a new application in it."""

    def __init__(self, version, folder, environment=None):
        self.version = version
        self.log = folder / "driver.log"
        self._socket = folder / "socket"
        self._threads = ThreadPoolExecutor(32)
        jars = f"{plugin_jar()},{tasks_jar()}"
        flags = ["--jars", jars, "--driver-java-options", QUICK_JVM, "pyspark-shell"]
        environment = spark_environment(version) | (environment or {})
        environment["PYSPARK_SUBMIT_ARGS"] = shlex.join(flags)
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "testbed.spark.actions", self._socket.name],
                cwd=folder,
                env=os.environ | environment | {"SPARK_LOCAL_DIRS": str(folder)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        wait_until(lambda: self._socket.exists() or self._process.poll(), "the driver", 120)
        assert self._process.poll() is None, self.log.read_text()
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()

    def start(self, master, conf):
        """Returns the application's id."""
        return self.run("start", BASE_CONF | {"spark.master": master} | conf)

    def run(self, action, *arguments, **options):
        return self.submit(action, *arguments, **options).result(timeout=180)

    def submit(self, action, *arguments, **options):
        return self._threads.submit(self._call, action, arguments, options)

    def _call(self, *request):
        with Client(str(self._socket)) as connection:
            connection.send(request)
            error, result = connection.recv()
        if error:
            raise RuntimeError(error)
        return result
