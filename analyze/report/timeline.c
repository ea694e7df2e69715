/* `timeline`: a row for each step of time, with its cost and what cost most in it. */
#include "analyze/query/recorded_time.h"
#include "analyze/report/call_sites.h"
#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/base/clock.h"
#include "formats/base/map.h"

/* Times are held below this, so that adding a step cannot overflow. */
#define LATEST_NS (INT64_C(1) << 61)

enum {
    MOST_DEFAULT_STEPS = 40,
    MOST_STEPS = 100000,
};

struct time_step {
    int64_t weight, samples;
    uint32_t leader; /* a function, module, named thread or process, by what is being ranked */
    int64_t leader_weight;
};

struct timeline_report {
    const struct sp_report *report;
    struct sp_overview overview;
    int64_t from_ns, to_ns;     /* what was recorded of the window */
    int64_t origin_ns, step_ns; /* the first step may begin before `from_ns`, at a round time */
    int decimals;               /* of a second, that tell the steps apart */
    SP_VECTOR(struct time_step) steps;
    struct sp_map weights; /* by step and candidate for its leader */
    struct sp_call_sites sites;
    SP_VECTOR(uint32_t) programs; /* by process: the first one that has its name */
    const struct time_step *costliest;
};

static void free_timeline(struct timeline_report *timeline)
{
    sp_vector_free(&timeline->steps);
    sp_map_free(&timeline->weights);
    sp_call_sites_free(&timeline->sites);
    sp_vector_free(&timeline->programs);
}

/* Several runs are laid over each other, each from its own start. */
static struct sp_error *find_span(struct timeline_report *timeline)
{
    const struct sp_report *report = timeline->report;
    timeline->from_ns = LATEST_NS;
    SP_FOR_EACH (run, &report->profile->runs) {
        if (!run->selected)
            continue;
        int64_t start_ns;
        SP_TRY(sp_recorded_start(report->database, run->id, &start_ns));
        timeline->from_ns = SP_MIN(timeline->from_ns, SP_MAX(start_ns, run->window.from_ns));
        timeline->to_ns = SP_MAX(timeline->to_ns, SP_MIN(run->duration_ns, run->window.to_ns));
    }
    timeline->to_ns = SP_MIN(timeline->to_ns, LATEST_NS);
    if (timeline->from_ns >= timeline->to_ns)
        timeline->from_ns = SP_MAX(timeline->to_ns - 1, 0);
    timeline->to_ns = SP_MAX(timeline->to_ns, 1);
    return NULL;
}

/* The shortest round step that gives few enough rows. */
static int64_t round_step(int64_t span_ns)
{
    static const int64_t milliseconds[] = {1,     2,     5,      10,     20,     50,    100,
                                           200,   500,   1000,   2000,   5000,   10000, 15000,
                                           30000, 60000, 120000, 300000, 600000, 900000};
    int64_t least_ns = span_ns / MOST_DEFAULT_STEPS, step_ns = 0;
    for (size_t i = 0; i < SP_COUNT_OF(milliseconds); i++) {
        step_ns = milliseconds[i] * (int64_t)SP_NS_PER_MS;
        if (step_ns >= least_ns)
            return step_ns;
    }
    while (step_ns < least_ns)
        step_ns *= 2;
    return step_ns;
}

static struct sp_error *lay_out_steps(struct timeline_report *timeline)
{
    int64_t span_ns = timeline->to_ns - timeline->from_ns;
    int64_t step_ns = timeline->report->options->step_ns ?: round_step(span_ns);
    timeline->step_ns = step_ns;
    timeline->origin_ns = timeline->from_ns;
    if (timeline->from_ns != timeline->report->profile->run->window.from_ns)
        timeline->origin_ns -= timeline->from_ns % step_ns;
    int64_t count = (timeline->to_ns - timeline->origin_ns - 1) / step_ns + 1;
    if (count > MOST_STEPS)
        return sp_error_usage("--step gives %lld steps, and the limit is %d; take a longer one, or "
                              "narrow the time with --from and --to",
                              (long long)count, MOST_STEPS);
    for (int64_t place = SP_NS_PER_SECOND; step_ns % place; place /= 10)
        timeline->decimals++;
    if (timeline->origin_ns % step_ns)
        timeline->decimals = SP_MAX(timeline->decimals, 3);
    return sp_vector_resize(&timeline->steps, (size_t)count);
}

