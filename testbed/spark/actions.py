"""What tests ask of a Spark driver. This runs in the driver's process, where pyspark is."""

import contextlib
import os
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Listener
from operator import add
from pathlib import Path

from pyspark import SparkConf, SparkContext, TaskContext
from pyspark.errors import ArithmeticException
from pyspark.sql import SparkSession, functions

spark = None
jdbc_connections, jdbc_statements = {}, {}

QUERIES = [
    "SELECT k, count(*), sum(v) FROM facts GROUP BY k",
    "SELECT label, max(v) FROM facts JOIN labels USING (k) GROUP BY label",
    "SELECT /*+ MERGE(a) */ count(*) FROM facts a JOIN facts b ON a.id = b.v",
    "SELECT id FROM facts WHERE v > (SELECT max(v) - 3 FROM facts) ORDER BY id",
]


def start(conf):
    global spark
    stop()
    # A JVM that is launched for an application would pass its settings on to all later ones.
    SparkContext._ensure_initialized()
    spark = SparkSession(SparkContext(conf=SparkConf().setAll(conf.items())))
    return spark.sparkContext.applicationId


def stop():
    global spark
    if spark:
        spark.stop()
    spark = None


def label(name, properties=None):
    """Each action has a new thread, so these go no further."""
    for key, value in ({"schedd.name": name} | (properties or {})).items():
        spark.sparkContext.setLocalProperty(key, value)
    spark.sparkContext.setJobGroup(name, name, interruptOnCancel=True)


def held_rows(session, gate, name, tasks, first=0, udf=functions.udf):
    hold = udf(lambda task: gate.hold(name, task) or task, "long")
    return session.range(first, first + tasks, 1, tasks).select(hold("id").alias("id"))


def query(gate, name, tasks, properties=None):
    label(name, properties)
    return len(held_rows(spark, gate, name, tasks).collect())


def two_stage_query(gate, name, tasks):
    """The two sides of the join run side by side."""
    label(name)
    left, right = (held_rows(spark, gate, name, tasks, first) for first in (0, tasks))
    return len(left.hint("merge").join(right, "id", "outer").collect())


def connect_query(port, gate, name, tasks, conf=None, tag=None):
    from pyspark.sql.connect.functions import udf
    from pyspark.sql.connect.session import SparkSession as Client

    session = Client.builder.remote(f"sc://127.0.0.1:{port}/;user_id=user_{name}").create()
    for key, value in ({"spark.schedd.name": name} | (conf or {})).items():
        session.conf.set(key, value)
    if tag:
        session.addTag(tag)
    return len(held_rows(session, gate, name, tasks, udf=udf).collect())


def sql_results(folder):
    """Runs the queries side by side."""
    tables = {
        "facts": spark.range(0, 9000, 1, 8).selectExpr("id", "id % 7 k", "id * 31 % 1009 v"),
        "labels": spark.range(0, 7, 1, 1).selectExpr("id k", "concat('l', id % 3) label"),
    }
    for name, table in tables.items():
        table.write.mode("ignore").parquet(str(folder / name))
        spark.read.schema(table.schema).parquet(str(folder / name)).createOrReplaceTempView(name)

    def rows(number):
        label(f"q{number}")
        return sorted(map(tuple, spark.sql(QUERIES[number]).collect()))

    with ThreadPoolExecutor(len(QUERIES)) as threads:
        return list(threads.map(rows, range(len(QUERIES))))


def create_table(name):
    label(name)
    spark.sql(f"CREATE TABLE {name} USING parquet AS SELECT id % 3 k FROM range(9) GROUP BY 1")


def barrier_job(gate, name, tasks):
    label(name)
    rdd = spark.sparkContext.parallelize(range(tasks), tasks).barrier()
    return rdd.mapPartitionsWithIndex(lambda task, rows: gate.hold(name, task) or rows).count()


def failing_job(name, failures):
    def count(rows):
        if TaskContext.get().attemptNumber() < failures:
            raise ValueError("failed on purpose")
        return [len(list(rows))]

    label(name)
    return sum(spark.sparkContext.parallelize(range(6), 2).mapPartitions(count).collect())


def unplannable_queries():
    """Spark announces each before it fails, so whether a listener still finds it is a race."""
    session = spark.newSession()
    session.conf.set("spark.sql.ansi.enabled", "true")
    for _ in range(20):
        with contextlib.suppress(ArithmeticException):
            session.sql("SELECT 1 / 0").collect()


def shuffle_twice(first, second):
    sums = spark.sparkContext.parallelize([(1, 1)] * 6, 3).reduceByKey(add, 2)
    for name in (first, second):
        label(name)
        sums.collect()


