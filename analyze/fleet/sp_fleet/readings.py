"""The rows of the table `files`, and the rule that says which copy of a segment counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from .tables import TABLES

ROWS_AT_ONCE = 50_000


@dataclass(slots=True)
class Reading:
    path: str  # as Spark names it
    size: int
    modified: datetime
    reason: str | None = None
    state: str = "failed"
    segment_id: int | None = None
    recording_id: str | None = None
    segment: int | None = None
    samples: int | None = None
    complete_samples: int | None = None
    unnamed_samples: int | None = None
    replaces: int | None = None
    local_path: str | None = None  # if the file is read in place; it need not be UTF-8

    def merit(self) -> tuple[int, ...]:
        """A file that has grown, a whole copy of a damaged one, or more binaries or symbols."""
        return (
            self.samples or 0,
            self.reason is None,
            self.complete_samples or 0,
            -(self.unnamed_samples or 0),
            self.size,
        )


def as_tables(readings: Iterable[Reading]) -> Iterator[pa.Table]:
    schema, remaining = TABLES["files"], iter(readings)
    while some := list(islice(remaining, ROWS_AT_ONCE)):
        yield pa.table([[getattr(reading, name) for reading in some] for name in schema.names], schema)


def is_stored_copy_of(readings: list[Reading]) -> pc.Expression:
    """A condition on `files`. A recording may last for months, so its ID alone would select too much."""
    segment = pc.binary_join_element_wise(pc.field("recording_id"), pc.field("segment").cast("string"), " ")
    wanted = pa.array([f"{reading.recording_id} {reading.segment}" for reading in readings], pa.string())
    return (pc.field("state") == "stored") & segment.isin(wanted)


def judge(readings: list[Reading], earlier: list[Reading]) -> None:
    """Sets `state` and `replaces` of files that were analyzed. At a tie, what is stored stays."""
    replaced = {reading.replaces for reading in earlier}
    held = {(old.recording_id, old.segment): old for old in earlier if old.segment_id not in replaced}
    copies = defaultdict(list)
    for reading in readings:
        reading.state = "repeated"
        copies[reading.recording_id, reading.segment].append(reading)
    for segment, rivals in copies.items():
        best, old = max(rivals, key=Reading.merit), held.get(segment)
        if not old or best.merit() > old.merit():
            best.state = "stored"
            best.replaces = old.segment_id if old else None
