#include "analyze/query/load.h"

#include <assert.h>

#include "analyze/query/row.h"
#include "formats/base/buffer.h"
#include "formats/base/map.h"

enum {
    WIDEST_FRAME_CODE = 18
};

struct sp_loader {
    const struct sp_database *database;
    struct sp_profile *profile;
    struct sp_interner texts;
    struct sp_arena stack_storage;
    bool has_stacks, has_regions;
};

/* Takes one row into the profile. The row is checked afterwards. */
typedef struct sp_error *row_reader(struct sp_checked_row *row, struct sp_profile *profile);

struct table_scan {
    struct sp_loader *loader;
    row_reader *read;
};

static struct sp_error *read_row(void *context, sqlite3_stmt *statement)
{
    const struct table_scan *scan = context;
    struct sp_checked_row row = {.statement = statement, .texts = &scan->loader->texts};
    SP_TRY(scan->read(&row, scan->loader->profile));
    if (row.no_memory)
        return sp_error_no_memory();
    if (row.damaged)
        return sp_database_damaged(scan->loader->database, "a value is out of range");
    return NULL;
}

static struct sp_error *read_rows(struct sp_loader *loader, const char *sql, row_reader *read)
{
    struct table_scan scan = {loader, read};
    return sp_database_each_row(loader->database, sql, read_row, &scan);
}

/* Gives `vector` a blank entry for each id of `table`. */
#define make_room(loader, vector, table)                                                           \
    ({                                                                                             \
        size_t count_ = 0;                                                                         \
        struct sp_error *error_ = sp_count_ids((loader)->database, table, &count_);                \
        if (!error_)                                                                               \
            error_ = sp_vector_resize(vector, count_);                                             \
        error_;                                                                                    \
    })

static struct sp_error *read_run(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_run run = {.id = sp_row_id(row, profile->runs.count)};
    const char **texts[] = {&run.recording_id, &run.source, &run.command, &run.started_at,
                            &run.host,         &run.kernel, &run.arch,    &run.backend};
    for (size_t i = 0; i < SP_COUNT_OF(texts); i++)
        *texts[i] = sp_row_optional_text(row);
    run.duration_ns = sp_row_amount(row);
    run.samples = sp_row_amount(row);
    run.lost_samples = sp_row_amount(row);
    run.stack_size = sp_row_integer(row, SP_UNKNOWN);
    run.cpu_time_ns = sp_row_integer(row, SP_UNKNOWN);
    run.scrubbed = sp_row_flag(row);
    run.intact = sp_row_flag(row);
    run.exit_status = sp_row_integer(row, SP_UNKNOWN);
    profile->runs.items[run.id] = run;
    return NULL;
}

static enum sp_profile_unit unit_named(const char *name)
{
    if (strcmp(name, "nanoseconds") == 0)
        return SP_PROFILE_NANOSECONDS;
    if (strcmp(name, "bytes") == 0)
        return SP_PROFILE_BYTES;
    return SP_PROFILE_COUNT;
}

static struct sp_error *read_event(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_event event = {.id = sp_row_id(row, profile->events.count)};
    event.run_id = sp_row_id(row, profile->runs.count);
    event.name = sp_row_text(row);
    event.unit_name = sp_row_text(row);
    event.unit = unit_named(event.unit_name);
    event.is_off_cpu = strcmp(event.name, "off-cpu") == 0;
    event.is_wait = event.is_off_cpu || strcmp(event.name, "runnable") == 0;
    event.recorded.samples = sp_row_amount(row);
    event.recorded.weight = sp_row_amount(row);
    event.recorded.complete_samples = sp_row_amount(row);
    event.recorded.guessed_samples = sp_row_amount(row);
    event.recorded.unnamed_samples = sp_row_amount(row);
    event.recorded.unsampled_rows = sp_row_amount(row);
    event.recorded.unsampled_weight = sp_row_amount(row);
    profile->events.items[event.id] = event;
    return NULL;
}

static struct sp_error *read_process(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_process process = {.id = sp_row_id(row, profile->processes.count)};
    process.run_id = sp_row_id(row, profile->runs.count);
    process.parent_id = sp_row_reference(row, profile->processes.count);
    process.pid = sp_row_integer(row, 0);
    process.start_ns = sp_row_integer(row, 0);
    process.end_ns = sp_row_integer(row, profile->runs.items[process.run_id].duration_ns);
    process.name = sp_row_optional_text(row);
    process.command = sp_row_optional_text(row);
    profile->processes.items[process.id] = process;
    return NULL;
}

