import gzip

import pytest

from sim.errors import InputError
from sim.traces.compression import CHUNK_BYTES
from sim.traces.text import MAX_LINE_CHARACTERS, numbered_lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_are_the_same_however_they_were_saved(tmp_path, encoding, line_end, pack):
    lines = ["café", "", "x" * (CHUNK_BYTES - 9), "né" * CHUNK_BYTES, "last"]
    path = tmp_path / "lines"
    path.write_bytes(pack(line_end.join(lines).encode(encoding)))

    assert list(numbered_lines(path)) == list(enumerate(lines, 1))


def test_compressed_lines_that_stop_short_are_refused(tmp_path):
    path = tmp_path / "lines"
    path.write_bytes(gzip.compress(b"a line\n" * 100)[:-10])

    with pytest.raises(InputError, match="cut short"):
        list(numbered_lines(path))


def test_an_endless_line_is_refused(tmp_path):
    path = tmp_path / "lines"
    path.write_text("first\n" + "x" * (MAX_LINE_CHARACTERS + 1))

    with pytest.raises(InputError, match="line 2: it is over"):
        list(numbered_lines(path))
