"""The daemon's limits and time-outs. `make reference` lists them in the manual."""

from schedd.sim.cluster import MOST_POOLS
from schedd.sim.errors import InputError
from schedd.sim.limits import MIB, ByteLimit, Limit
from schedd.sim.workload import MAX_TASKS


class FullError(InputError):
    """There is no room for the request now. The same request may be taken later."""


class StateLimit(Limit):
    """A limit on what is held, where the others are on what is said."""

    def check(self, count: float) -> None:
        if count > self.most:
            raise FullError(self.refusal)


class StateByteLimit(StateLimit, ByteLimit):
    pass


# A request.
MESSAGE = ByteLimit(8 * MIB, "in a gRPC message")
"""`RESOURCE_EXHAUSTED`. A compressed message counts at its full size. Send a larger whole state in
several calls, as a Python session does."""
BODY = ByteLimit(32 * MIB, "in an HTTP body")
"""The answer is 413. Bodies are not decompressed."""
BODY_VALUES = Limit(1_000_000, "JSON values in an HTTP body")
"""The answer is 413. Each comma and opening bracket counts."""
NAME = Limit(1024, "characters in a name")
"""It covers every id, name, fingerprint and resource, with a tenant's prefix."""
TIME = Limit(10**15, "seconds either side of zero")
"""An amount over 1e30 is refused too, as is a task's need above 0 and under 0.000001."""
LEAST_AMOUNT = 1e-6
"""Of a resource that a task needs at all. A far smaller one would be lost in rounding."""

# A job.
STAGES = Limit(10_000, "stages in a job")
EDGES = Limit(100_000, "dependencies in a job")
TASKS = Limit(MAX_TASKS, "tasks in a job")
ALIASES = Limit(100, "aliases of a job")

# A job on Kubernetes.
# These are lower, since it is read again whenever its owner changes.
POD_STAGES = Limit(2_000, "stages in a Kubernetes job")
"""The job runs unordered, with an `Unmanaged` event. Other jobs are not affected."""
POD_EDGES = Limit(50_000, "dependencies in a Kubernetes job")
"""The job runs unordered."""
PODS = Limit(1_000_000, "pods in a stage")
"""The job runs unordered. A Job's completions count as pods."""
FIRST_EXECUTORS = Limit(1_000, "executors that start with a Spark driver")
"""A larger `schedd.io/min-available` counts as this, since every pass seeks room for each."""
AIRFLOW_ANSWER = ByteLimit(8 * MIB, "in an answer from Airflow's API")
"""The DAG is learned from its earlier runs instead."""
KNOWN_DAGS = Limit(100_000, "tasks in the Airflow DAGs that are remembered")
"""The DAG that has gone longest without a run is forgotten. Its history stays."""
USAGE_ANSWER = ByteLimit(32 * MIB, "in an answer on what a namespace's pods use")
"""No request is lowered meanwhile."""
SIZED_STAGES = Limit(5_000, "containers of recurring stages whose memory use is remembered")
"""The one that has gone longest without a run keeps its own request, and is learned afresh."""

# A cluster.
RESOURCES = Limit(128, "resources in a cluster")
"""A resource that a job has asked for counts until the next whole state."""
POOLS = Limit(MOST_POOLS, "pools in a cluster")
EXECUTORS = Limit(10_000, "executors of a Spark application")
EXECUTOR_ID = Limit(32, "characters in an executor's id")
NODE_GROUPS = Limit(10_000, "node groups in a cluster")
QUEUES = StateLimit(5_000, "queues in a cluster")
JOBS = StateLimit(50_000, "active jobs in a cluster")
CLUSTER_STAGES = StateLimit(200_000, "stages in a cluster's active jobs")
CLUSTER_MEMORY = StateByteLimit(256 * MIB, "for one cluster")
"""A job takes about 2.5 kB, a stage 1 kB and an edge 100 bytes, besides their names."""