static struct sp_error *read_thread(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_thread thread = {.id = sp_row_id(row, profile->threads.count)};
    thread.process_id = sp_row_id(row, profile->processes.count);
    thread.tid = sp_row_integer(row, 0);
    thread.start_ns = sp_row_integer(row, 0);
    thread.end_ns = sp_row_integer(row, profile->processes.items[thread.process_id].end_ns);
    thread.name = sp_row_optional_text(row);
    profile->threads.items[thread.id] = thread;
    return NULL;
}

static struct sp_error *read_former_name(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_named_thread named = {.thread_id = sp_row_id(row, profile->threads.count)};
    named.end_ns = sp_row_integer(row, 0);
    named.name = sp_row_text(row);
    struct sp_profile_thread *thread = &profile->threads.items[named.thread_id];
    if (!thread->former_names)
        thread->first_former_name = (uint32_t)profile->named_threads.count;
    thread->former_names++;
    return sp_vector_push(&profile->named_threads, named);
}

/* Equal texts of a profile have one address. */
static struct sp_error *join_equal_names(struct sp_profile *profile)
{
    SP_AUTO_MAP struct sp_map first_ids = {0};
    SP_FOR_EACH (thread, &profile->threads) {
        if (!thread->former_names)
            continue;
        sp_map_free(&first_ids);
        SP_TRY(sp_map_set(&first_ids, (uintptr_t)thread->name, thread->id));
        for (uint32_t i = 0; i < thread->former_names; i++) {
            uint32_t id = thread->first_former_name + i;
            struct sp_profile_named_thread *named = &profile->named_threads.items[id];
            struct sp_map_entry *first = sp_map_insert(&first_ids, (uintptr_t)named->name);
            SP_TRY_ALLOC(first);
            if (!first->value)
                first->value = id;
            named->first_id = (uint32_t)first->value;
        }
    }
    return NULL;
}

static struct sp_error *load_thread_names(struct sp_loader *loader)
{
    struct sp_profile *profile = loader->profile;
    SP_FOR_EACH (thread, &profile->threads) {
        struct sp_profile_named_thread last = {.thread_id = thread->id,
                                               .end_ns = INT64_MAX,
                                               .name = thread->name,
                                               .first_id = thread->id};
        SP_TRY(sp_vector_push(&profile->named_threads, last));
    }
    SP_TRY(read_rows(loader,
                     "SELECT thread_id, end_ns, thread FROM _former_thread_names ORDER BY 1, 2",
                     read_former_name));
    return join_equal_names(profile);
}

static struct sp_error *read_module(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_module module = {.id = sp_row_id(row, profile->modules.count)};
    module.name = sp_row_text(row);
    module.path = sp_row_optional_text(row);
    module.build_id = sp_row_optional_text(row);
    module.symbols_from = sp_row_optional_text(row);
    module.mtime_ns = sqlite3_column_int64(row->statement, row->column);
    profile->modules.items[module.id] = module;
    return NULL;
}

static struct sp_error *read_file(struct sp_checked_row *row, struct sp_profile *profile)
{
    uint32_t id = sp_row_id(row, profile->files.count);
    profile->files.items[id] = sp_row_text(row);
    return NULL;
}

static struct sp_error *read_function(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_function function = {.id = sp_row_id(row, profile->functions.count)};
    function.module_id = sp_row_reference(row, profile->modules.count);
    function.file_id = sp_row_reference(row, profile->files.count);
    function.line = (uint32_t)sp_row_integer(row, 0);
    function.unnamed = sp_row_flag(row);
    function.name = sp_row_text(row);
    function.signature = sp_row_optional_text(row);
    profile->functions.items[function.id] = function;
    return NULL;
}

static void name_blanks(struct sp_profile *profile)
{
    SP_FOR_EACH (event, &profile->events) {
        if (!event->id)
            event->name = event->unit_name = "";
    }
    SP_FOR_EACH (function, &profile->functions) {
        if (!function->id)
            function->name = "[unknown]";
    }
}

