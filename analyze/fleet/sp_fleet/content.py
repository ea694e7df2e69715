"""Stores each function and stack once. Rows with the same key meet in one task, as do the stored keys."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import RDD

from .blocks import Block, Piece, gather, pack, unpack

KEYS = {"stacks": "stack_id", "functions": "function_id"}
SPLIT_AT_ONCE = 64 << 20


def split_by_key(tasks: int, pieces: Iterable[Piece]) -> Iterator[tuple[int, Block]]:
    for table, rows in gather(pieces, SPLIT_AT_ONCE):
        task_of_row = rows[KEYS[table]].to_numpy() % tasks
        for task in np.unique(task_of_row).tolist():
            yield task, (table, pack(rows.filter(task_of_row == task)))


def keep_new(blocks: Iterable[tuple[int, Block]]) -> Iterator[Piece]:
    """A block with only the key's column tells what is stored."""
    found, stored = defaultdict(list), defaultdict(list)
    for _, (table, block) in blocks:
        rows = unpack(block)
        if rows.num_columns == 1:
            stored[table].append(rows.column(0).to_numpy())
        else:
            found[table].append(rows)
    for table, parts in found.items():
        rows = pa.concat_tables(parts)
        keys, first_rows = np.unique(rows[KEYS[table]].to_numpy(), return_index=True)
        if stored[table]:
            first_rows = first_rows[~np.isin(keys, np.concatenate(stored[table]), assume_unique=True)]
        # In their first order, neighbours share most of their frames and compress well.
        yield table, rows.take(np.sort(first_rows))


def new_content(found: RDD[Piece], stored_keys: RDD[Piece], tasks: int) -> RDD[Piece]:
    split = partial(split_by_key, tasks)
    blocks = found.mapPartitions(split).union(stored_keys.mapPartitions(split))
    return blocks.partitionBy(tasks, int).mapPartitions(keep_new)
