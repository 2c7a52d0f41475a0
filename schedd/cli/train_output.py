"""What `train` shows: its progress, its TensorBoard log and its evaluation."""

import contextlib
import importlib.util
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.progress import Progress

from schedd.cli.output import Record, cell, print_json, print_table
from schedd.policies.training.checkpoint import Checkpoint, Validation
from schedd.policies.training.evaluation import Change, Evaluation
from schedd.policies.training.loop import OnStep, TrainBudget

HEADINGS = {
    "policy": "held out",
    "mean_jct_s": "mean JCT",
    "mean_bounded_slowdown": "slowdown",
    "p95_jct_s": "p95 JCT",
    "cost": "cost",
    "mean_wait_s": "mean wait",
    "p95_wait_s": "p95 wait",
    "node_hours": "node-hours",
}
RIVALS = {"shipped": "the shipped model", "incumbent": "the weights that were in force"}


class Promotion(NamedTuple):
    outcome: str
    reason: str
    """Why nothing was promoted."""
    policy: str
    """The one in force now."""
    evaluation: Evaluation | None = None
    previous: str = ""


@contextlib.contextmanager
def progress(budget: TrainBudget, rule: str) -> Iterator[OnStep]:
    with Progress(console=Console(stderr=True)) as bars:
        bar = bars.add_task("Starting", total=1)

        def show(run: Checkpoint) -> None:
            about = f"Step {run.steps:,}, {run.kept.cost - 1:+.1%} against {rule}"
            bars.update(bar, completed=budget.spent(run), description=about)

        yield show


@contextlib.contextmanager
def watching(budget: TrainBudget, out: Path, rule: str) -> Iterator[OnStep]:
    log_folder = out.with_name(f"{out.name}.tensorboard")
    with _tensorboard(log_folder, rule) as log, progress(budget, rule) as advance:
        logged = set[Validation]()

        def show(run: Checkpoint) -> None:
            advance(run)
            for validation in sorted(set(run.validations) - logged):
                log(validation)
                logged.add(validation)

        yield show
    print(f"Tuning {rule} on the same data, then comparing.", file=sys.stderr)


@contextlib.contextmanager
def _tensorboard(folder: Path, rule: str) -> Iterator[Callable[[Validation], None]]:
    if not importlib.util.find_spec("tensorboard"):
        print("No log is kept: for one, run pip install tensorboard", file=sys.stderr)
        yield lambda _: None
        return
    from tensorboard.summary import Writer  # type: ignore[import-untyped]

    # A resumed run logs its whole history again, and would otherwise be drawn twice.
    for earlier in folder.glob("events.out.tfevents.*"):
        earlier.unlink()
    with contextlib.closing(Writer(str(folder))) as writer:

        def log(validation: Validation) -> None:
            writer.add_scalar(f"validation/over_{rule}", validation.cost, validation.step)
            writer.flush()

        yield log


def print_evaluation(
    evaluation: Evaluation, run: Checkpoint, out: Path, command: str, as_json: bool
) -> None:
    """`command` serves the new weights, and is shown if they beat both rivals."""
    if as_json:
        document = {"weights": str(out), "steps": run.steps, "kept_step": run.kept.step}
        print_json(document | _document(evaluation))
        return
    _print_comparison(evaluation)
    print(f"Of {run.steps:,} steps, the weights of step {run.kept.step:,} were kept.")
    if all(change.high < 0 for change in evaluation.changes.values()):
        print(f"Serve it with: {command}")


def print_promotion(promotion: Promotion, cluster: str, as_json: bool) -> None:
    outcome, reason, policy, evaluation, previous = promotion
    if as_json:
        document = {"outcome": outcome, "reason": reason, "policy": policy, "previous": previous}
        print_json(document | (_document(evaluation) if evaluation else {}))
        return
    if evaluation:
        _print_comparison(evaluation)
    if reason:
        print(f"The policy stays {cell(policy)}: {cell(reason)}.")
        return
    back = ["schedd", "mode", "--policy", previous, *(["--cluster", cluster] if cluster else [])]
    print(f"Promoted as {cell(policy)}. To go back: {cell(shlex.join(back))}")


def _rows(evaluation: Evaluation) -> list[Record]:
    return [{"policy": name, **figures} for name, figures in evaluation.figures.items()]


def _document(evaluation: Evaluation) -> dict[str, object]:
    document = {"results": _rows(evaluation), **evaluation.details}
    for rival, change in evaluation.changes.items():
        document[f"beats_{rival}"] = change.high < 0
        document[f"change_from_{rival}"] = change._asdict()
    return document


def _print_comparison(evaluation: Evaluation) -> None:
    rows, figure = _rows(evaluation), HEADINGS[evaluation.objective]
    print_table(rows, {key: HEADINGS[key] for key in rows[0]})
    print()
    for rival, change in evaluation.changes.items():
        name = RIVALS.get(rival, f"{rival}, tuned on the same data")
        interval = f"95% interval {change.low:+.1%} to {change.high:+.1%}"
        print(f"It {_outcome(change)} {name}: {figure} {change.mean:+.1%} ({interval}).")


def _outcome(change: Change) -> str:
    if change.high < 0:
        return "beats"
    return "loses to" if change.low > 0 else "cannot be told from"
