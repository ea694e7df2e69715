/* The private tables of schema/tables.sql, each as a struct whose fields are its columns. The
 * compiler takes a column's name, place and type from its field, and a row's table from its type.
 */
#pragma once

#include "formats/base/arena.h"
#include "formats/base/buffer.h"

/* For an integer. Text is NULL by a null pointer. */
#define SP_NULL INT64_MIN

static inline int64_t sp_null_if_zero(int64_t value)
{
    return value ? value : SP_NULL;
}

struct sp_run_row {
    int64_t run_id;
    const char *recording_id, *source, *command, *started_at, *host, *kernel, *arch, *backend;
    int64_t stack_size, scrubbed, exit_status;
};

struct sp_segment_row {
    int64_t run_id, segment, position, start_ns, end_ns, cpu_time_ns, ended, damaged;
};

struct sp_label_row {
    int64_t run_id;
    const char *key, *value;
};

/* The counts add to those of an earlier row, as do the totals and the diagnostics below. */
struct sp_event_row {
    int64_t event_id, run_id;
    const char *event, *unit;
    int64_t samples, weight, complete_samples, guessed_samples, unnamed_samples;
    int64_t unsampled_rows, unsampled_weight;
};

struct sp_process_row {
    int64_t process_id, run_id, pid, parent_process_id;
    const char *process, *command;
    int64_t start_ns, end_ns;
};

struct sp_thread_row {
    int64_t thread_id, process_id, tid;
    const char *thread;
    int64_t start_ns, end_ns;
};

struct sp_former_thread_name_row {
    int64_t thread_id, end_ns;
    const char *thread;
};

struct sp_module_row {
    int64_t module_id;
    const char *module, *path, *build_id, *symbols_from, *identity;
    int64_t mtime_ns;
};

struct sp_file_row {
    int64_t file_id;
    const char *file;
};

struct sp_symbol_row {
    int64_t symbol_id;
    const char *symbol;
};

struct sp_function_row {
    int64_t function_id;
    const char *function, *signature;
    int64_t module_id, file_id, line, place, unnamed;
};

struct sp_frame_row {
    int64_t frame_id, function_id, outer_function_id, symbol_id, file_id, line, inlined, module_id,
        address, kind, variant;
};

struct sp_stack_row {
    int64_t stack_id, leaf_frame_id, frame_count, width;
    struct sp_bytes frames;
};

struct sp_depth_row {
    int64_t depth;
};

struct sp_digests_row {
    const char *source;
    int64_t first_id;
    struct sp_bytes digests;
};

struct sp_sample_row {
    int64_t sample_id, run_id, event_id, time_ns, thread_id, cpu, weight, stack_id, outcome,
        region_id;
};

struct sp_function_total_row {
    int64_t event_id, function_id;
    int64_t self, total, self_samples, total_samples;
};

struct sp_outer_function_total_row {
    int64_t event_id, function_id;
    int64_t self, total, self_samples, total_samples;
};

struct sp_line_total_row {
    int64_t event_id, function_id, file_id, line;
    int64_t self, total, self_samples, total_samples;
};

struct sp_call_edge_row {
    int64_t event_id, callee_id, caller_id;
    int64_t weight, samples;
};

struct sp_diagnostic_row {
    int64_t run_id;
    const char *kind, *subject, *severity;
    int64_t samples;
    const char *advice;
};

struct sp_diagnostic_event_row {
    int64_t run_id;
    const char *kind, *subject;
    int64_t event_id, samples, weight;
};

struct sp_gap_row {
    int64_t run_id, start_ns, end_ns;
    const char *reason;
    int64_t samples;
};

struct sp_allocation_row {
    int64_t sample_id, process_id, address, size, freed_ns;
};

struct sp_parameter_row {
    int64_t parameter_id;
    const char *name, *type;
    int64_t kind, is_signed;
};

/* `bits` may be SP_NULL by chance, which the view reads as that number. */
struct sp_argument_row {
    int64_t sample_id, depth, position, parameter_id, moment, bits;
    const char *enumerator;
};

struct sp_wait_row {
    int64_t sample_id, length_ns, blocked_ns, reason, object, waker_thread_id, waker_stack_id;
};

struct sp_region_row {
    int64_t region_id, parent_region_id, run_id, thread_id;
    const char *name, *path;
    int64_t depth, start_ns, end_ns;
};

