#include "formats/export/firefox_thread.h"

#include <stdio.h>

#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/export/json_writer.h"
#include "formats/profile/paths.h"

/* A table's rows are kept as numbers, and written column by column. */
enum firefox_column_kind {
    INTEGERS, /* NONE is null */
    MILLISECONDS,
    CONSTANT,
};
#define NONE INT64_MIN

enum {
    SAMPLE_CELLS = 4,
    WAKER_FRAMES = 12,
};

enum firefox_stack_column {
    STACK_PREFIX,
    STACK_FRAME,
    STACK_CATEGORY,
    STACK_SUBCATEGORY,
    STACK_COLUMNS,
};

struct firefox_column {
    const char *name;
    enum firefox_column_kind kind;
    const char *constant;
};

struct firefox_table {
    SP_VECTOR(int64_t) cells; /* row by row, without the constant columns */
    size_t rows;
    struct sp_map indexes; /* from what a row stands for */
};

struct sp_firefox_thread {
    const struct sp_profile *profile;
    const struct sp_profile_thread *source;
    struct firefox_table samples, markers, frames, functions, resources;
    SP_VECTOR(struct sp_path) stacks;
    struct sp_map stack_numbers;  /* from a stack's id to its path's number */
    SP_VECTOR(int64_t) leaf_rows; /* by that number: the stack's row in the stack table */
    SP_VECTOR(const struct sp_profile_sample *) marked_waits; /* by marker; NULL for the others */
    struct sp_interner strings;
};

struct sp_error *sp_firefox_thread_create(const struct sp_profile *profile, uint32_t thread_id,
                                          struct sp_firefox_thread **thread)
{
    *thread = calloc(1, sizeof **thread);
    SP_TRY_ALLOC(*thread);
    (*thread)->profile = profile;
    (*thread)->source = &profile->threads.items[thread_id];
    return NULL;
}

void sp_firefox_thread_destroy(struct sp_firefox_thread *thread)
{
    if (!thread)
        return;
    struct firefox_table *tables[] = {&thread->samples, &thread->markers, &thread->frames,
                                      &thread->functions, &thread->resources};
    for (size_t i = 0; i < SP_COUNT_OF(tables); i++) {
        sp_vector_free(&tables[i]->cells);
        sp_map_free(&tables[i]->indexes);
    }
    sp_vector_free(&thread->stacks);
    sp_map_free(&thread->stack_numbers);
    sp_vector_free(&thread->leaf_rows);
    sp_vector_free(&thread->marked_waits);
    sp_interner_free(&thread->strings);
    free(thread);
}

