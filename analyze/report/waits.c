#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "analyze/report/wait_groups.h"

enum {
    MOST_IDLE_ROWS = 5,
    MOST_SUBJECTS = 3,
    LEAST_PERCENT_OF_A_SUBJECT = 2,
    MOST_WAITERS = 3,
    WAITER_PATH = 8,
};

struct waits_report {
    const struct sp_report *report;
    struct sp_call_sites sites;
    struct sp_thread_histories histories;
    struct sp_wait_list list;
};

static void free_waits_report(struct waits_report *waits)
{
    sp_wait_list_free(&waits->list);
    sp_thread_histories_free(&waits->histories);
    sp_call_sites_free(&waits->sites);
}

static struct sp_object_name name_of_object(const struct sp_profile *profile,
                                            const struct sp_wait_group *group)
{
    return sp_name_wait_object(profile, group->process_id, group->reason, group->object);
}

/* The table. */

static void put_time(struct sp_cells *cells, int64_t ns, const char *key, const char *heading,
                     unsigned spare)
{
    SP_PUT(cells, sp_integer_value(ns), key, heading, SP_COLUMN_QUANTITY, SP_MEASURE_DURATION,
           .spare = spare);
}

static struct sp_error *put_site(struct sp_cells *cells, struct waits_report *waits,
                                 const struct sp_wait_group *group)
{
    const struct sp_profile *profile = waits->sites.profile;
    const struct sp_profile_frame *site = &profile->frames.items[0];
    const char *call = NULL, *short_path = NULL, *path = NULL;
    if (group->stack_id) {
        site = sp_call_site(&waits->sites, group->stack_id);
        call = sp_called_from_site(&waits->sites, group->stack_id);
        SP_TRY(sp_call_path(&waits->sites, group->stack_id, sp_telling_path_length(group->reason),
                            &short_path));
        SP_TRY(sp_call_path(&waits->sites, group->stack_id, WAITER_PATH, &path));
    }
    const char *file = profile->files.items[site->file_id];
    SP_PUT(cells, sp_text_value(short_path), .heading = "Function", .roomy = true);
    SP_PUT(cells, sp_cell_text(cells, "%s", sp_source_line_of(file, site->line).text),
           .heading = "Line", .kind = SP_COLUMN_PATH, .omit_if_empty = true);
    SP_PUT(cells, sp_text_value(profile->functions.items[site->function_id].name),
           .key = "function");
    SP_PUT(cells, sp_text_value(file), .key = "file");
    SP_PUT(cells, sp_nonzero_value(site->line), .key = "line");
    SP_PUT(cells, sp_text_value(path), .key = "path");
    SP_PUT(cells, sp_text_value(call), "call", "In", SP_COLUMN_FUNCTION, .style = SP_STYLE_DIM,
           .spare = 3, .omit_if_empty = true);
    return NULL;
}

static struct sp_error *put_group(struct sp_cells *cells, struct waits_report *waits,
                                  const struct sp_wait_group *group)
{
    const struct sp_profile *profile = waits->sites.profile;
    bool by_lock = waits->report->options->by_lock;
    int64_t whole_ns = group->is_idle ? waits->list.idle_ns : waits->list.busy_ns;
    SP_PUT(cells, sp_percent_value((double)group->total_ns, (double)whole_ns), "percent", "Share",
           .kind = SP_COLUMN_SHARE);
    SP_PUT(cells, sp_integer_value(group->total_ns), "total_ns", "Time", SP_COLUMN_QUANTITY,
           .measure = SP_MEASURE_TIME);
    SP_PUT(cells, sp_integer_value(group->count), "waits", "Waits", SP_COLUMN_QUANTITY, .spare = 1);
    put_time(cells, group->longest_ns, "longest_ns", "Longest", 2);
    put_time(cells, group->delay_ns, "cpu_delay_ns", NULL, 0);
    SP_PUT(cells, sp_integer_value((int64_t)group->thread_count), "threads", "Threads",
           SP_COLUMN_QUANTITY, .spare = 4);
    SP_PUT(cells, sp_boolean_value(group->is_idle), .key = "idle");
    SP_PUT(cells, sp_text_value(sp_wait_reason_name(group->reason)), "reason",
           by_lock ? NULL : "Reason", .style = SP_STYLE_CYAN);
    struct sp_value object = {0}, pid = {0};
    if (group->object != SP_UNKNOWN) {
        object = sp_cell_text(cells, "%s", name_of_object(profile, group).text);
        pid = sp_integer_value(profile->processes.items[group->process_id].pid);
    }
    SP_PUT(cells, object, .key = "object", .heading = by_lock ? "Lock" : NULL);
    SP_PUT(cells, pid, .key = "pid", .heading = by_lock ? "PID" : NULL, .spare = 5);
    SP_TRY(put_site(cells, waits, group));
    if (sp_printer_is_prose(waits->report->printer))
        return NULL;
    SP_AUTO_WAKER_SUMMARY struct sp_waker_summary summary = {0};
    SP_TRY(sp_summarize_wakers(&waits->histories, &group->waits, &summary));
    return sp_put_wakers(cells, &waits->sites, &summary);
}

