"""Tunes one application on real Spark over 12 runs, as `schedd size` does or at random.

Its four input splits each wait, as for a remote store, and it then shuffles and sorts 400 MB. Each
executor is a JVM of its own. Logs stay in FOLDER, and a search that was stopped goes on from them.

Run it as `python -m benchmarks.spark.tuning FOLDER guarded`, or with `random`.
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks.common import print_markdown
from schedd.policies.spark_tuning import recommend
from schedd.sim.traces.spark.usage import Run, Settings, read_runs
from testbed.spark.driver import QUICK_JVM
from testbed.spark.setups import LOOPBACK_ONLY, OLDEST, java_home, pyspark_folder, spark_environment

RUNS, CORES = 12, 2
START = Settings(executors=3, memory_mib=2048, partitions=6)
SPLITS, ROWS, WAIT_MS = 4, 200_000, 100_000


def run_application(settings: Settings, logs: Path, java_flag: str, wait_ms: int = WAIT_MS) -> None:
    from py4j.protocol import Py4JJavaError
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    logs.mkdir(parents=True, exist_ok=True)
    conf = LOOPBACK_ONLY | {
        "spark.master": f"local-cluster[{settings.executors},{CORES},{settings.memory_mib}]",
        "spark.app.name": "sort-events",
        "spark.cores.max": CORES * settings.executors,
        "spark.executor.cores": CORES,
        "spark.executor.memory": f"{settings.memory_mib}m",
        "spark.sql.shuffle.partitions": settings.partitions,
        "spark.sql.adaptive.coalescePartitions.enabled": "false",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.executor.extraJavaOptions": f"{QUICK_JVM} -XX:MetaspaceSize=256m {java_flag}",
        "spark.executor.metrics.pollingInterval": "200ms",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": logs.as_uri(),
    }
    SparkContext._ensure_initialized()  # Or the first run's settings would stay in the JVM.
    with SparkContext(conf=SparkConf().setAll(conf.items())) as context:
        wait = f"java_method('java.lang.Thread', 'sleep', {wait_ms}L) IS NOT NULL"
        events = (
            SparkSession(context)
            .range(0, ROWS, 1, SPLITS)
            .where(f"CASE WHEN id % {ROWS // SPLITS} = 0 THEN {wait} ELSE true END")
            .selectExpr("hash(id) AS key", "repeat(lpad(id, 10, '0'), 200) AS body")
        )
        with contextlib.suppress(Py4JJavaError):  # The log records the failure.
            in_order = events.repartition("key").sortWithinPartitions("key")
            in_order.write.format("noop").mode("append").save()


def warm_up(folder: Path) -> str:
    """Warms the driver. Returns a flag with which executors start sooner."""
    classes, archive = folder / "classes.txt", folder / "executor.jsa"
    shared, alone = f"-XX:SharedArchiveFile={archive}", START._replace(executors=1)
    flag = shared if archive.exists() else f"-XX:DumpLoadedClassList={classes}"
    run_application(alone, folder / "warm-up", flag, wait_ms=0)
    if not archive.exists():
        home = os.environ["SPARK_HOME"]
        dump = ["-Xshare:dump", f"-XX:SharedClassListFile={classes}", shared]
        command = [java_home() / "bin" / "java", *dump, "-cp", f"{home}/conf:{home}/jars/*"]
        subprocess.run(command, check=True, capture_output=True)
    return shared


def runs_in(logs: Path) -> list[Run]:
    return read_runs(logs, Counter())["sort-events"] if any(logs.glob("app-*")) else []


def guarded(runs: list[Run]) -> Settings:
    return recommend(runs).settings


def at_random(runs: list[Run]) -> Settings:
    """Anywhere at or under the start's resources."""
    luck = random.Random(len(runs))
    memory_mib = luck.randrange(512, START.memory_mib + 1, 64)
    return Settings(luck.randint(1, START.executors), memory_mib, round(2 ** luck.uniform(1, 6)))


SEARCHES = {"guarded": guarded, "random": at_random}


def row(number: int, run: Run) -> tuple[object, ...]:
    figures = run.gb_s, run.duration_s, run.spilled_bytes / 1e6
    return number, *run.settings, *map(round, figures), run.failed or run.out_of_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("search", choices=SEARCHES)
    given = parser.parse_args()
    folder = given.folder.absolute() / given.search
    os.environ.update(spark_environment(OLDEST), SPARK_LOCAL_DIRS=str(folder / "scratch"))
    os.environ["PYSPARK_SUBMIT_ARGS"] = f"--driver-java-options '{QUICK_JVM}' pyspark-shell"
    sys.path.insert(0, str(pyspark_folder(OLDEST)))

    shared, logs = warm_up(folder), folder / "logs"
    while len(runs := runs_in(logs)) < RUNS:
        settings = SEARCHES[given.search](runs) if runs else START
        print(f"run {len(runs) + 1}: {settings}, load {os.getloadavg()[0]:.1f}", file=sys.stderr)
        run_application(settings, logs, shared)
    headings = "Run", "Executors", "Heap MiB", "Partitions", "GB-s", "JCT s", "Spilled MB", "Failed"
    print_markdown(headings, (row(number, run) for number, run in enumerate(runs, 1)))


if __name__ == "__main__":
    main()
