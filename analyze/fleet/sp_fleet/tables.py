"""The columns of the Parquet tables, which docs/fleet-tables.md describes."""

import pyarrow as pa

KEY, INTEGER, TEXT, FLAG = pa.int64(), pa.int64(), pa.string(), pa.bool_()
TIME, DAY, LABELS = pa.timestamp("us", "UTC"), pa.date32(), pa.map_(pa.string(), pa.string())


def columns(**types: pa.DataType) -> pa.Schema:
    return pa.schema(types.items())


def list_of(**types: pa.DataType) -> pa.DataType:
    return pa.list_(pa.struct(types.items()))


# The first six are NULL if the file could not be analyzed.
READING = columns(
    segment_id=KEY,
    recording_id=TEXT,
    segment=INTEGER,
    samples=INTEGER,
    complete_samples=INTEGER,
    unnamed_samples=INTEGER,
    path=TEXT,
    reason=TEXT,
)
# What an executor says of a file.
OUTCOMES = pa.unify_schemas([READING, columns(warnings=pa.list_(TEXT))])

TABLES = {
    # Every reading of a file. This decides which segments count.
    "files": pa.unify_schemas([READING, columns(size=INTEGER, modified=TIME, state=TEXT, replaces=KEY)]),
    "segments": columns(
        segment_id=KEY,
        run_id=KEY,
        recording_id=TEXT,
        segment=INTEGER,
        source=TEXT,
        command=TEXT,
        started_at=TIME,
        start_ns=INTEGER,
        end_ns=INTEGER,
        host=TEXT,
        labels=LABELS,
        kernel=TEXT,
        arch=TEXT,
        backend=TEXT,
        samples=INTEGER,
        lost_samples=INTEGER,
        cpu_time_ns=INTEGER,
        intact=FLAG,
        events=list_of(
            event=TEXT,
            unit=TEXT,
            samples=INTEGER,
            weight=INTEGER,
            complete_samples=INTEGER,
            unnamed_samples=INTEGER,
            unsampled_rows=INTEGER,
            unsampled_weight=INTEGER,
        ),
        processes=list_of(process_id=KEY, pid=INTEGER, process=TEXT, command=TEXT),
        gaps=list_of(start_ns=INTEGER, end_ns=INTEGER, reason=TEXT, samples=INTEGER),
        diagnostics=list_of(severity=TEXT, kind=TEXT, subject=TEXT, samples=INTEGER, advice=TEXT),
        day=DAY,
    ),
    "samples": columns(
        segment_id=KEY,
        run_id=KEY,
        host=TEXT,
        labels=LABELS,
        time=TIME,
        time_ns=INTEGER,
        process_id=KEY,
        pid=INTEGER,
        process=TEXT,
        tid=INTEGER,
        thread=TEXT,
        event=TEXT,
        unit=TEXT,
        weight=INTEGER,
        unwind=TEXT,
        stack_id=KEY,
        function_id=KEY,
        line=INTEGER,
        day=DAY,
    ),
    "stacks": columns(stack_id=KEY, function_ids=pa.list_(KEY), inlined=pa.list_(FLAG)),
    "functions": columns(
        function_id=KEY, function=TEXT, signature=TEXT, module=TEXT, file=TEXT, build_id=TEXT
    ),
}
