"""Has the history replayed or exported in another process, whose memory can be taken back."""

import asyncio
import contextlib
import pickle
import sys
from typing import NamedTuple

from schedd import limits
from schedd.policies.safety.guard import Guard
from schedd.sim.errors import InputError


class Replay(NamedTuple):
    history: str
    name: str
    since_s: float
    guard: Guard
    with_report: bool


class Export(NamedTuple):
    history: str
    name: str
    back_s: float


async def answer_to(question: Replay | Export) -> bytes:
    """Raises InputError. Cancelling it ends the process."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "schedd.gain_replay", stdin=pipe, stdout=pipe, stderr=pipe
    )
    try:
        async with asyncio.timeout(limits.REPLAY.most):
            answer, errors = await process.communicate(pickle.dumps(question))
    except TimeoutError:
        raise InputError(
            f"the replay is {limits.REPLAY.refusal}; ask for less with --since"
        ) from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"the history cannot be replayed: {cause or 'the process was killed'}")
    return answer
