"""`train --promote`: learn from a daemon's history, and hand it the weights if they win."""

import gzip
import tempfile
from pathlib import Path

from schedd import limits
from schedd.cli.client_flags import ClientFlags
from schedd.cli.train_output import Promotion, progress
from schedd.policies.builtin import Builtin, load_builtin
from schedd.policies.safety.guard import Guard
from schedd.policies.training.decima import datasets
from schedd.policies.training.decima.evaluate import against_incumbent, why_not_better
from schedd.policies.training.decima.rollouts import Objective, as_policy
from schedd.policies.training.decima.train import TrainConfig, train
from schedd.policies.training.loop import TrainBudget
from schedd.sim.engine import Knowledge
from schedd.sim.errors import InputError, located
from schedd.sim.traces import read_workload
from schedd.sim.workload import Workload
from schedd.v1 import scheduler_pb2 as pb
from schedd.whatif.scenario import Changes

LEAST_JOBS, LEAST_DAYS = 400, 4
"""A quarter is held out, and that should be a day, in parts of ten jobs or more."""
DAY_S = 86400.0


def learn_in_place(
    daemon: ClientFlags,
    cluster: str,
    since_s: float,
    objective: Objective,
    budget: TrainBudget,
    seed: int,
) -> Promotion:
    with daemon.connect() as client:
        data = client.training_data(cluster, since_s)
    if data.refusal:
        return Promotion("refused", data.refusal, data.policy)

    with tempfile.TemporaryDirectory(prefix="schedd-train-") as name:
        folder = Path(name)
        with located("the daemon's history"):
            history = _history(data, folder)
            if problem := _why_too_short(history):
                return Promotion("too-short", problem, data.policy)
            packed = Changes().of_cluster(history).packed
        incumbent, out = _incumbent(data, folder), folder / "new.safetensors"
        # Always from the shipped weights, so that what one run got wrong is not handed down.
        config = TrainConfig.of(datasets.of_trace(packed, Knowledge.HISTORY, seed), objective, seed)
        with progress(budget, "srpt") as on_step:
            run = train(config, budget, out, on_step=on_step)
        weights = out.read_bytes()

    guard = Guard(True, data.overdue_floor_s, data.overdue_factor, data.ageing)
    held_out = datasets.latest_quarter(packed, Knowledge.HISTORY, seed)
    evaluation = against_incumbent(as_policy(run.best), incumbent, held_out, objective, guard)
    if problem := why_not_better(evaluation):
        return Promotion("no-gain", problem, data.policy, evaluation)
    with daemon.connect() as client:
        policy = client.promote_weights(weights, replaces=data.digest, cluster=cluster)
    return Promotion("promoted", "", policy, evaluation, previous=data.policy)


def _history(data: pb.GetTrainingDataResponse, folder: Path) -> Workload:
    if not data.workload:
        return Workload("history", [])
    (path := folder / "history.json").write_bytes(gzip.decompress(data.workload))
    return read_workload(path)


def _why_too_short(history: Workload) -> str:
    jobs = history.jobs
    days = (jobs[-1].arrival_s - jobs[0].arrival_s) / DAY_S if jobs else 0.0
    if len(jobs) >= (LEAST_JOBS if days >= LEAST_DAYS else limits.TRAINING_JOBS.most):
        return ""
    return (
        f"the history has {len(jobs):,} jobs over {days:.1f} days, "
        f"and it takes {LEAST_JOBS} over {LEAST_DAYS}"
    )


def _incumbent(data: pb.GetTrainingDataResponse, folder: Path) -> Builtin:
    (path := folder / "in-force.safetensors").write_bytes(data.weights)
    with located(data.policy):
        policy = load_builtin(f"decima:{path}" if data.weights else "decima")
        if policy.digest != data.digest:
            raise InputError(
                "the daemon has other weights by that name; use the daemon's release of schedd, "
                "or, if the file has changed, name it again to `schedd mode`"
            )
    return policy
