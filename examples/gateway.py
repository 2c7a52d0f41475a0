"""Runs SQL on whichever Spark Connect server schedd picks.

    python examples/gateway.py large=sc://127.0.0.1:15002 small=sc://127.0.0.1:15003

Each argument is a server's `spark.schedd.group` and its address. Each line of the input is a
query's name, a space and its SQL. Queries start as they are read, and run side by side.
"""

import argparse
import logging
import random
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from pyspark.sql import Row
from pyspark.sql.connect.session import SparkSession

from schedd import Client, InputError


class Gateway:
    def __init__(self, schedd: Client, servers: Mapping[str, str], policy: str = "") -> None:
        self._schedd, self._policy = schedd, policy
        self._sessions = {
            group: SparkSession.builder.remote(url).create() for group, url in servers.items()
        }

    def run(self, name: str, sql: str) -> tuple[str, list[Row]]:
        """Returns the group that ran it, and its rows."""
        try:
            group = self._schedd.route(name, clusters=self._sessions, policy=self._policy).group
        except (InputError, ConnectionError) as error:  # Queries must run without schedd too.
            logging.warning("%s goes to any server: %s", name, error)
            group = random.choice(list(self._sessions))
        session = self._sessions[group]
        session.clearTags()  # They belong to the thread.
        session.addTag(f"schedd.name={name}")  # By this, the daemon knows it when it arrives.
        return group, session.sql(sql).collect()

    def close(self) -> None:
        for session in self._sessions.values():
            session.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs SQL on whichever server schedd picks.")
    parser.add_argument("servers", nargs="+", metavar="GROUP=URL")
    parser.add_argument("--target", default="127.0.0.1:7450", help="the daemon's HOST:PORT")
    flags = parser.parse_args()
    servers = dict(each.split("=", 1) for each in flags.servers)

    def answer(name: str, sql: str) -> None:
        try:
            group, rows = gateway.run(name, sql)
            print(f"{name} ran on {group}: {rows}", flush=True)
        except Exception as error:  # One bad query must not stop the others.
            logging.error("%s failed: %s", name, error)

    with (
        Client(flags.target, timeout_s=2.0) as schedd,
        closing(Gateway(schedd, servers)) as gateway,
        ThreadPoolExecutor(64) as threads,
    ):
        for line in filter(str.strip, sys.stdin):
            name, _, sql = line.strip().partition(" ")
            threads.submit(answer, name, sql)


if __name__ == "__main__":
    main()
