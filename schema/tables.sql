-- Private storage. The interface is views.sql, and docs/schema.md describes its columns.
-- All text is valid UTF-8: other bytes are written as \xNN.

CREATE TABLE _runs (
    run_id INTEGER PRIMARY KEY,
    recording_id TEXT NOT NULL,
    source TEXT, command TEXT, started_at TEXT,
    host TEXT, kernel TEXT, arch TEXT, backend TEXT,
    stack_size INTEGER,
    scrubbed INTEGER NOT NULL,
    exit_status INTEGER
);

-- One for each file of a run. `position` is how far it has been stored, so that a file which has
-- grown adds only what is new.
CREATE TABLE _segments (
    run_id INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    position INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    cpu_time_ns INTEGER,
    ended INTEGER NOT NULL,
    damaged INTEGER NOT NULL,
    PRIMARY KEY (run_id, segment)
) WITHOUT ROWID;

CREATE TABLE _labels (
    run_id INTEGER NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (run_id, key)
) WITHOUT ROWID;

CREATE TABLE _events (
    event_id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL,
    event TEXT NOT NULL,
    unit TEXT NOT NULL,
    samples INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    complete_samples INTEGER NOT NULL,
    guessed_samples INTEGER NOT NULL,
    unnamed_samples INTEGER NOT NULL,
    unsampled_rows INTEGER NOT NULL DEFAULT 0,
    unsampled_weight INTEGER NOT NULL DEFAULT 0
);

-- In these two, end_ns is NULL for what was still running at the end.
CREATE TABLE _processes (
    process_id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL,
    pid INTEGER NOT NULL,
    parent_process_id INTEGER,
    process TEXT, command TEXT,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER
);

CREATE TABLE _threads (
    thread_id INTEGER PRIMARY KEY,
    process_id INTEGER NOT NULL,
    tid INTEGER NOT NULL,
    thread TEXT,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER
);

-- What a thread was called before the name in _threads. Each name holds until its end_ns.
CREATE TABLE _former_thread_names (
    thread_id INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (thread_id, end_ns)
) WITHOUT ROWID;

CREATE TABLE _modules (
    module_id INTEGER PRIMARY KEY,
    module TEXT NOT NULL,
    path TEXT, build_id TEXT, symbols_from TEXT,
    identity TEXT NOT NULL, -- equal for the same binary in another run
    mtime_ns INTEGER        -- of the binary when it was recorded, on the wall clock
);

CREATE TABLE _files (file_id INTEGER PRIMARY KEY, file TEXT NOT NULL);

CREATE TABLE _functions (
    function_id INTEGER PRIMARY KEY,
    function TEXT NOT NULL,
    signature TEXT,
    module_id INTEGER,
    file_id INTEGER,
    line INTEGER,
    place INTEGER NOT NULL, -- tells same-named statics apart where no file does
    unnamed INTEGER NOT NULL
);

CREATE TABLE _symbols (symbol_id INTEGER PRIMARY KEY, symbol TEXT NOT NULL);

-- The frames of one address have consecutive ids, innermost first; the last is not inlined.
CREATE TABLE _frames (
    frame_id INTEGER PRIMARY KEY,
    function_id INTEGER NOT NULL,
    outer_function_id INTEGER NOT NULL,
    symbol_id INTEGER,
    file_id INTEGER,
    line INTEGER,
    inlined INTEGER NOT NULL,
    module_id INTEGER,
    address INTEGER,
    kind INTEGER NOT NULL,   -- 0 user, 1 kernel, 2 jit
    variant INTEGER NOT NULL -- tells apart kernel or JIT code that had the same address
);

-- `frames` holds a decimal number of `width` digits for each depth, leaf first: twice the
-- frame_id, plus 1 if the function is repeated. A row for each stack is far quicker to write than a
-- row for each frame, and with fixed widths SQL still reaches any depth directly.
CREATE TABLE _stacks (
    stack_id INTEGER PRIMARY KEY,
    leaf_frame_id INTEGER NOT NULL,
    frame_count INTEGER NOT NULL,
    width INTEGER NOT NULL,
    frames BLOB NOT NULL
);

-- 0, 1, 2, ... as far as the deepest stack goes.
CREATE TABLE _depths (depth INTEGER PRIMARY KEY);

-- A hash of four bytes for each row of the six tables above _depths, a thousand to a row here. They
-- let an append find what is stored already (analyze/store/digests.h). Missing ones are made anew.
CREATE TABLE _digests (
    source TEXT NOT NULL, first_id INTEGER NOT NULL, digests BLOB NOT NULL,
    PRIMARY KEY (source, first_id)
) WITHOUT ROWID;

CREATE TABLE _samples (
    sample_id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL,
    event_id INTEGER NOT NULL,
    time_ns INTEGER NOT NULL,
    thread_id INTEGER NOT NULL,
    cpu INTEGER,
    weight INTEGER NOT NULL,
    stack_id INTEGER NOT NULL,
    outcome INTEGER NOT NULL, -- twice the position of `unwind` in its list, plus `guessed`
    region_id INTEGER
);

