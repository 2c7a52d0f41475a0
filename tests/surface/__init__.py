"""What users may rely on, a promise to a line. `released/` has a file for each part.

A line may be added, and never changed or removed. A test that is run with `RECORD_SURFACE=1` adds
what is new.
"""

import os
from pathlib import Path

RELEASED = Path(__file__).with_name("released")


def assert_kept(part, promises):
    path, promises = RELEASED / f"{part}.txt", set(promises)
    released = set(path.read_text().splitlines()) if path.exists() else set()
    if os.environ.get("RECORD_SURFACE"):
        released |= promises
        path.write_text("".join(f"{line}\n" for line in sorted(released)))

    broken, unrecorded = sorted(released - promises), sorted(promises - released)
    assert not broken, "\n".join(["Programs written for a release rely on:", *broken])
    assert not unrecorded, "\n".join(["Make these private, or record them for good:", *unrecorded])


def json_keys(path, value, keyed_by_data=()):
    if isinstance(value, list):
        for item in value:
            yield from json_keys(f"{path}[]", item, keyed_by_data)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in keyed_by_data:
                yield from json_keys(f"{path}.{key}", item, keyed_by_data)
