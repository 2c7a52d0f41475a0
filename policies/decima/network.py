"""Inference: stages are embedded from the leaves up, then jobs, then the cluster."""

from typing import NamedTuple

import numpy as np

from schedd.policies.decima.architecture import (
    EMBEDDING,
    KEY,
    MOST_ACTIVATION,
    OFFSETS,
    PACKING_OFFSETS,
    PACKING_SPREAD,
    STAGE_SPREAD,
    Block,
    Offsets,
)
from schedd.policies.decima.features import JOB_FEATURES, features
from schedd.policies.decima.packing_features import packing_features
from schedd.policies.layers import accumulate, dense, put, relu
from schedd.sim.compiled import Floats, Floats32, inlined, kernel, subkernel
from schedd.sim.snapshot import Snapshot

_SCRATCH = JOB_FEATURES + 2 * EMBEDDING


class Pass(NamedTuple):
    """What one pass through a network reads and writes. Finished stages have zeros."""

    of_jobs: Floats32
    of_stages: Floats32
    jobs: Floats32
    """[job + 1, EMBEDDING]. The last row is the cluster's."""
    stages: Floats32
    job_outputs: Floats32
    stage_outputs: Floats32
    job_keys: Floats
    stage_keys: Floats
    scratch: Floats32


@kernel
def forward(snapshot: Snapshot, parameters: Floats32) -> tuple[Floats32, Floats]:
    """Returns [job, JOB_OUTPUTS], and each ready stage's key."""
    of_jobs, of_stages = features(snapshot)
    found = _new_pass(of_jobs, of_stages, OFFSETS)
    _run(snapshot, parameters, OFFSETS, STAGE_SPREAD, np.bool_(False), found)
    return found.job_outputs, found.stage_keys


@kernel
def packing_forward(snapshot: Snapshot, parameters: Floats32, looks_ahead: np.bool_) -> Pass:
    """If it looks ahead, stages that are not yet ready are scored too."""
    of_jobs, of_stages = packing_features(snapshot)
    found = _new_pass(of_jobs, of_stages, PACKING_OFFSETS)
    _run(snapshot, parameters, PACKING_OFFSETS, PACKING_SPREAD, looks_ahead, found)
    return found


@subkernel
def _new_pass(of_jobs: Floats32, of_stages: Floats32, at: Offsets) -> Pass:
    jobs, stages = len(of_jobs), len(of_stages)
    return Pass(
        of_jobs,
        of_stages,
        np.zeros((jobs + 1, EMBEDDING), np.float32),
        np.zeros((stages, EMBEDDING), np.float32),
        np.zeros((jobs, at.job_head[3]), np.float32),
        np.zeros((stages, at.stage_head[3]), np.float32),
        np.zeros(jobs),
        np.zeros(stages),
        np.zeros((3, _SCRATCH), np.float32),
    )


@inlined
def _run(
    snapshot: Snapshot,
    parameters: Floats32,
    at: Offsets,
    spread: float,
    looks_ahead: np.bool_,
    found: Pass,
) -> None:
    _embed_stages(snapshot, parameters, at, found)
    _embed_jobs(snapshot, parameters, at, found)
    _score_jobs(parameters, at, found)
    for row, stage in enumerate(snapshot.stages):
        found.stage_keys[row] = found.job_keys[stage.job]
        if stage.ready or (looks_ahead and stage.finished < stage.tasks):
            _score_stage(parameters, at, found, row, stage.job)
            found.stage_keys[row] += spread * found.stage_outputs[row, KEY]


@inlined
def _embed_stages(snapshot: Snapshot, parameters: Floats32, at: Offsets, found: Pass) -> None:
    """e = lift(x) + receive(sum of send(e) over the children).

    Until a stage's turn comes, its row of `stages` collects its children's messages.
    """
    stages, hidden, out = found.stages, found.scratch[1], found.scratch[2]
    for row in range(len(stages) - 1, -1, -1):
        stage, job = snapshot.stages[row], snapshot.jobs[snapshot.stages[row].job]
        if stage.finished == stage.tasks:
            continue
        _perceptron(parameters, at.receive, stages[row], hidden, stages[row])
        _perceptron(parameters, at.lift, found.of_stages[row], hidden, out)
        _add(stages[row], out, 1.0)
        if stage.parent_count and not stage.ready:
            _perceptron(parameters, at.send, stages[row], hidden, out)
            first_edge = job.first_edge + stage.first_parent
            for parent in snapshot.parents[first_edge : first_edge + stage.parent_count]:
                _add(stages[job.first_stage + parent], out, 1.0)


@inlined
def _embed_jobs(snapshot: Snapshot, parameters: Floats32, at: Offsets, found: Pass) -> None:
    """Stages count by their work, and jobs alike, so that their numbers do not matter."""
    jobs, inputs, hidden = found.jobs, found.scratch[0], found.scratch[1]
    for row in range(len(snapshot.jobs)):
        job = snapshot.jobs[row]
        for stage in range(job.first_stage, job.first_stage + job.stage_count):
            _add(jobs[row], found.stages[stage], snapshot.stages[stage].work / job.work)
        put(inputs, 0, found.of_jobs[row])
        put(inputs, at.job[1] - EMBEDDING, jobs[row])
        _perceptron(parameters, at.job, inputs, hidden, jobs[row])
        _add(jobs[-1], jobs[row], 1.0 / len(snapshot.jobs))


@inlined
def _score_jobs(parameters: Floats32, at: Offsets, found: Pass) -> None:
    inputs, hidden, count = found.scratch[0], found.scratch[1], at.job[1] - EMBEDDING
    put(inputs, count + EMBEDDING, found.jobs[-1])
    for row in range(len(found.of_jobs)):
        out = found.job_outputs[row]
        put(inputs, 0, found.of_jobs[row])
        put(inputs, count, found.jobs[row])
        _perceptron(parameters, at.job_head, inputs, hidden, out)
        accumulate(parameters[at.job_shortcut :], inputs, count, out, at.job_head[3])
        found.job_keys[row] = out[KEY]


@inlined
def _score_stage(parameters: Floats32, at: Offsets, found: Pass, row: int, job: int) -> None:
    inputs, count, out = found.scratch[0], at.lift[1], found.stage_outputs[row]
    put(inputs, 0, found.of_stages[row])
    put(inputs, count, found.stages[row])
    put(inputs, count + EMBEDDING, found.jobs[job])
    _perceptron(parameters, at.stage_head, inputs, found.scratch[1], out)
    accumulate(parameters[at.stage_shortcut :], inputs, count, out, at.stage_head[3])


@inlined
def _perceptron(
    parameters: Floats32, block: Block, source: Floats32, hidden: Floats32, out: Floats32
) -> None:
    """`out` may be `source`."""
    start, inputs, units, outputs = block
    dense(parameters[start:], source, inputs, hidden, units)
    relu(hidden, units, MOST_ACTIVATION)
    dense(parameters[start + (inputs + 1) * units :], hidden, units, out, outputs)


@inlined
def _add(embedding: Floats32, source: Floats32, times: float) -> None:
    for unit in range(EMBEDDING):
        embedding[unit] += np.float32(times) * source[unit]
