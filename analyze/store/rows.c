#include "analyze/store/rows.h"

#include <string.h>

_Static_assert(sizeof(const char *) == sizeof(int64_t), "a row is read as an array of fields");

#define INSERT "INSERT"
#define REPLACE "INSERT OR REPLACE"
#define ADD(column) column " = " column " + excluded." column
/* SQLite before 3.35 must be told the key. */
#define UPDATE(key) " ON CONFLICT (" key ") DO UPDATE SET "
#define ADD_COSTS ADD("self") "," ADD("total") "," ADD("self_samples") "," ADD("total_samples")

/* clang-format off */
const struct sp_table_definition sp_tables[SP_TABLE_COUNT] = {
    [SP_TABLE_RUNS] = {"_runs", "ittttttttiii", REPLACE, "", "SELECT * FROM _runs"},
    [SP_TABLE_SEGMENTS] = {"_segments", "iiiiiiii", REPLACE, "",
        "SELECT * FROM _segments WHERE run_id = ?1"},
    [SP_TABLE_LABELS] = {"_labels", "itt", REPLACE, "", NULL},
    [SP_TABLE_EVENTS] = {"_events", "iittiiiiiii", INSERT,
        UPDATE("event_id") ADD("samples") "," ADD("weight") "," ADD("complete_samples") ","
            ADD("guessed_samples") "," ADD("unnamed_samples") "," ADD("unsampled_rows") ","
            ADD("unsampled_weight"),
        "SELECT * FROM _events WHERE run_id = ?1"},
    [SP_TABLE_PROCESSES] = {"_processes", "iiiittii", REPLACE, "",
        "SELECT * FROM _processes WHERE run_id = ?1 ORDER BY process_id"},
    [SP_TABLE_THREADS] = {"_threads", "iiitii", REPLACE, "",
        "SELECT t.* FROM _threads t JOIN _processes USING (process_id) WHERE run_id = ?1"
        " ORDER BY thread_id"},
    [SP_TABLE_FORMER_THREAD_NAMES] = {"_former_thread_names", "iit", REPLACE, "", NULL},
    [SP_TABLE_MODULES] = {"_modules", "ittttti", INSERT,
        UPDATE("module_id") "mtime_ns = excluded.mtime_ns",
        "SELECT * FROM _modules ORDER BY 1"},
    [SP_TABLE_FILES] = {"_files", "it", INSERT, "", "SELECT * FROM _files ORDER BY 1"},
    [SP_TABLE_FUNCTIONS] = {"_functions", "ittiiiii", INSERT, "",
        "SELECT * FROM _functions ORDER BY 1"},
    [SP_TABLE_SYMBOLS] = {"_symbols", "it", INSERT, "", "SELECT * FROM _symbols ORDER BY 1"},
    [SP_TABLE_FRAMES] = {"_frames", "iiiiiiiiiii", INSERT, "", "SELECT * FROM _frames ORDER BY 1"},
    [SP_TABLE_STACKS] = {"_stacks", "iiiid", INSERT, "", "SELECT * FROM _stacks ORDER BY 1"},
    [SP_TABLE_DEPTHS] = {"_depths", "i", REPLACE, "", NULL},
    [SP_TABLE_SAMPLES] = {"_samples", "iiiiiiiiii", INSERT, "", NULL},
    [SP_TABLE_FUNCTION_TOTALS] = {"_function_totals", "iiiiii", INSERT,
        UPDATE("event_id, function_id") ADD_COSTS, NULL},
    [SP_TABLE_OUTER_FUNCTION_TOTALS] = {"_outer_function_totals", "iiiiii", INSERT,
        UPDATE("event_id, function_id") ADD_COSTS, NULL},
    [SP_TABLE_LINE_TOTALS] = {"_line_totals", "iiiiiiii", INSERT,
        UPDATE("event_id, function_id, file_id, line") ADD_COSTS, NULL},
    [SP_TABLE_CALL_EDGES] = {"_call_edges", "iiiii", INSERT,
        UPDATE("event_id, callee_id, caller_id") ADD("weight") "," ADD("samples"), NULL},
    [SP_TABLE_DIAGNOSTICS] = {"_diagnostics", "itttit", INSERT,
        UPDATE("run_id, kind, subject")
            "samples = coalesce(samples + excluded.samples, samples, excluded.samples),"
            "severity = max(severity, excluded.severity), advice = excluded.advice",
        NULL},
    [SP_TABLE_DIAGNOSTIC_EVENTS] = {"_diagnostic_events", "ittiii", INSERT,
        UPDATE("run_id, kind, subject, event_id") ADD("samples") "," ADD("weight"), NULL},
    [SP_TABLE_GAPS] = {"_gaps (run_id, start_ns, end_ns, reason, samples)", "iiiti", INSERT, "", NULL},
    [SP_TABLE_ALLOCATIONS] = {"_allocations", "iiiii", REPLACE, "",
        "SELECT a.* FROM _allocations a JOIN _processes p USING (process_id)"
        " WHERE run_id = ?1 AND freed_ns IS NULL AND p.end_ns IS NULL ORDER BY sample_id"},
    [SP_TABLE_REGIONS] = {"_regions", "iiiittiii", REPLACE, "",
        "SELECT * FROM _regions WHERE run_id = ?1 AND end_ns IS NULL ORDER BY depth"},
};
/* clang-format on */

struct sp_error *sp_copy_row(enum sp_table table, const void *row, struct sp_arena *arena,
                             const void **copy)
{
    const char *types = sp_tables[table].types;
    const char **fields = sp_arena_copy(arena, row, strlen(types) * sizeof *fields);
    SP_TRY_ALLOC(fields);
    for (size_t i = 0; types[i]; i++) {
        if (types[i] != 'i' && fields[i])
            SP_TRY_ALLOC(fields[i] = sp_arena_string(arena, fields[i]));
    }
    *copy = fields;
    return NULL;
}
