"""Rows are Arrow tables. Between tasks they are blocks: compressed bytes, which the JVM only copies."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

Piece = tuple[str, pa.Table]  # some rows, and the name of their table
Block = tuple[str, bytes]  # the same, packed
COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
ON_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def pack(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=COMPRESSED) as writer:
        writer.write_table(rows)
    return bytes(sink.getvalue())


def unpack(block: bytes) -> pa.Table:
    return pa.ipc.open_stream(block, options=ON_THIS_THREAD).read_all()


def gather(pieces: Iterable[Piece], most_bytes: int) -> Iterator[Piece]:
    """Joins the pieces of each name, and holds back little more than `most_bytes` in all."""
    held: dict[str, list[pa.Table]] = {}
    size = 0
    for name, rows in pieces:
        if rows.num_rows:
            held.setdefault(name, []).append(rows)
            size += rows.nbytes
        if size >= most_bytes:
            yield from ((name, pa.concat_tables(parts)) for name, parts in held.items())
            held, size = {}, 0
    yield from ((name, pa.concat_tables(parts)) for name, parts in held.items())