CREATE TABLE _function_totals (
    event_id INTEGER NOT NULL, function_id INTEGER NOT NULL,
    self INTEGER NOT NULL, total INTEGER NOT NULL,
    self_samples INTEGER NOT NULL, total_samples INTEGER NOT NULL,
    PRIMARY KEY (event_id, function_id)
) WITHOUT ROWID;

CREATE TABLE _outer_function_totals (
    event_id INTEGER NOT NULL, function_id INTEGER NOT NULL,
    self INTEGER NOT NULL, total INTEGER NOT NULL,
    self_samples INTEGER NOT NULL, total_samples INTEGER NOT NULL,
    PRIMARY KEY (event_id, function_id)
) WITHOUT ROWID;

-- A key cannot be NULL, so here an unknown file or line is 0.
CREATE TABLE _line_totals (
    event_id INTEGER NOT NULL, function_id INTEGER NOT NULL,
    file_id INTEGER NOT NULL, line INTEGER NOT NULL,
    self INTEGER NOT NULL, total INTEGER NOT NULL,
    self_samples INTEGER NOT NULL, total_samples INTEGER NOT NULL,
    PRIMARY KEY (event_id, function_id, file_id, line)
) WITHOUT ROWID;

CREATE TABLE _call_edges (
    event_id INTEGER NOT NULL, callee_id INTEGER NOT NULL, caller_id INTEGER NOT NULL,
    weight INTEGER NOT NULL, samples INTEGER NOT NULL,
    PRIMARY KEY (event_id, callee_id, caller_id)
) WITHOUT ROWID;

CREATE TABLE _diagnostics (
    run_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL, -- '' for the whole run
    severity TEXT NOT NULL,
    samples INTEGER,
    advice TEXT NOT NULL,
    PRIMARY KEY (run_id, kind, subject)
) WITHOUT ROWID;

-- What a diagnostic affects of each event, where that is known.
CREATE TABLE _diagnostic_events (
    run_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    event_id INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    PRIMARY KEY (run_id, kind, subject, event_id)
) WITHOUT ROWID;

CREATE TABLE _gaps (
    run_id INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    reason TEXT NOT NULL,
    samples INTEGER,
    segment INTEGER -- only of one that is in _marks; -1 is "not the one being added"
);

CREATE TABLE _allocations (
    sample_id INTEGER PRIMARY KEY,
    process_id INTEGER NOT NULL,
    address INTEGER NOT NULL, -- for a later segment's free
    size INTEGER NOT NULL,
    freed_ns INTEGER
);

-- What more there is to say of an off-cpu sample, or of a runnable one that stands for several.
CREATE TABLE _waits (
    sample_id INTEGER PRIMARY KEY,
    length_ns INTEGER,  -- only where it is not the sample's weight
    blocked_ns INTEGER, -- from its start until it was woken
    reason INTEGER NOT NULL, -- formats/profile/wait_reason.h
    object INTEGER,
    waker_thread_id INTEGER,
    waker_stack_id INTEGER
);

CREATE TABLE _parameters (
    parameter_id INTEGER PRIMARY KEY, -- a hash of the rest
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    kind INTEGER NOT NULL,
    is_signed INTEGER NOT NULL
);

CREATE TABLE _arguments (
    sample_id INTEGER NOT NULL,
    depth INTEGER NOT NULL,
    position INTEGER NOT NULL,
    parameter_id INTEGER NOT NULL,
    moment INTEGER NOT NULL, -- 0 if the value is not known
    bits INTEGER, -- NULL stands for the least integer
    enumerator TEXT,
    PRIMARY KEY (sample_id, depth, position)
) WITHOUT ROWID;

CREATE TABLE _regions (
    region_id INTEGER PRIMARY KEY,
    parent_region_id INTEGER,
    run_id INTEGER NOT NULL,
    thread_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    path TEXT NOT NULL, -- the names from the outermost in, joined by slashes
    depth INTEGER NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER
);

-- The state of the database before and after a segment whose file had not ended, so that it can be
-- taken out again. marks.sql writes these two, and retraction.sql reads them.
CREATE TABLE _marks (
    mark_id INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL, segment INTEGER NOT NULL, is_after INTEGER NOT NULL,
    -- How many other segments there were. NULL once one of those has been taken out.
    all_segments INTEGER, run_segments INTEGER,
    -- The last id of each table.
    sample_id INTEGER, region_id INTEGER, event_id INTEGER, process_id INTEGER, thread_id INTEGER,
    module_id INTEGER, file_id INTEGER, symbol_id INTEGER, function_id INTEGER, frame_id INTEGER,
    stack_id INTEGER, depth INTEGER
);

-- The run's diagnostics at a mark, and its processes, threads and regions that were open.
CREATE TABLE _marked_rows (
    mark_id INTEGER NOT NULL,
    source TEXT NOT NULL, -- the table
    id INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,
    name TEXT, detail TEXT, samples INTEGER, weight INTEGER, end_ns INTEGER,
    PRIMARY KEY (mark_id, source, id, kind, subject)
) WITHOUT ROWID;
