"""The directory of tables, on any file system that Hadoop knows.

An ingest writes TABLE/ingest=ID/, which no reader looks at until commits/NUMBER/ID.json names it.
An ID starts with the number that its ingest means to commit, one more than the last that it saw.
Only one ingest gets each number, so whatever commits has seen all that was committed before it, and
the leftovers of a number that is taken can be deleted without asking whether their writer still runs.
"""

import json
import math
import os
import re
import secrets
from collections.abc import Iterator
from importlib import resources
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from . import FleetError
from .blocks import Piece, pack, unpack
from .mounted import Mounted
from .paths import LOCAL, hadoop_path, literal, paths_of
from .remote import Remote
from .storage import Storage
from .tables import TABLES, TEXT

FORMAT = 1
STAGING = "staging"
EVERY_ROW = pc.scalar(True)


def words_in(query: str) -> set[str]:
    return set(re.findall(r"\w+", query.lower()))


def number_of(ingest_id: str) -> str:
    return ingest_id.partition("-")[0]


class Store:
    def __init__(self, spark: SparkSession, directory: str, create: bool = False) -> None:
        self.spark = spark
        jvm: Any = spark._jvm
        self.hadoop = jvm.org.apache.hadoop.fs
        self.files, root = hadoop_path(spark, directory)
        self.root: str = root.toString()
        self.storage: Storage = Mounted(spark.sparkContext) if self.root.startswith(LOCAL) else Remote(spark)
        if not self.files.exists(self.path("commits")):
            if not create:
                raise FleetError(f"{directory} has no tables of sp-fleet; `sp-fleet ingest` makes them")
            # Another first ingest may just have made `commits`.
            if set(self.names_in("")) - {"lost+found", "commits"}:
                raise FleetError(f"{directory} has other files than tables of sp-fleet; give a new directory")
            self.files.mkdirs(self.path("commits"))
        self.commits = self.read_commits()
        self.check_format()

    def path(self, relative: str) -> Any:
        return self.hadoop.Path(f"{self.root}/{relative}")

    def names_in(self, relative: str) -> list[str]:
        if not self.files.exists(self.path(relative)):
            return []
        return list(map(os.path.basename, paths_of(self.spark, self.files.listStatus(self.path(relative)))))

    def read_commits(self) -> list[str]:
        found = self.files.globStatus(self.hadoop.Path(f"{literal(self.root)}/commits/*/[0-9]*.json"))
        return sorted(os.path.basename(path).removesuffix(".json") for path in paths_of(self.spark, found))

    def check_format(self) -> None:
        if not self.commits:
            return
        stream = self.files.open(self.path(f"commits/{number_of(self.commits[-1])}/{self.commits[-1]}.json"))
        content = bytes(stream.readAllBytes())
        stream.close()
        if json.loads(content)["format"] != FORMAT:
            raise FleetError(f"{self.root} was written by a later release of sp-fleet")

    def committed_places(self, table: str) -> list[str]:
        present = set(self.names_in(table))
        return [self.place(table, name) for name in self.commits if f"ingest={name}" in present]

    def read(self, table: str) -> DataFrame:
        """The committed rows, with the column `ingest`."""
        schema = from_arrow_schema(TABLES[table].append(pa.field("ingest", TEXT)))
        reader = self.spark.read.schema(schema)
        parts = self.committed_places(table)
        if parts:
            reader = reader.option("basePath", f"{self.root}/{table}")
        return reader.parquet(*map(literal, parts))

    def size_of(self, table: str) -> int:
        if not self.files.exists(self.path(table)):
            return 0
        return int(self.files.getContentSummary(self.path(table)).getLength())

    def tasks_for(self, load: float) -> int:
        """`load` is the number of tasks that would be full."""
        return max(self.spark.sparkContext.defaultParallelism, math.ceil(load))

    def scan(self, table: str, columns: list[str], condition: pc.Expression = EVERY_ROW) -> RDD[Piece]:
        """Committed rows. The condition is on those columns."""
        places = self.committed_places(table)
        if not places:
            return self.spark.sparkContext.emptyRDD()
        return self.storage.scan(table, places, columns, condition)

    def fetch(self, table: str, columns: list[str], condition: pc.Expression) -> Iterator[dict[str, Any]]:
        for block in self.scan(table, columns, condition).values().map(pack).collect():
            yield from unpack(block).to_pylist()

    def create_views(self, query: str) -> None:
        """Those that the query names, or else all. Each table costs a listing of its directories."""
        script = resources.files(__package__).joinpath("views.sql").read_text()
        views = {
            found[1]: found[0] for found in re.finditer(r"CREATE .*? VIEW (\w+) .*?(?=;\n)", script, re.S)
        }
        tables = {f"_{table}": table for table in TABLES}
        needed = words_in(query) & {*views, *tables} or {*views, *tables}
        # A view uses only those before it.
        for name in reversed(views):
            if name in needed:
                needed |= set(re.findall(r"(?:FROM|JOIN) (\w+)", views[name]))
        for name, table in tables.items():
            if name in needed:
                self.read(table).createOrReplaceTempView(name)
        for name, statement in views.items():
            if name in needed:
                self.spark.sql(statement)

    def new_ingest_id(self) -> str:
        last = int(number_of(self.commits[-1])) if self.commits else 0
        return f"{last + 1:08}-{secrets.token_hex(6)}"

    def place(self, table: str, ingest_id: str) -> str:
        return f"{self.root}/{table}/ingest={ingest_id}"

    def write(self, tables: tuple[str, ...], ingest_id: str, pieces: RDD[Piece]) -> None:
        places = {table: self.place(table, ingest_id) for table in tables}
        self.storage.write(pieces, places, self.place(STAGING, ingest_id))

    def keep_from_others(self) -> None:
        """For command lines, which may hold secrets."""
        mode = self.files.getFileStatus(self.path("")).getPermission().toShort()
        self.files.setPermission(self.path(""), self.hadoop.permission.FsPermission(f"{mode & ~0o7:03o}"))

    def commit(self, ingest_id: str) -> None:
        """A rename of a directory never replaces one that has a file, which settles a race."""
        draft = f"{STAGING}/ingest={ingest_id}/commit"
        stream = self.files.create(self.path(f"{draft}/{ingest_id}.json"))
        stream.write(json.dumps({"ingest": ingest_id, "format": FORMAT}).encode())
        stream.close()
        self.check_not_overtaken(ingest_id)
        self.files.rename(self.path(draft), self.path(f"commits/{number_of(ingest_id)}"))
        self.check_not_overtaken(ingest_id)
        if ingest_id not in self.read_commits():
            raise FleetError(f"cannot write to {self.root}/commits")

    def check_not_overtaken(self, ingest_id: str) -> None:
        for other in self.read_commits():
            if other != ingest_id and number_of(other) == number_of(ingest_id):
                raise FleetError(f"another ingest added to {self.root} meanwhile; run this one again")

    def clean_up(self, ingest_id: str) -> None:
        """Deletes what this ingest, and those that can no longer commit, have left."""
        commits = set(self.read_commits())
        taken = set(map(number_of, commits))
        for table in (*TABLES, STAGING):
            for name in self.names_in(table):
                writer = name.removeprefix("ingest=")
                has_ended = writer == ingest_id or number_of(writer) in taken
                if has_ended and (table == STAGING or writer not in commits):
                    self.files.delete(self.path(f"{table}/{name}"), True)
