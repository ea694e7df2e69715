"""An ingest: analyzes what is unread, decides which segments count, writes the tables, and commits.

The analysis is written to a staging directory before anything is made of it. Spark repeats the tasks
of a lost executor, and a file that has grown meanwhile would give each table another answer.
"""

from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from .analysis import BLOCKS, Analyzer, analyze_files, unpack
from .inputs import IS_LOCAL, MOST_REMOTE_BYTES, list_unread, share_out
from .output import notice
from .store import STAGING, Store, literal
from .tables import OUTCOMES, TABLES

MOST_LISTED_FAULTS = 50
READING = "segment_id, recording_id, segment, samples, complete_samples, unnamed_samples"

# Of the copies of a segment, the one with the most in it counts: a file that has grown, a whole copy
# of a damaged one, or a reading with more binaries or symbols. At a tie, what is stored stays.
VERDICTS = f"""
WITH attempts AS (
    SELECT path, size, modified, {READING},
        CASE WHEN segment_id IS NOT NULL OR reason IS NOT NULL THEN reason
            WHEN size > {MOST_REMOTE_BYTES} THEN 'a file of over {MOST_REMOTE_BYTES >> 20} MiB ' ||
                'must be on a file system that the executors have mounted'
            ELSE 'Spark could not read the file' END AS reason
    FROM {{unread}} LEFT JOIN {{outcomes}} USING (path)),
held AS (
    SELECT path, size, modified, {READING}, reason
    FROM {{files}} f LEFT ANTI JOIN {{files}} later ON later.replaces = f.segment_id
    WHERE state = 'stored'),
ranked AS (
    SELECT *, max(if(is_new, NULL, segment_id)) OVER copies AS held_id,
        row_number() OVER (PARTITION BY recording_id, segment
            ORDER BY samples DESC, reason IS NULL DESC, complete_samples DESC, unnamed_samples,
                size DESC, is_new, path) AS rank
    FROM (SELECT *, true AS is_new FROM attempts UNION ALL SELECT *, false FROM held)
    WINDOW copies AS (PARTITION BY recording_id, segment))
SELECT *, if(rank = 1, held_id, NULL) AS replaces,
    CASE WHEN segment_id IS NULL THEN 'failed' WHEN rank = 1 THEN 'stored' ELSE 'repeated' END AS state
FROM ranked WHERE is_new
"""


class Ingest:
    def __init__(self, store: Store) -> None:
        self.store, self.spark = store, store.spark
        self.id = store.new_ingest_id()
        self.staging = f"{store.place(STAGING, self.id)}/blocks"

    def analyze(self, unread: DataFrame, analyzer: Analyzer) -> bool:
        """Returns whether there was anything to do."""
        count, local, remote = unread.selectExpr(
            "count(*)", f"count_if({IS_LOCAL})", f"count_if(NOT {IS_LOCAL} AND size <= {MOST_REMOTE_BYTES})"
        ).collect()[0]
        if not count:
            return False
        blocks = self.spark.createDataFrame([], BLOCKS)
        if local or remote:
            files = share_out(self.spark, unread, local, remote)
            blocks = files.mapInArrow(partial(analyze_files, analyzer, self.id), BLOCKS)
        blocks.write.partitionBy("table").parquet(self.staging, compression="none")
        return True

    def staged(self, table: str, schema: pa.Schema) -> DataFrame:
        blocks = self.spark.read.schema(BLOCKS).parquet(literal(self.staging))
        return blocks.where(blocks["table"] == table).mapInArrow(unpack, from_arrow_schema(schema))

    def judge(self, unread: DataFrame) -> DataFrame:
        """The new rows of `files`."""
        outcomes = self.staged("outcomes", OUTCOMES)
        verdicts = self.spark.sql(VERDICTS, unread=unread, outcomes=outcomes, files=self.store.read("files"))
        self.store.write("files", self.id, verdicts)
        return self.written("files")

    def written(self, table: str) -> DataFrame:
        reader = self.spark.read.schema(from_arrow_schema(TABLES[table]))
        return reader.parquet(literal(self.store.place(table, self.id)))

    def write_tables(self, verdicts: DataFrame) -> None:
        # A file that is moved after its analysis may have rows and no verdict. It counts at its new place.
        stored = verdicts.where("state = 'stored'")
        for table in ("segments", "samples"):
            rows = self.staged(table, TABLES[table])
            self.store.write(table, self.id, rows.join(stored, "segment_id", "left_semi"))
        for table, key in (("stacks", "stack_id"), ("functions", "function_id")):
            rows = self.staged(table, TABLES[table]).join(self.store.read(table), key, "left_anti")
            self.store.write(table, self.id, rows.dropDuplicates([key]))


def summarize(verdicts: DataFrame) -> dict[str, int]:
    counts = verdicts.selectExpr(
        "count_if(state = 'stored' AND replaces IS NULL) AS new",
        "count(replaces) AS completed",
        "count_if(state = 'repeated') AS repeated",
        "count_if(state = 'failed') AS failed",
        "count(reason) AS faulty",
    )
    return counts.collect()[0].asDict()


def list_faults(verdicts: DataFrame, count: int) -> None:
    faults = verdicts.where("reason IS NOT NULL").orderBy(sql.col("state") != "failed", "path")
    for file in faults.take(MOST_LISTED_FAULTS):
        notice(f"{file.path.removeprefix('file:')}: {file.state}: {file.reason}")
    if count > MOST_LISTED_FAULTS:
        notice(f"and {count - MOST_LISTED_FAULTS} more, which the view `files` has")


def list_warnings(segments: DataFrame) -> None:
    warnings = segments.selectExpr("segment_id", "inline(diagnostics)").where("severity = 'warning'")
    kinds = warnings.groupBy("kind").agg(sql.count_distinct("segment_id")).collect()
    if kinds:
        listed = ", ".join(f"{kind} in {count:,}" for kind, count in sorted(kinds))
        notice(f"segments have warnings, which the view `diagnostics` explains: {listed}")


def ingest(spark: SparkSession, inputs: list[str], directory: str, analyzer: Analyzer) -> int:
    """Returns the number of files that were cut, damaged or not read."""
    store = Store(spark, directory, create=True)
    unread = list_unread(spark, inputs, store).cache()
    job = Ingest(store)
    if analyzer.with_commands:
        store.keep_from_others()
    try:
        if not job.analyze(unread, analyzer):
            print("No file is new.")
            return 0
        verdicts = job.judge(unread)
        counts = summarize(verdicts)
        if counts["faulty"]:
            list_faults(verdicts, counts["faulty"])
        if counts["new"] or counts["completed"]:
            job.write_tables(verdicts)
            list_warnings(job.written("segments"))
        store.commit(job.id)
    except Exception:
        # An ingest that came first has deleted this one's files, whatever Spark made of that.
        store.check_not_overtaken(job.id)
        raise
    finally:
        store.clean_up(job.id)
    print(
        "Segments: {new} new, {completed} completed, {repeated} repeated. Failed files: {failed}.".format(
            **counts
        )
    )
    return counts["faulty"]
