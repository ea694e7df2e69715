#include "analyze/report/overview.h"
#include "analyze/report/report.h"
#include "formats/base/interner.h"

enum {
    MOST_GAPS_SHOWN = 10,
    FEW_SAMPLES = 100
};

static struct sp_value known(int64_t number)
{
    if (number == SP_UNKNOWN)
        return (struct sp_value){0};
    return sp_integer_value(number);
}

static size_t count_warnings(const struct sp_profile *profile, uint32_t run_id)
{
    size_t count = 0;
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (diagnostic->run_id == run_id && sp_is_warning(diagnostic))
            count++;
    }
    return count;
}

static void put_run(struct sp_cells *cells, const struct sp_profile *profile,
                    const struct sp_profile_run *run)
{
    SP_PUT(cells, sp_integer_value(run->id), .key = "run_id");
    SP_PUT(cells, sp_text_value(run->recording_id), .key = "recording_id");
    SP_PUT(cells, sp_text_value(run->source), .key = "source");
    SP_PUT(cells, sp_text_value(run->command), .key = "command");
    SP_PUT(cells, sp_text_value(run->started_at), .key = "started_at");
    SP_PUT(cells, sp_integer_value(run->duration_ns), .key = "duration_ns");
    SP_PUT(cells, sp_text_value(run->host), .key = "host");
    SP_PUT(cells, sp_text_value(run->kernel), .key = "kernel");
    SP_PUT(cells, sp_text_value(run->arch), .key = "arch");
    SP_PUT(cells, sp_text_value(run->backend), .key = "backend");
    SP_PUT(cells, known(run->stack_size), .key = "stack_size");
    SP_PUT(cells, sp_boolean_value(run->scrubbed), .key = "scrubbed");
    SP_PUT(cells, sp_integer_value(run->lost_samples), .key = "lost_samples");
    SP_PUT(cells, known(run->cpu_time_ns), .key = "cpu_time_ns");
    SP_PUT(cells, sp_boolean_value(run->intact), .key = "intact");
    SP_PUT(cells, sp_integer_value((int64_t)count_warnings(profile, run->id)), .key = "warnings");
}

static void put_count_and_share(struct sp_cells *cells, int64_t count, int64_t samples,
                                const char *key, const char *heading)
{
    SP_PUT(cells, sp_integer_value(count), .key = key);
    SP_PUT(cells, samples ? sp_percent_value((double)count, (double)samples) : (struct sp_value){0},
           NULL, heading, SP_COLUMN_QUANTITY, .measure = SP_MEASURE_PERCENT);
}

static void put_event(struct sp_cells *cells, const struct sp_profile_event *event)
{
    const struct sp_profile_figures *shown = &event->shown;
    SP_PUT(cells, sp_text_value(event->name), .heading = "Event");
    sp_put_event(cells, event);
    int64_t taken = sp_samples_taken(shown);
    SP_PUT(cells, sp_integer_value(shown->samples), .key = "samples");
    SP_PUT(cells, sp_integer_value(taken), NULL, "Samples", .kind = SP_COLUMN_QUANTITY);
    SP_PUT(cells, sp_integer_value(shown->weight), "weight", "Total", SP_COLUMN_QUANTITY,
           .measure = sp_measure_of(event));
    put_count_and_share(cells, shown->complete_samples, taken, "complete_samples", "Whole stacks");
    put_count_and_share(cells, shown->guessed_samples, taken, "guessed_samples", "Guessed");
    put_count_and_share(cells, shown->unnamed_samples, taken, "unnamed_samples", "Unnamed");
    SP_PUT(cells, sp_integer_value(shown->unsampled_rows), .key = "unsampled_rows");
    SP_PUT(cells, sp_integer_value(shown->unsampled_weight), .key = "unsampled_weight");
}

static void put_exit_status(struct sp_cells *cells, const struct sp_profile_run *run)
{
    SP_PUT(cells, known(run->exit_status), .key = "exit_status");
}

static void put_csv_row(struct sp_cells *cells, const struct sp_profile *profile,
                        const struct sp_profile_run *run, const struct sp_profile_event *event)
{
    put_run(cells, profile, run);
    put_event(cells, event);
    put_exit_status(cells, run);
}

