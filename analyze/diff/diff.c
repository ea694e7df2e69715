#include "analyze/diff/diff.h"

#include <math.h>

#include "analyze/query/recorded_time.h"
#include "analyze/report/overview.h"
#include "formats/export/html/html.h"

static double growth_percent(double ratio)
{
    return round((ratio - 1) * 1e6) / 1e4;
}

static struct sp_quantity growth(double ratio)
{
    if (!isfinite(ratio))
        return (struct sp_quantity){"any"};
    return sp_signed_quantity(SP_MEASURE_PERCENT, round(growth_percent(ratio) * 10) / 10);
}

/* One count a side has no noise that could be measured. */
static bool interval_is_assumed(const struct sp_comparison *comparison)
{
    return comparison->is_counted && sp_has_one_run_a_side(comparison);
}

static bool has_no_noise(const struct sp_comparison *comparison)
{
    return comparison->is_exact && sp_has_one_run_a_side(comparison);
}

static bool interval_is_of_spread(const struct sp_change *change)
{
    return change->method == SP_METHOD_STUDENT || change->method == SP_METHOD_WELCH;
}

static void append_headline(struct sp_buffer *text, const struct sp_comparison *comparison)
{
    const struct sp_change *whole = &comparison->whole;
    enum sp_measure measure = sp_measure_of(comparison->event);
    sp_buffer_printf(text, "%s%s: %s before, %s after",
                     comparison->event->id ? comparison->event->name : "No samples",
                     comparison->options.per_second ? " per second" : "",
                     sp_quantity(measure, whole->before).text,
                     sp_quantity(measure, whole->after).text);
    if (whole->before <= 0)
        return;
    sp_buffer_printf(text, ": %s", growth(whole->after / whole->before).text);
    if (!interval_is_assumed(comparison) && !has_no_noise(comparison))
        sp_buffer_printf(text, " (95%% interval %s to %s)", growth(whole->ratio_low).text,
                         growth(whole->ratio_high).text);
}

static void append_options(struct sp_buffer *text, const char *before,
                           void (*describe_filter)(const struct sp_filter *, struct sp_buffer *),
                           const struct sp_filter *filter, const char *after)
{
    SP_AUTO_BUFFER struct sp_buffer options = {0};
    describe_filter(filter, &options);
    if (!sp_buffer_string(&options))
        text->failed = true;
    else if (options.size)
        sp_buffer_printf(text, "%s%s%s", before, options.data, after);
}

static void append_basis(struct sp_buffer *text, const struct sp_comparison *comparison)
{
    for (int side = 0; side < SP_SIDES; side++) {
        double runs = (double)comparison->runs[side], samples = (double)comparison->samples[side];
        sp_buffer_printf(text, "%s: %s", side == SP_BEFORE ? "Before" : "After",
                         comparison->sides[side].name);
        if (comparison->options.has_windows)
            append_options(text, " ", sp_describe_window, comparison->sides[side].filter, "");
        sp_buffer_printf(text, ", %s%.0f run%s", runs > 1 ? "mean of " : "", runs, sp_plural(runs));
        if (!comparison->is_exact)
            sp_buffer_printf(text, ", %s sample%s", sp_quantity(SP_MEASURE_COUNT, samples).text,
                             sp_plural(samples));
        sp_buffer_text(text, ". ");
    }
    append_options(text, "Filters: ", sp_filter_describe, comparison->options.filter, ". ");
    /* No space ends the last sentence. */
    if (text->size > 0)
        text->size--;
}

static void append_noise(struct sp_buffer *text, const struct sp_comparison *comparison)
{
    static const char *const methods[] = {
        [SP_METHOD_SAMPLING] = "sampling noise, as that is wider than the spread between runs",
        [SP_METHOD_ONE_SAMPLE] = "one sample a run, as the runs agree more closely than that",
        [SP_METHOD_STUDENT] = "the spread between runs (Student's t)",
        [SP_METHOD_WELCH] = "the spread between runs (Welch's t)",
    };
    if (has_no_noise(comparison)) {
        sp_buffer_text(text, "Every instruction was counted, so there is no sampling noise.");
        return;
    }
    if (comparison->is_exact)
        sp_buffer_text(text, "Every instruction was counted. ");
    else if (comparison->is_counted)
        sp_buffer_text(text, "The whole is the kernel's count of CPU time. ");
    else
        sp_buffer_text(text, "The whole is the sum of the samples. ");
    if (sp_has_one_run_a_side(comparison) && comparison->options.has_windows) {
        sp_buffer_text(text, "The intervals cover sampling noise only, and not how much any two "
                             "windows differ.");
        return;
    }
    if (sp_has_one_run_a_side(comparison)) {
        sp_buffer_printf(text,
                         "With one run a side, %s intervals cover sampling noise only. Runs also "
                         "differ from each other: record several to allow for that.",
                         comparison->is_counted ? "the functions'" : "the");
        return;
    }
    sp_buffer_printf(text, "Its interval comes from %s.", methods[comparison->whole.method]);
    if (comparison->runs[SP_BEFORE] == 1 || comparison->runs[SP_AFTER] == 1)
        sp_buffer_text(text, " The side with one run is taken to vary as the other does.");
}

