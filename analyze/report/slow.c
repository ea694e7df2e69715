/* Sets the slowest calls of a region against the typical ones. Every sample inside a call is
 * charged to one cause, so the causes' differences add up to the difference between the calls. */
#include <math.h>

#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "analyze/report/wait_groups.h"
#include "formats/base/map.h"
#include "formats/base/text.h"

enum {
    DEFAULT_PERCENT = 1,
    MOST_PERCENT_BY_DEFAULT = 10,
    /* A function is one of the usual path if typical calls have it in this share of their time. */
    USUAL_PERCENT = 1,
    MOST_EXPLAINED_WAITS = 2,
    LEAST_EXPLAINED_PERCENT = 10,
    PATH_LENGTH = 8,
    MOST_LISTED_NAMES = 10,
};

enum side {
    NEITHER,
    TYPICAL,
    SLOW,
    SIDE_COUNT,
};

struct timed_call {
    uint32_t region_id;
    int64_t duration_ns;
};

struct side_sums {
    size_t calls;
    double duration_ns;
    struct sp_time_spans spans;
};

struct cause {
    bool is_unseen; /* the time that no sample covers */
    enum sp_thread_state state;
    enum sp_wait_reason reason;
    uint32_t function_id, file_id, line;
    double ns[SIDE_COUNT]; /* a call */
    struct sp_time_spans slow_spans;
    size_t order;
};

struct slow_report {
    const struct sp_report *report;
    const struct sp_profile *profile;
    struct sp_call_sites sites;
    struct sp_thread_histories histories;
    SP_VECTOR(struct timed_call) calls; /* quickest first */
    SP_VECTOR(uint32_t) call_ids;       /* by region: the call that it is, or is inside */
    SP_VECTOR(uint8_t) call_sides;      /* by region, of those that are calls */
    SP_VECTOR(double) typical_ns;       /* by function, with what it calls */
    double all_typical_ns;
    struct side_sums sides[SIDE_COUNT];
    struct sp_interner cause_keys;
    SP_VECTOR(struct cause) causes;
};

static void free_slow_report(struct slow_report *slow)
{
    SP_FOR_EACH (cause, &slow->causes)
        sp_vector_free(&cause->slow_spans);
    sp_vector_free(&slow->causes);
    sp_interner_free(&slow->cause_keys);
    for (int side = 0; side < SIDE_COUNT; side++)
        sp_vector_free(&slow->sides[side].spans);
    sp_vector_free(&slow->typical_ns);
    sp_vector_free(&slow->call_sides);
    sp_vector_free(&slow->call_ids);
    sp_vector_free(&slow->calls);
    sp_thread_histories_free(&slow->histories);
    sp_call_sites_free(&slow->sites);
}

/* The calls. */

static struct sp_error *no_such_region(const struct slow_report *slow)
{
    SP_AUTO_MAP struct sp_map seen = {0};
    SP_AUTO_BUFFER struct sp_buffer names = {0};
    SP_FOR_EACH (region, &slow->profile->regions) {
        if (!region->id || !region->selected || sp_map_find(&seen, (uintptr_t)region->name))
            continue;
        if (seen.count == MOST_LISTED_NAMES) {
            sp_buffer_text(&names, ", ...");
            break;
        }
        sp_buffer_text(&names, seen.count ? ", " : "; the regions are: ");
        sp_append_printable(&names, region->name);
        SP_TRY_ALLOC(sp_map_insert(&seen, (uintptr_t)region->name));
    }
    SP_TRY_ALLOC(sp_buffer_string(&names));
    if (slow->profile->regions.count < 2)
        return sp_error_new("the profile has no regions; mark them with spoolprof.h, and record "
                            "with sp-rec --regions --off-cpu");
    return sp_error_new("no whole call of a region '%s' is among those selected%s",
                        slow->report->options->pattern, sp_buffer_string(&names));
}

static bool is_inside_window(const struct sp_profile *profile,
                             const struct sp_profile_region *region)
{
    struct sp_window window = profile->runs.items[region->run_id].window;
    return region->start_ns >= window.from_ns && region->end_ns <= window.to_ns;
}