static struct sp_error *add_cells(struct firefox_table *table, const int64_t *cells, size_t size)
{
    for (size_t i = 0; i < size / sizeof *cells; i++)
        SP_TRY(sp_vector_push(&table->cells, cells[i]));
    table->rows++;
    return NULL;
}
#define ADD_ROW(table, ...)                                                                        \
    add_cells(table, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

/* If `key` has no row, `*index` is that of the row which the caller must add next. */
static bool find_row(const struct firefox_table *table, uint64_t key, int64_t *index)
{
    const struct sp_map_entry *entry = sp_map_find(&table->indexes, key);
    *index = (int64_t)(entry ? entry->value : table->rows);
    return entry != NULL;
}

static struct sp_error *string_index(struct sp_firefox_thread *thread, const char *text,
                                     int64_t *index)
{
    *index = NONE;
    if (!text)
        return NULL;
    uint32_t number = 0;
    SP_TRY(sp_intern_string(&thread->strings, text, &number));
    *index = number;
    return NULL;
}

static struct sp_error *resource_index(struct sp_firefox_thread *thread, uint32_t module_id,
                                       int64_t *index)
{
    *index = -1;
    if (!module_id || find_row(&thread->resources, module_id, index))
        return NULL;
    int64_t name;
    SP_TRY(string_index(thread, thread->profile->modules.items[module_id].name ?: "", &name));
    SP_TRY(ADD_ROW(&thread->resources, module_id - 1, name));
    return sp_map_set(&thread->resources.indexes, module_id, *index);
}

static struct sp_error *function_index(struct sp_firefox_thread *thread, uint32_t function_id,
                                       int64_t *index)
{
    if (find_row(&thread->functions, function_id, index))
        return NULL;
    const struct sp_profile_function *function = &thread->profile->functions.items[function_id];
    int64_t name, file, resource;
    SP_TRY(string_index(thread, function->name, &name));
    SP_TRY(string_index(thread, thread->profile->files.items[function->file_id], &file));
    SP_TRY(resource_index(thread, function->module_id, &resource));
    SP_TRY(ADD_ROW(&thread->functions, name, resource, file, function->line ?: NONE));
    return sp_map_set(&thread->functions.indexes, function_id, *index);
}

static int64_t category_of(const struct sp_profile_frame *frame)
{
    switch (frame->kind) {
    case SP_PROFILE_KERNEL:
        return SP_FIREFOX_KERNEL;
    case SP_PROFILE_JIT:
        return SP_FIREFOX_JIT;
    default:
        return SP_FIREFOX_USER;
    }
}

static struct sp_error *frame_index(struct sp_firefox_thread *thread,
                                    const struct sp_profile_frame *frame, int64_t inline_depth,
                                    int64_t *index)
{
    if (find_row(&thread->frames, frame->id, index))
        return NULL;
    int64_t function;
    SP_TRY(function_index(thread, frame->function_id, &function));
    /* The profiler keeps addresses in 32 bits. */
    bool fits = frame->has_address && frame->address <= INT32_MAX;
    SP_TRY(ADD_ROW(&thread->frames, fits ? (int64_t)frame->address : -1, inline_depth,
                   category_of(frame), function, frame->line ?: NONE));
    return sp_map_set(&thread->frames.indexes, frame->id, *index);
}

/* Numbers the stack, and gives its frames their rows. */
static struct sp_error *number_stack(struct sp_firefox_thread *thread, uint32_t stack_id,
                                     int64_t *number)
{
    const struct sp_map_entry *known = sp_map_find(&thread->stack_numbers, stack_id);
    if (known) {
        *number = (int64_t)known->value;
        return NULL;
    }
    struct sp_path path = {.stack = thread->profile->stacks.items[stack_id],
                           .number = (uint32_t)thread->stacks.count};
    int64_t inline_depth = 0;
    for (uint32_t depth = path.stack.depth; depth-- > 0;) {
        const struct sp_profile_frame *frame =
            sp_profile_frame_at(thread->profile, stack_id, depth);
        inline_depth = frame->inlined ? inline_depth + 1 : 0;
        int64_t row;
        SP_TRY(frame_index(thread, frame, inline_depth, &row));
    }
    *number = path.number;
    SP_TRY(sp_vector_push(&thread->stacks, path));
    return sp_map_set(&thread->stack_numbers, stack_id, path.number);
}

/* The stack table has a row for each node of the call tree, in the order of the sorted stacks. This
 * replaces each sample's stack number by the row at which that stack ends, and counts the rows. */
static struct sp_error *find_stack_rows(struct sp_firefox_thread *thread, int64_t *rows)
{
    SP_TRY(sp_vector_resize(&thread->leaf_rows, thread->stacks.count));
    sp_sort_paths(thread->stacks.items, thread->stacks.count);
    *rows = 0;
    SP_FOR_EACH (path, &thread->stacks) {
        *rows += sp_path_length(path) - path->shared;
        thread->leaf_rows.items[path->number] = *rows - 1;
    }
    for (size_t row = 0; row < thread->samples.rows; row++) {
        int64_t *stack = &thread->samples.cells.items[row * SAMPLE_CELLS];
        *stack = thread->leaf_rows.items[*stack];
    }
    return NULL;
}

struct sp_error *sp_firefox_thread_add(struct sp_firefox_thread *thread,
                                       const struct sp_profile_sample *sample)
{
    int64_t stack;
    SP_TRY(number_stack(thread, sample->stack_id, &stack));
    const int64_t cells[SAMPLE_CELLS] = {stack, sample->time_ns, sample->weight, sample->weight};
    return add_cells(&thread->samples, cells, sizeof cells);
}

struct sp_error *sp_firefox_thread_mark(struct sp_firefox_thread *thread, const char *name,
                                        int64_t start_ns, int64_t end_ns)
{
    int64_t name_index;
    SP_TRY(string_index(thread, name, &name_index));
    SP_TRY(sp_vector_push(&thread->marked_waits, NULL));
    return ADD_ROW(&thread->markers, name_index, start_ns, end_ns);
}

struct sp_error *sp_firefox_thread_mark_wait(struct sp_firefox_thread *thread,
                                             const struct sp_profile_sample *wait)
{
    char name[32];
    snprintf(name, sizeof name, "Wait: %s", sp_wait_reason_name(wait->wait.reason));
    SP_TRY(
        sp_firefox_thread_mark(thread, name, wait->time_ns, wait->time_ns + wait->wait.length_ns));
    thread->marked_waits.items[thread->marked_waits.count - 1] = wait;
    int64_t number;
    return number_stack(thread, wait->stack_id, &number);
}

static void put_cell(struct sp_buffer *out, const struct firefox_column *column,
                     const int64_t *cell)
{
    if (column->kind == CONSTANT)
        sp_buffer_text(out, column->constant);
    else if (*cell == NONE)
        sp_buffer_text(out, "null");
    else if (column->kind == MILLISECONDS)
        sp_append_milliseconds(out, *cell);
    else
        sp_append_integer(out, *cell);
}

/* `columns` ends with one that has no name. The object is left open. */
static struct sp_error *put_table(struct sp_output *output, const char *name,
                                  const struct firefox_table *table,
                                  const struct firefox_column *columns)
{
    struct sp_buffer *out = &output->buffer;
    size_t width = table->rows ? table->cells.count / table->rows : 0, offset = 0;
    sp_buffer_printf(out, ",\n\"%s\":{\"length\":%zu", name, table->rows);
    for (const struct firefox_column *column = columns; column->name; column++) {
        sp_buffer_printf(out, ",\"%s\":[", column->name);
        for (size_t row = 0; row < table->rows; row++) {
            if (row > 0)
                sp_buffer_byte(out, ',');
            put_cell(out, column, &table->cells.items[row * width + offset]);
            SP_TRY(sp_output_drain(output));
        }
        sp_buffer_byte(out, ']');
        if (column->kind != CONSTANT)
            offset++;
    }
    return NULL;
}

static struct sp_error *put_samples(const struct sp_firefox_thread *thread,
                                    struct sp_output *output)
{
    static const char *const weight_types[] = {[SP_PROFILE_COUNT] = "samples",
                                               [SP_PROFILE_NANOSECONDS] = "tracing-ms",
                                               [SP_PROFILE_BYTES] = "bytes"};
    enum sp_profile_unit unit = thread->profile->event->unit;
    bool is_cpu_time = unit == SP_PROFILE_NANOSECONDS && !thread->profile->event->is_wait;
    const struct firefox_column columns[] = {
        {.name = "stack"},
        {"time", MILLISECONDS, NULL},
        {"weight", unit == SP_PROFILE_NANOSECONDS ? MILLISECONDS : INTEGERS, NULL},
        {.name = is_cpu_time ? "threadCPUDelta" : NULL},
        {0}};
    SP_TRY(put_table(output, "samples", &thread->samples, columns));
    sp_buffer_printf(&output->buffer, ",\"weightType\":\"%s\"}", weight_types[unit]);
    return NULL;
}

/* A marker has one stack, and of its own thread. So the waker's is text, without the kernel. */
static struct sp_error *put_waker(const struct sp_profile *profile,
                                  const struct sp_profile_wait *wait, struct sp_buffer *out)
{
    const struct sp_profile_thread *waker = &profile->threads.items[wait->waker_thread_id];
    if (!waker->selected)
        return NULL;
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text, "%s (%lld)", waker->name ?: "?", (long long)waker->tid);
    uint32_t count = profile->stacks.items[wait->waker_stack_id].depth;
    for (uint32_t depth = 0, shown = 0; depth < count && shown < WAKER_FRAMES; depth++) {
        const struct sp_profile_frame *frame =
            sp_profile_frame_at(profile, wait->waker_stack_id, depth);
        if (frame->kind == SP_PROFILE_KERNEL)
            continue;
        sp_buffer_text(&text, shown++ ? " < " : " in ");
        sp_buffer_text(&text, profile->functions.items[frame->function_id].name);
    }
    SP_TRY_ALLOC(sp_buffer_string(&text));
    sp_buffer_text(out, ",\"waker\":");
    sp_append_json_string(out, sp_buffer_string(&text));
    return NULL;
}

