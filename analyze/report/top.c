#include "analyze/query/own_code.h"
#include "analyze/report/address_cells.h"
#include "analyze/report/call_sites.h"
#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/base/map.h"

enum {
    /* Library code leads the table if one of these rows is of it, and has this share. */
    LEADING_ROWS = 3,
    LEADING_PERCENT = 5,
};

/* `id` is a function's, file's, module's, named thread's or process's, by what is being ranked. For
 * an address it is the number of its row, counted from 1. */
struct top_entry {
    uint32_t id;
    const char *name;
    struct sp_total cost;
    int64_t processes; /* of a program */
};

struct ranking {
    const struct sp_profile *profile;
    enum sp_top_key by;
    SP_VECTOR(struct top_entry) entries;
    struct sp_lister *lister;
    struct sp_address_costs addresses;
};

static void free_ranking(struct ranking *ranking)
{
    sp_vector_free(&ranking->entries);
    sp_address_costs_free(&ranking->addresses);
    sp_lister_destroy(ranking->lister);
}

static struct sp_error *rank_by_totals(struct ranking *ranking, struct sp_selection *selection)
{
    SP_AUTO_TOTALS struct sp_totals totals = {0};
    enum sp_totals_kind kind = ranking->by == SP_TOP_LINE ? SP_TOTALS_LINES : SP_TOTALS_FUNCTIONS;
    /* Every wait ends in the scheduler, so its own leaf says nothing. */
    if (ranking->profile->event->is_wait) {
        SP_AUTO_CUT_PROFILE struct sp_cut_profile cut = {0};
        SP_TRY(sp_selection_load_stacks(selection));
        SP_TRY(sp_cut_at_call_sites(ranking->profile, &cut));
        SP_TRY(sp_totals_of_stacks(&cut.profile, cut.weights, kind, &totals));
    } else {
        SP_TRY(sp_selection_totals(selection, 0, kind, &totals));
    }
    SP_FOR_EACH (total, &totals.rows) {
        const struct sp_profile_function *function =
            &ranking->profile->functions.items[total->function_id];
        struct top_entry entry = {.id = total->function_id, .name = function->name, .cost = *total};
        if (kind == SP_TOTALS_FUNCTIONS) {
            entry.cost.file_id = function->file_id;
            entry.cost.line = function->line;
        }
        SP_TRY(sp_vector_push(&ranking->entries, entry));
    }
    return NULL;
}

static void charge(struct top_entry *entry, struct sp_stack_weight cost, bool is_leaf)
{
    entry->cost.total += cost.weight;
    entry->cost.total_samples += cost.samples;
    if (is_leaf) {
        entry->cost.self += cost.weight;
        entry->cost.self_samples += cost.samples;
    }
}

static struct sp_error *charge_stacks(struct ranking *ranking, const struct sp_profile *profile,
                                      const struct sp_stack_weight *weights)
{
    bool by_file = ranking->by == SP_TOP_FILE;
    size_t count = by_file ? profile->files.count : profile->modules.count;
    SP_AUTO_FREE uint32_t *last_stack = calloc(count, sizeof *last_stack);
    SP_TRY_ALLOC(last_stack);
    SP_TRY(sp_vector_resize(&ranking->entries, count));
    for (uint32_t stack = 1; stack < profile->stacks.count; stack++) {
        if (!weights[stack].samples)
            continue;
        for (uint32_t depth = 0; depth < profile->stacks.items[stack].depth; depth++) {
            const struct sp_profile_frame *frame = sp_profile_frame_at(profile, stack, depth);
            uint32_t id = by_file ? frame->file_id : frame->module_id;
            if (last_stack[id] == stack)
                continue;
            last_stack[id] = stack;
            struct top_entry *entry = &ranking->entries.items[id];
            entry->id = id;
            entry->name = by_file ? profile->files.items[id] : profile->modules.items[id].name;
            charge(entry, weights[stack], depth == 0);
        }
    }
    return NULL;
}

static struct sp_error *rank_by_stacks(struct ranking *ranking, struct sp_selection *selection)
{
    SP_TRY(sp_selection_load_stacks(selection));
    if (ranking->profile->event->is_wait) {
        SP_AUTO_CUT_PROFILE struct sp_cut_profile cut = {0};
        SP_TRY(sp_cut_at_call_sites(ranking->profile, &cut));
        return charge_stacks(ranking, &cut.profile, cut.weights);
    }
    SP_AUTO_FREE struct sp_stack_weight *weights = NULL;
    SP_TRY(sp_profile_sum_stacks(ranking->profile, 0, &weights));
    return charge_stacks(ranking, ranking->profile, weights);
}

