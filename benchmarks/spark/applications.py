"""One long application and three short ones share four executors, on Kubernetes or standalone."""

import argparse
import contextlib
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import print_markdown
from schedd.policies.defaults import DEFAULT_AGEING, DEFAULT_POLICY
from schedd.policies.registry import load_policy
from schedd.policies.safety.guard import Guard
from schedd.policies.simulation import simulate
from schedd.sim.cluster import Cluster
from schedd.sim.engine import Knowledge, pack
from schedd.sim.workload import Dag, Job, Stage, Workload
from testbed.kube.bed import Bed
from testbed.kube.plane import Plane
from testbed.spark import sharing
from testbed.spark.driver import QUICK_JVM, Driver
from testbed.spark.on_kubernetes import SparkOnKubernetes
from testbed.spark.setups import OLDEST, plugin_conf
from testbed.spark.standalone import standalone
from testbed.support import SCHEDD, Daemon, free_port

EXECUTORS, EXECUTOR_CORES, TASK_S = 4, 2, 3.0
CORES = EXECUTORS * EXECUTOR_CORES
ARMS = STOCK, CAPPED, PLANNED, KILLED = "stock", "capped", "schedd", "killed"
TUNED = {
    "spark.dynamicAllocation.executorIdleTimeout": "3s",
    "spark.executor.extraJavaOptions": f"{QUICK_JVM} -Xverify:none",
    "spark.log.level": "WARN",
    "spark.kubernetes.allocation.batch.delay": "500ms",
    "spark.locality.wait": "0",
}


class Application(NamedTuple):
    name: str
    arrival_s: float
    map_s: list[float]
    reduce_s: list[float]


class Site(NamedTuple):
    master: str
    environment: dict[str, str]
    start_daemon: Callable[[Path], contextlib.AbstractContextManager[Daemon]]
    conf: Callable[[bool], dict[str, str]] = lambda is_managed: {}
    watchdog: Sequence[object] = ()


def applications(seed: int) -> list[Application]:
    rng = random.Random(seed)

    def draw(name: str, arrival_s: float, *tasks: int) -> Application:
        stages = ([TASK_S * rng.uniform(0.75, 1.25) for _ in range(count)] for count in tasks)
        return Application(name, arrival_s, *stages)

    shorts = [draw(f"short-{n}", 30 + n * 60 + rng.uniform(0, 10), 8, 8) for n in range(3)]
    return [draw("long", 0.0, 16, 784), *shorts]


@contextlib.contextmanager
def on_standalone(folder: Path, version: str) -> Iterator[Site]:
    with standalone(version, folder, CORES) as master:
        yield Site(master, {}, lambda state: Daemon(state))


