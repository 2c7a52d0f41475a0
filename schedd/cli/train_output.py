"""What `train` shows: its progress, its TensorBoard log and its verdict."""

import contextlib
import importlib.util
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from policies.training.checkpoint import Checkpoint, Validation
from policies.training.recipe import Budget
from policies.training.verdict import CONTENDERS, Change, Verdict
from schedd.cli.output import print_json, print_table

FIGURES = {"mean_jct_s": "mean JCT", "mean_bounded_slowdown": "slowdown", "p95_jct_s": "p95 JCT"}
"""In the order of the objectives."""
RIVALS = {"shipped": "the shipped model", "srpt": "srpt, tuned on the same data"}


@contextlib.contextmanager
def watching(budget: Budget, out: Path) -> Iterator[Callable[[Checkpoint], None]]:
    log_folder = out.with_name(f"{out.name}.tensorboard")
    with _tensorboard(log_folder) as log, Progress(console=Console(stderr=True)) as bars:
        bar, logged = bars.add_task("Starting", total=1), set[Validation]()

        def on_step(run: Checkpoint) -> None:
            about = f"Step {run.evolution.steps:,}, {run.kept.over_srpt - 1:+.1%} against srpt"
            bars.update(
                bar, completed=budget.spent(run.evolution.steps, run.spent_s), description=about
            )
            for validation in sorted(set(run.validations) - logged):
                log(validation)
                logged.add(validation)

        yield on_step


@contextlib.contextmanager
def _tensorboard(folder: Path) -> Iterator[Callable[[Validation], None]]:
    if not importlib.util.find_spec("tensorboard"):
        print('No log is kept: for one, run pip install ".[train]"', file=sys.stderr)
        yield lambda _: None
        return
    from tensorboard.summary import Writer  # type: ignore[import-untyped]

    # A resumed run logs its whole history again, and would otherwise be drawn twice.
    for earlier in folder.glob("events.out.tfevents.*"):
        earlier.unlink()
    with contextlib.closing(Writer(str(folder))) as writer:

        def log(validation: Validation) -> None:
            writer.add_scalar("validation/over_srpt", validation.over_srpt, validation.step)
            writer.flush()

        yield log


def print_verdict(verdict: Verdict, run: Checkpoint, out: Path, as_json: bool) -> None:
    rows = [
        {"policy": name} | dict(zip(FIGURES, verdict.figures(name), strict=True))
        for name in CONTENDERS
    ]
    changes = {rival: verdict.change_from(rival) for rival in RIVALS}
    if as_json:
        document = {
            "weights": str(out),
            "objective": verdict.objective.name.lower(),
            "steps": run.evolution.steps,
            "kept_step": run.kept.step,
            "results": rows,
            "srpt_constants": verdict.srpt_constants,
        }
        for rival, change in changes.items():
            document[f"beats_{rival}"] = change.high < 0
            document[f"change_from_{rival}"] = change._asdict()
        print_json(document)
        return

    print_table(rows, {"policy": "held out"} | FIGURES)
    figure = list(FIGURES.values())[verdict.objective]
    print(f"\nOf {run.evolution.steps:,} steps, the weights of step {run.kept.step:,} were kept.")
    for rival, change in changes.items():
        interval = f"95% interval {change.low:+.1%} to {change.high:+.1%}"
        print(f"It {_outcome(change)} {RIVALS[rival]}: {figure} {change.mean:+.1%} ({interval}).")
    if all(change.high < 0 for change in changes.values()):
        print(f"Serve it with: schedd mode --policy {shlex.quote(f'decima:{out.resolve()}')}")


def _outcome(change: Change) -> str:
    if change.high < 0:
        return "beats"
    return "loses to" if change.low > 0 else "cannot be told from"