static struct sp_error *charge_task(void *context, const struct sp_profile_sample *sample)
{
    struct ranking *ranking = context;
    const struct sp_profile *profile = ranking->profile;
    uint32_t id = sample->named_thread_id;
    const char *name = profile->named_threads.items[id].name;
    if (ranking->by != SP_TOP_THREAD) {
        id = profile->threads.items[sample->thread_id].process_id;
        name = profile->processes.items[id].name;
    }
    struct top_entry *entry = &ranking->entries.items[id];
    entry->id = id;
    entry->name = name;
    charge(entry, (struct sp_stack_weight){sample->weight, 1}, true);
    return NULL;
}

static struct sp_error *rank_by_samples(struct ranking *ranking)
{
    const struct sp_profile *profile = ranking->profile;
    bool by_thread = ranking->by == SP_TOP_THREAD;
    SP_TRY(sp_vector_resize(&ranking->entries,
                            by_thread ? profile->named_threads.count : profile->processes.count));
    return profile->for_each_sample(profile, SP_ORDER_STORED, charge_task, ranking);
}

static struct sp_error *rank_programs(struct ranking *ranking)
{
    SP_TRY(rank_by_samples(ranking));
    SP_AUTO_MAP struct sp_map by_name = {0}; /* equal texts of a profile have one address */
    SP_FOR_EACH (entry, &ranking->entries) {
        if (!entry->cost.total_samples)
            continue;
        struct top_entry *program = sp_map_pointer(&by_name, (uintptr_t)entry->name);
        if (program) {
            charge(program, (struct sp_stack_weight){entry->cost.self, entry->cost.self_samples},
                   true);
            *entry = (struct top_entry){0};
        } else {
            program = entry;
            SP_TRY(sp_map_set_pointer(&by_name, (uintptr_t)entry->name, program));
        }
        program->processes++;
    }
    return NULL;
}

static struct sp_error *rank_addresses(struct ranking *ranking, const struct sp_report *report)
{
    const struct sp_profile *profile = ranking->profile;
    SP_TRY(sp_selection_load_stacks(report->selection));
    SP_TRY(sp_require_addresses(profile));
    SP_TRY(sp_lister_create(report->database, profile, report->search, &ranking->lister));
    SP_TRY(sp_sum_addresses(profile, sp_lister_code(ranking->lister), NULL, &ranking->addresses));
    SP_FOR_EACH (row, &ranking->addresses.rows) {
        uint32_t function_id = profile->frames.items[row->frame_id].function_id;
        const struct top_entry entry = {.id = (uint32_t)ranking->entries.count + 1,
                                        .name = profile->functions.items[function_id].name,
                                        .cost = row->cost};
        SP_TRY(sp_vector_push(&ranking->entries, entry));
    }
    return NULL;
}

static int compare_names(const struct top_entry *a, const struct top_entry *b)
{
    int order = strcmp(a->name ?: "", b->name ?: "");
    if (order != 0)
        return order;
    if (a->id != b->id)
        return SP_COMPARE(a->id, b->id);
    if (a->cost.file_id != b->cost.file_id)
        return SP_COMPARE(a->cost.file_id, b->cost.file_id);
    return SP_COMPARE(a->cost.line, b->cost.line);
}

static int compare_self(const void *first, const void *second)
{
    const struct top_entry *a = first, *b = second;
    if (b->cost.self != a->cost.self)
        return SP_COMPARE(b->cost.self, a->cost.self);
    if (b->cost.total != a->cost.total)
        return SP_COMPARE(b->cost.total, a->cost.total);
    return compare_names(a, b);
}

static int compare_total(const void *first, const void *second)
{
    const struct top_entry *a = first, *b = second;
    if (b->cost.total != a->cost.total)
        return SP_COMPARE(b->cost.total, a->cost.total);
    return compare_self(a, b);
}

