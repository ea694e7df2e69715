"""What an ingest needs of the file system that has the tables. mounted.py and remote.py provide it."""

from collections import Counter
from typing import Protocol

import pyarrow.compute as pc
from pyspark import RDD

from .blocks import Piece


class Staged(Protocol):
    """The output of the one attempt at each task that counts."""

    sizes: Counter[str]  # in bytes, by table

    def read(self, tables: tuple[str, ...], tasks: int) -> RDD[Piece]: ...


class Storage(Protocol):
    def stage(self, pieces: RDD[Piece], directory: str) -> Staged: ...

    def scan(self, table: str, places: list[str], columns: list[str], condition: pc.Expression) -> RDD[Piece]:
        """Reads a table that has no days."""

    def write(self, pieces: RDD[Piece], places: dict[str, str], staging: str) -> None:
        """`places` has the directory of each table."""
