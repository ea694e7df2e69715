#include "analyze/store/rows.h"

#include "formats/base/text.h"

/* clang-format off */
#define COLUMN(field) {#field, offsetof(ROW, field), _Generic(((ROW *)0)->field, \
    int64_t: SP_COLUMN_INTEGER, const char *: SP_COLUMN_TEXT, struct sp_bytes: SP_COLUMN_BLOB)}

#define ROW struct sp_run_row
static const struct sp_column_definition run_columns[] = {
    COLUMN(run_id), COLUMN(recording_id), COLUMN(source), COLUMN(command), COLUMN(started_at),
    COLUMN(host), COLUMN(kernel), COLUMN(arch), COLUMN(backend), COLUMN(stack_size),
    COLUMN(scrubbed), COLUMN(exit_status),
};
#undef ROW

#define ROW struct sp_segment_row
static const struct sp_column_definition segment_columns[] = {
    COLUMN(run_id), COLUMN(segment), COLUMN(position), COLUMN(start_ns), COLUMN(end_ns),
    COLUMN(cpu_time_ns), COLUMN(ended), COLUMN(damaged),
};
#undef ROW

#define ROW struct sp_label_row
static const struct sp_column_definition label_columns[] = {
    COLUMN(run_id), COLUMN(key), COLUMN(value),
};
#undef ROW

#define ROW struct sp_event_row
static const struct sp_column_definition event_columns[] = {
    COLUMN(event_id), COLUMN(run_id), COLUMN(event), COLUMN(unit), COLUMN(samples), COLUMN(weight),
    COLUMN(complete_samples), COLUMN(guessed_samples), COLUMN(unnamed_samples),
    COLUMN(unsampled_rows), COLUMN(unsampled_weight),
};
#undef ROW

#define ROW struct sp_process_row
static const struct sp_column_definition process_columns[] = {
    COLUMN(process_id), COLUMN(run_id), COLUMN(pid), COLUMN(parent_process_id), COLUMN(process),
    COLUMN(command), COLUMN(start_ns), COLUMN(end_ns),
};
#undef ROW

#define ROW struct sp_thread_row
static const struct sp_column_definition thread_columns[] = {
    COLUMN(thread_id), COLUMN(process_id), COLUMN(tid), COLUMN(thread), COLUMN(start_ns),
    COLUMN(end_ns),
};
#undef ROW

#define ROW struct sp_former_thread_name_row
static const struct sp_column_definition former_thread_name_columns[] = {
    COLUMN(thread_id), COLUMN(end_ns), COLUMN(thread),
};
#undef ROW

#define ROW struct sp_module_row
static const struct sp_column_definition module_columns[] = {
    COLUMN(module_id), COLUMN(module), COLUMN(path), COLUMN(build_id), COLUMN(symbols_from),
    COLUMN(identity), COLUMN(mtime_ns),
};
#undef ROW

#define ROW struct sp_file_row
static const struct sp_column_definition file_columns[] = {
    COLUMN(file_id), COLUMN(file),
};
#undef ROW

#define ROW struct sp_function_row
static const struct sp_column_definition function_columns[] = {
    COLUMN(function_id), COLUMN(function), COLUMN(signature), COLUMN(module_id), COLUMN(file_id),
    COLUMN(line), COLUMN(place), COLUMN(unnamed),
};
#undef ROW

#define ROW struct sp_symbol_row
static const struct sp_column_definition symbol_columns[] = {
    COLUMN(symbol_id), COLUMN(symbol),
};
#undef ROW

#define ROW struct sp_frame_row
static const struct sp_column_definition frame_columns[] = {
    COLUMN(frame_id), COLUMN(function_id), COLUMN(outer_function_id), COLUMN(symbol_id),
    COLUMN(file_id), COLUMN(line), COLUMN(inlined), COLUMN(module_id), COLUMN(address),
    COLUMN(kind), COLUMN(variant),
};
#undef ROW

#define ROW struct sp_stack_row
static const struct sp_column_definition stack_columns[] = {
    COLUMN(stack_id), COLUMN(leaf_frame_id), COLUMN(frame_count), COLUMN(width), COLUMN(frames),
};
#undef ROW

#define ROW struct sp_depth_row
static const struct sp_column_definition depth_columns[] = {
    COLUMN(depth),
};
#undef ROW

#define ROW struct sp_digests_row
static const struct sp_column_definition digests_columns[] = {
    COLUMN(source), COLUMN(first_id), COLUMN(digests),
};
#undef ROW

#define ROW struct sp_sample_row
static const struct sp_column_definition sample_columns[] = {
    COLUMN(sample_id), COLUMN(run_id), COLUMN(event_id), COLUMN(time_ns), COLUMN(thread_id),
    COLUMN(cpu), COLUMN(weight), COLUMN(stack_id), COLUMN(outcome), COLUMN(region_id),
};
#undef ROW