static struct sp_error *group_processes(struct timeline_report *timeline)
{
    SP_AUTO_MAP struct sp_map by_name = {0}; /* equal texts of a profile have one address */
    SP_FOR_EACH (process, &timeline->report->profile->processes) {
        struct sp_map_entry *first = sp_map_insert(&by_name, (uintptr_t)process->name);
        SP_TRY_ALLOC(first);
        first->value = first->value ?: process->id;
        SP_TRY(sp_vector_push(&timeline->programs, (uint32_t)first->value));
    }
    return NULL;
}

static uint32_t candidate_of(struct timeline_report *timeline,
                             const struct sp_profile_sample *sample)
{
    const struct sp_profile *profile = timeline->report->profile;
    switch (timeline->report->options->by) {
    case SP_TOP_THREAD:
        return sample->named_thread_id;
    case SP_TOP_PROCESS:
        return profile->threads.items[sample->thread_id].process_id;
    case SP_TOP_PROGRAM:
        return timeline->programs.items[profile->threads.items[sample->thread_id].process_id];
    case SP_TOP_MODULE:
        return sp_charged_frame(&timeline->sites, sample)->module_id;
    default:
        return sp_charged_frame(&timeline->sites, sample)->function_id;
    }
}

static struct sp_error *charge(struct timeline_report *timeline, size_t index, uint32_t candidate,
                               int64_t weight)
{
    struct sp_map_entry *entry =
        sp_map_insert(&timeline->weights, (uint64_t)index << 32 | candidate);
    SP_TRY_ALLOC(entry);
    entry->value += (uint64_t)weight;
    struct time_step *step = &timeline->steps.items[index];
    step->weight += weight;
    if ((int64_t)entry->value > step->leader_weight) {
        step->leader = candidate;
        step->leader_weight = (int64_t)entry->value;
    }
    return NULL;
}

static int64_t start_of(const struct timeline_report *timeline, size_t index)
{
    return timeline->origin_ns + (int64_t)index * timeline->step_ns;
}

/* A wait is shared among the steps that it lasts through, and counts as a sample in the first. */
static struct sp_error *add_sample(void *context, const struct sp_profile_sample *sample)
{
    struct timeline_report *timeline = context;
    uint32_t candidate = candidate_of(timeline, sample);
    int64_t time_ns = SP_MIN(SP_MAX(sample->time_ns, timeline->from_ns), timeline->to_ns - 1);
    size_t index = (size_t)((time_ns - timeline->origin_ns) / timeline->step_ns);
    timeline->steps.items[index].samples++;
    int64_t left = sample->weight, left_ns = sample->wait.length_ns;
    for (; index + 1 < timeline->steps.count; index++) {
        int64_t part_ns = start_of(timeline, index + 1) - time_ns;
        if (part_ns >= left_ns)
            break;
        /* A sampled wait stands for several. */
        int64_t part = part_ns * (sample->weight / sample->wait.length_ns);
        SP_TRY(charge(timeline, index, candidate, part));
        time_ns += part_ns;
        left_ns -= part_ns;
        left -= part;
    }
    return charge(timeline, index, candidate, left);
}

static struct sp_window window_of(const struct timeline_report *timeline,
                                  const struct time_step *step)
{
    int64_t start_ns = start_of(timeline, (size_t)(step - timeline->steps.items));
    int64_t length_ns = SP_MIN(timeline->step_ns, timeline->to_ns - start_ns);
    return (struct sp_window){start_ns, start_ns + length_ns};
}

static struct sp_value text_if(bool is_known, const char *text)
{
    return sp_text_value(is_known ? text : NULL);
}

