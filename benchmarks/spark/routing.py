"""Two real Spark Connect servers of unequal size behind examples/gateway.py, under each router."""

import argparse
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import print_markdown
from benchmarks.spark.harness import new_daemon
from benchmarks.spark.jct import against, in_turns, p95
from schedd import Client
from schedd.policies.defaults import DEFAULT_POLICY
from schedd.policies.routing.routers import ROUTERS
from testbed.spark.driver import Driver
from testbed.spark.setups import NEWEST, connect_server, plugin_conf, pyspark_folder
from testbed.spark.thrift import sleeping_sql
from testbed.support import free_port

SLOTS = {"large": 12, "small": 4}
TASKS, TASK_S = (2, 4, 8, 24), 1.0
QUERIES = 40
LOAD = 0.4
"""Of both together. Half of that is 80% of the small one, so round-robin can keep up."""


@contextmanager
def server(group: str, target: str) -> Iterator[str]:
    """Yields its address."""
    port = free_port()
    conf = plugin_conf(target) | connect_server(port) | {"spark.schedd.group": group}
    with tempfile.TemporaryDirectory() as folder, Driver(NEWEST, Path(folder)) as driver:
        driver.start(f"local[{SLOTS[group]}]", conf)
        yield f"sc://127.0.0.1:{port}"


def measure(gateway: Any, seed: int, queries: int = QUERIES) -> list[float]:
    """Each query's JCT as its sender sees it. Arrivals are Poisson."""
    luck, start_s = random.Random(seed), time.monotonic()
    sizes = luck.sample(TASKS * (queries // len(TASKS)), queries)
    span_s = sum(sizes) * TASK_S / (LOAD * sum(SLOTS.values()))
    arrivals_s = sorted(start_s + luck.uniform(0, span_s) for _ in sizes)

    def run(arrival_s: float, tasks: int) -> float:
        time.sleep(max(0.0, arrival_s - time.monotonic()))
        _, rows = gateway.run(f"query-{tasks}", sleeping_sql(tasks, TASK_S))
        assert len(rows) == tasks
        return time.monotonic() - arrival_s

    with ThreadPoolExecutor(queries) as threads:
        return list(threads.map(run, arrivals_s, sizes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    seeds = parser.parse_args().seeds
    sys.path.insert(0, str(pyspark_folder(NEWEST)))
    from examples.gateway import Gateway

    runs: dict[str, list[list[float]]] = {name: [] for name in ROUTERS}
    with ExitStack() as stack:
        daemon = stack.enter_context(new_daemon("--policy", DEFAULT_POLICY))
        servers = {group: stack.enter_context(server(group, daemon.target)) for group in SLOTS}
        client = stack.enter_context(Client(daemon.target))
        gateways = {n: stack.enter_context(closing(Gateway(client, servers, n))) for n in ROUTERS}
        for gateway in gateways.values():  # It warms the JVMs, and each router learns the sizes.
            measure(gateway, seed=1000, queries=2 * len(TASKS))
        for name, seed in in_turns(list(ROUTERS), seeds):
            runs[name].append(measure(gateways[name], seed))
            print(f"{name}, seed {seed}: {np.mean(runs[name][-1]):.2f} s", file=sys.stderr)

    def row(name: str) -> list[str]:
        own_s, base_s = np.array(runs[name]), np.array(runs["round-robin"])
        change = "" if name == "round-robin" else against(own_s, base_s, np.mean)
        return [name, f"{own_s.mean():.2f}", f"{p95(own_s):.2f}", change]

    print_markdown(["Router", "Mean JCT, s", "p95", "Mean against round-robin"], map(row, ROUTERS))


if __name__ == "__main__":
    main()