static int compare_calls(const void *first, const void *second)
{
    const struct timed_call *a = first, *b = second;
    if (a->duration_ns != b->duration_ns)
        return SP_COMPARE(a->duration_ns, b->duration_ns);
    return SP_COMPARE(a->region_id, b->region_id);
}

/* A region comes after its parent. One that is nested in a call is a part of that call. */
static struct sp_error *find_calls(struct slow_report *slow)
{
    const struct sp_profile *profile = slow->profile;
    const char *pattern = slow->report->options->pattern;
    const struct sp_filter_words names = {.words = {.items = &pattern, .count = 1}};
    SP_TRY(sp_vector_resize(&slow->call_ids, profile->regions.count));
    SP_FOR_EACH (region, &profile->regions) {
        uint32_t *call_id = &slow->call_ids.items[region->id];
        *call_id = slow->call_ids.items[region->parent_id];
        if (!region->id || *call_id || !region->selected || !is_inside_window(profile, region))
            continue;
        if (!sp_filter_words_match(&names, region->name) &&
            !sp_filter_words_match(&names, region->path))
            continue;
        *call_id = region->id;
        const struct timed_call call = {region->id, SP_MAX(region->end_ns - region->start_ns, 0)};
        SP_TRY(sp_vector_push(&slow->calls, call));
    }
    if (!slow->calls.count)
        return no_such_region(slow);
    if (slow->calls.count == 1)
        return sp_error_new("the region '%s' has only one call, and so nothing to set it against",
                            pattern);
    sp_vector_sort(&slow->calls, compare_calls);
    return NULL;
}

static size_t count_slow_calls(const struct slow_report *slow)
{
    const struct timed_call *calls = slow->calls.items;
    size_t all = slow->calls.count;
    double percent = slow->report->options->slowest_percent;
    if (percent > 0)
        return SP_MIN((size_t)ceil((double)all * percent / 100), all / 2);
    size_t most = SP_MAX(all * MOST_PERCENT_BY_DEFAULT / 100, 1);
    size_t count = SP_MAX(all * DEFAULT_PERCENT / 100, 1);
    /* Calls that are slow for one reason are about as slow, and more of them give more samples. */
    int64_t median_ns = calls[(all - 1) / 2].duration_ns;
    int64_t least_ns = median_ns + (calls[all - count].duration_ns - median_ns) / 4 * 3;
    while (count < most && calls[all - count - 1].duration_ns > least_ns)
        count++;
    return count;
}

/* The typical calls are the middle half of the others. */
static struct sp_error *choose_sides(struct slow_report *slow)
{
    size_t others = slow->calls.count - count_slow_calls(slow);
    SP_TRY(sp_vector_resize(&slow->call_sides, slow->profile->regions.count));
    for (size_t i = 0; i < slow->calls.count; i++) {
        enum side side = NEITHER;
        if (i >= others)
            side = SLOW;
        else if (i >= others / 4 && i < others - others / 4)
            side = TYPICAL;
        slow->call_sides.items[slow->calls.items[i].region_id] = side;
        slow->sides[side].calls++;
        slow->sides[side].duration_ns += (double)slow->calls.items[i].duration_ns;
    }
    return NULL;
}

/* The causes. */

static struct sp_error *keep_sample(void *context, const struct sp_profile_sample *sample)
{
    struct slow_report *slow = context;
    enum side side = slow->call_sides.items[slow->call_ids.items[sample->region_id]];
    if (side == NEITHER || !slow->profile->events.items[sample->event_id].selected)
        return NULL;
    return sp_vector_push(&slow->sides[side].spans, sp_time_span_of(slow->profile, sample));
}

static struct sp_error *sum_typical_functions(struct slow_report *slow)
{
    const struct sp_profile *profile = slow->profile;
    SP_TRY(sp_vector_resize(&slow->typical_ns, profile->functions.count));
    SP_FOR_EACH (span, &slow->sides[TYPICAL].spans) {
        slow->all_typical_ns += (double)span->weight;
        for (uint32_t depth = 0; depth < profile->stacks.items[span->stack_id].depth; depth++) {
            uint32_t function_id = sp_profile_frame_at(profile, span->stack_id, depth)->function_id;
            slow->typical_ns.items[function_id] += (double)span->weight;
        }
    }
    return NULL;
}