/* A row for each run and event, and one for a run that has no event. */
static struct sp_error *write_csv(const struct sp_report *report)
{
    const struct sp_profile *profile = report->profile;
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = report->printer};
    SP_FOR_EACH (run, &profile->runs) {
        size_t rows_before = cells.table.row_count;
        SP_FOR_EACH (event, &profile->events) {
            if (event->selected && event->run_id == run->id) {
                put_csv_row(&cells, profile, run, event);
                SP_TRY(sp_cells_end_row(&cells));
            }
        }
        if (run->selected && cells.table.row_count == rows_before) {
            put_csv_row(&cells, profile, run, &profile->events.items[0]);
            SP_TRY(sp_cells_end_row(&cells));
        }
    }
    put_csv_row(&cells, profile, profile->run, profile->event);
    return sp_cells_finish(&cells);
}

typedef struct sp_error *member_writer(struct sp_cells *cells, const struct sp_profile *profile);

static struct sp_error *add_runs(struct sp_cells *cells, const struct sp_profile *profile)
{
    SP_FOR_EACH (run, &profile->runs) {
        if (!run->selected)
            continue;
        put_run(cells, profile, run);
        SP_PUT(cells, sp_integer_value(run->samples), .key = "samples");
        put_exit_status(cells, run);
        SP_TRY(sp_cells_end_row(cells));
    }
    return NULL;
}

static struct sp_error *add_labels(struct sp_cells *cells, const struct sp_profile *profile)
{
    SP_FOR_EACH (label, &profile->labels) {
        SP_PUT(cells, sp_integer_value(label->run_id), .key = "run_id");
        SP_PUT(cells, sp_text_value(label->key), .key = "key");
        SP_PUT(cells, sp_text_value(label->value), .key = "value");
        SP_TRY(sp_cells_end_row(cells));
    }
    return NULL;
}

/* For `run_id` 0, those of every run. */
static struct sp_error *add_events_of(struct sp_cells *cells, const struct sp_profile *profile,
                                      uint32_t run_id)
{
    SP_FOR_EACH (event, &profile->events) {
        if (!event->selected || (run_id && event->run_id != run_id))
            continue;
        SP_PUT(cells, sp_integer_value(event->run_id), .key = "run_id");
        put_event(cells, event);
        SP_TRY(sp_cells_end_row(cells));
    }
    return NULL;
}

static struct sp_error *add_events(struct sp_cells *cells, const struct sp_profile *profile)
{
    return add_events_of(cells, profile, 0);
}

static struct sp_error *add_diagnostics(struct sp_cells *cells, const struct sp_profile *profile)
{
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        SP_PUT(cells, sp_integer_value(diagnostic->run_id), .key = "run_id");
        SP_PUT(cells, sp_text_value(diagnostic->severity), .key = "severity");
        SP_PUT(cells, sp_text_value(diagnostic->kind), .key = "kind");
        SP_PUT(cells, sp_text_value(diagnostic->subject), .key = "subject");
        SP_PUT(cells, known(diagnostic->samples), .key = "samples");
        SP_PUT(cells, sp_text_value(diagnostic->advice), .key = "advice");
        SP_PUT(cells, sp_text_value(diagnostic->event), .key = "event");
        SP_TRY(sp_cells_end_row(cells));
    }
    return NULL;
}

static struct sp_error *add_gap(struct sp_cells *cells, const struct sp_profile_gap *gap)
{
    SP_PUT(cells, sp_integer_value(gap->run_id), .key = "run_id");
    SP_PUT(cells, sp_text_value(gap->reason), .key = "reason", .heading = "Gap");
    SP_PUT(cells, sp_integer_value(gap->start_ns), "start_ns", "From", SP_COLUMN_QUANTITY,
           .measure = SP_MEASURE_TIME);
    SP_PUT(cells, sp_integer_value(gap->end_ns), "end_ns", "To", SP_COLUMN_QUANTITY,
           .measure = SP_MEASURE_TIME);
    SP_PUT(cells, known(gap->samples), "samples", "Samples", SP_COLUMN_QUANTITY,
           .omit_if_empty = true);
    return sp_cells_end_row(cells);
}

static struct sp_error *add_gaps(struct sp_cells *cells, const struct sp_profile *profile)
{
    SP_FOR_EACH (gap, &profile->gaps)
        SP_TRY(add_gap(cells, gap));
    return NULL;
}

