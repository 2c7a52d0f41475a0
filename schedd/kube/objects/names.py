"""The gate, labels and annotations that schedd reads and writes."""

GATE = "schedd.io/queue"
GATE_REMOVAL = {"schedulingGates": [{"name": GATE, "$patch": "delete"}]}
"""A patch for a pod's spec, which leaves other controllers' gates in place."""

# Labels.
MANAGED = "schedd.io/managed"
SIZING = "schedd.io/sizing"
JOB = "schedd.io/job"
STAGE = "schedd.io/stage"

# Annotations that users set.
DURATION = "schedd.io/duration"
DEADLINE = "schedd.io/deadline"
MIN_AVAILABLE = "schedd.io/min-available"
DAG = "schedd.io/dag"
EXECUTOR_REQUESTS = "schedd.io/executor-requests"
MAX_GATED = "schedd.io/max-gated"
MAX_GATED_FLOOR = "schedd.io/max-gated-floor"

# Annotations that schedd sets.
NODE = "schedd.io/node"
WOKEN = "schedd.io/woken"
ORIGINAL_REQUESTS = "schedd.io/original-requests"

# Kueue's labels.
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
KUEUE_POD_SET = "kueue.x-k8s.io/podset"
"""On every pod of a workload that it has admitted."""
KUEUE_MANAGED = "kueue.x-k8s.io/managed"
"""On pods that it queues by themselves, behind a gate."""

# The label and the annotation that schedd sets on a Kueue Workload while it is lowered.
LOWERED_BY = "schedd.io/lowered-by"
OWN_PRIORITY = "schedd.io/original-priority"

VETO = "schedd keeps the node's free room for other pods"
"""The extender's reason for refusing a node. The scheduler copies it into the pod's status."""