static struct sp_error *put_wait(const struct sp_firefox_thread *thread,
                                 const struct sp_profile_sample *sample, struct sp_buffer *out)
{
    const struct sp_profile_wait *wait = &sample->wait;
    uint64_t number = sp_map_find(&thread->stack_numbers, sample->stack_id)->value;
    sp_buffer_printf(out, "{\"type\":\"Wait\",\"cause\":{\"stack\":%lld}",
                     (long long)thread->leaf_rows.items[number]);
    struct sp_object_name object = sp_name_wait_object(thread->profile, thread->source->process_id,
                                                       wait->reason, wait->object);
    if (*object.text)
        sp_buffer_printf(out, ",\"object\":\"%s\"", object.text);
    if (wait->woken_ns != SP_UNKNOWN) {
        sp_buffer_text(out, ",\"cpuDelay\":");
        sp_append_milliseconds(out, sample->time_ns + wait->length_ns - wait->woken_ns);
    }
    SP_TRY(put_waker(thread->profile, wait, out));
    sp_buffer_byte(out, '}');
    return NULL;
}

static struct sp_error *put_markers(const struct sp_firefox_thread *thread,
                                    struct sp_output *output)
{
    static const struct firefox_column columns[] = {{.name = "name"},
                                                    {"startTime", MILLISECONDS, NULL},
                                                    {"endTime", MILLISECONDS, NULL},
                                                    {"phase", CONSTANT, "1"},
                                                    {"category", CONSTANT, "0"},
                                                    {0}};
    SP_TRY(put_table(output, "markers", &thread->markers, columns));
    sp_buffer_text(&output->buffer, ",\"data\":[");
    SP_FOR_EACH (wait, &thread->marked_waits) {
        if (wait != thread->marked_waits.items)
            sp_buffer_byte(&output->buffer, ',');
        if (*wait)
            SP_TRY(put_wait(thread, *wait, &output->buffer));
        else
            sp_buffer_text(&output->buffer, "null");
        SP_TRY(sp_output_drain(output));
    }
    sp_buffer_text(&output->buffer, "]}");
    return NULL;
}

