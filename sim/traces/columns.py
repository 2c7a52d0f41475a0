"""Takes typed values from a table's rows, and counts the rows that do not give them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from schedd.sim.errors import InputError
from schedd.sim.traces.notation import Notation
from schedd.sim.traces.skipped import Skipped
from schedd.sim.traces.table import Table

Row = dict[str, Any]
"""Values by the name of their Column. A cell that is empty or unknown is left out."""

_UNKNOWN = frozenset(("unknown", "none", "null", "nan", "n/a", "na", "#n/a", "-"))
_TOTALS = ("total", "totals", "grand total")
_MOST_SEPARATORS_IN_TEXT = 32


class Kind(NamedTuple):
    read: Callable[[Notation, str], Any]
    expected: str


TEXT = Kind(lambda _, text: text, "text")
NUMBER = Kind(Notation.number, "a number, not negative")
COUNT = Kind(Notation.count, "a whole number, not negative")
MOMENT = Kind(Notation.moment, "seconds, or a date and time such as 2024-03-01T09:30:00")
DURATION = Kind(Notation.duration, "a duration such as 90, 1.5m or 00:01:30")
SECONDS = Kind(Notation.seconds, DURATION.expected)
SIZE = Kind(Notation.size, "bytes, or a size such as 1.5 GB")
MILLISECONDS = Kind(Notation.milliseconds, "a number of milliseconds")


class Column(NamedTuple):
    kind: Kind
    keys: Sequence[str]
    """What a header may call it, the best first."""
    required: bool = False
    """If the table has this column, every row must fill it."""
    kinds_by_key: Mapping[str, Kind] = {}
    """In place of `kind`, under a heading that names a unit."""


def keys_of(columns: Iterable[Column]) -> frozenset[str]:
    return frozenset(key for column in columns for key in column.keys)


class _Fault(NamedTuple):
    reason: str
    """What the row is counted under."""
    particulars: str


class _Found(NamedTuple):
    name: str
    position: int
    kind: Kind
    required: bool


class Rows:
    """The rows of a table, by `columns`. Iterate once, then read `skipped`.

    `free_text` holds the keys of columns in which the separator may stand without quotes.
    `work_of` gives the slot-seconds of what can be read of a malformed row, if that tells.
    """

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, Column],
        free_text: Collection[str] = (),
        work_of: Callable[[Row], float | None] = lambda _: None,
    ) -> None:
        self.skipped = Skipped()
        self.notation = Notation(self._numeric_cells, table.separator)
        self.line = 0
        """That of the row last read."""
        self._table = table
        self._work_of = work_of
        keys = table.keys
        self._found = [
            _Found(
                name, keys.index(key), column.kinds_by_key.get(key, column.kind), column.required
            )
            for name, column in columns.items()
            if (key := next((key for key in column.keys if key in keys), None))
        ]
        self._free_text = [index for index, key in enumerate(keys) if key in free_text]

    def has(self, *names: str) -> bool:
        return {found.name for found in self._found}.issuperset(names)

    @property
    def unused_titles(self) -> list[str]:
        used = {found.position for found in self._found}
        return [title for i, title in enumerate(self._table.titles) if title and i not in used]

    def __iter__(self) -> Iterator[Row]:
        """Malformed rows are counted. Where they are the most, the file is refused."""
        labels: dict[str, str] = {}
        first_fault, balance = "", 0
        for number, cells in self._table.rows():
            self.line = number
            row, fault = self._read(cells)
            balance += -1 if fault else 1
            if not fault:
                yield row
                continue
            label = labels.setdefault(fault.reason, f"{fault.reason}, as on line {self.line}")
            self.skipped.drop(label, 0 if _holds_totals(cells) else self._work_of(row))
            first_fault = first_fault or f"line {self.line}: {fault.particulars}"
        if balance < 0:
            raise InputError(f"{first_fault}; most rows cannot be read")

    def _read(self, cells: list[str]) -> tuple[Row, _Fault | None]:
        width = len(self._table.titles)
        if _holds_totals(cells):
            return {}, _Fault("row of totals", "it holds totals")
        if not (aligned := cells if len(cells) == width else self._aligned(cells)):
            particulars = f"it has {len(cells)} fields and the table has {width} columns"
            return {}, _Fault("row with the wrong number of fields", particulars)
        row: Row = {}
        fault = None
        for name, index, kind, required in self._found:
            text = aligned[index].strip()
            if text and (kind is TEXT or text.lower() not in _UNKNOWN):
                try:
                    row[name] = kind.read(self.notation, text)
                except InputError as error:
                    if not fault:
                        title = self._table.titles[index]
                        raise InputError(f"line {self.line}: {title}: {error}") from None
                except ValueError:
                    fault = fault or self._unreadable(index, text, kind)
            elif required:
                fault = fault or self._unreadable(index, text, kind)
        return row, fault

    def _unreadable(self, index: int, text: str, kind: Kind) -> _Fault:
        title = self._table.titles[index]
        if not text:
            return _Fault(f"row with no {title}", f"{title} is empty")
        particulars = f"{title} is {text[:40]!r}, but should be {kind.expected}"
        return _Fault(f"row with unreadable {title}", particulars)

    def _aligned(self, cells: list[str]) -> list[str] | None:
        """A cell for each column. Spreadsheets drop empty cells at the end, or add them."""
        table, width = self._table, len(self._table.titles)
        if table.separator == " ":
            return None
        cells = cells + [""] * (width - len(cells))
        for index, until in pairwise([*self._free_text, width]):
            end = index + 1 + self._separators_in(cells, index, until)
            cells[index:end] = [table.separator.join(cells[index:end])]
        return cells if table.is_open_ended or not "".join(cells[width:]).strip() else None

    def _separators_in(self, cells: Sequence[str], index: int, until: int) -> int:
        """In this column of free text: as many as best fit the columns up to the next one."""
        titles = self._table.titles
        if not (surplus := len(cells) - len(titles)):
            return 0
        counts = list(range(min(surplus, _MOST_SEPARATORS_IN_TEXT) + 1))
        if until == len(titles) and (cells[-1] or not titles[-1]):
            counts.insert(0, surplus)  # The last takes what is left, unless less fits better.
        after = [found for found in self._found if index < found.position < until]
        return max(counts, key=lambda n: sum(self._fits(f, cells[f.position + n]) for f in after))

    def _fits(self, found: _Found, cell: str) -> bool:
        text = cell.strip()
        if found.kind is TEXT:
            return (found.position, text) in self._usual_texts
        with suppress(ValueError):
            if text and text.lower() not in _UNKNOWN:
                found.kind.read(self.notation, text)
            return True
        return False

    @cached_property
    def _usual_texts(self) -> set[tuple[int, str]]:
        """The users, queues and so on of the rows whose columns are certain."""
        indices = [f.position for f in self._found if f.kind is TEXT and not f.required]
        certain = (
            cells for _, cells in self._table.rows() if len(cells) == len(self._table.titles)
        )
        return {(index, cells[index].strip()) for cells in certain for index in indices}

    def _numeric_cells(self) -> Iterator[tuple[int, str]]:
        indices = [found.position for found in self._found if found.kind is not TEXT]
        for _, cells in self._table.rows():
            yield from ((index, cells[index].strip()) for index in indices if index < len(cells))


def _holds_totals(cells: Sequence[str]) -> bool:
    return cells[0].strip(" :").lower() in _TOTALS
