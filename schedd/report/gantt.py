"""A Gantt chart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from schedd.report.page import Figure
from schedd.report.style import COLOURS, axis, figure, label, time_unit

ROW_PX, FRAME_PX, TALLEST_PX = 13, 90, 900
LONGEST_ROW_LABEL = 22


class Bar(NamedTuple):
    row: str
    start_s: float
    end_s: float
    group: str
    """Bars of one group share a colour."""


def gantt(
    bars: Sequence[Bar],
    colours: Mapping[str, str] | None = None,
    span_s: tuple[float, float] | None = None,
) -> Figure:
    """Rows go down in the order that they first appear. Charts of one `span_s` line up."""
    rows = {row: index for index, row in enumerate(dict.fromkeys(bar.row for bar in bars))}
    groups: dict[str, list[Bar]] = defaultdict(list)
    for bar in bars:
        groups[bar.group].append(bar)
    colours = colours or dict(zip(groups, cycle(COLOURS)))
    from_s, to_s = span_s or (0.0, max((bar.end_s for bar in bars), default=1.0))
    unit, unit_s = time_unit(to_s - from_s)

    def trace(group: str) -> dict[str, Any]:
        members = groups[group]
        return {
            "type": "bar",
            "orientation": "h",
            "name": label(group),
            # The outline keeps a bar in sight that is shorter than a pixel.
            "marker": {"color": colours[group], "line": {"color": colours[group], "width": 0.6}},
            "y": [rows[bar.row] for bar in members],
            "base": [round(bar.start_s / unit_s, 4) for bar in members],
            "x": [round((bar.end_s - bar.start_s) / unit_s, 4) for bar in members],
            "hoverinfo": "text",
            "hovertext": [_describe(bar, unit, unit_s) for bar in members],
        }

    labelled = list(rows)[:: 1 + len(rows) * ROW_PX // TALLEST_PX]
    return figure(
        [trace(group) for group in groups],
        height=FRAME_PX + min(TALLEST_PX, ROW_PX * max(len(rows), 6)),
        barmode="overlay",
        showlegend=1 < len(groups) <= len(COLOURS),
        xaxis=axis(unit, range=[from_s / unit_s, to_s / unit_s], showgrid=True),
        yaxis=axis(
            range=[len(rows) - 0.5, -0.5],
            tickvals=[rows[row] for row in labelled],
            ticktext=[label(row, LONGEST_ROW_LABEL) for row in labelled],
            tickfont={"size": 10},
            showgrid=False,
        ),
    )


def _describe(bar: Bar, unit: str, unit_s: float) -> str:
    when = f"{bar.start_s / unit_s:,.2f} to {bar.end_s / unit_s:,.2f} {unit}"
    return f"{label(bar.row)}<br>{label(bar.group)}: {when}"
