#include "formats/export/firefox_thread.h"

#include "formats/base/interner.h"
#include "formats/base/map.h"

/* A table's rows are kept as numbers, and written column by column. */
enum column_kind {
    INTEGERS, /* NONE is null */
    MILLISECONDS,
    CONSTANT,
};
#define NONE INT64_MIN

struct column {
    const char *name;
    enum column_kind kind;
    const char *constant;
};

struct table {
    SP_VECTOR(int64_t) cells; /* row by row, without the constant columns */
    size_t rows;
    struct sp_map indexes; /* from what a row stands for */
};

struct sp_firefox_thread {
    const struct sp_profile *profile;
    const struct sp_profile_thread *source;
    struct table samples, markers, stacks, frames, functions, resources;
    struct sp_map leaves; /* from a stack's id to its row */
    struct sp_interner strings;
};

struct sp_error *sp_firefox_thread_create(const struct sp_profile *profile, uint32_t thread_id,
                                          struct sp_firefox_thread **thread)
{
    SP_TRY_ALLOC(*thread = calloc(1, sizeof **thread));
    (*thread)->profile = profile;
    (*thread)->source = &profile->threads.items[thread_id];
    return NULL;
}

void sp_firefox_thread_destroy(struct sp_firefox_thread *thread)
{
    if (!thread)
        return;
    struct table *tables[] = {&thread->samples, &thread->markers,   &thread->stacks,
                              &thread->frames,  &thread->functions, &thread->resources};
    for (size_t i = 0; i < SP_COUNT_OF(tables); i++) {
        sp_vector_free(&tables[i]->cells);
        sp_map_free(&tables[i]->indexes);
    }
    sp_map_free(&thread->leaves);
    sp_interner_free(&thread->strings);
    free(thread);
}

static struct sp_error *add_cells(struct table *table, const int64_t *cells, size_t size)
{
    for (size_t i = 0; i < size / sizeof *cells; i++)
        SP_TRY(sp_vector_push(&table->cells, cells[i]));
    table->rows++;
    return NULL;
}
#define ADD_ROW(table, ...)                                                                        \
    add_cells(table, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}))

/* If `key` has no row, `*index` is that of the row which the caller must add next. */
static bool find_row(const struct table *table, uint64_t key, int64_t *index)
{
    const struct sp_map_entry *entry = sp_map_find(&table->indexes, key);
    *index = (int64_t)(entry ? entry->value : table->rows);
    return entry;
}

static struct sp_error *string_index(struct sp_firefox_thread *thread, const char *text,
                                     int64_t *index)
{
    uint32_t number = 0;
    SP_TRY(text ? sp_intern_string(&thread->strings, text, &number) : NULL);
    *index = text ? number : NONE;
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
    return frame->kind == SP_PROFILE_KERNEL ? SP_FIREFOX_KERNEL
           : frame->kind == SP_PROFILE_JIT  ? SP_FIREFOX_JIT
                                            : SP_FIREFOX_USER;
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

static struct sp_error *stack_index(struct sp_firefox_thread *thread, uint32_t stack_id,
                                    int64_t *index)
{
    const struct sp_map_entry *known = sp_map_find(&thread->leaves, stack_id);
    *index = known ? (int64_t)known->value : NONE;
    if (known)
        return NULL;
    int64_t inline_depth = 0;
    for (uint32_t depth = thread->profile->stacks.items[stack_id].depth; depth--;) {
        const struct sp_profile_frame *frame =
            sp_profile_frame_at(thread->profile, stack_id, depth);
        int64_t prefix = *index, frame_row;
        uint64_t key = (uint64_t)(prefix == NONE ? 0 : prefix + 1) << 32 | frame->id;
        inline_depth = frame->inlined ? inline_depth + 1 : 0;
        if (find_row(&thread->stacks, key, index))
            continue;
        SP_TRY(frame_index(thread, frame, inline_depth, &frame_row));
        SP_TRY(ADD_ROW(&thread->stacks, prefix, frame_row, category_of(frame)));
        SP_TRY(sp_map_set(&thread->stacks.indexes, key, *index));
    }
    return sp_map_set(&thread->leaves, stack_id, *index);
}

struct sp_error *sp_firefox_thread_add(struct sp_firefox_thread *thread,
                                       const struct sp_profile_sample *sample)
{
    int64_t stack;
    SP_TRY(stack_index(thread, sample->stack_id, &stack));
    return ADD_ROW(&thread->samples, stack, sample->time_ns, sample->weight, sample->weight);
}

struct sp_error *sp_firefox_thread_mark(struct sp_firefox_thread *thread, const char *name,
                                        int64_t start_ns, int64_t end_ns)
{
    int64_t name_index;
    SP_TRY(string_index(thread, name, &name_index));
    return ADD_ROW(&thread->markers, name_index, start_ns, end_ns);
}

static void put_cell(struct sp_buffer *out, const struct column *column, const int64_t *cell)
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
                                  const struct table *table, const struct column *columns)
{
    struct sp_buffer *out = &output->buffer;
    size_t width = table->rows ? table->cells.count / table->rows : 0, offset = 0;
    sp_buffer_printf(out, ",\n\"%s\":{\"length\":%zu", name, table->rows);
    for (const struct column *column = columns; column->name; column++) {
        sp_buffer_printf(out, ",\"%s\":[", column->name);
        for (size_t row = 0; row < table->rows; row++) {
            sp_buffer_text(out, row ? "," : "");
            put_cell(out, column, &table->cells.items[row * width + offset]);
            SP_TRY(sp_output_drain(output));
        }
        sp_buffer_byte(out, ']');
        offset += column->kind != CONSTANT;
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
    const struct column columns[] = {
        {.name = "stack"},
        {"time", MILLISECONDS, NULL},
        {"weight", unit == SP_PROFILE_NANOSECONDS ? MILLISECONDS : INTEGERS, NULL},
        {.name = is_cpu_time ? "threadCPUDelta" : NULL},
        {0}};
    SP_TRY(put_table(output, "samples", &thread->samples, columns));
    sp_buffer_printf(&output->buffer, ",\"weightType\":\"%s\"}", weight_types[unit]);
    return NULL;
}

static struct sp_error *put_tables(const struct sp_firefox_thread *thread, struct sp_output *output)
{
    static const struct table empty;
    /* clang-format off */
    const struct {
        const char *name;
        const struct table *table;
        struct column columns[11];
    } tables[] = {
        {"markers", &thread->markers,
         {{.name = "name"}, {"startTime", MILLISECONDS, NULL}, {"endTime", MILLISECONDS, NULL},
          {"phase", CONSTANT, "1"}, {"category", CONSTANT, "0"}, {"data", CONSTANT, "null"}}},
        {"stackTable", &thread->stacks,
         {{.name = "prefix"}, {.name = "frame"}, {.name = "category"},
          {"subcategory", CONSTANT, "0"}}},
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
    SP_TRY(put_samples(thread, output));
    SP_TRY(put_tables(thread, output));
    sp_buffer_text(out, ",\n\"stringArray\":[");
    for (uint32_t i = 0; i < thread->strings.keys.count; i++) {
        sp_buffer_text(out, i ? "," : "");
        sp_append_json_string(out, sp_interned_string(&thread->strings, i));
        SP_TRY(sp_output_drain(output));
    }
    sp_buffer_text(out, "]}");
    return NULL;
}
