"""`train`."""

import contextlib
import importlib.util
import math
import os
import shlex
import sys
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, ClassVar

import typer

from schedd.cli import flags
from schedd.cli.capacity_flags import ElasticFlags
from schedd.cli.client_flags import ClientFlags
from schedd.cli.flags import Columns, Load, MoveDelay, Nodes, Slots, Told, knowledge_from
from schedd.cli.output import check_outputs
from schedd.cli.panels import with_panels
from schedd.sim.errors import InputError

FINE_TUNING_S = 600.0
RECENT_S = 28 * 86400.0


class ObjectiveName(StrEnum):
    JCT = "jct"
    SLOWDOWN = "slowdown"
    TAIL = "tail"


class ModelName(StrEnum):
    DECIMA = "decima"
    DQN = "dqn"


@dataclass(frozen=True)
class InPlaceFlags:
    TITLE: ClassVar = "Learning in place"

    promote: Annotated[
        bool,
        typer.Option(
            "--promote", help="Learn from a daemon's history, and give it the weights if they win."
        ),
    ] = False
    since: Annotated[float | None, flags.duration("Use this much history. Default: 28d.")] = None
    cluster: Annotated[
        str, typer.Option(help="A cluster, group or TENANT/.", show_default="all")
    ] = ""


@with_panels
def train(
    in_place: InPlaceFlags,
    daemon: ClientFlags,
    capacity: ElasticFlags,
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...")] = None,
    policy: Annotated[
        ModelName, typer.Option(help="decima orders work, and dqn advises how many nodes to run.")
    ] = ModelName.DECIMA,
    out: Annotated[
        Path | None, typer.Option(help="The weights to write.", show_default="POLICY.safetensors")
    ] = None,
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
    """Fine-tune a policy on traces or profiles, and say whether that paid.

    With neither, train it from the start on generated workloads, as the shipped weights were.
    Run the same command after an interruption, or with a larger budget, and it carries on.
    """
    from schedd.cli.train_input import elastic_traces_from, splits_from
    from schedd.cli.train_output import print_evaluation, print_promotion, watching
    from schedd.policies.training.decima import train as decima
    from schedd.policies.training.decima.rollouts import Objective
    from schedd.policies.training.loop import TrainBudget
    from schedd.whatif.scenario import Changes

    files, changes = files or [], Changes(slots, nodes or (), move_delay, load)
    inputs = [*files, profiles] if profiles else files
    describes_a_trace = changes != Changes() or knowledge or columns or capacity != ElasticFlags()
    allowed = TrainBudget(seconds=FINE_TUNING_S) if inputs or in_place.promote else None
    if steps is not None or budget is not None:
        allowed = TrainBudget(*(math.inf if each is None else each for each in (steps, budget)))

    if in_place.promote:
        from schedd.cli.train_in_place import learn_in_place

        if inputs or describes_a_trace or out or ray_address or policy != ModelName.DECIMA:
            raise InputError(
                "--promote trains decima on the daemon's history as it is, so it takes no trace, "
                "no flag that describes one, no --out and no --ray-address"
            )
        if in_place.since == 0:
            raise InputError("--since must be more than zero")
        assert allowed
        cluster, since_s = in_place.cluster, in_place.since or RECENT_S
        found = learn_in_place(daemon, cluster, since_s, Objective[objective.name], allowed, seed)
        print_promotion(found, cluster, as_json)
        return
    if in_place != InPlaceFlags():
        raise InputError("--since and --cluster need --promote")

    out, told = out or Path(f"{policy}.safetensors"), knowledge_from(knowledge)
    check_outputs([out], inputs)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"{out}: cannot be written: its folder is read-only")
    if not inputs and describes_a_trace:
        raise InputError("those flags describe a trace; give its FILE, or --profiles")

    if policy == ModelName.DQN:
        if objective != ObjectiveName.JCT or ray_address:
            raise InputError("--objective and --ray-address are for decima alone")
        if slots or nodes:
            raise InputError(
                "dqn sizes the cluster; give one node's size, by --node or --node-slots"
            )
        if not importlib.util.find_spec("torch"):
            raise InputError('dqn learns with torch: in a clone, run pip install ".[train]"')
        from schedd.policies.training.dqn import train as dqn

        changes = Changes(capacity.node_slots, move_delay_s=move_delay, load=load)
        traces = elastic_traces_from(
            files, profiles, columns, capacity.shape(), changes, told, capacity.terms()
        )
        run, evaluation = dqn.train_and_evaluate(traces, allowed, out, seed, watching)
        serve_with = "schedd serve --capacity"
    else:
        if capacity != ElasticFlags():
            raise InputError("the capacity flags need --policy dqn")
        splits = splits_from(files, profiles, columns, changes, told, seed) if inputs else None
        config = decima.TrainConfig.of(splits, Objective[objective.name], seed)
        # Ray prints its warnings, such as that of a lost worker, where the JSON is to go.
        with contextlib.redirect_stdout(sys.stderr):
            run, evaluation = decima.train_and_evaluate(config, allowed, out, ray_address, watching)
        serve_with = "schedd mode --policy"
    command = f"{serve_with} {shlex.quote(f'{policy}:{out.resolve()}')}"
    print_evaluation(evaluation, run, out, command, as_json)
