"""A call's time while `spear` searches, beside `decima`'s on the same pipelines.

They are replayed with no gap between calls, so the search never runs out of work.
"""

import tempfile

import numpy as np

from benchmarks.common import print_markdown
from benchmarks.spear.families import pipelines
from schedd import Client
from schedd.sim.engine import Knowledge
from schedd.whatif.replay import Replay
from testbed.support import Daemon

SEEDS = range(3)


def call_times_ms(policy: str) -> np.ndarray:
    """p50 and p99."""
    times_s = []
    with (
        tempfile.TemporaryDirectory() as state_dir,
        Daemon(state_dir, "--policy", policy) as daemon,
        Client(daemon.target) as client,
    ):
        for seed in SEEDS:
            replay = Replay(*pipelines(seed), Knowledge.EXACT, seed, client)
            replay.run()
            times_s += replay.call_times_s
    return 1e3 * np.percentile(times_s, [50, 99])


if __name__ == "__main__":
    decima, spear = map(call_times_ms, ("decima", "spear"))
    pairs = ["{:.2f} / {:.2f}".format(*pair) for pair in (decima, spear, spear / decima)]
    print_markdown(["`decima` p50 / p99, ms", "`spear`", "Ratio"], [pairs])
