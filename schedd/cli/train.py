"""`train`."""

import contextlib
import importlib.util
import math
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from schedd.cli import flags
from schedd.cli.cluster_flags import Load, MoveDelay, Nodes, Slots, Told, knowledge_from
from schedd.cli.workloads import Columns
from sim.errors import InputError

if TYPE_CHECKING:
    from policies.training.rollouts import Rollouts

FINE_TUNING_S = 600.0


class ObjectiveName(StrEnum):
    JCT = "jct"
    SLOWDOWN = "slowdown"
    TAIL = "tail"


def train(
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...")] = None,
    out: Annotated[Path, typer.Option(help="The weights to write.")] = Path("decima.safetensors"),
    objective: Annotated[
        ObjectiveName, typer.Option(help="Mean JCT, mean bounded slowdown or p95 JCT.")
    ] = ObjectiveName.JCT,
    budget: Annotated[
        float | None, flags.duration("Stop learning after this long. Default for traces: 10m.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(help="Stop after this many steps, which repeats exactly.", min=0)
    ] = None,
    slots: Slots = None,
    nodes: Nodes = None,
    move_delay: MoveDelay = None,
    load: Load = 1.0,
    profiles: flags.Profiles = None,
    columns: Columns = None,
    knowledge: Told = None,
    ray_address: Annotated[
        str | None, typer.Option(help="Run the rollouts on this Ray cluster.", metavar="ADDRESS")
    ] = None,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Fine-tune decima on traces or profiles, and say whether that paid.

    With neither, train it from the start on generated workloads, as the shipped weights were.
    Run the same command after an interruption, or with a larger budget, and it carries on.
    """
    from policies.builtin import load_builtin
    from policies.training import courses, recipe, start, tuning, verdict
    from policies.training.rollouts import Objective
    from schedd.cli.train_input import course_from
    from schedd.cli.train_output import print_verdict, watching
    from schedd.whatif.scenario import Changes

    files, changes = files or [], Changes(slots, nodes or (), move_delay, load)
    _check_out(out, [*files, profiles] if profiles else files)
    if files or profiles:
        course = course_from(files, profiles, columns, changes, knowledge_from(knowledge), seed)
        first_weights, usual = (
            load_builtin("decima").parameters,
            recipe.Budget(seconds=FINE_TUNING_S),
        )
    elif changes != Changes() or knowledge or columns:
        raise InputError("those flags describe a trace; give its FILE, or --profiles")
    else:
        course = courses.generated(seed)
        first_weights, usual = start.textbook(seed), recipe.Budget(steps=recipe.SHIPPED_STEPS)
    limits = [math.inf if limit is None else limit for limit in (steps, budget)]
    allowed = usual if steps is None and budget is None else recipe.Budget(*limits)
    chosen = recipe.Recipe(course, first_weights, Objective[objective.name], seed)

    # Ray prints its warnings, such as that of a lost worker, where the JSON is to go.
    with contextlib.redirect_stdout(sys.stderr), _rollouts(ray_address) as rollouts:
        with watching(allowed, out) as on_step:
            run = recipe.train(chosen, allowed, out, rollouts, on_step)
        print("Tuning srpt on the same data, then comparing.", file=sys.stderr)
        # A short run must not end in a long wait: srpt gets about as many rollouts as it had.
        tuning_runs = min(tuning.RUNS, max(1, run.evolution.steps))
        found = verdict.judge(run.best, course, chosen.objective, rollouts, tuning_runs)
    print_verdict(found, run, out, as_json)


def _check_out(out: Path, inputs: list[Path]) -> None:
    if out.is_dir() or not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"{out}: cannot be written; give a file in a folder that exists")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: it is an input; choose another --out")


def _rollouts(ray_address: str | None) -> "contextlib.AbstractContextManager[Rollouts]":
    from policies.training.rollouts import on_all_cores

    if ray_address is None:
        return contextlib.nullcontext(on_all_cores)
    if not importlib.util.find_spec("ray"):
        raise InputError('--ray-address needs Ray: in a clone of schedd, run pip install ".[ray]"')
    from policies.training.ray_rollouts import on_ray

    return on_ray(ray_address)
