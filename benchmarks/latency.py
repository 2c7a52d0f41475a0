"""A call's time over gRPC under `decima`, beside an empty call; the daemon's memory and start-up.

The cluster holds a steady number of generated jobs. Each call reports a stage ending and its job
moving on; whenever a job ends, it is written to the history and another takes its place.
"""

import itertools
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator

import grpc
import numpy as np
from grpc_health.v1 import health_pb2, health_pb2_grpc

from benchmarks.common import print_markdown
from schedd import Client
from schedd.sim.generators.queries import GeneratorConfig, generate
from schedd.sim.workload import Job
from schedd.v1 import scheduler_pb2 as pb
from testbed.support import Daemon

CALLS = {20: 5000, 100: 3000, 1000: 1000, 2000: 1000, 20_000: 500}
"""Active jobs, and how many calls are timed with them."""
SLOTS = 50
RUNNING_JOBS = 5
STEP_S = 0.01


def life_of(job: Job, job_id: str, now_s: float) -> Iterator[list[pb.Event]]:
    """The job's events, call by call."""
    stages = [
        pb.Stage(id=stage.id, parents=stage.parents, tasks=stage.tasks) for stage in job.dag.stages
    ]
    submitted = pb.JobSubmitted(job=job_id, submitted_s=now_s, fingerprint=job.name, stages=stages)
    yield [pb.Event(job_submitted=submitted)]
    events: list[pb.Event] = []
    for stage in job.dag.stages:
        running = min(stage.tasks, SLOTS // RUNNING_JOBS)
        started = pb.StageProgressed(
            job=job_id, stage=stage.id, running=running, running_since_s=now_s, first_start_s=now_s
        )
        yield [*events, pb.Event(stage_progressed=started)]
        work_s = stage.tasks * stage.duration_s
        ended = pb.StageProgressed(
            job=job_id, stage=stage.id, finished=stage.tasks, finished_work_s=work_s
        )
        events = [pb.Event(stage_progressed=ended)]
    yield [*events, pb.Event(job_ended=pb.JobEnded(job=job_id, ended_s=now_s + 1))]


def calls(active: int) -> Iterator[list[pb.Event]]:
    """The first call describes the whole cluster."""
    jobs = enumerate(itertools.cycle(generate(GeneratorConfig(jobs=1000), 0).jobs))
    lives = deque(life_of(job, str(serial), 0.0) for serial, job in itertools.islice(jobs, active))
    capacity = pb.CapacitySet(node_groups=[pb.NodeGroup(count=1, resources={"slots": SLOTS})])
    yield [pb.Event(capacity_set=capacity), *(event for life in lives for event in next(life))]
    for call in itertools.count(1):
        turn = call % RUNNING_JOBS
        events = next(lives[turn])
        if events[-1].HasField("job_ended"):
            del lives[turn]
            serial, job = next(jobs)
            lives.append(life_of(job, str(serial), call * STEP_S))
            events += next(lives[-1])
        yield events


def sync_times_s(client: Client, policy: str, active: int, count: int) -> list[float]:
    times_s = []
    for sequence, events in enumerate(itertools.islice(calls(active), 1 + count)):
        request = pb.SyncRequest(
            cluster=f"{active}-jobs",
            sequence=sequence + 1,
            now_s=sequence * STEP_S,
            events=events,
            whole_state=None if sequence else pb.ClusterInfo(),
        )
        started_s = time.perf_counter()
        plan = client.sync(request).plan
        times_s.append(time.perf_counter() - started_s)
        if (plan.policy, len(plan.jobs)) != (policy, active):
            sys.exit(f"{plan.policy} answered with a plan for {len(plan.jobs)} jobs")
    return times_s[1:]


def empty_times_s(target: str) -> list[float]:
    times_s = []
    with grpc.insecure_channel(target) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check
        for _ in range(3000):
            started_s = time.perf_counter()
            check(health_pb2.HealthCheckRequest())
            times_s.append(time.perf_counter() - started_s)
    return times_s[1:]


def main() -> None:
    with tempfile.TemporaryDirectory() as state_dir:
        daemon = Daemon(state_dir, "--policy", "decima")
        daemon.start().kill()  # Fills the cache of kernels.
        started_s = time.perf_counter()
        with daemon, Client(daemon.target, timeout_s=60.0) as client:
            ready_s = time.perf_counter() - started_s
            times_s = {"Empty health check": empty_times_s(daemon.target)}
            times_s |= {
                f"{active:,} active jobs": sync_times_s(client, "decima", active, count)
                for active, count in CALLS.items()
            }
            resident_mb = daemon.metric("process_resident_memory_bytes") / 2**20

    empty_s = np.percentile(times_s["Empty health check"], [50, 99])
    rows = []
    for name, each_s in times_s.items():
        ours_s = np.percentile(each_s, [50, 99])
        ratios = " / ".join(f"{ratio:.1f}" for ratio in ours_s / empty_s)
        rows.append([name, *(f"{1e3 * time_s:.2f}" for time_s in ours_s), ratios])
    print_markdown(["Call", "p50, ms", "p99, ms", "Both, over an empty call's"], rows)
    print(f"\nReady in {ready_s:.1f} s; {resident_mb:.0f} MB resident after all the calls.")


if __name__ == "__main__":
    main()