# The daemon.
CLUSTERS = StateLimit(1_000, "clusters")
"""The caller that has the most gives way."""
MEMORY = StateByteLimit(768 * MIB, "for all clusters")
"""The caller that has the most gives way. A replay counts for 10 MiB more."""
OVERRIDES = StateLimit(1_000, "clusters and groups with settings of their own")
ADVISED_GROUPS = Limit(100, "groups with capacity advice")
"""A new group takes the place of one that has gone, or of the newest of a tenant that has more than
its share, or else gets none. `kubernetes` always has advice. A name that is too long for a label
has no gauges."""
FINISHED_JOBS = Limit(1_000, "finished jobs, and recurring ones, that can be explained")
"""The oldest is left to the history alone."""
CALLS = StateLimit(1_000, "unanswered calls from one caller")
"""A connection that has none may still make one."""
STREAMS = Limit(32, "calls at once on a gRPC connection")
"""Further calls wait in the client."""
GRPC_CONNECTIONS = Limit(4_000, "gRPC connections")
"""The host with the most loses those that have made no call, and then its longest silent."""
HTTP_CONNECTIONS = Limit(256, "connections to an HTTP port")
"""The host with the most loses its oldest."""

# Trials and gain.
PERIOD = Limit(604_800, "seconds in a trial's period")
"""That is a week. The least is 1."""
COMPARED_JOBS = Limit(50_000, "finished jobs in a trial's result")
"""The latest count."""
COMPARED_GROUPS = Limit(50, "queues, and as many recurring jobs, in a gain")
"""Those with the most jobs are listed."""
REPLAYED_JOBS = Limit(10_000, "jobs in a simulated gain")
"""The window is narrowed to the latest."""
REPLAY = Limit(300, "seconds for a simulated gain")
"""It is given up. One runs at a time, in a process of its own at the lowest priority."""

# Routing.
CLUSTERS_NAMED = Limit(CLUSTERS.most, "clusters named in RouteJob")
ROUTED_JOBS = Limit(1_000, "routed jobs on their way to a cluster, and as many on it")
"""The oldest is no longer followed, and teaches nothing."""
ROUTERS = Limit(100, "pairs of a tenant and a router")
"""The one longest unused forgets what it has learned."""
ON_ITS_WAY = Limit(120, "seconds for a routed job to reach its cluster")
"""It no longer counts as load there, and the daemon logs a warning."""
ROUTING_SILENCE = Limit(65, "seconds with no call from a cluster that takes routed jobs")
"""It gets none until it calls again."""

# Learning in place.
TRAINING_JOBS = Limit(50_000, "jobs that `train --promote` learns from")
"""The latest count. So many are enough, however few days they span."""
WEIGHTS = ByteLimit(64 * 2**10, "of promoted weights")
PROMOTED = StateLimit(12, "promoted weights in force at once")
"""They all have to fit in one ConfigMap."""

# The queue page.
PAGE_ROWS = Limit(50, "rows in a table")
"""The rest are counted, and a search finds them."""
PAGE_STAGES = Limit(200, "stages drawn of a job")
"""They start just before its first unfinished one, each with its last 20 parents."""
PAGE_NAME = Limit(200, "characters shown of a name")
PAGE_CACHE = ByteLimit(16 * MIB, "of answers that viewers share")
"""The oldest is made again when it is next asked for."""

# Metrics.
LABEL_VALUES = Limit(100, "values of a metric's label")
"""Further groups, queues and resources are counted together as `(other)`."""
LABEL_LENGTH = Limit(256, "characters in a label's value")
"""A longer one is counted as `(other)`."""
SERIES = Limit(2_000, "pairs of a group and a queue or resource")
"""In each metric, further ones are counted as `(other)`."""

# Time-outs.
SENDING = Limit(10, "seconds to finish a handshake, a message or a body")
"""The connection is closed, or the answer is `DEADLINE_EXCEEDED` or 408."""
IDLE = Limit(120, "seconds with no request on a connection")
"""The connection is closed."""
PLAN_LIFE = Limit(60, "seconds until a plan's `replan_at_s`")
"""So a client that calls by then is never forgotten. A replay's plans have no such bound."""
SILENCE = Limit(300, "seconds with no call from a cluster")
"""It is forgotten, with its metrics. If it returns, it is asked for its whole state."""
REPLAY_SILENCE = Limit(30, "seconds with no call from a replay")
"""It is forgotten."""
SEARCH = Limit(600, "seconds of search in PlanWorkload")
"""A larger budget is refused. The workload has a cluster's limits too."""
CONTESTED_SEARCH = Limit(5, "seconds of search while another client waits")
"""The search answers early, with its best schedule so far."""
