"""An executor's task: runs sp-analyze on batches of files, so that a binary is indexed once for many.

A Spark task has one output, and an ingest has several tables. So the task gives blocks of rows in
Arrow's stream format, each with the name of its table, and `unpack` opens them later.
"""

import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from . import FleetError
from .extract import Extraction, Piece, Source
from .keys import key_of
from .tables import OUTCOMES

BATCH_FILES, BATCH_BYTES = 500, 512 << 20
MOST_KNOWN_KEYS = 2_000_000
DATABASE_VERSION = 2
BLOCKS = "table string, block binary"


@dataclass(frozen=True)
class Analyzer:
    programs: list[str]  # an executor takes the first that it has
    options: list[str]
    environment: dict[str, str]
    with_commands: bool

    def run(self, *arguments: str) -> str | None:
        """Returns why it failed, if it did."""
        program = next(filter(None, map(shutil.which, self.programs)), None)
        if not program:
            raise FleetError(f"an executor has no {self.programs[-1]}: install it there, or give --analyzer")
        result = subprocess.run(
            [program, "--quiet", "--jobs=1", "--run-per-input", *self.options, *arguments],
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="backslashreplace",
        )
        if result.returncode < 0:
            return f"sp-analyze was ended by a signal: {signal.strsignal(-result.returncode)}"
        if result.returncode == 0:
            return None
        message = result.stderr.rpartition("sp-analyze: ")[2]
        return " ".join(message.strip().splitlines()) or f"sp-analyze exited with {result.returncode}"


class Task:
    def __init__(self, analyzer: Analyzer, ingest_id: str, scratch: Path) -> None:
        self.analyzer, self.ingest_id, self.scratch = analyzer, ingest_id, scratch
        self.known_keys: set[int] = set()

    def batches(self, files: Iterable[pa.RecordBatch]) -> Iterator[list[Source]]:
        """Each file gets a plain name in the scratch directory, which lasts until the next batch."""
        batch: list[Source] = []
        size = 0
        for file in (file for block in files for file in block.to_pylist()):
            local = self.scratch / f"{len(batch):06}.input"
            if file["content"] is None:
                local.symlink_to(file["path"].removeprefix("file:"))
            else:
                local.write_bytes(file["content"])
            batch.append(
                Source(file["path"], str(local), file["modified"], key_of(self.ingest_id, file["path"]))
            )
            size += file["size"]
            if len(batch) == BATCH_FILES or size >= BATCH_BYTES:
                yield batch
                for source in batch:
                    os.unlink(source.local_path)
                batch, size = [], 0
        if batch:
            yield batch

    def analyze(self, batch: list[Source]) -> Iterator[Piece]:
        """One bad file fails a whole analysis, so the others are then analyzed without it."""
        database = self.scratch / "batch.sqlite"
        pending = [batch]
        while pending:
            sources = pending.pop()
            failure = self.analyzer.run(f"--db={database}", *(source.local_path for source in sources))
            if not failure:
                yield from self.extract(database, sources)
                database.unlink()
            elif len(sources) == 1:
                reason = failure.replace(sources[0].local_path, "the file")
                yield (
                    "outcomes",
                    pa.Table.from_pylist([{"path": sources[0].path, "reason": reason}], OUTCOMES),
                )
            else:
                named = [source for source in sources if source.local_path in failure]
                suspects = named[:1] or sources[: len(sources) // 2]
                pending += [suspects, [source for source in sources if source not in suspects]]

    def extract(self, path: Path, sources: list[Source]) -> Iterator[Piece]:
        if len(self.known_keys) > MOST_KNOWN_KEYS:
            self.known_keys.clear()
        with closing(sqlite3.connect(path)) as database:
            if database.execute("PRAGMA user_version").fetchone() != (DATABASE_VERSION,):
                raise FleetError("an executor's sp-analyze is of another release than sp-fleet")
            yield from Extraction(database, sources, self.analyzer.with_commands, self.known_keys).pieces()


def pack(table: str, rows: pa.Table) -> pa.RecordBatch:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write_table(rows)
    return pa.record_batch({"table": [table], "block": [sink.getvalue().to_pybytes()]})


def unpack(blocks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    for batch in blocks:
        for block in batch["block"]:
            yield from pa.ipc.open_stream(block.as_py(), options=options)


def analyze_files(
    analyzer: Analyzer, ingest_id: str, files: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """`files` has path, size, modified and content, which is NULL for a file that is read in place."""
    # A bad option is no fault of the files.
    failure = analyzer.run("--version")
    if failure:
        raise FleetError(f"on an executor: {failure}")
    # Spark clears its own directories, also after a kill.
    spark_directory = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
    with tempfile.TemporaryDirectory(prefix="sp-fleet-", dir=spark_directory) as scratch:
        task = Task(analyzer, ingest_id, Path(scratch).absolute())
        for batch in task.batches(files):
            for table, rows in task.analyze(batch):
                if rows.num_rows:
                    yield pack(table, rows)