static struct sp_error *put_tables(const struct sp_firefox_thread *thread, struct sp_output *output)
{
    static const struct firefox_table empty;
    /* clang-format off */
    const struct {
        const char *name;
        const struct firefox_table *table;
        struct firefox_column columns[11];
    } tables[] = {
        {"frameTable", &thread->frames,
         {{.name = "address"}, {.name = "inlineDepth"}, {.name = "category"}, {.name = "func"},
          {.name = "line"}, {"column", CONSTANT, "null"}, {"subcategory", CONSTANT, "0"},
          {"nativeSymbol", CONSTANT, "null"}, {"innerWindowID", CONSTANT, "0"},
          {"implementation", CONSTANT, "null"}}},
        {"funcTable", &thread->functions,
         {{.name = "name"}, {.name = "resource"}, {.name = "fileName"}, {.name = "lineNumber"},
          {"columnNumber", CONSTANT, "null"}, {"isJS", CONSTANT, "false"},
          {"relevantForJS", CONSTANT, "false"}}},
        {"resourceTable", &thread->resources,
         {{.name = "lib"}, {.name = "name"}, {"host", CONSTANT, "null"}, {"type", CONSTANT, "1"}}},
        {"nativeSymbols", &empty,
         {{.name = "libIndex"}, {.name = "address"}, {.name = "name"}, {.name = "functionSize"}}},
    };
    /* clang-format on */
    for (size_t i = 0; i < SP_COUNT_OF(tables); i++) {
        SP_TRY(put_table(output, tables[i].name, tables[i].table, tables[i].columns));
        sp_buffer_byte(&output->buffer, '}');
    }
    return NULL;
}

static int64_t stack_cell(const struct sp_firefox_thread *thread, enum firefox_stack_column column,
                          uint32_t frame_id, int64_t prefix)
{
    int64_t frame_row = 0;
    switch (column) {
    case STACK_PREFIX:
        return prefix;
    case STACK_FRAME:
        find_row(&thread->frames, frame_id, &frame_row);
        return frame_row;
    case STACK_CATEGORY:
        return category_of(&thread->profile->frames.items[frame_id]);
    default:
        return 0;
    }
}

