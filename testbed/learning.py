"""A history to learn from, and weights that are easy to beat on it."""

from contextlib import closing

from schedd.history import FILE_NAME
from schedd.history.database import Database
from schedd.history.rows import Origin, Record, Setup
from schedd.policies.builtin import load_builtin
from schedd.policies.decima.weights import BOTH
from schedd.sim.cluster import Cluster
from testbed.builders import one_stage_job

EPOCH_S, JOBS_A_DAY = 1.7e9, 96


def store_history(state_dir, days=5, group="etl", source="spark", policy="decima"):
    """Every three hours, twelve recurring jobs of twelve sizes come at once."""
    origin, records = Origin(group, f"{group}-1", source), []
    for index in range(days * JOBS_A_DAY):
        burst, size = divmod(index, 12)
        at_s = EPOCH_S + burst * 3 * 3600
        job = one_stage_job(
            f"job-{size}", at_s, 8, 1.3**size, fingerprint=str(size), recorded_jct_s=99.0
        )
        records.append(Record(origin, "", str(index), at_s, policy, job))
    state_dir.mkdir(exist_ok=True)
    with closing(Database(state_dir / FILE_NAME)) as database:
        database.add(records)
        database.add_setup(origin, Setup(EPOCH_S, Cluster.of_slots(4), {}))


def poor_weights(path):
    """Returns a policy that does about the opposite of what the shipped weights do."""
    BOTH.save(path, -load_builtin("decima").parameters, {})
    return f"decima:{path}"
