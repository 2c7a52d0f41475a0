"""How long a batch job will run. Its owner asks for a limit, and most jobs end long before it.

Three sources are blended, each the prior of the next: the fraction of their requests that the
queue's jobs have used, the same for jobs with this fingerprint (in a log, the user and the job's
name), and the last runs with this signature too (the requested time and processors).
"""

import math

from schedd.policies.estimation.batch_jobs import is_batch_job
from schedd.policies.estimation.memory import FRACTION_USED, STAGE_TASK, recall_of_peers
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
    """An arithmetic mean. A geometric one would let a few crashes put a long job first."""
    of_peers = recall_of_peers(memory, job, FRACTION_USED)
    used = 1.0 if math.isnan(of_peers) else of_peers
    used = recall_blended(memory, job.history_key, FRACTION_USED, used, QUEUE_WORTH_IN_RUNS)
    same = mix(job.history_key, stage.signature)
    return recall_blended(memory, same, STAGE_TASK, used * stage.hint_s, FINGERPRINT_WORTH_IN_RUNS)


@inlined
def cautious_run_s(memory: Table, job: Row, stage: Row, now_s: float) -> float:
    """Between the mean and the request, since a backfilled job that overruns delays a wide one.

    A job that has outlived it is expected to use all that it asked for.
    """
    requested_s: float = stage.hint_s
    mean_s = typical_run_s(memory, job, stage)
    run_s = max(mean_s, math.sqrt(mean_s * requested_s))
    outlived = stage.running and now_s - stage.running_since_s >= run_s
    return max(run_s, requested_s) if outlived else run_s
