/* Loads the tables whose size does not follow the number of samples. */
#include "analyze/query/row.h"
#include "formats/base/map.h"

static struct sp_error *read_run(struct sp_row *row, struct sp_profile *profile)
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
    run.scrubbed = sp_row_amount(row);
    run.intact = sp_row_amount(row);
    run.exit_status = sp_row_integer(row, SP_UNKNOWN);
    profile->runs.items[run.id] = run;
    return NULL;
}

static struct sp_error *read_event(struct sp_row *row, struct sp_profile *profile)
{
    struct sp_profile_event event = {.id = sp_row_id(row, profile->events.count)};
    event.run_id = sp_row_id(row, profile->runs.count);
    event.name = sp_row_text(row);
    event.unit_name = sp_row_text(row);
    event.unit = strcmp(event.unit_name, "nanoseconds") == 0 ? SP_PROFILE_NANOSECONDS
                 : strcmp(event.unit_name, "bytes") == 0     ? SP_PROFILE_BYTES
                                                             : SP_PROFILE_COUNT;
    event.is_wait = strcmp(event.name, "off-cpu") == 0 || strcmp(event.name, "runnable") == 0;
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

static struct sp_error *read_process(struct sp_row *row, struct sp_profile *profile)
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

static struct sp_error *read_thread(struct sp_row *row, struct sp_profile *profile)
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

static struct sp_error *read_former_name(struct sp_row *row, struct sp_profile *profile)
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

/* Equal texts of a selection have one address. */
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

static struct sp_error *load_thread_names(struct sp_selection *selection)
{
    struct sp_profile *profile = &selection->profile;
    SP_FOR_EACH (thread, &profile->threads) {
        struct sp_profile_named_thread last = {.thread_id = thread->id,
                                               .end_ns = INT64_MAX,
                                               .name = thread->name,
                                               .first_id = thread->id};
        SP_TRY(sp_vector_push(&profile->named_threads, last));
    }
    SP_TRY(sp_read_rows(selection,
                        "SELECT thread_id, end_ns, thread FROM _former_thread_names ORDER BY 1, 2",
                        read_former_name));
    return join_equal_names(profile);
}

static struct sp_error *read_module(struct sp_row *row, struct sp_profile *profile)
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

static struct sp_error *read_file(struct sp_row *row, struct sp_profile *profile)
{
    uint32_t id = sp_row_id(row, profile->files.count);
    profile->files.items[id] = sp_row_text(row);
    return NULL;
}

static struct sp_error *read_function(struct sp_row *row, struct sp_profile *profile)
{
    struct sp_profile_function function = {.id = sp_row_id(row, profile->functions.count)};
    function.module_id = sp_row_reference(row, profile->modules.count);
    function.file_id = sp_row_reference(row, profile->files.count);
    function.line = (uint32_t)sp_row_integer(row, 0);
    function.unnamed = sp_row_amount(row);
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

struct sp_error *sp_load_tables(struct sp_selection *selection)
{
    struct sp_profile *profile = &selection->profile;
    SP_TRY(sp_read_table(selection, &profile->runs, "_runs",
                         "SELECT run_id, recording_id, source, command, started_at, host, kernel, "
                         "arch, backend, duration_ns, samples, lost_samples, stack_size, "
                         "cpu_time_ns, scrubbed, intact, exit_status FROM runs",
                         read_run));
    SP_TRY(sp_read_table(selection, &profile->events, "_events",
                         "SELECT event_id, run_id, event, unit, samples, weight, complete_samples, "
                         "guessed_samples, unnamed_samples, unsampled_rows, unsampled_weight "
                         "FROM _events",
                         read_event));
    SP_TRY(sp_read_table(selection, &profile->processes, "_processes",
                         "SELECT process_id, run_id, parent_process_id, pid, start_ns, end_ns, "
                         "process, command FROM _processes",
                         read_process));
    SP_TRY(sp_read_table(
        selection, &profile->threads, "_threads",
        "SELECT thread_id, process_id, tid, start_ns, end_ns, thread FROM _threads", read_thread));
    SP_TRY(load_thread_names(selection));
    SP_TRY(sp_read_table(selection, &profile->modules, "_modules",
                         "SELECT module_id, module, path, build_id, symbols_from, "
                         "coalesce(mtime_ns, -1) FROM _modules",
                         read_module));
    SP_TRY(sp_read_table(selection, &profile->files, "_files", "SELECT file_id, file FROM _files",
                         read_file));
    SP_TRY(sp_read_table(selection, &profile->functions, "_functions",
                         "SELECT function_id, module_id, file_id, line, unnamed, function, "
                         "signature FROM _functions",
                         read_function));
    name_blanks(profile);
    return NULL;
}

static struct sp_error *read_label(struct sp_row *row, struct sp_profile *profile)
{
    struct sp_profile_label label = {.run_id = sp_row_id(row, profile->runs.count)};
    label.key = sp_row_text(row);
    label.value = sp_row_text(row);
    return sp_run_is_selected(profile, label.run_id) ? sp_vector_push(&profile->labels, label)
                                                     : NULL;
}

static struct sp_error *read_diagnostic(struct sp_row *row, struct sp_profile *profile)
{
    struct sp_profile_diagnostic doubt = {.run_id = sp_row_id(row, profile->runs.count)};
    doubt.severity = sp_row_text(row);
    doubt.kind = sp_row_text(row);
    doubt.advice = sp_row_text(row);
    doubt.subject = sp_row_optional_text(row);
    doubt.samples = sp_row_integer(row, SP_UNKNOWN);
    doubt.event = sp_row_optional_text(row);
    doubt.share = SP_MIN(SP_MAX(sqlite3_column_double(row->statement, row->column), 0), 1);
    return sp_run_is_selected(profile, doubt.run_id) ? sp_vector_push(&profile->diagnostics, doubt)
                                                     : NULL;
}

static struct sp_error *read_gap(struct sp_row *row, struct sp_profile *profile)
{
    struct sp_profile_gap gap = {.run_id = sp_row_id(row, profile->runs.count)};
    gap.reason = sp_row_text(row);
    gap.start_ns = sp_row_integer(row, 0);
    gap.end_ns = sp_row_integer(row, 0);
    gap.samples = sp_row_integer(row, SP_UNKNOWN);
    return sp_run_is_selected(profile, gap.run_id) ? sp_vector_push(&profile->gaps, gap) : NULL;
}

struct sp_error *sp_load_run_notes(struct sp_selection *selection)
{
    SP_TRY(
        sp_read_rows(selection, "SELECT run_id, key, value FROM labels ORDER BY 1, 2", read_label));
    SP_TRY(sp_read_rows(selection,
                        "SELECT run_id, severity, kind, advice, subject, samples, event, share "
                        "FROM diagnostics "
                        "ORDER BY severity <> 'warning', samples DESC, run_id, kind, subject",
                        read_diagnostic));
    return sp_read_rows(selection,
                        "SELECT run_id, reason, start_ns, end_ns, samples FROM gaps ORDER BY 1, 3",
                        read_gap);
}
