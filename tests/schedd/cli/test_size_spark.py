import json
import shutil

import pytest
from typer.testing import CliRunner

from schedd.cli import app
from schedd.sim.errors import InputError
from tests import surface
from tests.sim.traces.spark.logs import FIVE_QUERIES, LogWriter, ms

SORT_EVENTS = FIVE_QUERIES.with_name("sort-events")
"""Two runs on Spark 3.5.10, less paths and most events. The later one spilled."""


def size(*arguments):
    return CliRunner().invoke(app, ["size", *map(str, arguments)], catch_exceptions=False)


def applications(path):
    return json.loads(size(path, "--json").stdout)["applications"]


def write_run(path, conf, *more, name="etl", start=0, ends=True):
    """Eight idle executors, for 100 s."""
    log = LogWriter(path, cores=0, conf={"spark.executor.memory": "20g"} | conf, start=start)
    log.events[-1]["App Name"] = name
    for executor in range(8):
        log.add_executor(start, str(executor), 4)
    for event in more:
        log.add(*event)
    if ends:
        log.add("ApplicationEnd", {"Timestamp": ms(start + 100)})
    return log.write()


def task_end(**reason):
    info = {"Task ID": 0, "Launch Time": ms(1), "Finish Time": ms(2)}
    return "TaskEnd", {"Stage ID": 0, "Task Info": info, "Task End Reason": reason}


def job_failed(message):
    result = {"Result": "JobFailed", "Exception": {"Message": message}}
    return "JobEnd", {"Job ID": 0, "Job Result": result}


def test_a_real_run_gives_a_step_and_a_spill_takes_it_back():
    (alone,) = applications(SORT_EVENTS / "roomy.gz")
    (both,) = applications(SORT_EVENTS)

    assert (alone["first_jct_s"], alone["first_gb_s"]) == pytest.approx((126.1, 757), abs=0.5)
    assert alone["conf"] == {
        "spark.cores.max": "4",
        "spark.executor.cores": "2",
        "spark.executor.memory": "1024m",
        "spark.sql.shuffle.partitions": "6",
    }
    assert both["reason"].endswith("spilled")
    assert "  --conf spark.executor.memory=2048m\n" in size(SORT_EVENTS).stdout


def test_the_surface_of_its_json_is_kept():
    printed = json.loads(size(SORT_EVENTS, "--json").stdout)

    surface.assert_kept("size_spark", surface.json_keys("size ", printed, ("conf",)))


def test_runs_are_grouped_by_name_whatever_the_date_and_a_copy_counts_once(tmp_path):
    for start, name in enumerate(["etl 2025-01-31", "etl 2025-02-01", "etl2"]):
        write_run(tmp_path / str(start), {}, name=name, start=start)
    shutil.copy(tmp_path / "0", tmp_path / "copy")
    write_run(tmp_path / "running", {}, name="etl2", start=9, ends=False)

    assert [(a["application"], a["runs"]) for a in applications(tmp_path)] == [
        ("etl *", 2),
        ("etl2", 1),
    ]
    assert "skipped 1: log with no start or no end" in size(tmp_path).stderr


@pytest.mark.parametrize(
    ("conf", "expected"),
    [
        ({}, {"spark.executor.instances": "4", "spark.executor.memoryOverhead": "2048m"}),
        (
            {
                "spark.dynamicAllocation.enabled": "true",
                "spark.dynamicAllocation.minExecutors": "6",
                "spark.executor.memoryOverhead": "3g",
            },
            {
                "spark.dynamicAllocation.maxExecutors": "4",
                "spark.dynamicAllocation.minExecutors": "4",
            },
        ),
    ],
)
def test_the_properties_suit_the_cluster_and_keep_the_overhead(tmp_path, conf, expected):
    (row,) = applications(write_run(tmp_path / "log", {"spark.master": "yarn"} | conf))

    always = {"spark.executor.memory": "15360m", "spark.sql.shuffle.partitions": "200"}
    assert row["conf"] == always | expected


@pytest.mark.parametrize(
    ("event", "memory"),
    [
        (task_end(Reason="ExceptionFailure", **{"Class Name": "OutOfMemoryError"}), "30720m"),
        (task_end(Reason="ExecutorLostFailure", **{"Loss Reason": "exit code 137"}), "30720m"),
        (task_end(Reason="ExecutorLostFailure", **{"Loss Reason": "preempted"}), "15360m"),
        (job_failed("Task 3 in stage 0.0 failed 4 times"), "20480m"),
        (job_failed("[SPARK_JOB_CANCELLED] Job 7 cancelled "), "15360m"),
    ],
)
def test_what_went_wrong_decides_the_heap(tmp_path, event, memory):
    (row,) = applications(write_run(tmp_path / "log", {}, event))

    assert row["conf"]["spark.executor.memory"] == memory


def test_a_run_that_broke_off_does_not_say_how_many_executors_it_needs(tmp_path):
    conf = {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "50"}
    ran_out = task_end(Reason="ExceptionFailure", **{"Class Name": "OutOfMemoryError"})
    (row,) = applications(write_run(tmp_path / "log", conf, ran_out, ends=False))

    assert row["conf"] == {"spark.executor.memory": "30720m"}


def test_a_log_that_has_lost_its_settings_is_not_taken_to_have_the_defaults(tmp_path):
    log = write_run(tmp_path / "log", {})
    log.write_text(log.read_text().replace('"20g"', "20g"))

    with pytest.raises(InputError, match="log with no Spark properties"):
        size(log)


def test_kubernetes_may_be_given_no_overhead_factor(tmp_path):
    conf = {"spark.kubernetes.memoryOverheadFactor": "0"}
    (row,) = applications(write_run(tmp_path / "log", conf))

    assert "spark.executor.memoryOverhead" not in row["conf"]


def test_what_cannot_be_tuned_is_refused_with_the_cause(tmp_path):
    bad = write_run(tmp_path / "log", {"spark.executor.memory": "lots"})

    for arguments, cause in [
        ([bad], "spark.executor.memory must be a size"),
        ([FIVE_QUERIES], "as in local mode"),
        ([SORT_EVENTS, "--policy", "max"], "--policy"),
    ]:
        with pytest.raises(InputError, match=cause):
            size(*arguments)
