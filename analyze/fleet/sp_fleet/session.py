"""Starts and stops Spark, and turns its exceptions into messages."""

import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.logger import PySparkLogger
from pyspark.sql import SparkSession

from . import FleetError

# The user's own settings come before these.
DEFAULTS = {
    "spark.app.name": "sp-fleet",
    "spark.log.level": "OFF",
    "spark.ui.enabled": "false",
    # Without it, Spark sorts all samples by day before it writes them.
    "spark.sql.maxConcurrentOutputFileWriters": "16",
    "spark.sql.execution.arrow.maxBytesPerBatch": "32m",
    # At Spark's 4 MB, a task gets at most 32 files, however small.
    "spark.sql.files.openCostInBytes": "256k",
}
# An ingest's JVMs do little but start. The optimizing compiler and a collector's threads would add much
# to their CPU time.
QUICK_COMPILER = "-XX:TieredStopAtLevel=1"
QUICK_START = f"{QUICK_COMPILER} -XX:+UseSerialGC"
# What the tables and views rely on.
FIXED = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.compression.codec": "zstd",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.variable.substitute": "false",
}
ON_THIS_MACHINE = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": str(max(len(os.sched_getaffinity(0)), 2)),
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "8",
}


def prepare_launch(master: str) -> None:
    """What spark-submit would have seen to."""
    os.environ.setdefault("SPARK_HOME", _find_spark_home())
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")


def start(master: str | None, settings: dict[str, str], is_ingest: bool) -> SparkSession:
    chosen = dict(settings)
    if master:
        chosen["spark.master"] = master
    is_submitted = "PYSPARK_GATEWAY_PORT" in os.environ
    if not is_submitted:
        prepare_launch(chosen.setdefault("spark.master", "local[*]"))
        if is_ingest:
            os.environ.setdefault("SPARK_SUBMIT_OPTS", QUICK_COMPILER)
        # The launcher would turn it on.
        chosen.setdefault("spark.ui.showConsoleProgress", str(sys.stderr.isatty()).lower())
    # Only a configuration that is made once the JVM runs has spark-submit's and spark-defaults.conf's.
    SparkContext._ensure_initialized(conf=SparkConf().setAll(list(chosen.items())))
    configuration = SparkConf().setAll(list((chosen | FIXED).items()))
    is_local = configuration.get("spark.master", "local").startswith("local")
    for key, value in (DEFAULTS | ON_THIS_MACHINE if is_local else DEFAULTS).items():
        configuration.setIfMissing(key, value)
    # A JVM does not start with two collectors, and the user may have chosen one.
    if is_ingest and "GC" not in configuration.get("spark.executor.extraJavaOptions", ""):
        configuration.setIfMissing("spark.executor.defaultJavaOptions", QUICK_START)
    jvm = SparkContext._jvm
    assert jvm
    # Spark would apply the level only after it has logged its start.
    jvm.org.apache.spark.util.Utils.setLogLevel(
        jvm.org.apache.logging.log4j.Level.toLevel(configuration.get("spark.log.level"))
    )
    spark = SparkSession.builder.config(conf=configuration).getOrCreate()
    spark.sparkContext.addPyFile(str(Path(__file__).parents[1]))
    return spark


def describe(error: Exception) -> str:
    """Spark's message, without the JVM's stack and the query's plan."""
    text = str(error.java_exception) if isinstance(error, Py4JJavaError) else str(error)
    from_executor = re.search(r"^sp_fleet\.FleetError: (.*)", text, re.MULTILINE)
    if from_executor:
        return from_executor[1]
    from_python = re.search(
        r"^Traceback .*\n(?:[ \t].*\n)+(\S.*)", text.partition("PythonException: ")[2], re.MULTILINE
    )
    if from_python:
        return f"on an executor: {from_python[1]}"
    return re.split(r";\n|\n\tat |\n+JVM stacktrace", text)[0].strip()


@contextmanager
def spark_errors() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError) as error:
        raise FleetError(describe(error)) from error


@contextmanager
def spark_session(
    master: str | None, settings: dict[str, str], is_ingest: bool = False
) -> Iterator[SparkSession]:
    # PySpark gives timestamps in Python's zone, and prints each failed query's stack through a logger.
    os.environ["TZ"] = "UTC"
    time.tzset()
    for logger in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(logger).disabled = True
    try:
        spark = start(master, settings, is_ingest)
    except (PySparkRuntimeError, Py4JError) as error:
        raise FleetError(f"cannot start Spark, which needs Java 17 or later: {describe(error)}") from error
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with spark_errors():
            yield spark
    finally:
        spark.stop()