static void append_undecided(struct sp_buffer *text, const struct sp_comparison *comparison)
{
    const struct sp_change *whole = &comparison->whole;
    double limit = comparison->options.limit_percent;
    if (!sp_exceeds_limit(whole->before, whole->after, limit))
        sp_buffer_printf(text,
                         "UNDECIDED: too little data to tell whether the cost grew by more than "
                         "%g%%. Record more runs, or longer ones.",
                         limit);
    else if (comparison->assumed_spread > 1)
        sp_buffer_printf(text,
                         "UNDECIDED: the estimate is above the limit of %g%%, but two runs of one "
                         "program can differ by as much. Record more runs: five a side.",
                         limit);
    else
        sp_buffer_printf(text,
                         "UNDECIDED: the estimate is above the limit of %g%%, but not beyond "
                         "noise. Record more runs.",
                         limit);
}

static void append_failure(struct sp_buffer *text, const struct sp_comparison *comparison)
{
    double limit = comparison->options.limit_percent, spread = comparison->assumed_spread;
    if (comparison->whole.before <= 0) {
        sp_buffer_printf(text, "FAIL: the cost is new, and the limit is %g%%.", limit);
        return;
    }
    double least = growth_percent(comparison->whole.ratio_low / spread);
    sp_buffer_printf(text, "FAIL: the cost grew by at least %s",
                     sp_quantity(SP_MEASURE_PERCENT, least).text);
    if (spread > 1)
        sp_buffer_printf(text, " even if runs differ by %g%%", growth_percent(spread));
    sp_buffer_printf(text, ", and the limit is %g%%.", limit);
}

void sp_append_verdict(struct sp_buffer *text, const struct sp_comparison *comparison)
{
    if (comparison->undecided_reason.size)
        sp_buffer_printf(text, "%s: %s.", comparison->options.gated ? "UNDECIDED" : "Doubtful",
                         comparison->undecided_reason.data);
    else if (!comparison->options.gated)
        return;
    else if (comparison->verdict == SP_VERDICT_UNKNOWN)
        append_undecided(text, comparison);
    else if (comparison->verdict == SP_VERDICT_FAIL)
        append_failure(text, comparison);
    else
        sp_buffer_printf(text, "PASS: the estimate is within the limit of %g%%.",
                         comparison->options.limit_percent);
}

typedef void sentence_writer(struct sp_buffer *text, const struct sp_comparison *comparison);

static void print_sentence(struct sp_printer *printer, enum sp_style style, sentence_writer *write,
                           const struct sp_comparison *comparison)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    write(&text, comparison);
    if (!sp_buffer_string(&text))
        printer->pending.failed = true;
    if (text.size && !text.failed)
        sp_print_paragraph(printer, style, 0, "%s", text.data);
}

/* Three decimals of a nanosecond, byte or count are plenty. */
static struct sp_value amount(double value)
{
    return sp_real_value(round(value * 1e3) / 1e3);
}

static struct sp_quantity growth_in_words(const struct sp_change *change)
{
    if (change->before == change->after)
        return (struct sp_quantity){""};
    if (change->before <= 0)
        return (struct sp_quantity){"new"};
    if (change->after <= 0)
        return (struct sp_quantity){"gone"};
    return growth(change->after / change->before);
}

static void put_change(struct sp_cells *cells, const struct sp_comparison *comparison,
                       const struct sp_change *change)
{
    enum sp_measure measure = sp_measure_of(comparison->event);
    double ratio = NAN;
    if (change->before > 0)
        ratio = change->after / change->before;
    SP_PUT(cells, amount(change->before), "before", "Before", SP_COLUMN_QUANTITY, measure,
           .spare = 2);
    SP_PUT(cells, amount(change->after), "after", "After", SP_COLUMN_QUANTITY, measure, .spare = 1);
    SP_PUT(cells, amount(change->after - change->before), "change", "Change", SP_COLUMN_CHANGE,
           .measure = measure);
    SP_PUT(cells, amount(change->low), .key = "change_low");
    SP_PUT(cells, amount(change->high), .key = "change_high");
    if (!has_no_noise(comparison))
        SP_PUT(cells,
               sp_cell_text(cells, "%s %s", cells->table.printer->unicode ? "±" : "+-",
                            sp_quantity(measure, (change->high - change->low) / 2).text),
               .heading = "Noise", .kind = SP_COLUMN_QUANTITY);
    SP_PUT(cells, sp_cell_text(cells, "%s", growth_in_words(change).text), .heading = "",
           .kind = SP_COLUMN_QUANTITY);
    SP_PUT(cells, sp_real_value(growth_percent(ratio)), .key = "percent");
    SP_PUT(cells, sp_real_value(growth_percent(change->ratio_low)), .key = "percent_low");
    SP_PUT(cells, sp_real_value(growth_percent(change->ratio_high)), .key = "percent_high");
}

