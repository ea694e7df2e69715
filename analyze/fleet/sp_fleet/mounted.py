"""Tables in a mounted directory, whose files the tasks read and write themselves.

Through Spark SQL the rows would cost more than their analysis, and each executor would spend further
seconds on loading it.
"""

import math
import os
import secrets
import socket
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark import RDD, SparkContext

from . import FleetError
from .blocks import COMPRESSED, ON_THIS_THREAD, Piece, gather
from .paths import LOCAL
from .shares import spread
from .tables import TABLES

ROW_GROUP_BYTES = 64 << 20
BYTES_A_SCAN, FILES_A_SCAN = 256 << 20, 2000
# Hardly a value repeats in these, so a dictionary would only cost time.
ENCODINGS = {"time": "DELTA_BINARY_PACKED", "time_ns": "DELTA_BINARY_PACKED"}


def check_visible(path: str) -> None:
    if not os.path.exists(path):
        raise FleetError(f"the executor on {socket.gethostname()} cannot see {path}: mount the tables there")


def stage_pieces(directory: str, pieces: Iterable[Piece]) -> list[tuple[str, str]]:
    """Gives a file for each table. Each attempt has its own, and the driver hears only of one."""
    check_visible(directory)
    attempt = f"{directory}/{secrets.token_hex(8)}"
    writers = {}
    with ExitStack() as opened:
        for table, rows in pieces:
            if table not in writers:
                file = opened.enter_context(pa.OSFile(f"{attempt}.{table}", "w"))
                writers[table] = opened.enter_context(
                    pa.ipc.new_stream(file, rows.schema, options=COMPRESSED)
                )
            writers[table].write_table(rows)
    return [(table, f"{attempt}.{table}") for table in writers]


def read_staged(file: tuple[str, str]) -> Iterator[Piece]:
    table, path = file
    with pa.OSFile(path) as stream:
        for batch in pa.ipc.open_stream(stream, options=ON_THIS_THREAD):
            yield table, pa.Table.from_batches([batch])


def read_rows(
    table: str, columns: list[str], condition: pc.Expression, paths: Iterable[str]
) -> Iterator[Piece]:
    import pyarrow.dataset  # slow to load, and most tasks do without

    paths = list(paths)
    for path in paths:
        check_visible(path)
    files = pyarrow.dataset.dataset(paths, TABLES[table], "parquet")
    for batch in files.to_batches(columns=columns, filter=condition, use_threads=False):
        if batch.num_rows:
            yield table, pa.Table.from_batches([batch])


def by_folder(places: dict[str, str], pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Names each piece for its folder. As in Spark, the day is in that name and not in the file."""
    for table, rows in pieces:
        if "day" not in rows.column_names:
            yield places[table], rows
            continue
        days = rows["day"].unique()
        for day in days:
            of_day = rows if len(days) == 1 else rows.filter(pc.equal(rows["day"], day))
            yield f"{places[table]}/day={day}", of_day.drop_columns("day")


def open_writer(path: str, schema: pa.Schema) -> pq.ParquetWriter:
    encodings = {name: ENCODINGS[name] for name in schema.names if name in ENCODINGS}
    repeating = [name for name in schema.names if name not in ENCODINGS]
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        use_dictionary=[*repeating, "labels.key_value.key", "labels.key_value.value"],
        column_encoding=encodings,
        write_page_checksum=True,
        store_schema=False,
    )


def write_rows(places: dict[str, str], staging: str, task: int, pieces: Iterable[Piece]) -> list[str]:
    """A file gets its name once it is whole, and a task that is repeated gives the same names."""
    check_visible(staging)
    drafts: dict[str, str] = {}
    writers: dict[str, pq.ParquetWriter] = {}
    with ExitStack() as opened:
        for folder, rows in gather(by_folder(places, pieces), ROW_GROUP_BYTES):
            if folder not in writers:
                drafts[folder] = f"{staging}/{secrets.token_hex(8)}.draft"
                writers[folder] = opened.enter_context(open_writer(drafts[folder], rows.schema))
            writers[folder].write_table(rows.unify_dictionaries())
    for folder, draft in drafts.items():
        os.makedirs(folder, exist_ok=True)
        os.replace(draft, f"{folder}/part-{task:05}.parquet")
    return list(drafts)


class StagedFiles:
    def __init__(self, context: SparkContext, files: list[tuple[str, str]]) -> None:
        self.context, self.files = context, files
        self.sizes: Counter[str] = Counter()
        for table, path in files:
            self.sizes[table] += os.path.getsize(path)

    def read(self, tables: tuple[str, ...], tasks: int) -> RDD[Piece]:
        return spread(self.context, [file for file in self.files if file[0] in tables], tasks).flatMap(
            read_staged
        )


class Mounted:
    def __init__(self, context: SparkContext) -> None:
        self.context = context

    def stage(self, pieces: RDD[Piece], directory: str) -> StagedFiles:
        directory = directory.removeprefix(LOCAL)
        os.makedirs(directory, exist_ok=True)
        return StagedFiles(self.context, pieces.mapPartitions(partial(stage_pieces, directory)).collect())

    def scan(self, table: str, places: list[str], columns: list[str], condition: pc.Expression) -> RDD[Piece]:
        folders = [place.removeprefix(LOCAL) for place in places]
        paths = [
            f"{folder}/{name}"
            for folder in folders
            for name in os.listdir(folder)
            if name.endswith(".parquet")
        ]
        tasks = math.ceil(sum(map(os.path.getsize, paths)) / BYTES_A_SCAN + len(paths) / FILES_A_SCAN)
        return spread(self.context, paths, tasks).mapPartitions(partial(read_rows, table, columns, condition))

    def write(self, pieces: RDD[Piece], places: dict[str, str], staging: str) -> None:
        folders = {table: place.removeprefix(LOCAL) for table, place in places.items()}
        staging = staging.removeprefix(LOCAL)
        os.makedirs(staging, exist_ok=True)
        pieces.mapPartitionsWithIndex(partial(write_rows, folders, staging)).collect()