@contextlib.contextmanager
def on_kubernetes(folder: Path, version: str) -> Iterator[Site]:
    (folder / "plane").mkdir()
    with (
        Plane(folder / "plane") as plane,
        Bed(plane) as bed,
        SparkOnKubernetes(bed, folder, version) as spark,
    ):
        bed.add_nodes(2, cpu=CORES // 2)

        def conf(is_managed: bool) -> dict[str, str]:
            return spark.conf(bed.gating_namespace() if is_managed else bed.namespace(False))

        watchdog = ["watchdog", "--kubeconfig", plane.kubeconfig("admin"), "--namespace", "default"]
        watchdog += ["--patience", "10s", "--http", f"127.0.0.1:{free_port()}"]
        yield Site(spark.master, spark.environment, bed.schedd, conf, watchdog)


def warm_up(driver: Driver) -> None:
    """So that no arm pays for starting the JVM."""
    driver.start("local", plugin_conf(f"127.0.0.1:{free_port()}"))
    driver.run("sleeping_shuffle", "first", [0.0], [0.0])
    driver.run("stop")


def run(site: Site, drivers: Sequence[Driver], arm: str, seed: int, out: Path) -> dict[str, Any]:
    """Times run from the creation of an application's context to its result."""
    apps, is_planned = applications(seed), arm in (PLANNED, KILLED)
    conf = TUNED | sharing.dynamic_allocation(EXECUTOR_CORES, out / "logs")

    def submit(driver: Driver, app: Application) -> dict[str, Any]:
        is_long = app is apps[0]
        width = EXECUTORS - (is_long and arm == CAPPED)
        own = {
            "spark.app.name": app.name,
            "spark.dynamicAllocation.initialExecutors": str(width if is_long else 0),
            "spark.dynamicAllocation.maxExecutors": str(width),
        }
        time.sleep(max(0.0, start_s + app.arrival_s - time.time()))
        log = out / "logs" / driver.start(site.master, conf | own)
        rows = driver.submit("sleeping_shuffle", app.name, app.map_s, app.reduce_s).result(1200)
        jct_s = time.time() - start_s - app.arrival_s
        driver.run("stop")
        assert rows == len(app.map_s) * len(app.reduce_s)
        first_ms = min(end["Task Info"]["Launch Time"] for end in sharing.events(log, "TaskEnd"))
        return {
            "jct_s": jct_s,
            "wait_s": first_ms / 1000 - start_s - app.arrival_s,
            "extra_tasks": len(sharing.task_outcomes(log)) - len(app.map_s + app.reduce_s),
        }

    with contextlib.ExitStack() as stack:
        if is_planned:
            state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            daemon = stack.enter_context(site.start_daemon(state))
            conf |= plugin_conf(daemon.target) | sharing.giving_back(CORES)
        conf |= site.conf(is_planned)
        start_s, threads = time.time(), ThreadPoolExecutor(len(apps))
        results = threads.map(submit, drivers, apps)
        if arm == KILLED:
            time.sleep(apps[2].arrival_s + 4)  # An executor is then on its way out.
            daemon.kill()
            if site.watchdog:
                watchdog = stack.enter_context(
                    subprocess.Popen([*SCHEDD, *map(str, site.watchdog)])
                )
                stack.callback(watchdog.terminate)
        return {"arm": arm, "seed": seed, "apps": list(results), "load": os.getloadavg()[1]}


def predicted_s(arm: str, seed: int, move_delay_s: float) -> list[float]:
    """Each application's JCT, if a slot takes this long to move."""
    jobs = []
    for app in applications(seed):
        maps = Stage("map", TASK_S, len(app.map_s), recorded_s=app.map_s)
        reducers = Stage("reduce", TASK_S, len(app.reduce_s), ("map",), recorded_s=app.reduce_s)
        cap = CORES - EXECUTOR_CORES if arm == CAPPED and not jobs else 0
        jobs.append(Job(app.name, app.arrival_s, Dag((maps, reducers)), parallelism=cap))
    policy = load_policy(DEFAULT_POLICY if arm == PLANNED else "fifo")
    packed = pack(Workload(arm, jobs), Cluster.of_slots(CORES, move_delay_s))
    guard = Guard(enabled=policy.guarded, ageing=DEFAULT_AGEING)
    return list(simulate(packed, policy, knowledge=Knowledge.HISTORY, guard=guard).jct_s)


def print_table(runs: Sequence[dict[str, Any]]) -> None:
    """The simulator's move delay is the time to the long application's first task under stock."""
    delay_s = fmean(each["apps"][0]["wait_s"] for each in runs if each["arm"] == STOCK)

    def figures(jcts_s: Sequence[float]) -> list[float]:
        return [fmean(jcts_s), jcts_s[0], fmean(jcts_s[1:])]

    rows = []
    for arm in ARMS:
        if not (own := [each for each in runs if each["arm"] == arm]):
            continue
        real_s = np.array([figures([app["jct_s"] for app in each["apps"]]) for each in own])
        cells = [f"{s.mean():.0f} ({', '.join(f'{one:.0f}' for one in s)})" for s in real_s.T]
        errors = ""
        if arm != KILLED:
            simulated_s = [figures(predicted_s(arm, each["seed"], delay_s)) for each in own]
            ratios = np.mean(simulated_s, axis=0) / real_s.mean(axis=0)
            errors = ", ".join(f"{ratio - 1:+.0%}" for ratio in ratios)
        extra = sum(app["extra_tasks"] for each in own for app in each["apps"])
        rows.append([arm, *cells, extra, errors, f"{max(each['load'] for each in own):.1f}"])
    print(f"The simulator's move delay is {delay_s:.1f} s.")
    times = ["Mean JCT, s", "Long", "Short"]
    print_markdown(["Scheduler", *times, "Tasks rerun", "Simulator's errors", "Load"], rows)


def main() -> None:
    sites = {"kubernetes": on_kubernetes, "standalone": on_standalone}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", choices=sites)
    parser.add_argument("--out", type=Path, required=True, help="Runs that it has are kept.")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3, 4])
    parser.add_argument("--spark", default=OLDEST)
    options = parser.parse_args()
    out, version = options.out / options.site, options.spark
    out.mkdir(parents=True, exist_ok=True)
    files = {(a, s): out / f"{a}-{s}.json" for s in options.seeds for a in options.arms}
    if missing := {key: path for key, path in files.items() if not path.exists()}:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            site, drivers = stack.enter_context(sites[options.site](folder, version)), []
            for number in range(4):
                (home := out / f"driver-{number}").mkdir(exist_ok=True)
                (home / "socket").unlink(missing_ok=True)
                drivers.append(stack.enter_context(Driver(version, home, site.environment)))
                warm_up(drivers[-1])
            for (arm, seed), path in missing.items():
                path.write_text(json.dumps(run(site, drivers, arm, seed, out)))
    if any(out.glob(f"{STOCK}-*.json")):
        print_table([json.loads(path.read_text()) for path in sorted(out.glob("*.json"))])


if __name__ == "__main__":
    main()
