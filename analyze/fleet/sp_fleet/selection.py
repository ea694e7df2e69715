"""The samples that `top` and `folded` work on: those of one event that meet a condition."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from . import FleetError


@dataclass(frozen=True)
class Selection:
    event: str
    unit: str
    weights: DataFrame  # part, stack_id, weight and samples


def part_column(by: str | None) -> Column:
    if not by:
        return sql.lit("")
    if by.startswith("label:"):
        return sql.try_element_at("labels", sql.lit(by.removeprefix("label:")))
    return sql.col(by).cast("string")


def choose_event(units: list[tuple[str, str]], wanted: str | None) -> tuple[str, str]:
    """Weights of two events, or of two units, never add up."""
    if not units:
        raise FleetError("no sample is selected")
    events = sorted({event for event, _ in units})
    if not wanted:
        wanted = events[0] if len(events) == 1 else "cpu"
    chosen = sorted(unit for event, unit in units if event == wanted)
    if not chosen:
        raise FleetError(f"no selected sample is of the event {wanted}; --event takes {', '.join(events)}")
    if len(chosen) > 1:
        raise FleetError(
            f"{wanted} is in {' and in '.join(chosen)}; choose with --where \"unit = '{chosen[0]}'\""
        )
    return wanted, chosen[0]


def select(spark: SparkSession, where: str | None, event: str | None, by: str | None = None) -> Selection:
    samples = spark.table("samples")
    if where:
        samples = samples.where(where)
    weights = samples.groupBy(part_column(by).alias("part"), "event", "unit", "stack_id").agg(
        sql.sum("weight").alias("weight"), sql.count_if(samples.unwind != "unsampled").alias("samples")
    )
    weights.cache()
    units = [(row.event, row.unit) for row in weights.select("event", "unit").distinct().collect()]
    event, unit = choose_event(units, event)
    return Selection(event, unit, weights.where(weights.event == event).drop("event", "unit"))