/* Where the stack leaves the path that typical calls take, as a helper below that may be anyone's.
 * 0 if it never does. */
static uint32_t unusual_function(struct slow_report *slow, uint32_t stack_id)
{
    uint32_t site = sp_call_site_depth(&slow->sites, stack_id);
    bool was_usual = false;
    for (uint32_t depth = slow->profile->stacks.items[stack_id].depth; depth-- > site;) {
        if (!sp_is_like_call_site(&slow->sites, stack_id, depth))
            continue;
        uint32_t function_id = sp_profile_frame_at(slow->profile, stack_id, depth)->function_id;
        bool is_usual =
            sp_percent(slow->typical_ns.items[function_id], slow->all_typical_ns) >= USUAL_PERCENT;
        if (was_usual && !is_usual)
            return function_id;
        was_usual = is_usual;
    }
    return 0;
}

static struct sp_error *charge_span(struct slow_report *slow, enum side side,
                                    const struct sp_time_span *span)
{
    struct cause first = {.state = span->state, .reason = span->reason};
    const char *path = NULL;
    if (span->state != SP_STATE_BLOCKED) {
        /* On the usual path, it is chance where a thread is preempted. */
        first.function_id = unusual_function(slow, span->stack_id);
        if (!first.function_id && span->state == SP_STATE_RUNNING)
            first.function_id = sp_call_site(&slow->sites, span->stack_id)->function_id;
        first.file_id = slow->profile->functions.items[first.function_id].file_id;
        first.line = slow->profile->functions.items[first.function_id].line;
    } else {
        const struct sp_profile_frame *site = sp_call_site(&slow->sites, span->stack_id);
        first.function_id = site->function_id;
        first.file_id = site->file_id;
        first.line = site->line;
        SP_TRY(sp_call_path(&slow->sites, span->stack_id, sp_telling_path_length(span->reason),
                            &path));
    }
    const uint64_t key[] = {first.state, first.reason, first.function_id, first.line,
                            (uintptr_t)path};
    uint32_t number;
    SP_TRY(sp_intern(&slow->cause_keys, key, sizeof key, &number));
    first.order = number;
    if (number == slow->causes.count)
        SP_TRY(sp_vector_push(&slow->causes, first));
    struct cause *cause = &slow->causes.items[number];
    cause->ns[side] += (double)span->weight / (double)slow->sides[side].calls;
    if (side == SLOW)
        return sp_vector_push(&cause->slow_spans, *span);
    return NULL;
}

static double mean_of(const struct slow_report *slow, enum side side)
{
    return slow->sides[side].duration_ns / (double)slow->sides[side].calls;
}

static double extra_of(const struct cause *cause)
{
    return cause->ns[SLOW] - cause->ns[TYPICAL];
}

static int compare_causes(const void *first, const void *second)
{
    const struct cause *a = first, *b = second;
    if (extra_of(a) != extra_of(b))
        return SP_COMPARE(extra_of(b), extra_of(a));
    return SP_COMPARE(a->order, b->order);
}

static struct sp_error *find_causes(struct slow_report *slow)
{
    SP_TRY(slow->profile->for_each_in_time(slow->profile, true, keep_sample, slow));
    SP_TRY(sum_typical_functions(slow));
    struct cause unseen = {.is_unseen = true, .order = SIZE_MAX};
    for (enum side side = TYPICAL; side <= SLOW; side++) {
        SP_FOR_EACH (span, &slow->sides[side].spans)
            SP_TRY(charge_span(slow, side, span));
        unseen.ns[side] = mean_of(slow, side);
        SP_FOR_EACH (cause, &slow->causes)
            unseen.ns[side] -= cause->ns[side];
        /* By chance, samples can also stand for more than the calls took. */
        unseen.ns[side] = SP_MAX(unseen.ns[side], 0);
    }
    if (unseen.ns[SLOW] >= 1 || unseen.ns[TYPICAL] >= 1)
        SP_TRY(sp_vector_push(&slow->causes, unseen));
    sp_vector_sort(&slow->causes, compare_causes);
    return NULL;
}

/* Printing. */

