"""Gets real Spark and the plugin's jar, for the tests and the benchmarks."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from testbed.support import ROOT, locked, tool

OLDEST = "3.5.10"
NEWEST = "4.3.0"
PLUGIN = "io.schedd.spark.ScheddPlugin"
JCT_COUNT = "schedd_job_completion_time_seconds_count"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "schedd"

LOOPBACK_ONLY = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}

PATIENT = {"spark.schedd.timeout": "5s"}
"""For tests of order: on a busy machine, a late answer would give Spark its own order back."""


def package(name, version, extras=""):
    """A folder with this package in it, kept apart because versions of Spark conflict."""
    folder = CACHE / f"{name}-{version}-{sys.implementation.cache_tag}"
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            staged = Path(scratch) / "package"
            install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
            subprocess.run([*install, "--target", staged, f"{name}{extras}=={version}"], check=True)
            staged.rename(folder)
    return folder


@functools.cache
def java_home():
    return Path(
        os.environ.get("JAVA_HOME") or Path(tool("javac", "openjdk=17")).resolve().parents[1]
    )


@functools.cache
def plugin_jar():
    jar = ROOT / "spark" / "target" / "schedd-spark.jar"
    sources = [ROOT / "spark" / "pom.xml", *ROOT.glob("spark/src/main/**/*.java")]
    newest = max(path.stat().st_mtime for path in [*sources, *ROOT.glob("proto/**/*.proto")])
    if not jar.exists() or jar.stat().st_mtime < newest:
        build = [tool("mvn", "maven"), "--batch-mode", "--quiet", "-DskipTests", "package"]
        environment = os.environ | {"JAVA_HOME": str(java_home())}
        subprocess.run(build, cwd=ROOT / "spark", env=environment, check=True, stdout=sys.stderr)
    return jar


@functools.cache
def tasks_jar():
    """Holds SleepingShuffle."""
    source = Path(__file__).with_name("SleepingShuffle.java")
    jar, tools = ROOT / "spark" / "target" / "tasks.jar", java_home() / "bin"
    spark = pyspark_folder(OLDEST) / "pyspark" / "jars" / "*"
    with locked(source), tempfile.TemporaryDirectory() as classes:
        if not jar.exists() or jar.stat().st_mtime < source.stat().st_mtime:
            compile_ = [tools / "javac", "-proc:none", "-cp", spark, "-d", classes, source]
            subprocess.run(compile_, check=True)
            subprocess.run([tools / "jar", "-cf", jar, "-C", classes, "."], check=True)
    return jar


def pyspark_folder(version):
    with locked(__file__):
        return package("pyspark", version, "[connect]" if version == NEWEST else "")


def spark_environment(version):
    folder = pyspark_folder(version)
    return {
        "JAVA_HOME": str(java_home()),
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(map(str, [folder, ROOT])),
        "SPARK_HOME": str(folder / "pyspark"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.12" if version.startswith("3.") else "2.13",
    }


@contextlib.contextmanager
def killed(daemon):
    daemon.kill()
    try:
        yield
    finally:
        daemon.start()


def connect_server(port):
    """With the plugin."""
    return {
        "spark.plugins": f"org.apache.spark.sql.connect.SparkConnectPlugin,{PLUGIN}",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(port),
    }


def plugin_conf(target):
    return {"spark.plugins": PLUGIN, "spark.schedd.target": target}
