"""Tables on HDFS or in an object store, which only Spark's JVM knows how to reach."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from .blocks import Piece, pack, unpack
from .paths import literal
from .tables import TABLES

BLOCKS = "table string, block binary"


def to_blocks(
    table: str, columns: list[str], condition: pc.Expression, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        rows = pa.table(batch).filter(condition).select(columns)
        if rows.num_rows:
            yield pa.record_batch({"table": [table], "block": [pack(rows)]})


def from_blocks(table: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for block in batch["block"]:
            yield from unpack(block.as_py()).cast(TABLES[table]).to_batches()


class StagedBlocks:
    def __init__(self, spark: SparkSession, directory: str) -> None:
        self.blocks = spark.read.schema(BLOCKS).parquet(literal(directory))
        sums = self.blocks.selectExpr("table", "length(block) AS size").groupBy("table").sum("size")
        self.sizes: Counter[str] = Counter({table: size for table, size in sums.collect()})

    def read(self, tables: tuple[str, ...], tasks: int) -> RDD[Piece]:
        blocks = self.blocks.where(self.blocks["table"].isin(*tables)).coalesce(tasks)
        return blocks.rdd.map(lambda row: (row.table, unpack(row.block)))


class Remote:
    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def stage(self, pieces: RDD[Piece], directory: str) -> StagedBlocks:
        blocks = self.spark.createDataFrame(pieces.mapValues(pack), BLOCKS)
        blocks.write.partitionBy("table").parquet(f"{directory}/blocks", compression="none")
        return StagedBlocks(self.spark, f"{directory}/blocks")

    def scan(self, table: str, places: list[str], columns: list[str], condition: pc.Expression) -> RDD[Piece]:
        schema = pa.schema(map(TABLES[table].field, columns))
        reader = self.spark.read.schema(from_arrow_schema(schema)).option("recursiveFileLookup", True)
        blocks = reader.parquet(*map(literal, places)).mapInArrow(
            partial(to_blocks, table, columns, condition), BLOCKS
        )
        return blocks.rdd.map(lambda row: (row.table, unpack(row.block)))

    def write(self, pieces: RDD[Piece], places: dict[str, str], staging: str) -> None:
        blocks = self.spark.createDataFrame(pieces.mapValues(pack), BLOCKS)
        for table, place in places.items():
            own = blocks.where(blocks["table"] == table)
            writer = own.mapInArrow(partial(from_blocks, table), from_arrow_schema(TABLES[table])).write
            if "day" in TABLES[table].names:
                writer = writer.partitionBy("day")
            writer.parquet(place)
