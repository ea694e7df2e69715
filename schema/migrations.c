#include "schema/migrations.h"

#include <stddef.h>

/* clang-format off */
static const char *const views_of_1[] = {
    "runs", "labels", "events", "processes", "threads", "modules", "functions", "_named_frames",
    "_leaves", "samples", "cpu_samples", "stack_frames", "stacks", "function_totals",
    "outer_function_totals", "line_totals", "call_edges", "diagnostics", "gaps", "allocations",
    "regions", NULL,
};

static const struct sp_migration_step steps_to_2[] = {
    {SP_STEP_ADD_COLUMN, "_runs", "exit_status", .definition = "INTEGER", .value = "NULL"},
    {SP_STEP_ADD_COLUMN, "_events", "unsampled_rows",
     .definition = "INTEGER NOT NULL DEFAULT 0", .value = "0"},
    {SP_STEP_ADD_COLUMN, "_events", "unsampled_weight",
     .definition = "INTEGER NOT NULL DEFAULT 0", .value = "0"},
    {SP_STEP_ADD_TABLE, "_former_thread_names",
     .definition = "(thread_id INTEGER NOT NULL, end_ns INTEGER NOT NULL, thread TEXT NOT NULL,"
                   " PRIMARY KEY (thread_id, end_ns)) WITHOUT ROWID"},
    {SP_STEP_ADD_TABLE, "_diagnostic_events",
     .definition = "(run_id INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,"
                   " event_id INTEGER NOT NULL, samples INTEGER NOT NULL, weight INTEGER NOT NULL,"
                   " PRIMARY KEY (run_id, kind, subject, event_id)) WITHOUT ROWID"},
    {SP_STEP_ADD_TABLE, "_digests",
     .definition = "(source TEXT NOT NULL, first_id INTEGER NOT NULL, digests BLOB NOT NULL,"
                   " PRIMARY KEY (source, first_id)) WITHOUT ROWID"},
    {SP_STEP_ADD_TABLE, "_marks",
     .definition = "(mark_id INTEGER PRIMARY KEY, run_id INTEGER NOT NULL, segment INTEGER NOT"
                   " NULL, is_after INTEGER NOT NULL, all_segments INTEGER, run_segments INTEGER,"
                   " sample_id INTEGER, region_id INTEGER, event_id INTEGER, process_id INTEGER,"
                   " thread_id INTEGER, module_id INTEGER, file_id INTEGER, symbol_id INTEGER,"
                   " function_id INTEGER, frame_id INTEGER, stack_id INTEGER, depth INTEGER)"},
    {SP_STEP_ADD_TABLE, "_marked_rows",
     .definition = "(mark_id INTEGER NOT NULL, source TEXT NOT NULL, id INTEGER NOT NULL,"
                   " kind TEXT NOT NULL, subject TEXT NOT NULL, name TEXT, detail TEXT,"
                   " samples INTEGER, weight INTEGER, end_ns INTEGER,"
                   " PRIMARY KEY (mark_id, source, id, kind, subject)) WITHOUT ROWID"},
    {SP_STEP_ADD_TABLE, "_parameters",
     .definition = "(parameter_id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,"
                   " kind INTEGER NOT NULL, is_signed INTEGER NOT NULL)"},
    {SP_STEP_ADD_TABLE, "_arguments",
     .definition = "(sample_id INTEGER NOT NULL, depth INTEGER NOT NULL, position INTEGER NOT"
                   " NULL, parameter_id INTEGER NOT NULL, moment INTEGER NOT NULL, bits INTEGER,"
                   " enumerator TEXT, PRIMARY KEY (sample_id, depth, position)) WITHOUT ROWID"},
    {SP_STEP_ADD_TABLE, "_waits",
     .definition = "(sample_id INTEGER PRIMARY KEY, length_ns INTEGER, blocked_ns INTEGER,"
                   " reason INTEGER NOT NULL, object INTEGER, waker_thread_id INTEGER,"
                   " waker_stack_id INTEGER)"},
    {SP_STEP_ADD_COLUMN, "_gaps", "segment", .definition = "INTEGER", .value = "NULL"},
    /* The kernel's addresses go. Where its symbols start was not stored, so each frame gets what
     * analyze/ingest/kernel_names.h gives a nameless one. */
    {SP_STEP_CHANGE_COLUMN, "_frames", "address",
     .value = "(frame_id << 12) | (address & 4095)", .condition = "kind = 1"},
    {SP_STEP_CHANGE_COLUMN, "_functions", "function",
     .value = "printf('[kernel]+0x%x%s', function_id, substr(function, -3))",
     .condition = "unnamed AND substr(function, 1, 11) = '[kernel]+0x'"},
    {0},
};
/* clang-format on */

const struct sp_migration sp_migrations[] = {
    {views_of_1, steps_to_2},
};
