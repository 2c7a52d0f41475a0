"""For applications that share executors: their settings, their logs, and what a driver reports."""

import json

from schedd.v1 import scheduler_pb2 as pb


def dynamic_allocation(executor_cores, logs):
    logs.mkdir(parents=True, exist_ok=True)
    return {
        "spark.dynamicAllocation.enabled": "true",
        "spark.executor.cores": str(executor_cores),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": logs.resolve().as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }


def giving_back(shared_cores):
    return {
        "spark.schedd.executors.giveBack": "true",
        "spark.schedd.executors.sharedCores": str(shared_cores),
    }


def events(log, kind):
    with log.open() as lines:
        return [each for each in map(json.loads, lines) if each["Event"] == f"SparkListener{kind}"]


def task_outcomes(log):
    return [end["Task End Reason"]["Reason"] for end in events(log, "TaskEnd")]


def report(name, sequence, now_s, tasks, executors=(), queue="", **application):
    """A driver's whole state: one query of so many tasks of 10 s, on executors of one slot.

    `executors` is how many tasks each one runs, by its id.
    """
    stage = pb.Stage(id="0", tasks=tasks, task_estimate_s=10)
    query = pb.JobSubmitted(job="query", submitted_s=now_s, queue=queue, stages=[stage])
    defaults = {"executor_cores": 1, "executor_slots": 1, "wanted_executors": tasks}
    return pb.SyncRequest(
        cluster=name,
        sequence=sequence,
        now_s=now_s,
        whole_state=pb.ClusterInfo(source=pb.SOURCE_SPARK, elastic=True),
        events=[pb.Event(job_submitted=query)] if tasks else [],
        application=pb.Application(
            executors=[
                pb.Executor(id=id_, running_tasks=running, may_retire=True)
                for id_, running in dict(executors).items()
            ],
            **defaults | application,
        ),
    )
