"""Compiles the daemon's kernels, or loads them. An image's build runs it to fill the cache."""

import asyncio

from policies.catalog import NAMES, load_policy
from policies.forecast.kernels import compile_engine
from policies.placement.placers import compile_placer
from schedd.scheduler import Options, Scheduler
from schedd.v1 import scheduler_pb2 as pb


async def load_kernels() -> None:
    """Make a plan on a scratch scheduler, so that no client waits for the compiler."""
    job = pb.JobSubmitted(job="job", stages=[pb.Stage(id="stage", tasks=1)])
    events = [pb.Event(job_submitted=job), pb.Event(job_ended=pb.JobEnded(job="job"))]
    info = pb.ClusterInfo(elastic=True)
    scratch = Scheduler(Options(policy_budget_s=3600))
    await scratch.sync(pb.SyncRequest(cluster="scratch", whole_state=info, events=events))


if __name__ == "__main__":
    asyncio.run(load_kernels())
    compile_engine()
    compile_placer()
    for name in NAMES:
        load_policy(name)
