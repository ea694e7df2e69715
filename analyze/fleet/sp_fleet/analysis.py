"""An executor's task: runs sp-analyze on batches of files, so that a binary is indexed once for many.

A Spark task has one output, and an ingest has several tables. So it gives pieces of rows, each with the
name of its table.
"""

import os
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from . import FleetError
from .blocks import Piece, gather
from .extract import EPOCH, Extraction, Source
from .keys import key_of
from .tables import OUTCOMES

BATCH_FILES, BATCH_BYTES = 1000, 512 << 20
MOST_KNOWN_KEYS = 2_000_000
DATABASE_VERSION = 2
PIECE_BYTES = 16 << 20


class Input(NamedTuple):
    path: str
    size: int
    modified: datetime
    local_path: str | None  # of a file that is read in place
    content: bytes = b""

    @staticmethod
    def remote(path: str, modified_us: int, content: bytes) -> "Input":
        return Input(path, len(content), EPOCH + timedelta(microseconds=modified_us), None, content)

    def why_unreadable(self) -> str | None:
        """The driver has listed the file, but another machine may not see the same."""
        if not self.local_path:
            return None
        executor = f"the executor on {socket.gethostname()}"
        try:
            with open(self.local_path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
        except FileNotFoundError:
            return f"{executor} cannot see the file: it is gone, or is not mounted there"
        except OSError as error:
            return f"{executor} cannot read the file: {error.strerror}"
        return None if size >= self.size else f"{executor} sees a smaller file than the driver did"


def failed(path: str, reason: str) -> Piece:
    return "outcomes", pa.Table.from_pylist([{"path": path, "reason": reason}], OUTCOMES)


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
        # sp-analyze keeps each input open, and needs descriptors for the binaries too.
        self.most_files = min(BATCH_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2)

    def pieces(self, files: Iterable[Input]) -> Iterator[Piece]:
        """Each file gets a plain name in the scratch directory, which lasts until the next batch."""
        batch: list[Source] = []
        size = 0
        for file in files:
            if reason := file.why_unreadable():
                yield failed(file.path, reason)
                continue
            local = f"{self.scratch}/{len(batch):06}.input"
            if file.local_path:
                os.symlink(file.local_path, local)
            else:
                Path(local).write_bytes(file.content)
            batch.append(Source(file.path, local, file.modified, key_of(self.ingest_id, file.path)))
            size += file.size
            if len(batch) == self.most_files or size >= BATCH_BYTES:
                yield from self.analyze(batch)
                for source in batch:
                    os.unlink(source.local_path)
                batch, size = [], 0
        if batch:
            yield from self.analyze(batch)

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
                yield failed(sources[0].path, failure.replace(sources[0].local_path, "the file"))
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


def analyze_files(analyzer: Analyzer, ingest_id: str, files: Iterable[Input]) -> Iterator[Piece]:
    # A bad option is no fault of the files.
    failure = analyzer.run("--version")
    if failure:
        raise FleetError(f"on an executor: {failure}")
    # Spark clears its own directories, also after a kill.
    spark_directory = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
    with tempfile.TemporaryDirectory(prefix="sp-fleet-", dir=spark_directory) as scratch:
        task = Task(analyzer, ingest_id, Path(scratch).absolute())
        yield from gather(task.pieces(files), PIECE_BYTES)