static struct sp_error *put_groups(struct sp_cells *cells, struct waits_report *waits,
                                   const struct sp_wait_groups *groups, bool idle, size_t limit)
{
    struct sp_printer *printer = waits->report->printer;
    int64_t whole_ns = idle ? waits->list.idle_ns : waits->list.busy_ns;
    size_t shown = 0, left_out = 0;
    SP_FOR_EACH (group, groups) {
        if (group->is_idle != idle)
            continue;
        if ((limit && shown == limit) ||
            (shown > 0 && sp_is_padding(printer, limit, group->total_ns, whole_ns))) {
            left_out++;
            continue;
        }
        SP_TRY(put_group(cells, waits, group));
        SP_TRY(sp_cells_end_row(cells));
        shown++;
    }
    if (shown)
        SP_TRY(sp_cells_end_section(cells));
    sp_print_left_out(printer, left_out, "row");
    return NULL;
}

/* What is said of one lock, or of one line. */

struct waiter_time {
    uint32_t thread_id;
    int64_t ns;
};

static int compare_waiters(const void *first, const void *second)
{
    const struct waiter_time *a = first, *b = second;
    if (a->ns != b->ns)
        return SP_COMPARE(b->ns, a->ns);
    return SP_COMPARE(a->thread_id, b->thread_id);
}

static struct sp_error *append_waiters(struct sp_buffer *text, const struct sp_profile *profile,
                                       const struct sp_wait_group *group)
{
    SP_AUTO_VECTOR SP_VECTOR(struct waiter_time) waiters = {0};
    SP_FOR_EACH (wait, &group->waits) {
        if (!waiters.count || waiters.items[waiters.count - 1].thread_id != wait->thread_id)
            SP_TRY(sp_vector_push(&waiters, (struct waiter_time){.thread_id = wait->thread_id}));
        waiters.items[waiters.count - 1].ns += wait->weight;
    }
    sp_vector_sort(&waiters, compare_waiters);
    for (size_t i = 0; i < SP_MIN(waiters.count, MOST_WAITERS); i++) {
        if (i > 0)
            sp_buffer_text(text, ", ");
        sp_append_thread(text, profile, waiters.items[i].thread_id);
    }
    if (waiters.count > MOST_WAITERS)
        sp_buffer_printf(text, " and %zu more", waiters.count - MOST_WAITERS);
    return sp_buffer_check(text);
}

static struct sp_error *print_subject(struct waits_report *waits, const struct sp_wait_group *group)
{
    struct sp_printer *printer = waits->report->printer;
    const struct sp_profile *profile = waits->sites.profile;
    const char *short_path, *path;
    SP_TRY(sp_call_path(&waits->sites, group->stack_id, sp_telling_path_length(group->reason),
                        &short_path));
    SP_TRY(sp_call_path(&waits->sites, group->stack_id, WAITER_PATH, &path));
    sp_print_blank_line(printer);
    if (group->is_lock)
        sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "Lock %s in process %lld",
                           name_of_object(profile, group).text,
                           (long long)profile->processes.items[group->process_id].pid);
    else
        sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "%s (%s)", short_path,
                           sp_wait_reason_name(group->reason));
    sp_print_paragraph(printer, SP_STYLE_PLAIN, 2,
                       "%s in %s wait%s, the longest %s; %s of it for a CPU, once woken",
                       sp_quantity(SP_MEASURE_TIME, (double)group->total_ns).text,
                       sp_quantity(SP_MEASURE_COUNT, (double)group->count).text,
                       sp_plural((double)group->count),
                       sp_quantity(SP_MEASURE_DURATION, (double)group->longest_ns).text,
                       sp_quantity(SP_MEASURE_TIME, (double)group->delay_ns).text);

    SP_AUTO_BUFFER struct sp_buffer waiters = {0};
    SP_TRY(append_waiters(&waiters, profile, group));
    SP_TRY_ALLOC(sp_buffer_string(&waiters));
    sp_print_paragraph(printer, SP_STYLE_CYAN, 2, "Waiters");
    sp_print_paragraph(printer, SP_STYLE_PLAIN, 4, "%s", sp_buffer_string(&waiters));
    sp_print_paragraph(printer, SP_STYLE_PLAIN, 4, "most of all in %s", path);

    SP_AUTO_WAKER_SUMMARY struct sp_waker_summary summary = {0};
    SP_TRY(sp_summarize_wakers(&waits->histories, &group->waits, &summary));
    return sp_print_wakers(printer, profile, &summary, group->is_lock ? "Released" : "Woken",
                           (double)group->total_ns);
}