static struct sp_error *load_tables(struct sp_loader *loader)
{
    struct sp_profile *profile = loader->profile;
    SP_TRY(make_room(loader, &profile->runs, "_runs"));
    SP_TRY(read_rows(loader,
                     "SELECT run_id, recording_id, source, command, started_at, host, kernel, "
                     "arch, backend, duration_ns, samples, lost_samples, stack_size, "
                     "cpu_time_ns, scrubbed, intact, exit_status FROM runs",
                     read_run));
    SP_TRY(make_room(loader, &profile->events, "_events"));
    SP_TRY(read_rows(loader,
                     "SELECT event_id, run_id, event, unit, samples, weight, complete_samples, "
                     "guessed_samples, unnamed_samples, unsampled_rows, unsampled_weight "
                     "FROM _events",
                     read_event));
    SP_TRY(make_room(loader, &profile->processes, "_processes"));
    SP_TRY(read_rows(loader,
                     "SELECT process_id, run_id, parent_process_id, pid, start_ns, end_ns, "
                     "process, command FROM _processes",
                     read_process));
    SP_TRY(make_room(loader, &profile->threads, "_threads"));
    SP_TRY(read_rows(loader,
                     "SELECT thread_id, process_id, tid, start_ns, end_ns, thread FROM _threads",
                     read_thread));
    SP_TRY(load_thread_names(loader));
    SP_TRY(make_room(loader, &profile->modules, "_modules"));
    SP_TRY(read_rows(loader,
                     "SELECT module_id, module, path, build_id, symbols_from, "
                     "coalesce(mtime_ns, -1) FROM _modules",
                     read_module));
    SP_TRY(make_room(loader, &profile->files, "_files"));
    SP_TRY(read_rows(loader, "SELECT file_id, file FROM _files", read_file));
    SP_TRY(make_room(loader, &profile->functions, "_functions"));
    SP_TRY(read_rows(loader,
                     "SELECT function_id, module_id, file_id, line, unnamed, function, "
                     "signature FROM _functions",
                     read_function));
    name_blanks(profile);
    return NULL;
}

static struct sp_error *read_label(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_label label = {.run_id = sp_row_id(row, profile->runs.count)};
    label.key = sp_row_text(row);
    label.value = sp_row_text(row);
    if (!profile->runs.items[label.run_id].selected)
        return NULL;
    return sp_vector_push(&profile->labels, label);
}

static struct sp_error *read_diagnostic(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_diagnostic diagnostic = {.run_id = sp_row_id(row, profile->runs.count)};
    diagnostic.severity = sp_row_text(row);
    diagnostic.kind = sp_row_text(row);
    diagnostic.advice = sp_row_text(row);
    diagnostic.subject = sp_row_optional_text(row);
    diagnostic.samples = sp_row_integer(row, SP_UNKNOWN);
    diagnostic.event = sp_row_optional_text(row);
    diagnostic.share = SP_MIN(SP_MAX(sqlite3_column_double(row->statement, row->column), 0), 1);
    if (!profile->runs.items[diagnostic.run_id].selected)
        return NULL;
    return sp_vector_push(&profile->diagnostics, diagnostic);
}

static struct sp_error *read_gap(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_gap gap = {.run_id = sp_row_id(row, profile->runs.count)};
    gap.reason = sp_row_text(row);
    gap.start_ns = sp_row_integer(row, 0);
    gap.end_ns = sp_row_integer(row, 0);
    gap.samples = sp_row_integer(row, SP_UNKNOWN);
    if (!profile->runs.items[gap.run_id].selected)
        return NULL;
    return sp_vector_push(&profile->gaps, gap);
}

struct sp_error *sp_load_run_notes(struct sp_loader *loader)
{
    SP_TRY(read_rows(loader, "SELECT run_id, key, value FROM labels ORDER BY 1, 2", read_label));
    SP_TRY(read_rows(loader,
                     "SELECT run_id, severity, kind, advice, subject, samples, event, share "
                     "FROM diagnostics "
                     "ORDER BY severity <> 'warning', samples DESC, run_id, kind, subject",
                     read_diagnostic));
    return read_rows(loader,
                     "SELECT run_id, reason, start_ns, end_ns, samples FROM gaps ORDER BY 1, 3",
                     read_gap);
}

static struct sp_error *read_region(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_region region = {.id = sp_row_id(row, profile->regions.count)};
    region.parent_id = sp_row_reference(row, profile->regions.count);
    region.run_id = sp_row_id(row, profile->runs.count);
    region.thread_id = sp_row_id(row, profile->threads.count);
    region.depth = sp_row_reference(row, UINT32_MAX);
    region.name = sp_row_text(row);
    region.path = sp_row_text(row);
    region.start_ns = sp_row_integer(row, 0);
    region.end_ns = sp_row_integer(row, profile->threads.items[region.thread_id].end_ns);
    profile->regions.items[region.id] = region;
    return NULL;
}

