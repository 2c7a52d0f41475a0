"""What the estimator remembers of finished jobs."""

import math

from schedd.policies.estimation.batch_jobs import is_batch_job
from schedd.policies.estimation.headroom import learn_queues
from schedd.policies.estimation.running_means import new_means, note, recall
from schedd.sim.compiled import TINY, Row, Table, constants, inlined, kernel
from schedd.sim.keys import mix
from schedd.sim.snapshot import Snapshot

# What is remembered of a recurring job, and of each of its stages.
JOB_WORK, JOB_INPUT, JOB_WIDTH, STAGE_WORK, STAGE_TASK = constants(1, 2, 3, 4, 5)
# What is remembered of a queue, and of a whole scope. The last three are logarithms.
ROOT_TASK, INNER_TASK, TYPICAL_WORK, WORK_PER_ROOT_WORK, WORK_PER_BYTE = constants(6, 7, 8, 9, 10)
# The two means of a regression: how work changed with width, on how it usually would have.
USUAL_TIMES_SEEN, USUAL_SQUARED = constants(11, 12)
# What is remembered of batch jobs: the part of the requested time that they ran, and that time.
FRACTION_USED, LOG_FRACTION_USED, LOG_STAGE_TASK = constants(13, 14, 15)
LEAST_FRACTION_USED = 1e-6
# The square of the logarithm of a job's work over what was expected: if it recurs, and if not.
RERUN_ERROR, FIRST_RUN_ERROR = constants(16, 17)
# Of ROOT_TASK and INNER_TASK: the mean of the logarithms, and whether an outlier has been seen.
LOGARITHM, HAS_OUTLIER = constants(18, 19)
OUTLIER, SKEWED = 300.0, 30.0
"""A duration, or the mean of all, that is this many times the geometric mean says there is one."""

STEADY_WIDENING, SET_UP_IN_TASKS = 0.005, 1.5
MOST_USUAL_WIDENING = 0.05
"""A job of a few long tasks does not take long to set up."""

RUNS_AVERAGED, REQUESTS_AVERAGED, PEERS_AVERAGED = constants(4, 8, 200)
"""A mean weighs about this many recent values: a job changes faster than a queue does."""


def new_memory(means: int = 2**18) -> Table:
    """The default holds some 10,000 recurring jobs of ten stages in 8 MB."""
    return new_means(means)


@inlined
def recall_of_peers(memory: Table, job: Row, what: int) -> float:
    """What is remembered of the job's queue, or failing that of its whole scope."""
    value = recall(memory, job.queue_key, what)
    return recall(memory, job.scope_key, what) if math.isnan(value) else value


@inlined
def peers_task_s(memory: Table, job: Row, what: int) -> float:
    """The mean of ROOT_TASK or INNER_TASK, or the geometric mean where outliers would swamp it."""
    peers = job.scope_key if math.isnan(recall(memory, job.queue_key, what)) else job.queue_key
    if recall(memory, mix(peers, what), HAS_OUTLIER) > 0:
        geometric_s = math.exp(recall(memory, mix(peers, what), LOGARITHM))
        if geometric_s > 0:
            return geometric_s
    return recall(memory, peers, what)


@inlined
def input_growth(memory: Table, job: Row) -> float:
    """The job's input over that of its earlier runs; 1 if either is unknown."""
    earlier_bytes = recall(memory, job.history_key, JOB_INPUT)
    return job.input_bytes / earlier_bytes if job.input_bytes >= 1 and earlier_bytes >= 1 else 1.0


@inlined
def usual_widening(first_task_s: float, work_s: float) -> float:
    """What one more slot adds to a Spark query's work: a little contention, and its set-up."""
    widening = STEADY_WIDENING + SET_UP_IN_TASKS * first_task_s / (work_s + TINY)
    return MOST_USUAL_WIDENING if widening > MOST_USUAL_WIDENING else widening


@kernel
def learn(memory: Table, succeeded: Snapshot) -> None:
    learn_queues(memory, succeeded)
    for job in succeeded.jobs:
        if job.continuous:
            continue
        work_s = root_work_s = work_times_width = 0.0
        for stage in succeeded.stages[job.first_stage : job.first_stage + job.stage_count]:
            if stage.finished == 0:
                continue
            work_s += stage.finished_work_s
            root_work_s += 0.0 if stage.parent_count else stage.finished_work_s
            span_s = stage.ended_s - stage.first_start_s
            work_times_width += stage.finished_work_s**2 / span_s if span_s > 0 else 0.0
            _learn_stage(memory, job, stage)
            if is_batch_job(succeeded, job):
                _learn_request(memory, job, stage)
        if work_times_width > 0 and job.history_key:
            _learn_width(memory, job, work_s, work_times_width / work_s)
        if work_s > 0:
            _learn_job(memory, job, work_s, root_work_s)


