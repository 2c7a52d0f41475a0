"""Reads text as people really save it: compressed or not, in any common encoding."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from sim.errors import InputError
from sim.traces.compression import read_chunks

OPENING_CHARACTERS = 2**14
MAX_LINE_CHARACTERS = 2**22

_MARKED_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_AS_WINDOWS = "schedd-cp1252"


def read_text(path: Path) -> str:
    return "".join(_decoded(_whole_chunks(path)))


def read_opening(path: Path) -> str:
    """The first few kilobytes, which is enough to tell a file's format."""
    opening = ""
    for text in _decoded(read_chunks(path)):
        opening += text
        if len(opening) >= OPENING_CHARACTERS:
            break
    return opening[:OPENING_CHARACTERS]


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Streams each line, without its line end, and its number from 1."""
    count, partial = 0, ""
    for text in _decoded(_whole_chunks(path)):
        *lines, partial = (partial + text).split("\n")
        yield from enumerate(lines, count + 1)
        count += len(lines)
        if len(partial) > MAX_LINE_CHARACTERS:
            raise InputError(f"line {count + 1}: it is over {MAX_LINE_CHARACTERS:,} characters")
    if partial:
        yield count + 1, partial


def _whole_chunks(path: Path) -> Iterator[bytes]:
    def refuse() -> None:
        raise InputError("the compressed data is cut short")

    return read_chunks(path, on_cut=refuse)


def _decoded(chunks: Iterator[bytes]) -> Iterator[str]:
    """Pieces of text in which every line ends with a line feed."""
    first = next(chunks, b"")
    encoding = _MARKED_ENCODINGS.get(first[:2])
    decoder = codecs.getincrementaldecoder(encoding or "utf-8-sig")
    newlines = io.IncrementalNewlineDecoder(decoder("replace" if encoding else _AS_WINDOWS), True)
    yield from map(newlines.decode, chain([first], chunks))
    yield newlines.decode(b"", final=True)


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """What is not UTF-8 was most likely saved by a spreadsheet on Windows."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)
