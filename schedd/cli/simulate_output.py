"""What `simulate` and `replay` print for people."""

import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.console import Console
from rich.status import Status
from rich.text import Text

from schedd.cli.output import cell, print_table

if TYPE_CHECKING:
    from schedd.whatif.study import Study

HEADINGS = {
    "workload": "workload",
    "policy": "policy",
    "knowledge": "knowledge",
    "guard": "guard",
    "jobs": "jobs",
    "mean_jct_s": "mean\nJCT s",
    "p95_jct_s": "p95\nJCT s",
    "max_jct_s": "max\nJCT s",
    "max_wait_s": "max\nwait s",
    "makespan_s": "make-\nspan s",
    "mean_bounded_slowdown": "slow-\ndown",
}


def working_on(name: str) -> Status:
    """A spinner, shown only on a terminal."""
    return Console(stderr=True).status(Text(f"Simulating {cell(name)}"))


def print_studies(studies: Sequence["Study"]) -> None:
    rows = [
        study.row_of(run) | ({"policy": study.name_of(run)} if study.best else {})
        for study in studies
        for run in study.runs
    ]
    print_table(rows, HEADINGS)
    for study in studies:
        prefix = f"{cell(study.setup.name)}: " if len(studies) > 1 else ""
        if verdict := study.verdict:
            print(f"\n{prefix}{cell(verdict.headline)}")
            print(textwrap.fill(cell(verdict.explanation), 100, break_on_hyphens=False))
        if study.sizing:
            print(f"\n{prefix}{cell(study.sizing.question)}")
            sizes = study.sizing.answers.items()
            rows = [{"policy": study.name_of(run), **asdict(size)} for run, size in sizes]
            figures = {key: HEADINGS[key] for key in ("mean_jct_s", "p95_jct_s", "max_wait_s")}
            size = {"policy": "policy", "size": cell(study.sizing.unit)}
            print_table(rows, size | figures | {"limited_by": "limited by"})