#define ROW struct sp_function_total_row
static const struct sp_column_definition function_total_columns[] = {
    COLUMN(event_id), COLUMN(function_id), COLUMN(self), COLUMN(total), COLUMN(self_samples),
    COLUMN(total_samples),
};
#undef ROW

#define ROW struct sp_outer_function_total_row
static const struct sp_column_definition outer_function_total_columns[] = {
    COLUMN(event_id), COLUMN(function_id), COLUMN(self), COLUMN(total), COLUMN(self_samples),
    COLUMN(total_samples),
};
#undef ROW

#define ROW struct sp_line_total_row
static const struct sp_column_definition line_total_columns[] = {
    COLUMN(event_id), COLUMN(function_id), COLUMN(file_id), COLUMN(line), COLUMN(self),
    COLUMN(total), COLUMN(self_samples), COLUMN(total_samples),
};
#undef ROW

#define ROW struct sp_call_edge_row
static const struct sp_column_definition call_edge_columns[] = {
    COLUMN(event_id), COLUMN(callee_id), COLUMN(caller_id), COLUMN(weight), COLUMN(samples),
};
#undef ROW

#define ROW struct sp_diagnostic_row
static const struct sp_column_definition diagnostic_columns[] = {
    COLUMN(run_id), COLUMN(kind), COLUMN(subject), COLUMN(severity), COLUMN(samples),
    COLUMN(advice),
};
#undef ROW

#define ROW struct sp_diagnostic_event_row
static const struct sp_column_definition diagnostic_event_columns[] = {
    COLUMN(run_id), COLUMN(kind), COLUMN(subject), COLUMN(event_id), COLUMN(samples),
    COLUMN(weight),
};
#undef ROW

#define ROW struct sp_gap_row
static const struct sp_column_definition gap_columns[] = {
    COLUMN(run_id), COLUMN(start_ns), COLUMN(end_ns), COLUMN(reason), COLUMN(samples),
};
#undef ROW

#define ROW struct sp_allocation_row
static const struct sp_column_definition allocation_columns[] = {
    COLUMN(sample_id), COLUMN(process_id), COLUMN(address), COLUMN(size), COLUMN(freed_ns),
};
#undef ROW

#define ROW struct sp_parameter_row
static const struct sp_column_definition parameter_columns[] = {
    COLUMN(parameter_id), COLUMN(name), COLUMN(type), COLUMN(kind), COLUMN(is_signed),
};
#undef ROW

#define ROW struct sp_argument_row
static const struct sp_column_definition argument_columns[] = {
    COLUMN(sample_id), COLUMN(depth), COLUMN(position), COLUMN(parameter_id), COLUMN(moment),
    COLUMN(bits), COLUMN(enumerator),
};
#undef ROW

#define ROW struct sp_wait_row
static const struct sp_column_definition wait_columns[] = {
    COLUMN(sample_id), COLUMN(length_ns), COLUMN(blocked_ns), COLUMN(reason), COLUMN(object),
    COLUMN(waker_thread_id), COLUMN(waker_stack_id),
};
#undef ROW

#define ROW struct sp_region_row
static const struct sp_column_definition region_columns[] = {
    COLUMN(region_id), COLUMN(parent_region_id), COLUMN(run_id), COLUMN(thread_id), COLUMN(name),
    COLUMN(path), COLUMN(depth), COLUMN(start_ns), COLUMN(end_ns),
};
#undef ROW

