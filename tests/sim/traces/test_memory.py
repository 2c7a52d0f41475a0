import pytest

from schedd.sim.errors import InputError
from schedd.sim.memory_use import MemoryUse
from schedd.sim.traces import read_memory_trace
from testbed.support import SHARED_DATA, needs_shared_data

GIB = 2**30
NEXTFLOW = "task_id,name,status,cpus,submit,start,complete,realtime,memory,peak_rss\n"
SACCT = """\
JobID|JobName|User|State|Submit|Start|End|NCPUS|NNodes|NTasks|ReqMem|MaxRSS
1|fit|ada|COMPLETED|1709283600|1709283610|1709283670|4|1||{request}|
1.batch|batch||COMPLETED|1709283610|1709283610|1709283670|4|1|1||1536M
1.0|fit||COMPLETED|1709283610|1709283610|1709283670|4|1|4||524288K
2|fit|ada|OUT_OF_MEMORY|1709283600|1709283610|1709283670|4|1||8G|
3|fit|ada|COMPLETED|1709283600|1709283610|1709283670|4|2||8G|
4|fit|ada|COMPLETED|1709283600|1709283610|1709283670|4|1||0?|
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "trace").write_text(text)
        return read_memory_trace(tmp_path / "trace")

    return read


@pytest.mark.parametrize("amounts", ["1m,200 GB,1.5 GB", "60000,214748364800,1610612736"])
def test_nextflow(read, amounts):
    times = "1709283600000,1709283610000,1709283675000"
    rows = [f"1,SORT (a),COMPLETED,2,{times},{amounts}", f"2,SORT (b),FAILED,2,{times},{amounts}"]
    trace = read(NEXTFLOW + "\n".join([*rows, f"3,SORT (c),COMPLETED,2,{times},1s,-,1 MB"]))

    times_s = 1709283600, 1709283610, 1709283675, 60
    assert trace.tasks == [MemoryUse("SORT", *times_s, 2, 200 * GIB, 1.5 * GIB)]
    assert list(trace.skipped.values()) == [1, 1]


@pytest.mark.parametrize("request_", ["8G", "8Gn", "2048Mc", "8.00G"])
def test_sacct_takes_the_largest_step_of_a_job_on_one_node(read, request_):
    trace = read(SACCT.format(request=request_))

    times_s = 1709283600, 1709283610, 1709283670, 60
    assert trace.tasks == [MemoryUse("ada/fit", *times_s, 4, 8 * GIB, 2 * GIB)]
    assert list(trace.skipped.values()) == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task_id,hash,realtime\n1,a,5s\n", "add them to trace.fields"),
        (NEXTFLOW.replace("name", "hash") + "1,a,COMPLETED,1,1,1,2,1s,2 GB,1 GB\n", "or name"),
        (SACCT.replace("JobName", "Comment"), "it needs JobName;"),
        (SACCT.replace("NTasks", "Priority"), "it needs NTasks;"),
        (SACCT.format(request="8G").replace("1.batch", "1234567_+"), "line 3: JobID is cut short"),
        ("JobID|Start|End\n1|5|9\n", "get them with: sacct"),
        ("name,arrival,duration\na,0,5\n", "does not say what memory"),
        ("", "give Spark event logs"),
        (NEXTFLOW + "1,A,COMPLETED,1,1,1,2,1s,lots,1 GB\n", "line 2: memory is 'lots'"),
    ],
)
def test_what_is_missing_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@needs_shared_data
def test_real_sacct_output():
    fields = "JobID,JobName,User,Partition,NodeList,NNodes,NCPUS,NTasks,State,Submit,Start,End"
    fields += ",Timelimit,Elapsed,TotalCPU,UserCPU,SystemCPU,ReqMem,MaxRSS"
    first = read_memory_trace(SHARED_DATA / "slurm/jobinfo-sacct.txt", fields).tasks[0]

    assert (first.requested, first.peak) == (100 * GIB, 12653376 * 1024)
