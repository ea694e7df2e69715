"""Paths as Hadoop names them."""

import re
from typing import Any

from pyspark.sql import SparkSession

LOCAL = "file:"


def literal(path: str) -> str:
    """Spark takes every path for a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def hadoop_path(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """Java's objects for the file system and for the absolute path."""
    jvm: Any = spark._jvm
    named = jvm.org.apache.hadoop.fs.Path(path)
    files = named.getFileSystem(spark._jsc.hadoopConfiguration())
    return files, files.makeQualified(named)


def paths_of(spark: SparkSession, statuses: Any) -> list[str]:
    """Of an array of Hadoop's. A call to the JVM for each would take seconds."""
    if not statuses:
        return []
    jvm: Any = spark._jvm
    paths = jvm.org.apache.hadoop.fs.FileUtil.stat2Paths(statuses)
    return str(jvm.scala.Predef.genericWrapArray(paths).mkString("\0")).split("\0")