static const char *kind_of(const struct cause *cause)
{
    if (cause->is_unseen)
        return "unknown";
    if (cause->state == SP_STATE_RUNNING)
        return "cpu";
    if (cause->state == SP_STATE_RUNNABLE)
        return "runnable";
    return sp_wait_reason_name(cause->reason);
}

static const char *name_of(const struct slow_report *slow, const struct cause *cause)
{
    if (cause->is_unseen)
        return "[not sampled]";
    if (cause->state == SP_STATE_RUNNABLE && !cause->function_id)
        return "[waiting for a CPU]";
    return slow->profile->functions.items[cause->function_id].name;
}

/* The path of call sites that has the most of the cause's time in slow calls; NULL for none. */
static struct sp_error *find_main_path(struct slow_report *slow, const struct cause *cause,
                                       const char **main_path)
{
    SP_AUTO_MAP struct sp_map times = {0};
    uint64_t most_ns = 0;
    *main_path = NULL;
    SP_FOR_EACH (span, &cause->slow_spans) {
        const char *path;
        SP_TRY(sp_call_path(&slow->sites, span->stack_id, PATH_LENGTH, &path));
        struct sp_map_entry *time = sp_map_insert(&times, (uintptr_t)path);
        SP_TRY_ALLOC(time);
        time->value += (uint64_t)span->weight;
        if (time->value > most_ns) {
            most_ns = time->value;
            *main_path = path;
        }
    }
    return NULL;
}

static void put_time(struct sp_cells *cells, double ns, const char *key, const char *heading,
                     enum sp_column_kind kind)
{
    SP_PUT(cells, sp_real_value(round(ns / 1e3) / 1e3), .key = key);
    SP_PUT(cells, sp_real_value(ns), .heading = heading, .kind = kind, .measure = SP_MEASURE_TIME);
}

static struct sp_error *put_cause(struct sp_cells *cells, struct slow_report *slow,
                                  const struct cause *cause)
{
    const char *file = slow->profile->files.items[cause->file_id], *path;
    SP_TRY(find_main_path(slow, cause, &path));
    put_time(cells, extra_of(cause), "extra_ms", "Extra a call", SP_COLUMN_CHANGE);
    put_time(cells, cause->ns[SLOW], "slow_ms", "Slow", SP_COLUMN_QUANTITY);
    put_time(cells, cause->ns[TYPICAL], "typical_ms", "Typical", SP_COLUMN_QUANTITY);
    SP_PUT(cells, sp_text_value(kind_of(cause)), "kind", "Kind", .style = SP_STYLE_CYAN);
    SP_PUT(cells, sp_text_value(name_of(slow, cause)), "function", "Function",
           .kind = SP_COLUMN_FUNCTION);
    SP_PUT(cells, sp_cell_text(cells, "%s", sp_source_line_of(file, cause->line).text),
           .heading = "Source", .kind = SP_COLUMN_PATH, .spare = 1, .omit_if_empty = true);
    SP_PUT(cells, sp_text_value(file), .key = "file");
    SP_PUT(cells, sp_nonzero_value(cause->line), .key = "line");
    SP_PUT(cells, sp_integer_value((int64_t)cause->slow_spans.count), .key = "slow_samples");
    SP_PUT(cells, sp_text_value(path), "path", "Most of all in", .style = SP_STYLE_DIM, .spare = 2,
           .omit_if_empty = true);
    if (sp_printer_is_prose(slow->report->printer))
        return NULL;
    SP_AUTO_WAKER_SUMMARY struct sp_waker_summary summary = {0};
    SP_TRY(sp_summarize_wakers(&slow->histories, &cause->slow_spans, &summary));
    return sp_put_wakers(cells, &slow->sites, &summary);
}