def held_shuffle(gate, name):
    """Stops between the stages, so that map output can be lost before it is read."""
    label(name)
    sums = spark.sparkContext.parallelize([(key, 1) for key in range(8)], 8).reduceByKey(add, 8)
    return sums.mapPartitionsWithIndex(lambda task, rows: gate.hold(name, task) or rows).count()


def sleeping_shuffle(name, map_s, reduce_s, gate=None):
    label(name)
    context = spark.sparkContext
    return context._jvm.SleepingShuffle.run(
        context._jsc, map_s, reduce_s, gate and str(gate.folder)
    )


def executors():
    return spark.sparkContext._jsc.sc().getExecutorIds().size()


def replace_executors():
    context = spark.sparkContext._jsc.sc()
    for executor in context.getExecutorIds().mkString(",").split(","):
        assert context.killAndReplaceExecutor(executor)


def cancel(name):
    spark.sparkContext.cancelJobGroup(name)


def queries_on_one_thread():
    """A labelled query of each kind, each followed by one that has no labels."""
    context = spark.sparkContext

    def run(session, description):
        context.setJobDescription(description)
        session.range(1).collect()

    session = spark.newSession()
    session.conf.set("spark.schedd.queue", "by-conf")
    run(session, "conf")
    run(spark, "after conf")
    context.addJobTag("schedd.priority=7")
    run(spark, "tag")
    context.clearJobTags()
    run(spark, "after tag")
    context.setLocalProperty("schedd.queue", "by-property")
    run(spark, "property")
    context.setLocalProperty("schedd.queue", None)
    run(spark, "after property")


def stream(name, pool, folder):
    label(name, {"spark.scheduler.pool": pool})
    rows = spark.readStream.format("rate-micro-batch").option("rowsPerBatch", 4).load()
    writer = rows.writeStream.format("noop").option("checkpointLocation", str(folder))
    writer.trigger(once=True).start().awaitTermination()


def held_stream(gate, name, tasks, folder):
    label(name)
    sizes = {"rowsPerBatch": tasks, "numPartitions": tasks}
    rows = spark.readStream.format("rate-micro-batch").options(**sizes).load()
    hold = functions.udf(lambda task: gate.hold(name, task) or task, "long")
    writer = rows.select(hold("value")).writeStream.format("noop").trigger(once=True)
    writer.option("checkpointLocation", str(folder)).start().awaitTermination()


def serve_thrift(port):
    jvm, folder = spark._jvm, Path.cwd()
    settings = {
        "hive.server2.thrift.bind.host": "127.0.0.1",
        "hive.server2.thrift.port": str(port),
        "hive.server2.logging.operation.enabled": "false",
        "hive.exec.scratchdir": f"{folder}/hive",
        "hive.exec.local.scratchdir": f"{folder}/hive-local",
        "hive.downloaded.resources.dir": f"{folder}/hive-resources",
    }
    for key, value in settings.items():
        jvm.System.setProperty(key, value)
    server = jvm.org.apache.spark.sql.hive.thriftserver.HiveThriftServer2
    server.startWithContext(spark._jsparkSession.sqlContext())


def jdbc_connect(session, port, user):
    url = f"jdbc:hive2://127.0.0.1:{port}/;user={user};retries=30"
    driver = spark._jvm.org.apache.hive.jdbc.HiveDriver()
    jdbc_connections[session] = driver.connect(url, spark._jvm.java.util.Properties())


def jdbc_query(session, sql):
    jdbc_statements[session] = statement = jdbc_connections[session].createStatement()
    with contextlib.closing(statement):
        rows = statement.executeQuery(sql)
        return [rows.getString(1) for _ in iter(rows.next, False)]


def jdbc_cancel(session):
    jdbc_statements[session].cancel()


def small_queries(count):
    for number in range(count):
        label(f"small {number}")
        spark.range(0, 1, 1, 1).collect()


def set_log_level(level):
    spark.sparkContext.setLogLevel(level)


def jvm_pid():
    return spark.sparkContext._jvm.ProcessHandle.current().pid()


def has_pool(name):
    return spark.sparkContext._jsc.sc().getPoolForName(name).isDefined()


def _answer(connection):
    with connection:
        action, arguments, options = connection.recv()
        try:
            connection.send((None, globals()[action](*arguments, **options)))
        except Exception:
            connection.send((traceback.format_exc(), None))


def _end_with_the_tests():
    """Even if they are killed, no JVM is left behind."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    with Listener(sys.argv[1], backlog=64) as listener:
        while True:
            threading.Thread(target=_answer, args=[listener.accept()], daemon=True).start()