static struct sp_error *print_subjects(struct waits_report *waits)
{
    const struct sp_report_options *options = waits->report->options;
    SP_AUTO_WAIT_GROUPS struct sp_wait_groups groups = {0};
    SP_TRY(sp_group_waits(&waits->list, options->by_lock ? SP_WAITS_BY_LOCK : SP_WAITS_BY_SUBJECT,
                          &groups));
    size_t printed = 0;
    SP_FOR_EACH (group, &groups) {
        if (group->is_idle || !(group->is_lock || group->has_waker))
            continue;
        double percent = sp_percent((double)group->total_ns, (double)waits->list.busy_ns);
        if (options->limit && printed > 0 &&
            (printed == MOST_SUBJECTS || percent < LEAST_PERCENT_OF_A_SUBJECT))
            break;
        SP_TRY(print_subject(waits, group));
        printed++;
    }
    return NULL;
}

/* The whole. */

static void print_heading(const struct waits_report *waits)
{
    struct sp_printer *printer = waits->report->printer;
    const struct sp_profile *profile = waits->sites.profile;
    const struct sp_wait_list *list = &waits->list;
    sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "Blocked: %s, and %s idle. Preempted: %s.",
                       sp_quantity(SP_MEASURE_TIME, (double)list->busy_ns).text,
                       sp_quantity(SP_MEASURE_TIME, (double)list->idle_ns).text,
                       sp_quantity(SP_MEASURE_TIME, (double)list->runnable_ns).text);
    if (profile->narrowed)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0, "With %s", profile->filters);
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (sp_says_wakers_are_missing(diagnostic) ||
            strcmp(diagnostic->kind, "sampled_waits") == 0)
            sp_print_paragraph(printer, SP_STYLE_YELLOW, 0, "Note: %s.", diagnostic->advice);
    }
    if (list->busy_ns)
        sp_print_blank_line(printer);
}

static struct sp_error *print_for_people(struct sp_cells *cells, struct waits_report *waits,
                                         const struct sp_wait_groups *groups)
{
    struct sp_printer *printer = waits->report->printer;
    size_t limit = waits->report->options->limit;
    print_heading(waits);
    SP_TRY(put_groups(cells, waits, groups, false, limit));
    SP_TRY(print_subjects(waits));
    if (!groups->count && waits->report->options->by_lock)
        sp_print_paragraph(printer, SP_STYLE_PLAIN, 0, "No wait was for a lock.");
    if (!groups->count || !groups->items[groups->count - 1].is_idle)
        return NULL;
    sp_print_blank_line(printer);
    sp_print_paragraph(printer, SP_STYLE_BOLD, 0,
                       "Idle: threads that do little else, and waits for others to end");
    sp_print_blank_line(printer);
    return put_groups(cells, waits, groups, true, SP_MIN(limit, MOST_IDLE_ROWS));
}

static struct sp_error *print_for_scripts(struct sp_cells *cells, struct waits_report *waits,
                                          const struct sp_wait_groups *groups)
{
    size_t limit = waits->report->options->limit ?: SIZE_MAX;
    for (size_t i = 0; i < SP_MIN(groups->count, limit); i++) {
        SP_TRY(put_group(cells, waits, &groups->items[i]));
        SP_TRY(sp_cells_end_row(cells));
    }
    SP_TRY(put_group(cells, waits, &(struct sp_wait_group){.object = SP_UNKNOWN}));
    return sp_cells_finish(cells);
}

struct sp_error *sp_report_waits(const struct sp_report *report)
{
    __attribute__((cleanup(free_waits_report))) struct waits_report waits = {
        .report = report, .histories.sites = &waits.sites, .list.sites = &waits.sites};
    SP_TRY(sp_selection_load_stacks(report->selection));
    SP_TRY(sp_call_sites_init(&waits.sites, report->profile));
    SP_TRY(sp_list_waits(&waits.list));
    SP_AUTO_WAIT_GROUPS struct sp_wait_groups groups = {0};
    SP_TRY(sp_group_waits(&waits.list,
                          report->options->by_lock ? SP_WAITS_BY_LOCK : SP_WAITS_BY_LINE, &groups));

    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = report->printer};
    if (sp_printer_is_prose(report->printer))
        SP_TRY(print_for_people(&cells, &waits, &groups));
    else
        SP_TRY(print_for_scripts(&cells, &waits, &groups));
    return sp_printer_flush(report->printer);
}
