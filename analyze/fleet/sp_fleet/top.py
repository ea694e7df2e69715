"""The functions that cost most, and how their shares differ between two values of a label."""

import math
from argparse import Namespace
from collections.abc import Iterable, Sequence
from itertools import groupby

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as sql

from . import FleetError
from .output import Figure, print_rows, printable, quantity
from .selection import Selection

# A binary without debug information names no files. Its function is then taken for the one of that
# name which has a file, if there is just one.
COSTS = """
WITH namesakes AS (
    SELECT function_id,
        CASE WHEN file IS NULL AND count(file) OVER name = 1
            THEN max(if(file IS NULL, NULL, function_id)) OVER name ELSE function_id END AS shown_id
    FROM functions WINDOW name AS (PARTITION BY function, signature, module, build_id)),
members AS (
    SELECT stack_id, shown_id, min(depth) = 0 AS is_leaf
    FROM (SELECT stack_id, posexplode(function_ids) AS (depth, function_id)
        FROM _stacks LEFT SEMI JOIN {weights} USING (stack_id))
    JOIN namesakes USING (function_id) GROUP BY stack_id, shown_id),
costs AS (
    SELECT part, shown_id AS function_id, sum(if(is_leaf, weight, 0)) AS self, sum(weight) AS total,
        sum(if(is_leaf, samples, 0)) AS self_samples, sum(samples) AS total_samples
    FROM {weights} JOIN members USING (stack_id) GROUP BY part, shown_id)
SELECT *, sum(self) OVER (PARTITION BY part) AS whole
FROM costs JOIN functions USING (function_id)
"""
NAMES = ["function", "module", "file"]


def costs_of(weights: DataFrame) -> DataFrame:
    return weights.sparkSession.sql(COSTS, weights=weights)


def percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 2) if whole else 0.0


def print_costs(heading: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(printable(heading))
    cells = ([Figure(f"{cell:.2f}") if isinstance(cell, float) else cell for cell in row] for row in rows)
    print_rows(columns, cells, "table")


def print_top(selection: Selection, arguments: Namespace) -> None:
    order = [sql.desc(arguments.sort), sql.desc("total"), sql.asc("function"), sql.asc("function_id")]
    costs = costs_of(selection.weights).where(f"{arguments.sort} > 0")
    costs = costs.withColumn("rank", sql.row_number().over(Window.partitionBy("part").orderBy(*order)))
    if arguments.limit:
        costs = costs.where(sql.col("rank") <= arguments.limit)
    part_order = sql.asc("part") if arguments.by == "day" else sql.desc("whole")
    rows = costs.orderBy(part_order, "part", "rank").toLocalIterator()
    if arguments.format == "table":
        print_lists(selection, arguments.by, rows)
        return
    numbers = ["self", "total", "self_samples", "total_samples"]
    columns = ["event", "unit", "self_percent", "total_percent", *numbers, *NAMES]

    def values(row: Row) -> list[object]:
        shares = [percent(row.self, row.whole), percent(row.total, row.whole)]
        own = [selection.event, selection.unit, *shares, *(row[name] for name in numbers + NAMES)]
        return [row.part, *own] if arguments.by else own

    print_rows([arguments.by, *columns] if arguments.by else columns, map(values, rows), arguments.format)


def print_lists(selection: Selection, by: str | None, rows: Iterable[Row]) -> None:
    for number, ((part, whole), costs) in enumerate(groupby(rows, lambda row: (row.part, row.whole))):
        if number:
            print()
        heading = f"{selection.event}: {quantity(whole, selection.unit)}"
        if by:
            heading = f"{by.removeprefix('label:')} {'(none)' if part is None else part}, {heading}"
        cells = [
            [percent(row.self, whole), percent(row.total, whole), quantity(row.self, selection.unit)]
            + [row[name] for name in NAMES]
            for row in costs
        ]
        print_costs(heading, ["self%", "total%", "self", *NAMES], cells)


def noise(row: Row, before: Row, after: Row) -> float:
    """Two standard errors of the change, in points, if the samples are independent."""
    if not before.samples or not after.samples:
        return 100.0
    pooled = (row.before + row.after) / (before.weight + after.weight)
    return round(200 * math.sqrt(pooled * (1 - pooled) * (1 / before.samples + 1 / after.samples)), 2)


def print_comparison(selection: Selection, arguments: Namespace) -> None:
    """It compares shares, as the two sides seldom ran on as many hosts or for as long."""
    key, *values = arguments.compare
    sums = selection.weights.groupBy("part").agg(
        sql.sum("weight").alias("weight"), sql.sum("samples").alias("samples")
    )
    sides = {row.part: row for row in sums.where(sql.col("part").isin(values)).collect() if row.weight}
    for value in values:
        if value not in sides:
            present = [row.part for row in sums.where("part IS NOT NULL").orderBy("part").take(10)]
            hint = f"its values include {', '.join(present)}" if present else "none has that label"
            raise FleetError(f"no selected sample has {key}={value}; {hint}")
    before, after = (sides[value] for value in values)

    costs = costs_of(selection.weights.where(sql.col("part").isin(values)))
    changes = costs.groupBy("function_id", *NAMES).agg(
        *(
            sql.sum(sql.when(costs.part == value, costs[arguments.sort]).otherwise(0)).alias(side)
            for side, value in zip(("before", "after"), values, strict=True)
        )
    )
    change = changes.after / after.weight - changes.before / before.weight
    changes = changes.where("before > 0 OR after > 0").orderBy(sql.abs(change).desc(), *NAMES)
    if arguments.limit:
        changes = changes.limit(arguments.limit)

    def cells(row: Row) -> list[object]:
        shares = [percent(row.before, before.weight), percent(row.after, after.weight)]
        shares += [
            percent(row.after / after.weight - row.before / before.weight, 1),
            noise(row, before, after),
        ]
        weights = [row.before, row.after]
        if arguments.format == "table":
            weights = [quantity(weight, selection.unit) for weight in weights]
        return [*shares, *weights, *(row[name] for name in NAMES)]

    rows = map(cells, changes.toLocalIterator())
    rest = ["change", "noise", "before", "after", *NAMES]
    if arguments.format == "table":
        wholes = [f"{key}={side.part} ({quantity(side.weight, selection.unit)})" for side in (before, after)]
        heading = f"{selection.event}, {arguments.sort}: {wholes[0]} to {wholes[1]}"
        print_costs(heading, ["before%", "after%", *rest], rows)
    else:
        columns = ["event", "unit", "before_percent", "after_percent", *rest]
        print_rows(columns, ([selection.event, selection.unit, *row] for row in rows), arguments.format)
