"""Numbers, dates and durations as tables spell them.

Text that is none of these raises ValueError. Text that has two readings raises InputError, unless
another cell of the file settles it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime
from functools import cached_property, lru_cache

from schedd.sim.errors import InputError
from schedd.sim.units import SECONDS_IN

_LARGEST = 1e11
"""Over 3,000 years in seconds. A Unix time in any finer unit is larger."""
EARLIEST_UNIX_TIME_S = 3e8
"""In 1979. Smaller times count from the start of the log."""

_PLAIN_FRACTION = re.compile(r"\d+\.\d\d?")
_GAP = re.compile(r"(?<=\d)['\s](?=\d{3}\b)")
_THOUSANDS = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d{{3}})+([.,]\d+)?") for mark in ".,"}
_THOUSANDS_OR_FRACTION = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_CERTAIN_MARK = {
    mark: re.compile(
        rf"[\d{other}]+[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}}|\d+[{other}][\d{other}]+)[{mark}]\d+"
        rf"|\d{{1,3}}([{other}]\d{{3}}){{2,}}"
    )
    for mark, other in (".,", ",.")
}
_UNIT = re.compile(r"(ms|[dhms])")
_SIZE = re.compile(r"(.*?)\s*([KMGT]?)I?B?")
_LARGEST_SIZE = 2**60

_CLOCK = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
_TIME_OF_DAY = re.compile(
    r"T?(?<!\d)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([AP])\.?M\.?)?\s*"
    r"(?:Z|UTC|GMT)?(?:([+-]\d\d):?(\d\d)?)?"
)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b")
_DATE_ALONE = re.compile(r"\d+[/-]\w+[/-]\d|\d\d?\.\d\d?\.\d\d")
_WEEKDAY = re.compile(r"(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_EPOCH = datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=UTC)


class Notation:
    """How one file writes its values.

    `cells` goes through the file for each number's column and text, and is seldom needed.
    """

    def __init__(self, cells: Callable[[], Iterable[tuple[int, str]]], separator: str) -> None:
        self.has_fine_times = False
        """Whether a Unix time so far was in milliseconds, or finer still."""
        self._cells = cells
        self._separator = separator
        self._has_dates = False

    def number(self, text: str) -> float:
        """Never negative."""
        return _in_range(self._float(text))

    def milliseconds(self, text: str) -> float:
        """In seconds."""
        return _in_range(self._float(text) / 1000)

    def size(self, text: str) -> float:
        """In bytes. To Nextflow and Slurm, `2 GB` and `2G` are powers of 1024."""
        match = _SIZE.fullmatch(text.upper())
        size = self._float(match[1]) * 1024 ** " KMGT".index(match[2] or " ") if match else -1
        if not 0 <= size <= _LARGEST_SIZE:
            raise ValueError(text)
        return float(size)

    def count(self, text: str) -> int:
        if _THOUSANDS_OR_FRACTION.fullmatch(text) and not text.endswith(".000"):
            text = text[:-4] + text[-3:]
        if not (value := self.number(text)).is_integer():
            raise ValueError(text)
        return int(value)

    def moment(self, text: str) -> float:
        """Seconds as they stand, or a date and time as a Unix time. Without a zone it is UTC."""
        if ":" not in text and not _DATE_ALONE.match(text):
            seconds = self._unix_seconds(text)
            if self._has_dates and seconds < EARLIEST_UNIX_TIME_S:
                raise ValueError(text)  # Such as the 2024 of a line that is cut off.
            return seconds
        try:
            moment = datetime.fromisoformat(text)
            seconds = (moment - (_EPOCH_IN_UTC if moment.tzinfo else _EPOCH)).total_seconds()
        except ValueError:
            seconds = self._spelt_moment(text.upper() if ":" in text else f"{text.upper()} 0:00")
        self._has_dates = True
        return _in_range(seconds)

    def duration(self, text: str) -> float:
        """As `seconds`, where nothing says that a bare number is seconds."""
        if self.has_fine_times and ":" not in text and text[-1].isdigit():
            raise InputError(f"{text!r} could be seconds or not; end the heading in _s or _ms")
        return self.seconds(text)

    def seconds(self, text: str) -> float:
        """A number, numbers with units as in `2h 10m`, or [days-]hours:minutes:seconds."""
        if text.count(":") == 1 and _CLOCK.fullmatch(text):
            raise InputError(f"{text!r} could be hours or minutes; write it as H:MM:SS")
        if ":" in text:
            return clock_s(text)
        if not text[-1].isalpha():
            return self.number(text)
        *parts, rest = _UNIT.split(text.lower())
        if rest:
            raise ValueError(text)
        terms = zip(parts[::2], parts[1::2], strict=True)
        return _in_range(sum(self.number(n.strip()) * SECONDS_IN[unit] for n, unit in terms))

    def _unix_seconds(self, text: str) -> float:
        """The unit is certain: 1979 in milliseconds is a larger number than 5000 in seconds."""
        value = self._float(text)
        for per_second in (1e3, 1e6, 1e9) if value > _LARGEST else ():
            if EARLIEST_UNIX_TIME_S <= value / per_second <= _LARGEST:
                if "e" in text.lower() and len(text) < len("1.709283600e12"):
                    raise InputError(f"{text!r} has been rounded; save the times with every digit")
                self.has_fine_times = True
                return value / per_second
        return _in_range(value)

    def _float(self, text: str) -> float:
        is_plain = text.isdecimal() or _PLAIN_FRACTION.fullmatch(text)
        return float(text if is_plain else self._plain(text))

    def _plain(self, text: str) -> str:
        """With a decimal point, and nothing between the thousands."""
        text = _GAP.sub("", unicodedata.normalize("NFKC", text))
        if _THOUSANDS_OR_FRACTION.fullmatch(text):
            if not self._decimal_mark and ("," in text or self._has_points_among_counts):
                fix = "drop the comma" if "," in text else "drop the point, or add a 0 at the end"
                raise InputError(f"{text!r} could be thousands or a fraction; {fix}")
            if text[-4] == (self._decimal_mark or "."):
                return text.replace(",", ".")
        for mark, pattern in _THOUSANDS.items():
            if (match := pattern.fullmatch(text)) and not (match[2] or "").startswith(mark):
                text = text.replace(mark, "")
                break
        return text.replace(",", ".")

    def _texts(self) -> Iterator[str]:
        return (text for _, text in self._cells())

    @cached_property
    def _decimal_mark(self) -> str:
        marks = _CERTAIN_MARK.items()
        return next((m for text in self._texts() for m, form in marks if form.fullmatch(text)), "")

    @cached_property
    def _has_points_among_counts(self) -> bool:
        """As in 8 and 1.200. Where a point parts thousands, semicolons part the columns."""
        digits: defaultdict[int, set[int]] = defaultdict(set)
        pointed = set()
        for column, text in self._cells() if self._separator == ";" else ():
            if text.isdecimal():
                digits[column].add(len(text))
            elif _THOUSANDS_OR_FRACTION.fullmatch(text):
                pointed.add(column)
        return any(max(digits[column], default=4) <= 3 for column in pointed)

    def _spelt_moment(self, text: str) -> float:
        time = _TIME_OF_DAY.search(text)
        if not time:
            raise ValueError(text)
        hours, minutes, seconds, half_day, zone_hours, zone_minutes = time.groups()
        hour = int(hours) % 12 + 12 * (half_day == "P") if half_day else int(hours)
        second = float((seconds or "0").replace(",", "."))
        day = self._day(f"{text[: time.start()]} {text[time.end() :]}".strip(" ,"))
        local = datetime(day.year, day.month, day.day, hour, int(minutes), int(second))
        zone_s = 0
        if zone_hours:
            zone_s = 3600 * int(zone_hours) + 60 * int(zone_hours[0] + (zone_minutes or "0"))
        return (local - _EPOCH).total_seconds() + second % 1 - zone_s

    def _day(self, text: str) -> date:
        match = _DAY_AND_MONTH.fullmatch(text)
        if not match:
            return _unambiguous_day(text)
        first, second, year = int(match[1]), int(match[3]), int(match[4])
        if match[2] != "." and first != second and self._day_first is None:
            raise InputError(f"{text!r} could start with the day or the month; write YYYY-MM-DD")
        day, month = (first, second) if match[2] == "." or self._day_first else (second, first)
        return date(year if year > 99 else 2000 + year - 100 * (year > 69), month, day)

    @cached_property
    def _day_first(self) -> bool | None:
        for match in filter(None, map(_DAY_AND_MONTH.match, self._texts())):
            if max(int(match[1]), int(match[3])) > 12:
                return int(match[1]) > 12
        return None


@lru_cache(maxsize=1024)
def clock_s(text: str) -> float:
    """A duration as Slurm writes it: [days-][hours:]minutes:seconds."""
    match = _CLOCK.fullmatch(text)
    if not match:
        raise ValueError(text)
    days, hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return _in_range(((days * 24 + hours) * 60 + minutes) * 60 + seconds)


@lru_cache(maxsize=1024)
def _unambiguous_day(text: str) -> date:
    words = " ".join(re.findall(r"\w+", _WEEKDAY.sub("", text)))
    for date_format in _DATE_FORMATS:
        try:
            return datetime.strptime(words, date_format).date()
        except ValueError:
            continue
    raise ValueError(text)


def _in_range(value: float) -> float:
    if not 0 <= value <= _LARGEST:
        raise ValueError(value)
    return value