/* The bar is drawn against the first row's. */
static void put_readable_costs(struct sp_cells *cells, const struct sp_report *report,
                               const struct sp_overview *overview, const struct top_entry *entry,
                               const struct top_entry *first)
{
    bool has_total = report->options->by < SP_TOP_THREAD, by_total = report->options->sort_by_total;
    struct sp_value bar =
        by_total ? sp_percent_value((double)entry->cost.total, (double)first->cost.total)
                 : sp_percent_value((double)entry->cost.self, (double)first->cost.self);
    SP_PUT(cells, bar, .heading = "", .kind = SP_COLUMN_BAR, .spare = 5, .style = SP_STYLE_CYAN,
           .omit_if_empty = true);
    sp_put_share(cells, overview, has_total ? "Self" : "Share", sp_integer_value(entry->cost.self),
                 !has_total || !by_total);
    if (has_total)
        sp_put_share(cells, overview, "Total", sp_integer_value(entry->cost.total), by_total);
}

static void put_function(struct sp_cells *cells, const struct sp_profile *profile,
                         const struct top_entry *entry, bool by_line)
{
    const char *file = profile->files.items[entry->cost.file_id];
    sp_put_function(cells, profile, entry->id);
    struct sp_value place =
        sp_cell_text(cells, "%s", sp_source_line_of(file, entry->cost.line).text);
    if (by_line)
        SP_PUT(cells, place, .heading = "Line", .kind = SP_COLUMN_PATH, .roomy = true,
               .omit_if_empty = true);
    else
        SP_PUT(cells, place, .heading = "Source", .kind = SP_COLUMN_PATH, .style = SP_STYLE_DIM,
               .spare = 4, .omit_if_empty = true);
    SP_PUT(cells, sp_text_value(file), .key = "file");
    SP_PUT(cells, sp_nonzero_value(entry->cost.line), .key = "line");
}

static void put_task(struct sp_cells *cells, const struct sp_profile *profile,
                     const struct top_entry *entry, bool by_thread)
{
    const struct sp_profile_process *process;
    if (by_thread) {
        uint32_t thread_id = profile->named_threads.items[entry->id].thread_id;
        process = sp_profile_process_of(profile, thread_id);
        SP_PUT(cells, sp_text_value(entry->name), .key = "thread", .heading = "Thread");
        SP_PUT(cells, sp_integer_value(profile->threads.items[thread_id].tid), "tid",
               .heading = "TID");
    } else {
        process = &profile->processes.items[entry->id];
    }
    SP_PUT(cells, sp_text_value(process->name), .key = "process", .heading = "Process");
    SP_PUT(cells, sp_integer_value(process->pid), .key = "pid", .heading = "PID");
    SP_PUT(cells, sp_text_value(process->command), .key = "command",
           .heading = by_thread ? NULL : "Command", .style = SP_STYLE_DIM, .omit_if_empty = true);
}

static struct sp_error *describe(struct sp_cells *cells, const struct sp_report *report,
                                 const struct ranking *ranking, const struct sp_overview *overview,
                                 const struct top_entry *entry, const struct top_entry *first)
{
    const struct sp_profile *profile = report->profile;
    enum sp_top_key by = report->options->by;
    put_readable_costs(cells, report, overview, entry, first);
    if (by == SP_TOP_FUNCTION || by == SP_TOP_LINE) {
        put_function(cells, profile, entry, by == SP_TOP_LINE);
    } else if (by == SP_TOP_THREAD || by == SP_TOP_PROCESS) {
        put_task(cells, profile, entry, by == SP_TOP_THREAD);
    } else if (by == SP_TOP_PROGRAM) {
        SP_PUT(cells, sp_text_value(entry->name), .key = "program", .heading = "Program");
        SP_PUT(cells, sp_integer_value(entry->processes), .key = "processes",
               .heading = "Processes");
    } else if (by == SP_TOP_ADDRESS) {
        struct sp_address_cost row = {0};
        if (entry->id)
            row = ranking->addresses.rows.items[entry->id - 1];
        SP_TRY(sp_put_address(cells, profile, ranking->lister, &row));
    } else {
        SP_PUT(cells, sp_text_value(entry->name), .key = by == SP_TOP_FILE ? "file" : "module");
        SP_PUT(cells, sp_text_value(entry->name ?: "[unknown]"), .kind = SP_COLUMN_PATH,
               .heading = by == SP_TOP_FILE ? "File" : "Module");
    }
    if (by == SP_TOP_MODULE)
        SP_PUT(cells, sp_text_value(profile->modules.items[entry->id].path), "path", "Path",
               SP_COLUMN_PATH, .style = SP_STYLE_DIM, .spare = 3, .omit_if_empty = true);
    sp_put_plain_costs(cells, overview, &entry->cost);
    return NULL;
}