@inlined
def _learn_stage(memory: Table, job: Row, stage: Row) -> None:
    task_s = stage.finished_work_s / stage.finished
    for peers in (job.queue_key, job.scope_key):
        _learn_task(memory, peers, INNER_TASK if stage.parent_count else ROOT_TASK, task_s)
    if job.history_key:
        stage_key = mix(job.history_key, stage.signature)
        note(memory, stage_key, STAGE_TASK, task_s, RUNS_AVERAGED)
        note(memory, stage_key, STAGE_WORK, stage.finished_work_s, RUNS_AVERAGED)


@inlined
def _learn_task(memory: Table, peers: int, what: int, task_s: float) -> None:
    note(memory, peers, what, task_s, PEERS_AVERAGED)
    if task_s > 0:
        subject = mix(peers, what)
        note(memory, subject, LOGARITHM, math.log(task_s), PEERS_AVERAGED)
        usual_s = math.exp(recall(memory, subject, LOGARITHM))
        if task_s > OUTLIER * usual_s or recall(memory, peers, what) > SKEWED * usual_s:
            note(memory, subject, HAS_OUTLIER, 1.0, PEERS_AVERAGED)


@inlined
def _learn_request(memory: Table, job: Row, stage: Row) -> None:
    used = stage.finished_work_s / stage.finished / stage.hint_s
    used = max(LEAST_FRACTION_USED, min(1 / LEAST_FRACTION_USED, used))
    # A job that declares too little is held to account itself, and not its whole queue.
    _note_of_peers(memory, job, FRACTION_USED, min(1.0, used))
    _note_of_peers(memory, job, LOG_FRACTION_USED, math.log(min(1.0, used)))
    if job.history_key:
        note(memory, job.history_key, FRACTION_USED, used, REQUESTS_AVERAGED)
        note(memory, job.history_key, LOG_FRACTION_USED, math.log(used), REQUESTS_AVERAGED)
        stage_key = mix(job.history_key, stage.signature)
        note(memory, stage_key, LOG_STAGE_TASK, math.log(used * stage.hint_s), RUNS_AVERAGED)


@inlined
def _learn_width(memory: Table, job: Row, work_s: float, width: float) -> None:
    """Compare this run with the job's earlier ones, which were wider or narrower."""
    earlier_s = recall(memory, job.history_key, JOB_WORK) * input_growth(memory, job)
    wider_by = width - recall(memory, job.history_key, JOB_WIDTH)
    usual = wider_by * usual_widening(peers_task_s(memory, job, ROOT_TASK), earlier_s)
    if math.isfinite(usual):
        usual, seen = _within_one(usual), _within_one(math.log(work_s / earlier_s))
        _note_of_peers(memory, job, USUAL_TIMES_SEEN, usual * seen)
        _note_of_peers(memory, job, USUAL_SQUARED, usual * usual)
    note(memory, job.history_key, JOB_WIDTH, width, RUNS_AVERAGED)


@inlined
def _within_one(change: float) -> float:
    return max(-1.0, min(1.0, change))


@inlined
def _learn_job(memory: Table, job: Row, work_s: float, root_work_s: float) -> None:
    _learn_error(memory, job, work_s)
    _note_of_peers(memory, job, TYPICAL_WORK, math.log(work_s))
    if root_work_s > TINY:
        _note_of_peers(memory, job, WORK_PER_ROOT_WORK, math.log(work_s / root_work_s))
    if job.input_bytes >= 1:
        _note_of_peers(memory, job, WORK_PER_BYTE, math.log(work_s / job.input_bytes))
    if job.history_key:
        note(memory, job.history_key, JOB_WORK, work_s, RUNS_AVERAGED)
        note(memory, job.history_key, JOB_INPUT, job.input_bytes, RUNS_AVERAGED)


@inlined
def _learn_error(memory: Table, job: Row, work_s: float) -> None:
    earlier_s = recall(memory, job.history_key, JOB_WORK) * input_growth(memory, job)
    typical = recall_of_peers(memory, job, TYPICAL_WORK)
    if job.history_key and earlier_s > 0:
        squared = math.log(work_s / earlier_s) ** 2
        note(memory, job.history_key, RERUN_ERROR, squared, REQUESTS_AVERAGED)
        note(memory, job.queue_key, RERUN_ERROR, squared, PEERS_AVERAGED)
    elif not math.isnan(typical):
        squared = (math.log(work_s) - typical) ** 2
        note(memory, job.queue_key, FIRST_RUN_ERROR, squared, PEERS_AVERAGED)


@inlined
def _note_of_peers(memory: Table, job: Row, what: int, value: float) -> None:
    note(memory, job.queue_key, what, value, PEERS_AVERAGED)
    note(memory, job.scope_key, what, value, PEERS_AVERAGED)