enum sp_store_table {
    SP_TABLE_RUNS,
    SP_TABLE_SEGMENTS,
    SP_TABLE_LABELS,
    SP_TABLE_EVENTS,
    SP_TABLE_PROCESSES,
    SP_TABLE_THREADS,
    SP_TABLE_FORMER_THREAD_NAMES,
    SP_TABLE_MODULES,
    SP_TABLE_FILES,
    SP_TABLE_FUNCTIONS,
    SP_TABLE_SYMBOLS,
    SP_TABLE_FRAMES,
    SP_TABLE_STACKS,
    SP_TABLE_DEPTHS,
    SP_TABLE_DIGESTS,
    SP_TABLE_SAMPLES,
    SP_TABLE_FUNCTION_TOTALS,
    SP_TABLE_OUTER_FUNCTION_TOTALS,
    SP_TABLE_LINE_TOTALS,
    SP_TABLE_CALL_EDGES,
    SP_TABLE_DIAGNOSTICS,
    SP_TABLE_DIAGNOSTIC_EVENTS,
    SP_TABLE_GAPS,
    SP_TABLE_ALLOCATIONS,
    SP_TABLE_WAITS,
    SP_TABLE_PARAMETERS,
    SP_TABLE_ARGUMENTS,
    SP_TABLE_REGIONS,
    SP_TABLE_COUNT,
};

/* clang-format off */
#define SP_TABLE_OF(row) _Generic(*(row), \
    struct sp_run_row: SP_TABLE_RUNS, \
    struct sp_segment_row: SP_TABLE_SEGMENTS, \
    struct sp_label_row: SP_TABLE_LABELS, \
    struct sp_event_row: SP_TABLE_EVENTS, \
    struct sp_process_row: SP_TABLE_PROCESSES, \
    struct sp_thread_row: SP_TABLE_THREADS, \
    struct sp_former_thread_name_row: SP_TABLE_FORMER_THREAD_NAMES, \
    struct sp_module_row: SP_TABLE_MODULES, \
    struct sp_file_row: SP_TABLE_FILES, \
    struct sp_function_row: SP_TABLE_FUNCTIONS, \
    struct sp_symbol_row: SP_TABLE_SYMBOLS, \
    struct sp_frame_row: SP_TABLE_FRAMES, \
    struct sp_stack_row: SP_TABLE_STACKS, \
    struct sp_depth_row: SP_TABLE_DEPTHS, \
    struct sp_digests_row: SP_TABLE_DIGESTS, \
    struct sp_sample_row: SP_TABLE_SAMPLES, \
    struct sp_function_total_row: SP_TABLE_FUNCTION_TOTALS, \
    struct sp_outer_function_total_row: SP_TABLE_OUTER_FUNCTION_TOTALS, \
    struct sp_line_total_row: SP_TABLE_LINE_TOTALS, \
    struct sp_call_edge_row: SP_TABLE_CALL_EDGES, \
    struct sp_diagnostic_row: SP_TABLE_DIAGNOSTICS, \
    struct sp_diagnostic_event_row: SP_TABLE_DIAGNOSTIC_EVENTS, \
    struct sp_gap_row: SP_TABLE_GAPS, \
    struct sp_allocation_row: SP_TABLE_ALLOCATIONS, \
    struct sp_wait_row: SP_TABLE_WAITS, \
    struct sp_parameter_row: SP_TABLE_PARAMETERS, \
    struct sp_argument_row: SP_TABLE_ARGUMENTS, \
    struct sp_region_row: SP_TABLE_REGIONS)
/* clang-format on */

enum sp_column_type {
    SP_COLUMN_INTEGER,
    SP_COLUMN_TEXT,
    SP_COLUMN_BLOB,
};

struct sp_column_definition {
    const char *name;
    size_t offset;
    enum sp_column_type type;
};

struct sp_table_definition {
    const char *name;
    size_t row_size;
    const struct sp_column_definition *columns;
    size_t column_count;
    const char *verb, *on_conflict;
};

extern const struct sp_table_definition sp_table_definitions[SP_TABLE_COUNT];

/* A column's field in a row. Like strchr, these do not keep const. */
static inline int64_t *sp_integer_in(const void *row, const struct sp_column_definition *column)
{
    return (int64_t *)((const char *)row + column->offset);
}

static inline const char **sp_text_in(const void *row, const struct sp_column_definition *column)
{
    return (const char **)((const char *)row + column->offset);
}

static inline struct sp_bytes *sp_blob_in(const void *row,
                                          const struct sp_column_definition *column)
{
    return (struct sp_bytes *)((const char *)row + column->offset);
}

/* Has the row point at copies of its text and blobs, with the text made valid UTF-8. Their size is
 * added to `*size`. */
SP_MUST_CHECK struct sp_error *sp_copy_row_contents(enum sp_store_table table, void *row,
                                                    struct sp_arena *arena, size_t *size);

/* The same, for a copy of the row that is in the arena too. */
SP_MUST_CHECK struct sp_error *sp_copy_row(enum sp_store_table table, const void *row,
                                           struct sp_arena *arena, const void **copy);
