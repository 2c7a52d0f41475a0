"""What tells the runs of one job from those of another, in history."""

import re
from hashlib import blake2s

from schedd.kube.cache.jobs import TrackedJob

_RUN_SUFFIX = re.compile(
    r"""[-_.](
        \d*                                              # A number, or part of a date.
        | \d+t\d+z?                                      # 20260131t0600z
        | [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}      # A UUID.
        | (?=[a-f]*\d)[0-9a-f]{7,}                       # A hash.
        | [bcdfghjklmnpqrstvwxz24-9]{5}                  # The alphabet of generateName.
        | (?=\w{6})(?!\w*[a-z]{5})[a-z]*(\d+[a-z]+){2,}\d*  # Letters and digits, shuffled.
    )$""",
    re.VERBOSE,
)
_FORMER_RUN_SUFFIX = re.compile(r"[-_.](\d*|(?=[a-z]*\d)[a-z0-9]{5,})$")


def fingerprint(job: TrackedJob) -> str:
    """The job's name without its run suffix, and its DAG if one was declared.

    No former fingerprint ends in `/2`, so no job finds another's old history under its own.
    """
    family = job.family if job.family_is_exact else without_run_suffix(job.family)
    return f"{job.integration.kind}/{family}/{_dag_digest(job)}/2"


def without_run_suffix(name: str) -> str:
    return _without(_RUN_SUFFIX, name)


def former_fingerprint(job: TrackedJob) -> str:
    """As the first release had it, which took any last word with a digit for a run suffix."""
    return f"{job.integration.kind}/{_without(_FORMER_RUN_SUFFIX, job.family)}/{_dag_digest(job)}"


def _dag_digest(job: TrackedJob) -> str:
    if job.integration.learns_dag:  # Its first run knows less of the DAG than later ones.
        return "any"
    declared = [stage for stage in job.stages.values() if stage.declared]
    dag = sorted((stage.id, sorted(stage.parents)) for stage in job.outline or declared)
    return blake2s(repr(dag).encode(), digest_size=4).hexdigest()


def _without(suffix: re.Pattern[str], name: str) -> str:
    while found := suffix.search(name, 1):
        name = name[: found.start()]
    return name
