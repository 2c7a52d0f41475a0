"""How long a batch job will run. Its owner asks for a limit, and most jobs end long before it.

Three sources are blended, each the prior of the next: the fraction of their requests that the
queue's jobs have used, the same for jobs with this fingerprint (in a log, the user and the job's
name), and the last runs with this signature too (the requested time and processors).
"""

import math

from schedd.policies.estimation.batch_jobs import is_batch_job
from schedd.policies.estimation.memory import (
    FRACTION_USED,
    LOG_FRACTION_USED,
    LOG_STAGE_TASK,
    STAGE_TASK,
    recall_of_peers,
)
from schedd.policies.estimation.running_means import recall, recall_blended
from schedd.sim.compiled import Row, Table, inlined
from schedd.sim.keys import mix
from schedd.sim.snapshot import Snapshot

QUEUE_WORTH_IN_RUNS = 1.0
FINGERPRINT_WORTH_IN_RUNS = 0.5
OVERRUN_ALLOWED = 1.1
"""A batch system takes a moment to end a job at its limit."""


@inlined
def asks_for_enough(snapshot: Snapshot, memory: Table, job: Row) -> bool:
    """False for any but a batch job, and for one whose past runs show its request to be false."""
    if not is_batch_job(snapshot, job):
        return False
    stage = snapshot.stages[job.first_stage]
    remembered_s = recall(memory, mix(job.history_key, stage.signature), STAGE_TASK)
    return not remembered_s > OVERRUN_ALLOWED * stage.hint_s


@inlined
def typical_run_s(memory: Table, job: Row, stage: Row) -> float:
    """A geometric mean, which is what to order by: short runs count most towards slowdown."""
    log_fraction = _of_fingerprint(memory, job, LOG_FRACTION_USED, 0.0)
    log_prior = math.log(stage.hint_s) + log_fraction
    return math.exp(_of_signature(memory, job, stage, LOG_STAGE_TASK, log_prior))


@inlined
def cautious_run_s(memory: Table, job: Row, stage: Row, now_s: float) -> float:
    """Between the mean and the request, since a backfilled job that overruns delays a wide one.

    A job that has outlived it is expected to use all that it asked for.
    """
    requested_s: float = stage.hint_s
    fraction = _of_fingerprint(memory, job, FRACTION_USED, 1.0)
    mean_s = _of_signature(memory, job, stage, STAGE_TASK, fraction * requested_s)
    run_s = max(mean_s, math.sqrt(mean_s * requested_s))
    outlived = stage.running and now_s - stage.running_since_s >= run_s
    return max(run_s, requested_s) if outlived else run_s


@inlined
def _of_fingerprint(memory: Table, job: Row, what: int, whole_request: float) -> float:
    of_peers = recall_of_peers(memory, job, what)
    prior = whole_request if math.isnan(of_peers) else of_peers
    return recall_blended(memory, job.history_key, what, prior, QUEUE_WORTH_IN_RUNS)


@inlined
def _of_signature(memory: Table, job: Row, stage: Row, what: int, prior: float) -> float:
    subject = mix(job.history_key, stage.signature)
    return recall_blended(memory, subject, what, prior, FINGERPRINT_WORTH_IN_RUNS)