static void advise_on_waits(const struct sp_report *report, const struct ranking *ranking)
{
    if (!report->profile->event->is_wait || ranking->by > SP_TOP_MODULE || !ranking->entries.count)
        return;
    sp_print_paragraph(report->printer, SP_STYLE_DIM, 0,
                       "A wait is charged to the program's own call. `sp-analyze waits` says why "
                       "it waited, and for whom.");
}

/* Whether most of the function's own cost is in code that was inlined. */
static struct sp_error *is_mostly_inlined(const struct sp_report *report,
                                          const struct top_entry *entry, bool *is_inlined)
{
    SP_AUTO_TOTALS struct sp_totals hosts = {0};
    SP_TRY(sp_selection_totals(report->selection, 0, SP_TOTALS_OUTER_FUNCTIONS, &hosts));
    *is_inlined = true;
    SP_FOR_EACH (host, &hosts.rows) {
        if (host->function_id == entry->id && host->self * 2 >= entry->cost.self)
            *is_inlined = false;
    }
    return NULL;
}

static struct sp_error *advise_on_library_code(const struct sp_report *report,
                                               const struct ranking *ranking, int64_t whole)
{
    if (ranking->by > SP_TOP_LINE || !sp_printer_is_prose(report->printer))
        return NULL;
    for (size_t i = 0; i < SP_MIN(ranking->entries.count, LEADING_ROWS); i++) {
        const struct top_entry *entry = &ranking->entries.items[i];
        if (!sp_is_built_in_library_code(report->profile, entry->id) ||
            sp_percent((double)entry->cost.self, (double)whole) < LEADING_PERCENT)
            continue;
        bool is_inlined;
        SP_TRY(is_mostly_inlined(report, entry, &is_inlined));
        const char *advice = "Library code leads: --mine charges it to your own functions.";
        if (is_inlined)
            advice = "Inlined library code leads: --mine charges it to your own functions, and "
                     "--no-inlines to those that hold it.";
        sp_print_paragraph(report->printer, SP_STYLE_DIM, 0, "%s", advice);
        break;
    }
    return NULL;
}

static struct sp_error *print_ranking(const struct sp_report *report, const struct ranking *ranking)
{
    struct sp_overview overview = sp_overview_of(report->profile);
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = report->printer};
    size_t left_out = 0, limit = report->options->limit;
    sp_print_overview(report->printer, report->profile);
    SP_FOR_EACH (entry, &ranking->entries) {
        if (!entry->cost.total_samples)
            continue;
        int64_t cost = report->options->sort_by_total ? entry->cost.total : entry->cost.self;
        bool is_padding = cells.table.row_count > 0 &&
                          sp_is_padding(report->printer, limit, cost, overview.shown.weight);
        if (is_padding || (limit && cells.table.row_count == limit)) {
            left_out++;
            continue;
        }
        SP_TRY(describe(&cells, report, ranking, &overview, entry, ranking->entries.items));
        SP_TRY(sp_cells_end_row(&cells));
    }
    const struct top_entry blank = {0};
    SP_TRY(describe(&cells, report, ranking, &overview, &blank, &blank));
    SP_TRY(sp_cells_finish(&cells));
    if (!report->options->brief)
        sp_print_left_out(report->printer, left_out, "row");
    advise_on_waits(report, ranking);
    SP_TRY(advise_on_library_code(report, ranking, overview.shown.weight));
    return sp_printer_flush(report->printer);
}

static struct sp_error *rank(struct ranking *ranking, const struct sp_report *report)
{
    switch (ranking->by) {
    case SP_TOP_FUNCTION:
    case SP_TOP_LINE:
        return rank_by_totals(ranking, report->selection);
    case SP_TOP_FILE:
    case SP_TOP_MODULE:
        return rank_by_stacks(ranking, report->selection);
    case SP_TOP_ADDRESS:
        return rank_addresses(ranking, report);
    case SP_TOP_PROGRAM:
        return rank_programs(ranking);
    default:
        return rank_by_samples(ranking);
    }
}

struct sp_error *sp_report_top(const struct sp_report *report)
{
    enum sp_top_key by = report->options->by;
    if (by == SP_TOP_REGION)
        return sp_report_regions(report);
    if (by == SP_TOP_VALUE)
        return sp_report_values(report);
    __attribute__((cleanup(free_ranking))) struct ranking ranking = {.profile = report->profile,
                                                                     .by = by};
    SP_TRY(rank(&ranking, report));
    sp_vector_sort(&ranking.entries, report->options->sort_by_total ? compare_total : compare_self);
    return print_ranking(report, &ranking);
}
