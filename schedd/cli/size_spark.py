"""`size` on Spark event logs: the settings for each application's next run."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

from schedd.cli import output
from schedd.policies.spark_tuning import recommend
from schedd.sim.traces.spark.usage import Run, Settings, read_runs

HEADINGS = {
    "application": "application",
    "runs": "runs",
    "first_gb_s": "first\nGB-s",
    "best_gb_s": "best\nGB-s",
    "first_jct_s": "first\nJCT s",
    "best_jct_s": "best\nJCT s",
}

_OVERHEAD, _LEAST_OVERHEAD_MIB = "spark.executor.memoryOverhead", 384
_AT_MOST_THE_MAXIMUM = (
    "spark.executor.instances",
    "spark.dynamicAllocation.minExecutors",
    "spark.dynamicAllocation.initialExecutors",
)


def print_next_settings(logs: Path, as_json: bool) -> None:
    skipped: Counter[str] = Counter()
    rows: list[dict[str, Any]] = []
    for name, runs in read_runs(logs, skipped).items():
        settings, reason, first, best = recommend(runs)
        figures = name, len(runs), first.gb_s, best.gb_s, first.duration_s, best.duration_s
        row = dict(zip(HEADINGS, figures, strict=True))
        rows.append(row | {"reason": reason, "conf": conf_of(settings, first)})
    for reason, count in (+skipped).items():
        print(output.cell(f"{logs.name}: skipped {count}: {reason}"), file=sys.stderr)
    if as_json:
        output.print_json({"applications": rows})
        return
    output.print_table(rows, HEADINGS)
    for each in rows:
        print(f"\n{output.cell(each['application'])}: {each['reason']}")
        print(*(f"  --conf {key}={value}" for key, value in each["conf"].items()), sep="\n")


def conf_of(settings: Settings, first: Run) -> dict[str, str]:
    """As Spark's properties, for the cluster manager on which the first run was."""
    executors, memory_mib, partitions = settings
    heap = {"spark.executor.memory": f"{memory_mib}m"}
    if first.failed:  # No run has succeeded, and this one may never have had all its executors.
        return heap
    given = {key: (value or "").strip().lower() for key, value in first.properties.items()}
    is_standalone = given.get("spark.master", "").startswith(("spark:", "local-cluster"))
    conf: dict[str, object] = {**heap}
    if given.get("spark.sql.shuffle.partitions") != "auto":
        conf["spark.sql.shuffle.partitions"] = partitions

    if given.get("spark.dynamicAllocation.enabled") == "true":
        conf["spark.dynamicAllocation.maxExecutors"] = executors
        for key in _AT_MOST_THE_MAXIMUM:
            if given.get(key, "").isdecimal():
                conf[key] = min(executors, int(given[key][:10]))
    elif is_standalone:
        conf |= {"spark.executor.cores": first.cores, "spark.cores.max": executors * first.cores}
    else:
        conf["spark.executor.instances"] = executors

    # It would shrink with the heap, and the logs do not say how much of it is used.
    overhead_mib = round(first.overhead_factor * first.settings.memory_mib)
    is_implicit = not (is_standalone or _OVERHEAD in given) and overhead_mib > _LEAST_OVERHEAD_MIB
    if is_implicit and memory_mib < first.settings.memory_mib:
        conf[_OVERHEAD] = f"{overhead_mib}m"
    return {key: str(value) for key, value in sorted(conf.items())}