/* The table can be far larger than the stacks, so each column is worked out as it is written. */
static struct sp_error *put_stack_column(const struct sp_firefox_thread *thread,
                                         enum firefox_stack_column column, struct sp_output *output)
{
    static const struct firefox_column integers = {.kind = INTEGERS};
    SP_AUTO_VECTOR SP_VECTOR(int64_t) ancestors = {0}; /* rows, after NONE for the root */
    SP_TRY(sp_vector_push(&ancestors, NONE));
    int64_t row = 0;
    SP_FOR_EACH (path, &thread->stacks) {
        ancestors.count = path->shared + 1;
        for (uint32_t level = path->shared; level < sp_path_length(path); level++) {
            int64_t cell =
                stack_cell(thread, column, sp_path_label(path, level), ancestors.items[level]);
            if (row > 0)
                sp_buffer_byte(&output->buffer, ',');
            put_cell(&output->buffer, &integers, &cell);
            SP_TRY(sp_vector_push(&ancestors, row));
            row++;
        }
        SP_TRY(sp_output_drain(output));
    }
    return NULL;
}

static struct sp_error *put_stack_table(const struct sp_firefox_thread *thread, int64_t rows,
                                        struct sp_output *output)
{
    static const char *const names[STACK_COLUMNS] = {"prefix", "frame", "category", "subcategory"};
    sp_buffer_printf(&output->buffer, ",\n\"stackTable\":{\"length\":%lld", (long long)rows);
    for (enum firefox_stack_column column = 0; column < STACK_COLUMNS; column++) {
        sp_buffer_printf(&output->buffer, ",\"%s\":[", names[column]);
        SP_TRY(put_stack_column(thread, column, output));
        sp_buffer_byte(&output->buffer, ']');
    }
    sp_buffer_byte(&output->buffer, '}');
    return NULL;
}

static void put_identity(const struct sp_firefox_thread *thread, uint64_t earlier_uses,
                         struct sp_buffer *out)
{
    const struct sp_profile_thread *source = thread->source;
    const struct sp_profile_process *process = sp_profile_process_of(thread->profile, source->id);
    sp_append_json(out, "{ss ss ss sb s[]}", "name", source->name ?: "?", "processName",
                   process->name ?: "?", "processType", "default", "isMainThread",
                   source->tid == process->pid, "pausedRanges");
    sp_buffer_printf(out, ",\"pid\":\"%lld\",\"tid\":\"%lld", (long long)process->pid,
                     (long long)source->tid);
    if (earlier_uses)
        sp_buffer_printf(out, ".%llu", (unsigned long long)earlier_uses);
    sp_buffer_byte(out, '"');
    const struct {
        const char *name;
        int64_t ns;
    } times[] = {{"processStartupTime", process->start_ns},
                 {"processShutdownTime", process->end_ns},
                 {"registerTime", source->start_ns},
                 {"unregisterTime", source->end_ns}};
    for (size_t i = 0; i < SP_COUNT_OF(times); i++) {
        sp_buffer_printf(out, ",\"%s\":", times[i].name);
        sp_append_milliseconds(out, times[i].ns);
    }
}

struct sp_error *sp_firefox_thread_write(struct sp_firefox_thread *thread, uint64_t earlier_uses,
                                         struct sp_output *output)
{
    struct sp_buffer *out = &output->buffer;
    sp_buffer_byte(out, '{');
    put_identity(thread, earlier_uses, out);
    int64_t stack_rows = 0;
    SP_TRY(find_stack_rows(thread, &stack_rows));
    SP_TRY(put_samples(thread, output));
    SP_TRY(put_stack_table(thread, stack_rows, output));
    SP_TRY(put_markers(thread, output));
    SP_TRY(put_tables(thread, output));
    sp_buffer_text(out, ",\n\"stringArray\":[");
    for (uint32_t i = 0; i < thread->strings.keys.count; i++) {
        if (i > 0)
            sp_buffer_byte(out, ',');
        sp_append_json_string(out, sp_interned_string(&thread->strings, i));
        SP_TRY(sp_output_drain(output));
    }
    sp_buffer_text(out, "]}");
    return NULL;
}