struct sp_error *sp_load_regions(struct sp_loader *loader)
{
    SP_TRY(make_room(loader, &loader->profile->regions, "_regions"));
    SP_TRY(read_rows(loader,
                     "SELECT region_id, parent_region_id, run_id, thread_id, depth, name, "
                     "path, start_ns, end_ns FROM _regions",
                     read_region));
    loader->has_regions = true;
    return NULL;
}

static struct sp_error *read_frame(struct sp_checked_row *row, struct sp_profile *profile)
{
    struct sp_profile_frame frame = {.id = sp_row_id(row, profile->frames.count)};
    frame.function_id = sp_row_id(row, profile->functions.count);
    frame.outer_function_id = sp_row_id(row, profile->functions.count);
    frame.module_id = sp_row_reference(row, profile->modules.count);
    frame.file_id = sp_row_reference(row, profile->files.count);
    frame.line = (uint32_t)sp_row_integer(row, 0);
    frame.kind = sp_row_reference(row, SP_PROFILE_PYTHON + 1);
    frame.inlined = sp_row_flag(row);
    frame.symbol = sp_row_optional_text(row);
    frame.has_address = !sp_row_next_is_null(row);
    frame.address = (uint64_t)sqlite3_column_int64(row->statement, row->column);
    profile->frames.items[frame.id] = frame;
    return NULL;
}

struct sp_error *sp_load_frames(struct sp_loader *loader)
{
    SP_TRY(make_room(loader, &loader->profile->frames, "_frames"));
    return read_rows(loader,
                     "SELECT frame_id, function_id, outer_function_id, module_id, file_id, "
                     "line, kind, inlined, symbol, address "
                     "FROM _frames LEFT JOIN _symbols USING (symbol_id)",
                     read_frame);
}

/* The frame that these digits stand for (see _stacks in schema/tables.sql), or 0. */
static uint32_t decode_frame(const struct sp_profile *profile, const uint8_t *digits, size_t width)
{
    uint64_t code = 0;
    for (size_t i = 0; i < width; i++) {
        if (digits[i] < '0' || digits[i] > '9')
            return 0;
        code = code * 10 + (digits[i] - '0');
    }
    uint64_t frame_id = code / 2;
    if (frame_id >= profile->frames.count)
        return 0;
    return profile->frames.items[frame_id].id;
}

struct stack_scan {
    struct sp_loader *loader;
    sp_stack_editor *edit;
    void *context;
};

static struct sp_error *read_stack(void *context, sqlite3_stmt *statement)
{
    const struct stack_scan *scan = context;
    struct sp_loader *loader = scan->loader;
    struct sp_profile *profile = loader->profile;
    struct sp_checked_row row = {.statement = statement};
    uint32_t id = sp_row_id(&row, profile->stacks.count);
    size_t width = sp_row_id(&row, WIDEST_FRAME_CODE + 1);
    const uint8_t *codes = sqlite3_column_blob(statement, row.column);
    size_t size = (size_t)sqlite3_column_bytes(statement, row.column);
    if (row.damaged || !codes || !size || size % width != 0)
        return sp_database_damaged(loader->database, "a stack is malformed");

    uint32_t depth = (uint32_t)(size / width);
    uint32_t *frame_ids = sp_arena_allocate(&loader->stack_storage, depth * sizeof *frame_ids);
    SP_TRY_ALLOC(frame_ids);
    for (uint32_t i = 0; i < depth; i++) {
        frame_ids[i] = decode_frame(profile, codes + i * width, width);
        if (!frame_ids[i])
            return sp_database_damaged(loader->database, "a stack names a missing frame");
    }
    SP_TRY(scan->edit(scan->context, id, frame_ids, &depth));
    assert(depth > 0);
    profile->stacks.items[id] = (struct sp_profile_stack){frame_ids, depth};
    return NULL;
}