static void print_heading(const struct slow_report *slow)
{
    struct sp_printer *printer = slow->report->printer;
    const struct sp_profile *profile = slow->profile;
    const struct sp_profile_region *slowest =
        &profile->regions.items[slow->calls.items[slow->calls.count - 1].region_id];
    sp_print_paragraph(printer, SP_STYLE_BOLD, 0,
                       "%s: the slowest %s of %s calls take %s each, and typical ones %s",
                       slow->report->options->pattern,
                       sp_quantity(SP_MEASURE_COUNT, (double)slow->sides[SLOW].calls).text,
                       sp_quantity(SP_MEASURE_COUNT, (double)slow->calls.count).text,
                       sp_quantity(SP_MEASURE_DURATION, mean_of(slow, SLOW)).text,
                       sp_quantity(SP_MEASURE_DURATION, mean_of(slow, TYPICAL)).text);
    sp_print_paragraph(printer, SP_STYLE_DIM, 0,
                       "The very slowest is at --tid %lld --from %.6f --to %.6f",
                       (long long)profile->threads.items[slowest->thread_id].tid,
                       (double)slowest->start_ns / 1e9, (double)slowest->end_ns / 1e9);
    if (profile->narrowed)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0, "With %s", profile->filters);
    sp_print_blank_line(printer);
}

static struct sp_error *explain_waits(struct slow_report *slow)
{
    struct sp_printer *printer = slow->report->printer;
    double difference_ns = mean_of(slow, SLOW) - mean_of(slow, TYPICAL);
    size_t explained = 0;
    SP_FOR_EACH (cause, &slow->causes) {
        if (explained == MOST_EXPLAINED_WAITS ||
            sp_percent(extra_of(cause), difference_ns) < LEAST_EXPLAINED_PERCENT)
            break;
        SP_AUTO_WAKER_SUMMARY struct sp_waker_summary summary = {0};
        SP_TRY(sp_summarize_wakers(&slow->histories, &cause->slow_spans, &summary));
        if (!summary.wakers.rows.count)
            continue;
        sp_print_blank_line(printer);
        sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "%s (%s), in the slowest calls",
                           name_of(slow, cause), kind_of(cause));
        SP_TRY(sp_print_wakers(printer, slow->profile, &summary, "Woken",
                               cause->ns[SLOW] * (double)slow->sides[SLOW].calls));
        explained++;
    }
    return NULL;
}

static void advise_on_unseen_time(const struct slow_report *slow)
{
    if (!slow->causes.count || !slow->causes.items[0].is_unseen)
        return;
    const char *advice = "Waits were not recorded: sp-rec --off-cpu shows what they were.";
    SP_FOR_EACH (event, &slow->profile->events) {
        if (event->is_wait && slow->profile->runs.items[event->run_id].selected)
            advice = "The filters leave it out, or the calls have too few samples: raise -F, or "
                     "--slowest.";
    }
    sp_print_paragraph(slow->report->printer, SP_STYLE_DIM, 0,
                       "No sample explains the largest part. %s", advice);
}

static struct sp_error *print_causes(struct slow_report *slow)
{
    struct sp_printer *printer = slow->report->printer;
    size_t limit = slow->report->options->limit, left_out = 0;
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    print_heading(slow);
    SP_FOR_EACH (cause, &slow->causes) {
        if (limit && cells.table.row_count == limit) {
            left_out++;
            continue;
        }
        SP_TRY(put_cause(&cells, slow, cause));
        SP_TRY(sp_cells_end_row(&cells));
    }
    SP_TRY(put_cause(&cells, slow, &(struct cause){0}));
    SP_TRY(sp_cells_finish(&cells));
    sp_print_left_out(printer, left_out, "row");
    advise_on_unseen_time(slow);
    if (sp_printer_is_prose(printer))
        SP_TRY(explain_waits(slow));
    return sp_printer_flush(printer);
}

struct sp_error *sp_report_slow(const struct sp_report *report)
{
    __attribute__((cleanup(free_slow_report))) struct slow_report slow = {
        .report = report, .profile = report->profile, .histories.sites = &slow.sites};
    if (report->profile->run && sp_run_has_sums(report->profile->run))
        return sp_error_new("this profile has no times, so no call is slow; see 'top --by region'");
    SP_TRY(sp_selection_load_stacks(report->selection));
    SP_TRY(sp_selection_load_regions(report->selection));
    SP_TRY(sp_call_sites_init(&slow.sites, report->profile));
    SP_TRY(find_calls(&slow));
    SP_TRY(choose_sides(&slow));
    SP_TRY(find_causes(&slow));
    return print_causes(&slow);
}