static void put_task(struct sp_cells *cells, const struct sp_report *report,
                     const struct time_step *step)
{
    const struct sp_profile *profile = report->profile;
    uint32_t process_id = step->leader;
    if (report->options->by == SP_TOP_THREAD) {
        const struct sp_profile_named_thread *named = &profile->named_threads.items[step->leader];
        const struct sp_profile_thread *thread = &profile->threads.items[named->thread_id];
        SP_PUT(cells, sp_text_value(named->name), "thread", "Leading thread", .roomy = true);
        SP_PUT(cells, sp_nonzero_value(thread->tid), "tid", .heading = "TID");
        process_id = thread->process_id;
    }
    const struct sp_profile_process *process = &profile->processes.items[process_id];
    SP_PUT(cells, sp_text_value(process->name), .key = "process",
           .heading = report->options->by == SP_TOP_THREAD ? "Process" : "Leading process");
    SP_PUT(cells, sp_nonzero_value(process->pid), "pid", .heading = "PID");
}

static void put_leader(struct sp_cells *cells, const struct sp_report *report,
                       const struct time_step *step)
{
    const struct sp_profile *profile = report->profile;
    bool has_leader = step->weight > 0;
    if (report->options->by == SP_TOP_THREAD || report->options->by == SP_TOP_PROCESS) {
        put_task(cells, report, step);
    } else if (report->options->by == SP_TOP_PROGRAM) {
        SP_PUT(cells, sp_text_value(profile->processes.items[step->leader].name), .key = "program",
               .heading = "Leading program");
    } else if (report->options->by == SP_TOP_MODULE) {
        const char *name = profile->modules.items[step->leader].name;
        SP_PUT(cells, sp_text_value(name), .key = "module");
        SP_PUT(cells, text_if(has_leader, name ?: "[unknown]"), .heading = "Leading module",
               .kind = SP_COLUMN_PATH);
    } else {
        const struct sp_profile_function *function = &profile->functions.items[step->leader];
        SP_PUT(cells, text_if(has_leader, function->name), "function", "Leading function",
               .kind = SP_COLUMN_FUNCTION);
        SP_PUT(cells, sp_text_value(function->signature), .key = "signature");
        SP_PUT(cells, sp_text_value(sp_module_name_of(profile, step->leader)), "module", "Module",
               .style = SP_STYLE_DIM, .spare = 4, .omit_if_empty = true);
    }
}

static void put_time(struct sp_cells *cells, const struct timeline_report *timeline,
                     struct sp_window window)
{
    /* The runs of a sum have a clock each. */
    const struct sp_profile *profile = timeline->report->profile;
    const struct sp_profile_run *run =
        timeline->overview.runs > 1 ? &profile->runs.items[0] : profile->run;
    struct sp_local_time exact = sp_local_time_at(run, window.from_ns, 6);
    SP_PUT(cells, sp_integer_value(window.from_ns), .key = "start_ns");
    SP_PUT(cells, sp_integer_value(window.to_ns), .key = "end_ns");
    SP_PUT(cells, *exact.rfc_3339 ? sp_cell_text(cells, "%s", exact.rfc_3339) : sp_text_value(NULL),
           .key = "time");
    SP_PUT(cells,
           sp_cell_text(cells, "%.*f s", timeline->decimals,
                        (double)window.from_ns / SP_NS_PER_SECOND),
           .heading = "From", .kind = SP_COLUMN_QUANTITY);
    SP_PUT(
        cells,
        sp_cell_text(cells, "%s", sp_local_time_at(run, window.from_ns, timeline->decimals).of_day),
        .heading = "Clock", .kind = SP_COLUMN_QUANTITY, .style = SP_STYLE_DIM, .spare = 1,
        .omit_if_empty = true);
}