struct sp_error *sp_load_stacks(struct sp_loader *loader, sp_stack_editor *edit, void *context)
{
    assert(loader->profile->frames.count > 0);
    SP_TRY(make_room(loader, &loader->profile->stacks, "_stacks"));
    struct stack_scan scan = {loader, edit, context};
    SP_TRY(sp_database_each_row(loader->database, "SELECT stack_id, width, frames FROM _stacks",
                                read_stack, &scan));
    loader->has_stacks = true;
    return NULL;
}

struct sample_scan {
    const struct sp_loader *loader;
    sp_sample_visitor *visit;
    void *context;
    bool of_wall_time; /* and not of the selected events */
    bool with_allocations, with_waits;
    size_t stack_count, region_count; /* ids must be below these */
    int64_t weight; /* so far; bounding it bounds every sum that a visitor makes */
};

/* Searches the thread's former names for the first that ended after `time_ns`. */
static uint32_t named_thread_at(const struct sp_profile *profile, uint32_t thread_id,
                                int64_t time_ns)
{
    const struct sp_profile_thread *thread = &profile->threads.items[thread_id];
    const struct sp_profile_named_thread *names = profile->named_threads.items;
    uint32_t past = thread->first_former_name + thread->former_names;
    uint32_t low = thread->first_former_name, high = past;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (names[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    if (low == past)
        return thread_id;
    return names[low].first_id;
}

static uint32_t shown_event_id(const struct sp_profile_event *stored)
{
    return stored->whole_id ?: stored->id;
}

/* Whether the rows that a sample's ids point at exist. */
static bool is_connected(const struct sp_loader *loader, const struct sp_profile_sample *sample)
{
    const struct sp_profile *profile = loader->profile;
    if (loader->has_stacks && !profile->stacks.items[sample->stack_id].depth)
        return false;
    if (sample->wait.waker_thread_id && !profile->threads.items[sample->wait.waker_thread_id].id)
        return false;
    if (loader->has_stacks && sample->wait.waker_stack_id &&
        !profile->stacks.items[sample->wait.waker_stack_id].depth)
        return false;
    return profile->events.items[sample->event_id].id != 0 &&
           profile->threads.items[sample->thread_id].id != 0;
}

static void read_wait(struct sp_checked_row *row, const struct sample_scan *scan,
                      struct sp_profile_sample *sample)
{
    struct sp_profile_wait *wait = &sample->wait;
    wait->length_ns = sp_row_amount(row);
    if (!wait->length_ns || wait->length_ns > sample->weight)
        wait->length_ns = sample->weight;
    int64_t blocked_ns = sp_row_integer(row, SP_UNKNOWN);
    if (blocked_ns >= 0)
        wait->woken_ns = sample->time_ns + SP_MIN(blocked_ns, wait->length_ns);
    wait->reason = sp_row_reference(row, SP_WAIT_REASON_COUNT);
    wait->object = sp_row_integer(row, SP_UNKNOWN);
    wait->waker_thread_id = sp_row_reference(row, scan->loader->profile->threads.count);
    wait->waker_stack_id = sp_row_reference(row, scan->stack_count);
}

static struct sp_error *read_sample(void *context, sqlite3_stmt *statement)
{
    struct sample_scan *scan = context;
    const struct sp_profile *profile = scan->loader->profile;
    struct sp_checked_row row = {.statement = statement};
    struct sp_profile_sample sample = {.size = SP_UNKNOWN,
                                       .freed_ns = SP_UNKNOWN,
                                       .wait = {.woken_ns = SP_UNKNOWN, .object = SP_UNKNOWN}};
    sample.id = sp_row_amount(&row);
    sample.stored_event_id = sp_row_id(&row, profile->events.count);
    sample.event_id = shown_event_id(&profile->events.items[sample.stored_event_id]);
    sample.thread_id = sp_row_id(&row, profile->threads.count);
    sample.stack_id = sp_row_id(&row, scan->stack_count);
    sample.region_id = sp_row_reference(&row, scan->region_count);
    sample.time_ns = sp_row_integer(&row, 0);
    sample.weight = sp_row_amount(&row);
    sample.cpu = sp_row_integer(&row, SP_UNKNOWN);
    /* Twice the way in which unwinding ended, plus 1 if a step was guessed. */
    int64_t outcome = sp_row_amount(&row);
    sample.unwind = SP_MIN(outcome / 2, SP_PROFILE_UNSAMPLED);
    sample.guessed = outcome % 2 != 0;
    if (scan->with_allocations) {
        sample.size = sp_row_integer(&row, SP_UNKNOWN);
        sample.freed_ns = sp_row_integer(&row, SP_UNKNOWN);
    }
    if (scan->with_waits && profile->events.items[sample.stored_event_id].is_wait)
        read_wait(&row, scan, &sample);

    scan->weight += sample.weight;
    if (row.damaged || scan->weight > SP_LARGEST_QUANTITY || !is_connected(scan->loader, &sample))
        return sp_database_damaged(scan->loader->database, "a sample is malformed");
    sample.named_thread_id = named_thread_at(profile, sample.thread_id, sample.time_ns);
    return scan->visit(scan->context, &sample);
}

/* For one selected event, or for 0 all of them. */
static void append_event_condition(struct sp_buffer *sql, const struct sp_profile *profile,
                                   uint32_t event_id)
{
    const char *separator = "";
    sp_buffer_text(sql, " WHERE event_id IN (");
    SP_FOR_EACH (event, &profile->events) {
        const struct sp_profile_event *shown = &profile->events.items[shown_event_id(event)];
        if (!event->is_wall && shown->selected && (!event_id || shown->id == event_id)) {
            sp_buffer_printf(sql, "%s%u", separator, event->id);
            separator = ",";
        }
    }
    sp_buffer_byte(sql, ')');
}

static bool is_scanned(const struct sample_scan *scan, const struct sp_profile_event *event)
{
    const struct sp_profile *profile = scan->loader->profile;
    if (!event->id || event->is_wall)
        return false;
    if (!scan->of_wall_time)
        return profile->events.items[shown_event_id(event)].selected;
    return profile->runs.items[event->run_id].selected && event->unit == SP_PROFILE_NANOSECONDS &&
           (event->is_wait || strcmp(event->name, "cpu") == 0);
}

static struct sp_error *scan_samples(struct sample_scan scan, enum sp_sample_order order)
{
    const struct sp_loader *loader = scan.loader;
    const struct sp_profile *profile = loader->profile;
    scan.stack_count = loader->has_stacks ? profile->stacks.count : UINT32_MAX;
    scan.region_count = loader->has_regions ? profile->regions.count : UINT32_MAX;
    SP_AUTO_BUFFER struct sp_buffer event_ids = {0};
    SP_FOR_EACH (event, &profile->events) {
        if (!is_scanned(&scan, event))
            continue;
        sp_buffer_printf(&event_ids, "%s%u", event_ids.size ? "," : "", event->id);
        if (strcmp(event->name, "heap") == 0)
            scan.with_allocations = true;
        if (event->is_wait)
            scan.with_waits = true;
    }
    SP_TRY_ALLOC(sp_buffer_string(&event_ids));

    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_text(&sql, "SELECT sample_id, event_id, thread_id, stack_id, region_id, time_ns, "
                         "weight, cpu, outcome");
    if (scan.with_allocations)
        sp_buffer_text(&sql, ", size, freed_ns");
    if (scan.with_waits)
        sp_buffer_text(&sql,
                       ", length_ns, blocked_ns, reason, object, waker_thread_id, waker_stack_id");
    sp_buffer_text(&sql, " FROM _samples");
    if (scan.with_allocations)
        sp_buffer_text(&sql, " LEFT JOIN _allocations USING (sample_id)");
    if (scan.with_waits)
        sp_buffer_text(&sql, " LEFT JOIN _waits USING (sample_id)");
    sp_buffer_printf(&sql, " WHERE event_id IN (%s)", sp_buffer_string(&event_ids));
    if (order == SP_ORDER_BY_THREAD)
        sp_buffer_text(&sql, " ORDER BY thread_id, time_ns, sample_id");
    else
        sp_buffer_text(&sql, " ORDER BY sample_id");
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    return sp_database_each_row(loader->database, sp_buffer_string(&sql), read_sample, &scan);
}

struct sp_error *sp_read_samples(const struct sp_loader *loader, enum sp_sample_order order,
                                 sp_sample_visitor *visit, void *context)
{
    return scan_samples((struct sample_scan){.loader = loader, .visit = visit, .context = context},
                        order);
}

struct sp_error *sp_read_wall_time(const struct sp_loader *loader, sp_sample_visitor *visit,
                                   void *context)
{
    const struct sample_scan scan = {
        .loader = loader, .visit = visit, .context = context, .of_wall_time = true};
    return scan_samples(scan, SP_ORDER_BY_THREAD);
}

#define SUMS "sum(self), sum(total), sum(self_samples), sum(total_samples)"

/* The columns are those of struct sp_total, in its order. */
static const struct {
    const char *select, *keys;
} stored_totals[] = {
    [SP_TOTALS_FUNCTIONS] = {"function_id, 0, 0, 0, " SUMS " FROM _function_totals", "1"},
    [SP_TOTALS_OUTER_FUNCTIONS] = {"function_id, 0, 0, 0, " SUMS " FROM _outer_function_totals",
                                   "1"},
    [SP_TOTALS_LINES] = {"function_id, file_id, line, 0, " SUMS " FROM _line_totals", "1, 2, 3"},
    [SP_TOTALS_CALLS] = {"callee_id, 0, 0, caller_id, 0, sum(weight), 0, sum(samples) "
                         "FROM _call_edges",
                         "1, 4"},
};

struct totals_scan {
    const struct sp_loader *loader;
    struct sp_totals *totals;
    int64_t self, self_samples; /* so far */
};

static struct sp_error *read_total(void *context, sqlite3_stmt *statement)
{
    struct totals_scan *scan = context;
    const struct sp_profile *profile = scan->loader->profile;
    struct sp_checked_row row = {.statement = statement};
    struct sp_total total = {.function_id = sp_row_id(&row, profile->functions.count)};
    total.file_id = sp_row_reference(&row, profile->files.count);
    total.line = (uint32_t)sp_row_integer(&row, 0);
    total.caller_id = sp_row_reference(&row, profile->functions.count);
    total.self = sp_row_amount(&row);
    total.total = sp_row_amount(&row);
    total.self_samples = sp_row_amount(&row);
    total.total_samples = sp_row_amount(&row);
    scan->self += total.self;
    scan->self_samples += total.self_samples;
    if (row.damaged || SP_MAX(scan->self, scan->self_samples) > SP_LARGEST_QUANTITY)
        return sp_database_damaged(scan->loader->database, "a total is malformed");
    return sp_vector_push(&scan->totals->rows, total);
}

struct sp_error *sp_read_stored_totals(const struct sp_loader *loader, uint32_t event_id,
                                       enum sp_totals_kind kind, struct sp_totals *totals)
{
    const char *keys = stored_totals[kind].keys;
    SP_AUTO_BUFFER struct sp_buffer sql = {0};
    sp_buffer_printf(&sql, "SELECT %s", stored_totals[kind].select);
    append_event_condition(&sql, loader->profile, event_id);
    sp_buffer_printf(&sql, " GROUP BY %s ORDER BY %s", keys, keys);
    SP_TRY_ALLOC(sp_buffer_string(&sql));
    struct totals_scan scan = {.loader = loader, .totals = totals};
    return sp_database_each_row(loader->database, sp_buffer_string(&sql), read_total, &scan);
}

struct sp_error *sp_loader_create(const struct sp_database *database, struct sp_profile *profile,
                                  struct sp_loader **loader)
{
    SP_AUTO(sp_loader_destroy) struct sp_loader *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->database = database;
    new->profile = profile;
    SP_TRY(load_tables(new));
    *loader = SP_TAKE(new);
    return NULL;
}

void sp_loader_destroy(struct sp_loader *loader)
{
    if (!loader)
        return;
    struct sp_profile *profile = loader->profile;
    sp_vector_free(&profile->runs);
    sp_vector_free(&profile->events);
    sp_vector_free(&profile->processes);
    sp_vector_free(&profile->threads);
    sp_vector_free(&profile->named_threads);
    sp_vector_free(&profile->modules);
    sp_vector_free(&profile->files);
    sp_vector_free(&profile->functions);
    sp_vector_free(&profile->frames);
    sp_vector_free(&profile->stacks);
    sp_vector_free(&profile->regions);
    sp_vector_free(&profile->labels);
    sp_vector_free(&profile->diagnostics);
    sp_vector_free(&profile->gaps);
    sp_interner_free(&loader->texts);
    sp_arena_free(&loader->stack_storage);
    free(loader);
}

const struct sp_database *sp_loader_database(const struct sp_loader *loader)
{
    return loader->database;
}

struct sp_profile *sp_loader_profile(const struct sp_loader *loader)
{
    return loader->profile;
}

const char *sp_loader_keep_text(struct sp_loader *loader, const char *text)
{
    return sp_keep_text(&loader->texts, text);
}
