"""Writes a selection as folded stacks, under a comment that tells sp-analyze their unit."""

import os
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from . import FleetError
from .output import printable
from .selection import Selection

HEADING = "# event: "
LINES = """
SELECT folded, sum(weight) AS weight FROM {weights} JOIN stacks USING (stack_id)
GROUP BY folded ORDER BY split(folded, ';')
"""


def check_replaceable(output: str) -> None:
    if output != "-" and os.path.isfile(output):
        with open(output, "rb") as file:
            if file.read(len(HEADING)) not in (b"", HEADING.encode()):
                raise FleetError(f"{output} is not an earlier output of sp-fleet folded; remove it first")


def write_whole(path: Path, lines: Iterable[str]) -> None:
    """Half a file would read as a smaller profile, so it gets its name only at the end."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.writelines(lines)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_folded(selection: Selection, output: str) -> None:
    rows = selection.weights.sparkSession.sql(LINES, weights=selection.weights).toLocalIterator()
    heading = f"{HEADING}{printable(selection.event)} {selection.unit}\n"
    lines = chain([heading], (f"{printable(row.folded)} {row.weight}\n" for row in rows))
    path = Path(output)
    if output == "-":
        sys.stdout.writelines(lines)
    elif path.exists() and not path.is_file():
        with path.open("w", encoding="utf-8") as device:
            device.writelines(lines)
    else:
        write_whole(path.resolve(), lines)