static void describe(struct sp_cells *cells, const struct timeline_report *timeline,
                     const struct time_step *step, int64_t recorded_ns)
{
    const struct sp_profile_event *event = timeline->overview.event;
    double weight = (double)step->weight;
    put_time(cells, timeline, window_of(timeline, step));
    SP_PUT(cells, sp_percent_value(weight, (double)timeline->costliest->weight), .heading = "",
           .kind = SP_COLUMN_BAR, .style = SP_STYLE_CYAN);
    sp_put_event(cells, event);
    SP_PUT(cells, sp_integer_value(step->weight), .key = "weight");
    SP_PUT(cells, sp_integer_value(step->samples), .key = "samples");
    SP_PUT(cells, sp_integer_value(recorded_ns), .key = "recorded_ns");
    bool is_recorded = recorded_ns > 0 || step->weight > 0;
    SP_PUT(cells, is_recorded ? sp_integer_value(step->weight) : sp_text_value("not recorded"),
           .heading = "Cost", .kind = SP_COLUMN_QUANTITY, .measure = timeline->overview.measure);
    struct sp_value busy = {0}, share = {0};
    if (event->unit == SP_PROFILE_NANOSECONDS && recorded_ns > 0)
        busy = sp_cell_text(cells, "%.2f", weight / (double)recorded_ns);
    SP_PUT(cells, busy, .heading = event->is_wait ? "Threads" : "CPUs", .kind = SP_COLUMN_QUANTITY,
           .spare = 3, .omit_if_empty = true);
    if (step->weight)
        share = sp_percent_value((double)step->leader_weight, weight);
    SP_PUT(cells, share, .heading = "Share", .kind = SP_COLUMN_SHARE);
    put_leader(cells, timeline->report, step);
    SP_PUT(cells, sp_integer_value(step->leader_weight), .key = "leader_weight");
    SP_PUT(cells, share, .key = "leader_percent");
}

static struct sp_error *recorded_time_of(const struct timeline_report *timeline,
                                         const struct time_step *step, int64_t *sum_ns)
{
    const struct sp_report *report = timeline->report;
    *sum_ns = 0;
    SP_FOR_EACH (run, &report->profile->runs) {
        if (!run->selected)
            continue;
        struct sp_window window = window_of(timeline, step);
        window.from_ns = SP_MAX(window.from_ns, run->window.from_ns);
        window.to_ns = SP_MIN(window.to_ns, run->window.to_ns);
        int64_t ns;
        SP_TRY(sp_recorded_time(report->database, run->id, window, &ns));
        *sum_ns = sp_saturating_sum(*sum_ns, SP_MAX(ns, 0));
    }
    return NULL;
}

static struct sp_error *print_steps(const struct timeline_report *timeline)
{
    struct sp_printer *printer = timeline->report->printer;
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    sp_print_overview(printer, timeline->report->profile);
    SP_FOR_EACH (step, &timeline->steps) {
        int64_t recorded_ns;
        SP_TRY(recorded_time_of(timeline, step, &recorded_ns));
        describe(&cells, timeline, step, recorded_ns);
        SP_TRY(sp_cells_end_row(&cells));
    }
    SP_TRY(sp_cells_finish(&cells));
    struct sp_window peak = window_of(timeline, timeline->costliest);
    if (timeline->costliest->weight)
        sp_print_paragraph(
            printer, SP_STYLE_DIM, 0, "Steps of %.9g s. The costliest is --from %.12g --to %.12g.",
            (double)timeline->step_ns / SP_NS_PER_SECOND, (double)peak.from_ns / SP_NS_PER_SECOND,
            (double)peak.to_ns / SP_NS_PER_SECOND);
    return sp_printer_flush(printer);
}

struct sp_error *sp_report_timeline(const struct sp_report *report)
{
    __attribute__((cleanup(free_timeline))) struct timeline_report timeline = {
        .report = report, .overview = sp_overview_of(report->profile)};
    SP_TRY(find_span(&timeline));
    SP_TRY(lay_out_steps(&timeline));
    SP_TRY(sp_selection_load_stacks(report->selection));
    SP_TRY(sp_call_sites_init(&timeline.sites, report->profile));
    SP_TRY(group_processes(&timeline));
    SP_TRY(
        report->profile->for_each_sample(report->profile, SP_ORDER_STORED, add_sample, &timeline));
    timeline.costliest = timeline.steps.items;
    SP_FOR_EACH (step, &timeline.steps) {
        if (step->weight > timeline.costliest->weight)
            timeline.costliest = step;
    }
    return print_steps(&timeline);
}
