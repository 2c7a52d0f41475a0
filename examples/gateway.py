"""Runs SQL on whichever Spark Connect server schedd picks.

    python examples/gateway.py large=sc://127.0.0.1:15002 small=sc://127.0.0.1:15003

Each argument is a server's `spark.schedd.group` and its address. Each line of the input is a
query's name, a space and its SQL. Queries start as they are read, and run side by side.
"""

import logging
import random
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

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


def main() -> None:
    with Client(timeout_s=1.0) as schedd, ThreadPoolExecutor(64) as threads:
        gateway = Gateway(schedd, dict(each.split("=", 1) for each in sys.argv[1:]))
        for line in sys.stdin:
            name, _, sql = line.partition(" ")
            done = threads.submit(gateway.run, name, sql)
            done.add_done_callback(lambda done, name=name: print(name, *done.result(), flush=True))


if __name__ == "__main__":
    main()
