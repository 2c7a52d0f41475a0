"""The `schedd` command. Commands import what is heavy only when they run."""

import io
import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer
from rich.console import Console

from schedd.cli import (
    autoscale,
    failsafe,
    history,
    operate,
    plan,
    route,
    serve,
    simulate,
    size,
    token,
    train,
    trial,
    workloads,
)
from schedd.runtime.logs import printable
from schedd.runtime.signals import exit_on_interrupt
from schedd.sim.errors import InputError

app = typer.Typer(
    help="Cuts job completion time by ordering work by its DAG and predicted remaining time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    workloads.inspect,
    workloads.generate,
    simulate.simulate,
    autoscale.autoscale,
    size.size,
    plan.plan,
    route.route,
    train.train,
    serve.serve,
    simulate.replay,
    operate.jobs,
    operate.explain,
    operate.mode,
    trial.gain,
    token.token,
    failsafe.drain,
    failsafe.watchdog,
):
    app.command()(command)
app.add_typer(trial.app, name="trial")
app.add_typer(history.app, name="history")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"schedd {version('schedd')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    _: Annotated[
        bool, typer.Option("--version", help="Print the release.", callback=_print_version)
    ] = False,
) -> None:
    pass


def _say_when_compiling() -> None:
    handler, log = logging.StreamHandler(), logging.getLogger("schedd.sim.compiler")
    handler.setFormatter(logging.Formatter("schedd: %(message)s"))
    handler.addFilter(lambda _: not logging.root.handlers)  # A server has a log of its own.
    log.addHandler(handler)
    log.setLevel(logging.INFO)


def main() -> None:
    _say_when_compiling()
    exit_on_interrupt(Console(stderr=True).show_cursor)  # A spinner may have hidden it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may not fit the locale.
    try:
        app(prog_name="schedd")
    except (InputError, ConnectionError) as error:
        print(f"schedd: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