#define TABLE(name, row) \
    name, sizeof(struct sp_##row##_row), row##_columns, SP_COUNT_OF(row##_columns)
#define INSERT "INSERT", ""
#define REPLACE "INSERT OR REPLACE", ""
/* SQLite before 3.35 must be told the key. */
#define UPDATE(key) "INSERT", " ON CONFLICT (" key ") DO UPDATE SET "
#define ADD(column) column " = " column " + excluded." column
#define ADD_COSTS ADD("self") "," ADD("total") "," ADD("self_samples") "," ADD("total_samples")

const struct sp_table_definition sp_table_definitions[SP_TABLE_COUNT] = {
    [SP_TABLE_RUNS] = {TABLE("_runs", run), REPLACE},
    [SP_TABLE_SEGMENTS] = {TABLE("_segments", segment), REPLACE},
    [SP_TABLE_LABELS] = {TABLE("_labels", label), REPLACE},
    [SP_TABLE_EVENTS] = {TABLE("_events", event),
        UPDATE("event_id") ADD("samples") "," ADD("weight") "," ADD("complete_samples") ","
            ADD("guessed_samples") "," ADD("unnamed_samples") "," ADD("unsampled_rows") ","
            ADD("unsampled_weight")},
    [SP_TABLE_PROCESSES] = {TABLE("_processes", process), REPLACE},
    [SP_TABLE_THREADS] = {TABLE("_threads", thread), REPLACE},
    [SP_TABLE_FORMER_THREAD_NAMES] = {TABLE("_former_thread_names", former_thread_name), REPLACE},
    [SP_TABLE_MODULES] = {TABLE("_modules", module),
        UPDATE("module_id") "mtime_ns = excluded.mtime_ns"},
    [SP_TABLE_FILES] = {TABLE("_files", file), INSERT},
    [SP_TABLE_FUNCTIONS] = {TABLE("_functions", function), INSERT},
    [SP_TABLE_SYMBOLS] = {TABLE("_symbols", symbol), INSERT},
    [SP_TABLE_FRAMES] = {TABLE("_frames", frame), INSERT},
    [SP_TABLE_STACKS] = {TABLE("_stacks", stack), INSERT},
    [SP_TABLE_DEPTHS] = {TABLE("_depths", depth), REPLACE},
    [SP_TABLE_DIGESTS] = {TABLE("_digests", digests), REPLACE},
    [SP_TABLE_SAMPLES] = {TABLE("_samples", sample), INSERT},
    [SP_TABLE_FUNCTION_TOTALS] = {TABLE("_function_totals", function_total),
        UPDATE("event_id, function_id") ADD_COSTS},
    [SP_TABLE_OUTER_FUNCTION_TOTALS] = {TABLE("_outer_function_totals", outer_function_total),
        UPDATE("event_id, function_id") ADD_COSTS},
    [SP_TABLE_LINE_TOTALS] = {TABLE("_line_totals", line_total),
        UPDATE("event_id, function_id, file_id, line") ADD_COSTS},
    [SP_TABLE_CALL_EDGES] = {TABLE("_call_edges", call_edge),
        UPDATE("event_id, callee_id, caller_id") ADD("weight") "," ADD("samples")},
    [SP_TABLE_DIAGNOSTICS] = {TABLE("_diagnostics", diagnostic),
        UPDATE("run_id, kind, subject")
            "samples = coalesce(samples + excluded.samples, samples, excluded.samples),"
            "severity = max(severity, excluded.severity), advice = excluded.advice"},
    [SP_TABLE_DIAGNOSTIC_EVENTS] = {TABLE("_diagnostic_events", diagnostic_event),
        UPDATE("run_id, kind, subject, event_id") ADD("samples") "," ADD("weight")},
    [SP_TABLE_GAPS] = {TABLE("_gaps", gap), INSERT},
    [SP_TABLE_ALLOCATIONS] = {TABLE("_allocations", allocation), REPLACE},
    [SP_TABLE_PARAMETERS] = {TABLE("_parameters", parameter), REPLACE},
    [SP_TABLE_ARGUMENTS] = {TABLE("_arguments", argument), INSERT},
    [SP_TABLE_WAITS] = {TABLE("_waits", wait), INSERT},
    [SP_TABLE_REGIONS] = {TABLE("_regions", region), REPLACE},
};
/* clang-format on */

static struct sp_error *copy_text(const char **text, struct sp_arena *arena, size_t *size)
{
    if (!*text)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer valid = {0};
    if (!sp_is_utf8(*text)) {
        sp_append_utf8(&valid, *text);
        SP_TRY_ALLOC(*text = sp_buffer_string(&valid));
    }
    size_t length = strlen(*text);
    SP_TRY_ALLOC(*text = sp_arena_copy(arena, *text, length));
    *size += length;
    return NULL;
}

struct sp_error *sp_copy_row_contents(enum sp_store_table table, void *row, struct sp_arena *arena,
                                      size_t *size)
{
    const struct sp_table_definition *definition = &sp_table_definitions[table];
    for (size_t i = 0; i < definition->column_count; i++) {
        const struct sp_column_definition *column = &definition->columns[i];
        if (column->type == SP_COLUMN_TEXT) {
            SP_TRY(copy_text(sp_text_in(row, column), arena, size));
        } else if (column->type == SP_COLUMN_BLOB) {
            struct sp_bytes *blob = sp_blob_in(row, column);
            SP_TRY_ALLOC(blob->data = sp_arena_copy(arena, blob->data, blob->size));
            *size += blob->size;
        }
    }
    return NULL;
}

struct sp_error *sp_copy_row(enum sp_store_table table, const void *row, struct sp_arena *arena,
                             const void **copy)
{
    void *new = sp_arena_copy(arena, row, sp_table_definitions[table].row_size);
    SP_TRY_ALLOC(new);
    *copy = new;
    size_t size = 0;
    return sp_copy_row_contents(table, new, arena, &size);
}
