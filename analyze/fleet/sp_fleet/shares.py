"""Hands a list of the driver's to tasks."""

from itertools import pairwise
from typing import TypeVar

from pyspark import RDD, SparkContext

Item = TypeVar("Item")


def spread(context: SparkContext, items: list[Item], tasks: int) -> RDD[Item]:
    """In even shares of neighbours. `parallelize` alone gives one task up to twice as many as another."""
    tasks = max(min(tasks, len(items)), 1)
    bounds = [len(items) * task // tasks for task in range(tasks + 1)]
    return context.parallelize([items[start:end] for start, end in pairwise(bounds)], tasks).flatMap(iter)
