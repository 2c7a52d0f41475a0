"""`route`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from schedd.cli import flags, output
from schedd.policies.defaults import DEFAULT_AGEING, DEFAULT_POLICY
from schedd.sim.errors import InputError, located

MOST_CLUSTERS, MOST_SLOTS = 100, 2**30
SLOWEST, FASTEST = 0.001, 1000
COLUMNS = {"policy": "policy", "mean_jct_s": "mean JCT s", "p95_jct_s": "p95 JCT s"}


def route(
    file: Path,
    cluster: Annotated[
        list[str],
        typer.Option(
            help="A cluster, as in 32 or 32:0.5; repeat it. "
            "A task takes its duration over SPEED, which routers are not told.",
            metavar="SLOTS[:SPEED]",
        ),
    ],
    policy: Annotated[
        list[str] | None,
        typer.Option(help="round-robin, least-work or q-routing; repeat it. Default: all three."),
    ] = None,
    move_delay: flags.MoveDelay = None,
    load: flags.Load = 1.0,
    profiles: flags.Profiles = None,
    columns: flags.Columns = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Compare ways of routing a workload's jobs among several clusters."""
    import numpy as np

    from schedd.policies.registry import load_policy
    from schedd.policies.routing.routers import ROUTERS, new_router
    from schedd.policies.routing.simulation import Scheduling, Speed, simulate_routing
    from schedd.policies.safety.guard import Guard
    from schedd.sim.cluster import Cluster
    from schedd.whatif.scenario import Changes
    from schedd.whatif.setup import knowledge_for

    if len(cluster) > MOST_CLUSTERS:
        raise InputError(f"give --cluster at most {MOST_CLUSTERS} times")
    sizes, speeds = zip(*map(_parse_cluster, cluster), strict=True)
    routers = {name: new_router(name) for name in policy or ROUTERS}
    changes = Changes(max(sizes), move_delay_s=move_delay, load=load)
    workload = flags.trace_reader(profiles, columns)(file)
    with located(file):
        if workload.cluster:  # Of the file's own cluster, only the move delay is kept.
            plain = Cluster.of_slots(max(sizes), workload.cluster.move_delay_s)
            workload = replace(workload, cluster=plain)
        largest = changes.of_load(changes.of_cluster(workload))
        knowledge = knowledge_for(largest, None)  # It refuses a job that fits no cluster.
    output.print_notes(file.name, workload)

    how = Scheduling(load_policy(DEFAULT_POLICY), Guard(ageing=DEFAULT_AGEING), knowledge, seed)
    clusters = [
        (Cluster.of_slots(slots, largest.cluster.move_delay_s), Speed(speed))
        for slots, speed in zip(sizes, speeds, strict=True)
    ]
    rows = []
    for name, router in routers.items():
        routed = simulate_routing(largest.workload, clusters, router, how)
        jct_s = routed.jct_s[largest.counted]
        figures = {"mean_jct_s": float(jct_s.mean()), "p95_jct_s": float(np.percentile(jct_s, 95))}
        jobs = np.bincount(routed.clusters, minlength=len(clusters)).tolist()
        rows.append({"policy": name, **figures, "jobs_by_cluster": jobs})
    if as_json:
        output.print_json({"results": rows})
    else:
        shown = [row | {"jobs": " ".join(map(str, row["jobs_by_cluster"]))} for row in rows]
        output.print_table(shown, COLUMNS | {"jobs": "jobs by cluster"})


def _parse_cluster(text: str) -> tuple[int, float]:
    slots, has_speed, speed = text.partition(":")
    try:
        parsed = int(slots), float(speed) if has_speed else 1.0
    except ValueError:
        raise InputError(f"--cluster {text!r:.80} is not SLOTS[:SPEED], as in 32:0.5") from None
    if not (1 <= parsed[0] <= MOST_SLOTS and SLOWEST <= parsed[1] <= FASTEST):
        bounds = f"1 to {MOST_SLOTS} slots, and a speed of {SLOWEST} to {FASTEST}"
        raise InputError(f"--cluster {text!r:.80} must have {bounds}")
    return parsed