static enum sp_style style_of(const struct sp_function_change *row)
{
    if (!row->significant)
        return SP_STYLE_DIM;
    if (row->change.after > row->change.before)
        return SP_STYLE_RED;
    return SP_STYLE_GREEN;
}

/* Without a function, the row is the whole. */
static void describe(struct sp_cells *cells, const struct sp_comparison *comparison,
                     const struct sp_function_change *row)
{
    const struct sp_paired_function *function = row->function ?: &(struct sp_paired_function){0};
    const char *cost = "whole";
    if (row->function)
        cost = comparison->options.by_total ? "total" : "self";
    cells->style = style_of(row);
    SP_PUT(cells, sp_text_value(cost), .key = "cost");
    sp_put_event(cells, comparison->event);
    SP_PUT(cells, sp_text_value(comparison->options.per_second ? "second" : "run"), .key = "per");
    put_change(cells, comparison, &row->change);
    SP_PUT(cells, sp_boolean_value(row->significant), .key = "significant");
    SP_PUT(cells, sp_text_value(row->significant ? "*" : ""), .heading = "",
           .kind = SP_COLUMN_QUANTITY, .omit_if_empty = true);
    SP_PUT(cells, sp_text_value(function->name), "function", "Function",
           .kind = SP_COLUMN_FUNCTION);
    SP_PUT(cells, sp_text_value(function->signature), .key = "signature");
    SP_PUT(cells, sp_text_value(function->module), "module", "Module", SP_COLUMN_PATH, .spare = 3,
           .omit_if_empty = true);
    SP_PUT(cells, sp_text_value(function->file), .key = "file");
}

static void describe_whole(struct sp_cells *cells, const struct sp_comparison *comparison)
{
    struct sp_change whole = comparison->whole;
    if (interval_is_assumed(comparison))
        whole = sp_allow_for_spread(whole, comparison->assumed_spread);
    describe(cells, comparison,
             &(struct sp_function_change){NULL, whole, whole.low > 0 || whole.high < 0});
}

static struct sp_error *print_functions(struct sp_printer *printer,
                                        const struct sp_comparison *comparison, size_t count)
{
    SP_AUTO_CELLS struct sp_cells cells = {.table = {printer, .json_shape = SP_JSON_MEMBER}};
    if (printer->format == SP_FORMAT_CSV) {
        describe_whole(&cells, comparison);
        SP_TRY(sp_cells_end_row(&cells));
    }
    for (size_t i = 0; i < count; i++) {
        describe(&cells, comparison, &comparison->functions.items[i]);
        SP_TRY(sp_cells_end_row(&cells));
    }
    describe_whole(&cells, comparison);
    return sp_cells_finish(&cells);
}

/* Writes the row that was put as one member of the document. */
static struct sp_error *print_object(struct sp_cells *cells, const char *name)
{
    struct sp_buffer *out = &cells->table.printer->pending;
    sp_buffer_printf(out, "\"%s\":", name);
    cells->table.json_shape = SP_JSON_ELEMENTS;
    cells->table.row_count = 0;
    SP_TRY(sp_cells_end_row(cells));
    sp_buffer_text(out, ",\n");
    return NULL;
}

static const char *noise_name(const struct sp_comparison *comparison)
{
    if (interval_is_assumed(comparison))
        return "assumed";
    if (has_no_noise(comparison))
        return "none";
    return interval_is_of_spread(&comparison->whole) ? "runs" : "sampling";
}