static struct sp_error *write_json(const struct sp_report *report)
{
    static const struct {
        const char *name;
        member_writer *add;
    } members[] = {
        {"runs", add_runs},     {"labels", add_labels},
        {"events", add_events}, {"diagnostics", add_diagnostics},
        {"gaps", add_gaps},
    };
    struct sp_printer *printer = report->printer;
    for (size_t i = 0; i < SP_COUNT_OF(members); i++) {
        SP_AUTO_CELLS struct sp_cells cells = {.table = {printer, .json_shape = SP_JSON_MEMBER}};
        sp_buffer_printf(&printer->pending, "%s\"%s\": ", i ? ",\n" : "{", members[i].name);
        SP_TRY(members[i].add(&cells, report->profile));
        SP_TRY(sp_cells_finish(&cells));
    }
    sp_buffer_text(&printer->pending, "}\n");
    return sp_printer_flush(printer);
}

#define PRINT_FACT(printer, name, format, ...)                                                     \
    sp_print_paragraph(printer, SP_STYLE_PLAIN, 2, "%-10s " format, name, __VA_ARGS__)

static void print_task_counts(struct sp_printer *printer, const struct sp_profile *profile,
                              uint32_t run_id)
{
    size_t processes = 0, threads = 0;
    SP_FOR_EACH (process, &profile->processes) {
        if (process->run_id == run_id)
            processes++;
    }
    SP_FOR_EACH (thread, &profile->threads) {
        if (sp_profile_process_of(profile, thread->id)->run_id == run_id)
            threads++;
    }
    PRINT_FACT(printer, "Tasks", "%zu process%s, %zu thread%s", processes,
               processes == 1 ? "" : "es", threads, sp_plural((double)threads));
}

static void print_cpu_time(struct sp_printer *printer, const struct sp_profile *profile,
                           const struct sp_profile_run *run)
{
    double counted = (double)run->cpu_time_ns;
    SP_FOR_EACH (event, &profile->events)
        if (counted > 0 && event->run_id == run->id && strcmp(event->name, "cpu") == 0)
            PRINT_FACT(
                printer, "CPU time", "%s by the kernel's count; the samples add up to %.1f%% of it",
                sp_quantity(SP_MEASURE_TIME, counted).text,
                sp_percent((double)(event->recorded.weight - event->recorded.unsampled_weight),
                           counted));
}

static int64_t samples_taken(const struct sp_profile *profile, const struct sp_profile_run *run)
{
    int64_t samples = 0;
    SP_FOR_EACH (event, &profile->events) {
        if (event->run_id == run->id)
            samples = sp_saturating_sum(samples, sp_samples_taken(&event->recorded));
    }
    return samples;
}

static void print_facts(struct sp_printer *printer, const struct sp_profile *profile,
                        const struct sp_profile_run *run)
{
    double lost = (double)run->lost_samples;
    sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "Run %u: %s", run->id,
                       run->command ?: run->source ?: "");
    PRINT_FACT(printer, "Recorded", "%s for %s", run->started_at ?: "at an unknown time",
               sp_quantity(SP_MEASURE_DURATION, (double)run->duration_ns).text);
    if (run->exit_status != SP_UNKNOWN)
        PRINT_FACT(printer, "Ended", "with exit status %lld", (long long)run->exit_status);
    PRINT_FACT(printer, "Host", "%s (%s, Linux %s)", run->host ?: "unknown", run->arch ?: "unknown",
               run->kernel ?: "unknown");
    PRINT_FACT(printer, "Input", "%s, %s%s", run->source ?: "unknown",
               run->intact ? "intact" : "cut short or damaged", run->scrubbed ? ", scrubbed" : "");
    const char *backend = run->backend ?: "unknown";
    if (run->stack_size > 0)
        PRINT_FACT(printer, "Backend", "%s, with stack copies of up to %s", backend,
                   sp_quantity(SP_MEASURE_BYTES, (double)run->stack_size).text);
    else
        PRINT_FACT(printer, "Backend", "%s", backend);
    SP_FOR_EACH (label, &profile->labels)
        if (label->run_id == run->id)
            PRINT_FACT(printer, "Label", "%s=%s", label->key, label->value);
    print_task_counts(printer, profile, run->id);
    print_cpu_time(printer, profile, run);
    PRINT_FACT(printer, "Lost", "%s sample%s (%.1f%%)", sp_quantity(SP_MEASURE_COUNT, lost).text,
               sp_plural(lost), sp_percent(lost, lost + (double)samples_taken(profile, run)));
    if (profile->narrowed)
        PRINT_FACT(printer, "Filters", "%s (they apply to the events below)", profile->filters);
    sp_print_blank_line(printer);
}

