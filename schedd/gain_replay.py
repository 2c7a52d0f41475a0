"""The process in which a daemon has its history replayed for `gain`, or exported for `train`."""

import gzip
import io
import os
import pickle
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from schedd import limits
from schedd.gain.simulated import Export, Replay
from schedd.history import trace
from schedd.sim.errors import InputError
from schedd.sim.traces import native
from schedd.sim.window import Window
from schedd.v1 import scheduler_pb2 as pb
from schedd.whatif.gain import simulated_gain
from schedd.whatif.groups import GroupChange


def answer(question: Replay) -> pb.GetGainResponse:
    window = Window(question.since_s) if question.since_s > 0 else Window()
    found = simulated_gain(
        Path(question.history), window, question.name or None, guard=question.guard
    )
    verdict, overall = found.verdict, _comparison(found.overall)
    overall.mean_jct_s.gain = verdict.gain
    overall.mean_jct_s.interval[:] = verdict.interval or ()
    basis = "did" if found.served else "would have done"
    response = pb.GetGainResponse(
        outcome=verdict.outcome,
        headline=f"Simulated: {verdict.headline}",
        explanation=(
            f"No trial measured this. It compares replays of what {verdict.policy} {basis} and of "
            f"{found.own_order}, which stands for the cluster's own order. {verdict.explanation}"
        ),
        simulated=True,
        policy=verdict.policy,
        overall=overall,
        queues=_largest(found.queues),
        recurring=_largest(found.recurring),
    )
    if question.with_report:
        from schedd.report.document import render

        response.replay_report = gzip.compress(render([found.study]).encode(), compresslevel=1)
    return response


def exported(question: Export) -> bytes:
    window = Window(-question.back_s) if question.back_s else Window()
    history = trace.read(Path(question.history), question.name or None, window)
    # Weights that were judged on one kind of cluster must not be put in force on another.
    if any(reason.startswith(trace.OTHER_KIND) for reason in history.skipped):
        raise InputError("it has clusters of several kinds; train each group with --cluster")
    if not history.cluster:
        raise InputError("it does not say how large the cluster is")
    with gzip.open(packed := io.BytesIO(), "wt", compresslevel=1, encoding="utf-8") as file:
        native.write(replace(history, jobs=history.jobs[-limits.TRAINING_JOBS.most :]), file)
    return packed.getvalue()


def _largest(groups: Sequence[GroupChange]) -> list[pb.Comparison]:
    by_size = sorted(groups, key=lambda group: -group.jobs)
    return list(map(_comparison, by_size[: limits.COMPARED_GROUPS.most]))


def _comparison(group: GroupChange) -> pb.Comparison:
    before, after = group.before, group.after
    mean = {"own_order": before.mean_jct_s, "policy": after.mean_jct_s, "gain": group.gain}
    tail_gain = 1 - after.p95_jct_s / before.p95_jct_s if before.p95_jct_s else 0.0
    message = pb.Comparison(
        name=group.name,
        jobs=group.jobs,
        mean_jct_s=pb.Change(**mean, interval=group.interval),
        p95_jct_s=pb.Change(own_order=before.p95_jct_s, policy=after.p95_jct_s, gain=tail_gain),
    )
    if before.deadlines_met is not None and after.deadlines_met is not None:
        kept = message.promises_kept
        kept.own_order, kept.policy = before.deadlines_met, after.deadlines_met
        kept.gain = after.deadlines_met - before.deadlines_met
    return message


if __name__ == "__main__":
    os.nice(19)
    question: Replay | Export = pickle.load(sys.stdin.buffer)
    try:
        if isinstance(question, Export):
            sys.stdout.buffer.write(exported(question))
        else:
            sys.stdout.buffer.write(answer(question).SerializeToString())
    except InputError as error:
        sys.exit(str(error).removeprefix(f"{question.history}: "))
