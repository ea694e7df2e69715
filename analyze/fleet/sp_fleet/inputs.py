"""Finds the files that an ingest has to read, and shares them out among the tasks."""

import os
import stat
from collections.abc import Iterator
from datetime import UTC, timedelta
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession

from . import FleetError
from .analysis import BATCH_FILES, Input
from .extract import EPOCH
from .paths import LOCAL, hadoop_path, literal, paths_of
from .readings import Reading
from .shares import spread
from .store import Store
from .tables import TIME

# Spark holds such a file in memory, several times over. A file that is read in place has no limit.
MOST_REMOTE_BYTES = 256 << 20
# Spark's rule. It keeps out the files that rsync is still writing.
HIDDEN = (".", "_")


def remote_files(spark: SparkSession, paths: list[str]) -> DataFrame:
    """Spark opens a file only if its content is selected."""
    reader = spark.read.format("binaryFile")
    reader = reader.options(recursiveFileLookup=True, ignoreMissingFiles=True, ignoreCorruptFiles=True)
    return reader.load([literal(path) for path in paths])


def list_remote(spark: SparkSession, paths: list[str]) -> Iterator[Reading]:
    listed = remote_files(spark, paths).select("path", "length", "modificationTime")
    for path, size, modified in listed.toLocalIterator():
        reading = Reading(path, size, modified.astimezone(UTC))
        if size > MOST_REMOTE_BYTES:
            limit = f"{MOST_REMOTE_BYTES >> 20} MiB"
            reading.reason = (
                f"a file of over {limit} must be on a file system that the executors have mounted"
            )
        yield reading


def list_local(top: str, seen_directories: set[tuple[int, int]]) -> Iterator[Reading]:
    """Spark's own listing runs in the executors, and drops what they cannot see without a word."""
    pending = [top]
    while pending:
        path = pending.pop()
        reading = Reading(LOCAL + os.fsencode(path).decode(errors="backslashreplace"), 0, EPOCH)
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                if (status.st_dev, status.st_ino) not in seen_directories:
                    seen_directories.add((status.st_dev, status.st_ino))
                    names = sorted(os.listdir(path), reverse=True)
                    pending += [os.path.join(path, name) for name in names if not name.startswith(HIDDEN)]
                continue
            reading.size, reading.local_path = status.st_size, path
            reading.modified = EPOCH + timedelta(milliseconds=status.st_mtime_ns // 10**6)
            if not stat.S_ISREG(status.st_mode):
                reading.reason = "it is not a regular file"
        except OSError as error:
            reading.reason = f"the driver cannot read it: {error.strerror}"
        yield reading


def expand(spark: SparkSession, text: str) -> list[str]:
    files, path = hadoop_path(spark, text)
    if files.exists(path):
        return [path.toString()]
    matches = paths_of(spark, files.globStatus(path))
    if not matches:
        raise FleetError(f"there is no file {text}")
    return [match for match in matches if not os.path.basename(match).startswith(HIDDEN)]


def list_files(spark: SparkSession, inputs: list[str]) -> Iterator[Reading]:
    paths = [path for text in inputs for path in expand(spark, text)]
    seen_directories: set[tuple[int, int]] = set()
    for path in paths:
        if path.startswith(LOCAL):
            yield from list_local(path.removeprefix(LOCAL), seen_directories)
    if remote := [path for path in paths if not path.startswith(LOCAL)]:
        yield from list_remote(spark, remote)


def list_unread(inputs: list[str], store: Store) -> list[Reading]:
    """Each file that is new, has changed, or failed before, in the order of the paths."""
    files = list_files(store.spark, inputs)
    listed = {file.path: file for file in files if not file.path.startswith(f"{store.root}/")}
    if not listed:
        return []
    # The time lets Parquet's statistics skip the ingests of long ago.
    oldest = pa.scalar(min(file.modified for file in listed.values()), TIME)
    was_read = (pc.field("modified") >= oldest) & (pc.field("state") != "failed")
    was_read &= pc.field("path").isin(list(listed))
    for row in store.fetch("files", ["path", "size", "modified", "state"], was_read):
        file = listed.get(row["path"])
        if file and (file.size, file.modified) == (row["size"], row["modified"]):
            del listed[file.path]
    return [listed[path] for path in sorted(listed)]


def share_out(spark: SparkSession, files: list[Reading]) -> RDD[Input]:
    """Adds the content of the files that the executors cannot open themselves."""
    context, shares = spark.sparkContext, []
    local = [Input(file.path, file.size, file.modified, file.local_path) for file in files if file.local_path]
    if local:
        # Neighbours by name are mostly of one host, and have the same binaries.
        shares.append(spread(context, local, max(context.defaultParallelism, -(-len(local) // BATCH_FILES))))
    if remote := [file.path for file in files if not file.local_path]:
        rows = remote_files(spark, remote).selectExpr("path", "unix_micros(modificationTime)", "content").rdd
        shares.append(rows.map(lambda row: Input.remote(*row)))
    return reduce(RDD.union, shares)
