"""Finds the files that an ingest has to read, and shares them out among the tasks."""

from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from . import FleetError
from .analysis import BATCH_FILES
from .store import Store, hadoop_path, literal

# Spark holds such a file in memory, several times over. A file that is read in place has no limit.
MOST_REMOTE_BYTES = 256 << 20
IS_LOCAL = "startswith(path, 'file:')"


def read_files(spark: SparkSession, globs: list[str]) -> DataFrame:
    """Spark opens a file only if its content is selected."""
    reader = spark.read.format("binaryFile")
    reader = reader.options(recursiveFileLookup=True, ignoreMissingFiles=True, ignoreCorruptFiles=True)
    # _metadata is of the driver's one listing. The plain columns are read anew by a task that is repeated,
    # and a file that grew after its analysis would then pass for read.
    return reader.load(globs).selectExpr(
        "path", "_metadata.file_size AS size", "_metadata.file_modification_time AS modified", "content"
    )


def as_glob(spark: SparkSession, text: str) -> str:
    files, path = hadoop_path(spark, text)
    if files.exists(path):
        return literal(path.toString())
    if not files.globStatus(path):
        raise FleetError(f"there is no file {text}")
    return str(path.toString())


def list_unread(spark: SparkSession, inputs: list[str], store: Store) -> DataFrame:
    """The path, size and time of each file that is new, has changed, or failed before."""
    listed = read_files(spark, [as_glob(spark, text) for text in inputs]).drop("content")
    listed = listed.where(~sql.col("path").startswith(f"{store.root}/")).dropDuplicates(["path"])
    return listed.join(store.read("files").where("state <> 'failed'"), listed.columns, "left_anti")


def share_out(spark: SparkSession, unread: DataFrame, local_count: int, remote_count: int) -> DataFrame:
    """Adds the content of the files that the executors cannot open themselves."""
    shares = []
    if local_count:
        tasks = max(spark.sparkContext.defaultParallelism, -(-local_count // BATCH_FILES))
        # Neighbours by name are mostly of one host, and have the same binaries.
        local = unread.where(IS_LOCAL).repartitionByRange(min(tasks, local_count), "path")
        shares.append(local.withColumn("content", sql.lit(None).cast("binary")))
    if remote_count:
        remote = unread.where(f"NOT {IS_LOCAL} AND size <= {MOST_REMOTE_BYTES}").select("path")
        shares.append(read_files(spark, [literal(file.path) for file in remote.collect()]))
    return reduce(DataFrame.union, shares)
