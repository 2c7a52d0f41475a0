"""OR-Tools CP-SAT as a peer. It needs an older protobuf than schedd, so it has its own Python.

Run as a script, it reads one instance from each line and writes each task's start, or null.
"""

import json
import subprocess
import sys
from types import TracebackType
from typing import Any


class CpSat:
    def __init__(self, python: str) -> None:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([python, "-I", __file__], **pipes)

    def __enter__(self) -> "CpSat":
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        self._process.communicate()

    def starts_s(self, instance: dict[str, Any]) -> list[int] | None:
        print(json.dumps(instance), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def solve(instance: dict[str, Any]) -> list[int] | None:
    from ortools.sat.python import cp_model

    model, durations = cp_model.CpModel(), instance["durations"]
    starts = [model.new_int_var(0, sum(durations), "") for _ in durations]
    spans = [
        model.new_fixed_size_interval_var(s, d, "") for s, d in zip(starts, durations, strict=True)
    ]
    makespan = model.new_int_var(0, sum(durations), "")
    for task, parents in enumerate(instance["parents"]):
        model.add(makespan >= starts[task] + durations[task])
        for parent in parents:
            model.add(starts[task] >= starts[parent] + durations[parent])
    for capacity, demands in instance["resources"]:
        model.add_cumulative(spans, demands, capacity)
    model.minimize(makespan)

    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = instance["seconds"]
    solver.parameters.num_workers = instance["threads"]
    solver.parameters.random_seed = instance["seed"]
    found = solver.solve(model) in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return [solver.value(start) for start in starts] if found else None


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(solve(json.loads(line))), flush=True)