static struct sp_error *print_tables(struct sp_printer *printer, const struct sp_profile *profile,
                                     uint32_t run_id)
{
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    SP_TRY(add_events_of(&cells, profile, run_id));
    if (cells.table.row_count) {
        SP_TRY(sp_cells_end_section(&cells));
        sp_print_blank_line(printer);
    }
    size_t gaps = 0;
    SP_FOR_EACH (gap, &profile->gaps)
        if (gap->run_id == run_id && gaps++ < MOST_GAPS_SHOWN)
            SP_TRY(add_gap(&cells, gap));
    if (!gaps)
        return NULL;
    SP_TRY(sp_cells_end_section(&cells));
    if (gaps > MOST_GAPS_SHOWN)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0, "%zu more; --format json lists all.",
                           gaps - MOST_GAPS_SHOWN);
    sp_print_blank_line(printer);
    return NULL;
}

/* Diagnostics with the same advice are listed together, above it. */
struct listed_diagnostic {
    uint32_t advice; /* numbered by first appearance */
    const struct sp_profile_diagnostic *diagnostic;
};

static int compare_listed(const void *first, const void *second)
{
    const struct listed_diagnostic *a = first, *b = second;
    if (a->advice != b->advice)
        return SP_COMPARE(a->advice, b->advice);
    return SP_COMPARE(a->diagnostic, b->diagnostic);
}

static struct sp_error *print_diagnostics(struct sp_printer *printer,
                                          const struct sp_profile *profile,
                                          const struct sp_profile_run *run)
{
    SP_AUTO_INTERNER struct sp_interner advice = {0};
    SP_AUTO_VECTOR SP_VECTOR(struct listed_diagnostic) listed = {0};
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        struct listed_diagnostic item = {.diagnostic = diagnostic};
        if (diagnostic->run_id != run->id)
            continue;
        SP_TRY(sp_intern_string(&advice, diagnostic->advice, &item.advice));
        SP_TRY(sp_vector_push(&listed, item));
    }
    sp_vector_sort(&listed, compare_listed);
    for (size_t i = 0; i < listed.count; i++) {
        const struct sp_profile_diagnostic *diagnostic = listed.items[i].diagnostic;
        SP_AUTO_BUFFER struct sp_buffer subject = {0};
        sp_append_diagnostic_subject(&subject, diagnostic);
        SP_TRY_ALLOC(sp_buffer_string(&subject));
        sp_print_paragraph(printer, sp_is_warning(diagnostic) ? SP_STYLE_YELLOW : SP_STYLE_PLAIN, 0,
                           "%s: %s", diagnostic->severity, subject.data);
        if (i + 1 == listed.count || listed.items[i + 1].advice != listed.items[i].advice)
            sp_print_paragraph(printer, SP_STYLE_DIM, 2, "%s", diagnostic->advice);
    }
    int64_t samples = samples_taken(profile, run);
    if (!samples || (samples < FEW_SAMPLES && !sp_run_has_sums(run)))
        sp_print_paragraph(printer, SP_STYLE_YELLOW, 0,
                           samples ? "With so few samples, shares are rough."
                                   : "Nothing was sampled.");
    else if (!count_warnings(profile, run->id) && run->intact && !run->lost_samples)
        sp_print_paragraph(printer, SP_STYLE_GREEN, 0, "No warnings.");
    return sp_printer_flush(printer);
}

struct sp_error *sp_report_info(const struct sp_report *report)
{
    if (report->printer->format == SP_FORMAT_CSV)
        return write_csv(report);
    if (report->printer->format == SP_FORMAT_JSON)
        return write_json(report);
    size_t printed = 0;
    SP_FOR_EACH (run, &report->profile->runs) {
        if (!run->selected)
            continue;
        if (printed++)
            sp_print_blank_line(report->printer);
        print_facts(report->printer, report->profile, run);
        SP_TRY(print_tables(report->printer, report->profile, run->id));
        SP_TRY(print_diagnostics(report->printer, report->profile, run));
    }
    return NULL;
}
