"""Prints rows as a table, CSV or JSON. Names come from other people's programs, and stay text."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice

FORMATS = ("table", "csv", "json")
ROWS_ALIGNED_AT_ONCE = 10_000
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f]")
SCALES = {
    "nanoseconds": [(3600 * 10**9, "h"), (60 * 10**9, "min"), (10**9, "s"), (10**6, "ms"), (10**3, "us")],
    "bytes": [(1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")],
}


class Figure(str):
    """A number that has been formatted, which a table still aligns to the right."""


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: "".join(f"\\x{byte:02x}" for byte in found[0].encode()), text)


def notice(message: str) -> None:
    print(f"sp-fleet: {printable(message)}", file=sys.stderr)


def quantity(weight: int, unit: str) -> Figure:
    for size, name in SCALES.get(unit, []):
        if weight >= size:
            return Figure(f"{weight / size:,.1f} {name}")
    return Figure(f"{weight:,}" + {"nanoseconds": " ns", "bytes": " B"}.get(unit, ""))


def plain(value: object) -> object:
    """One of Spark's values as one of JSON's."""
    if hasattr(value, "asDict"):
        return plain(value.asDict())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return f"{value.isoformat()}Z"
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


def cell(value: object) -> str:
    value = plain(value)
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def csv_cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and re.match(r"[-=+@\t\r]", value)
    text = "".join(
        part if part in "\t\r\n" else printable(part) for part in re.split(r"([\t\r\n])", cell(value))
    )
    return f"'{text}" if is_formula else text


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    remaining = iter(rows)
    first = list(islice(remaining, ROWS_ALIGNED_AT_ONCE))
    widths = [
        max(len(printable(cell(value))) for value in column) for column in zip(columns, *first, strict=True)
    ]
    is_number = [
        any(isinstance(value, int | float | Decimal | Figure) for value in column)
        for column in zip(columns, *first, strict=True)
    ]
    for row in chain([columns], first, remaining):
        texts = [printable(cell(value)) for value in row]
        cells = zip(texts, widths, is_number, strict=True)
        print(
            "  ".join(
                text.rjust(width) if right else text.ljust(width) for text, width, right in cells
            ).rstrip()
        )


def distinct_keys(columns: Sequence[str]) -> list[str]:
    """A repeated name is numbered, as `sp-analyze query` does."""
    keys: list[str] = []
    for column in columns:
        key, number = column, 0
        while key in keys or (number and key in columns):
            number += 1
            key = f"{column}:{number}"
        keys.append(key)
    return keys


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[object]], form: str) -> None:
    if form == "table":
        print_table(columns, rows)
    elif form == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows(map(csv_cell, row) for row in chain([columns], rows))
    else:
        keys, separator = distinct_keys(columns), "["
        for row in rows:
            print(separator, json.dumps(dict(zip(keys, map(plain, row), strict=True))), sep="\n", end="")
            separator = ","
        print("[]" if separator == "[" else "\n]")