static struct sp_error *print_json(struct sp_printer *printer,
                                   const struct sp_comparison *comparison, size_t count)
{
    static const char *const verdicts[] = {"pass", "fail", "undecided"};
    const struct sp_comparison_options *options = &comparison->options;
    SP_AUTO_CELLS struct sp_cells cells = {.table.printer = printer};
    sp_buffer_byte(&printer->pending, '{');
    for (int side = 0; side < SP_SIDES; side++) {
        SP_PUT(&cells, sp_text_value(comparison->sides[side].name), .key = "profile");
        SP_PUT(&cells, sp_integer_value((int64_t)comparison->runs[side]), .key = "runs");
        SP_PUT(&cells, sp_integer_value(comparison->samples[side]), .key = "samples");
        SP_TRY(print_object(&cells, side == SP_BEFORE ? "before" : "after"));
    }
    struct sp_value verdict = {0}, limit = {0}, reason = {0};
    if (options->gated) {
        verdict = sp_text_value(verdicts[comparison->verdict]);
        limit = sp_real_value(options->limit_percent);
    }
    if (comparison->undecided_reason.size)
        reason = sp_text_value((const char *)comparison->undecided_reason.data);
    SP_PUT(&cells, verdict, .key = "verdict");
    SP_PUT(&cells, limit, .key = "fail_over");
    SP_PUT(&cells, sp_text_value(noise_name(comparison)), .key = "noise");
    SP_PUT(&cells, sp_text_value(comparison->is_counted ? "count" : "samples"), .key = "measure");
    SP_PUT(&cells, reason, .key = "doubt");
    SP_TRY(print_object(&cells, "check"));
    describe_whole(&cells, comparison);
    SP_TRY(print_object(&cells, "whole"));
    sp_buffer_text(&printer->pending, "\"functions\": ");
    SP_TRY(print_functions(printer, comparison, count));
    sp_buffer_text(&printer->pending, "}\n");
    return sp_printer_flush(printer);
}

static void append_legend(struct sp_buffer *text, const struct sp_comparison *comparison)
{
    size_t significant = 0, count = comparison->functions.count;
    SP_FOR_EACH (function, &comparison->functions) {
        if (function->significant)
            significant++;
    }
    const char *beyond = " beyond noise";
    if (has_no_noise(comparison))
        beyond = "";
    else if (sp_has_one_run_a_side(comparison))
        beyond = " beyond sampling noise";
    sp_buffer_printf(text, "%s cost: %zu of %zu function%s changed%s%s.",
                     comparison->options.by_total ? "Total" : "Self", significant, count,
                     sp_plural((double)count), beyond, significant ? " (*)" : "");
}

struct sp_error *sp_print_diff(struct sp_printer *printer, const struct sp_comparison *comparison,
                               size_t limit)
{
    size_t count = comparison->functions.count;
    if (limit)
        count = SP_MIN(limit, count);
    if (printer->format == SP_FORMAT_JSON)
        return print_json(printer, comparison, count);
    static const enum sp_style styles[] = {SP_STYLE_GREEN, SP_STYLE_RED, SP_STYLE_YELLOW};
    print_sentence(printer, SP_STYLE_BOLD, append_headline, comparison);
    print_sentence(printer, styles[comparison->verdict], sp_append_verdict, comparison);
    print_sentence(printer, SP_STYLE_DIM, append_basis, comparison);
    sp_print_blank_line(printer);
    SP_TRY(print_functions(printer, comparison, count));
    sp_print_left_out(printer, comparison->functions.count - count, "function");
    sp_print_blank_line(printer);
    print_sentence(printer, SP_STYLE_PLAIN, append_legend, comparison);
    print_sentence(printer, SP_STYLE_PLAIN, append_noise, comparison);
    return sp_printer_flush(printer);
}

/* The caller frees `*run_seconds`, which the page's side refers to. */
static struct sp_error *describe_page_side(const struct sp_comparison *comparison, int index,
                                           struct sp_html_side *page_side, double **run_seconds)
{
    const struct sp_side *side = &comparison->sides[index];
    *page_side = (struct sp_html_side){.profile = side->profile,
                                       .matches = comparison->pairing.numbers[index],
                                       .label = side->name};
    if (!comparison->options.per_second)
        return NULL;
    *run_seconds = calloc(side->profile->runs.count, sizeof **run_seconds);
    SP_TRY_ALLOC(*run_seconds);
    page_side->run_seconds = *run_seconds;
    SP_FOR_EACH (run, &side->profile->runs) {
        int64_t ns = 0;
        if (run->selected)
            SP_TRY(sp_recorded_time(side->database, run->id, run->window, &ns));
        (*run_seconds)[run->id] = (double)ns / 1e9;
    }
    return NULL;
}

struct sp_error *sp_write_diff_page(struct sp_output *output,
                                    const struct sp_comparison *comparison)
{
    static sentence_writer *const writers[] = {append_headline, sp_append_verdict, append_noise};
    SP_AUTO_BUFFER struct sp_buffer notes = {0};
    for (size_t i = 0; i < SP_COUNT_OF(writers); i++) {
        size_t size = notes.size;
        writers[i](&notes, comparison);
        if (notes.size > size)
            sp_buffer_byte(&notes, '\n');
    }
    struct sp_html_comparison page = {.by_total = comparison->options.by_total,
                                      .notes = sp_buffer_string(&notes)};
    SP_TRY_ALLOC(page.notes);
    SP_AUTO_FREE double *seconds_before = NULL, *seconds_after = NULL;
    SP_TRY(describe_page_side(comparison, SP_BEFORE, &page.before, &seconds_before));
    SP_TRY(describe_page_side(comparison, SP_AFTER, &page.after, &seconds_after));
    return sp_export_html_comparison(&page, output);
}
