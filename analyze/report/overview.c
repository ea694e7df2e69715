#include "analyze/report/overview.h"

#include "formats/base/text.h"

struct sp_overview sp_overview_of(const struct sp_profile *profile)
{
    struct sp_overview overview = {profile->event, sp_measure_of(profile->event), 0, {0}, {0}};
    SP_FOR_EACH (event, &profile->events) {
        if (!event->selected)
            continue;
        overview.runs++;
        sp_add_figures(&overview.shown, &event->shown);
        sp_add_figures(&overview.recorded, &event->recorded);
    }
    return overview;
}

static void print_parts_of_wall(struct sp_printer *printer, const struct sp_profile *profile,
                                double whole)
{
    double cpu = 0, off_cpu = 0, runnable = 0;
    SP_FOR_EACH (event, &profile->events) {
        if (!profile->events.items[event->whole_id].selected)
            continue;
        if (strcmp(event->name, "cpu") == 0)
            cpu += (double)event->shown.weight;
        else if (strcmp(event->name, "off-cpu") == 0)
            off_cpu += (double)event->shown.weight;
        else
            runnable += (double)event->shown.weight;
    }
    sp_print_paragraph(printer, SP_STYLE_DIM, 0, "%.1f%% cpu, %.1f%% off-cpu, %.1f%% runnable",
                       sp_percent(cpu, whole), sp_percent(off_cpu, whole),
                       sp_percent(runnable, whole));
}

void sp_print_overview(struct sp_printer *printer, const struct sp_profile *profile)
{
    struct sp_overview overview = sp_overview_of(profile);
    if (!profile->event->id) {
        sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "No samples.");
        sp_print_blank_line(printer);
        return;
    }
    char runs[48] = "";
    if (overview.runs > 1)
        snprintf(runs, sizeof runs, ", the sum of %zu runs", overview.runs);
    else if (profile->runs.count > 2)
        snprintf(runs, sizeof runs, ", run %u", profile->run->id);
    double weight = (double)overview.shown.weight;
    double samples = (double)sp_samples_taken(&overview.shown);
    char unsampled[48] = "";
    if (overview.shown.unsampled_rows)
        snprintf(unsampled, sizeof unsampled, " (%.1f%% unsampled)",
                 sp_percent((double)overview.shown.unsampled_weight, weight));
    const char *row = sp_run_has_sums(profile->run) ? "stack" : "sample";
    sp_print_paragraph(printer, SP_STYLE_BOLD, 0, "%s: %s in %s %s%s%s%s", profile->event->name,
                       sp_quantity(overview.measure, weight).text,
                       sp_quantity(SP_MEASURE_COUNT, samples).text, row, sp_plural(samples),
                       unsampled, runs);
    if (profile->event->is_wall)
        print_parts_of_wall(printer, profile, weight);
    /* The live view has only the last seconds, and its title names the filters. */
    if (profile->narrowed && !printer->is_screen)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0, "%.1f%% of all, with %s",
                           sp_percent(weight, (double)overview.recorded.weight), profile->filters);
    sp_print_blank_line(printer);
}

void sp_print_left_out(struct sp_printer *printer, size_t count, const char *what)
{
    if (count && !printer->is_screen)
        sp_print_paragraph(printer, SP_STYLE_DIM, 0, "%s more %s%s; --limit 0 shows all.",
                           sp_quantity(SP_MEASURE_COUNT, (double)count).text, what,
                           sp_plural((double)count));
}

struct sp_source_line sp_source_line_of(const char *file, uint32_t line)
{
    struct sp_source_line place = {""};
    if (file)
        snprintf(place.text, sizeof place.text, line ? "%.255s:%u" : "%.255s", sp_base_name(file),
                 line);
    return place;
}

bool sp_is_warning(const struct sp_profile_diagnostic *diagnostic)
{
    return strcmp(diagnostic->severity, "info") != 0;
}

void sp_append_diagnostic_subject(struct sp_buffer *buffer,
                                  const struct sp_profile_diagnostic *diagnostic)
{
    double samples = (double)diagnostic->samples;
    sp_append_printable(buffer, diagnostic->kind);
    if (diagnostic->subject) {
        sp_buffer_byte(buffer, ' ');
        sp_append_printable(buffer, diagnostic->subject);
    }
    if (samples <= 0)
        return;
    sp_buffer_printf(buffer, " (%s sample%s", sp_quantity(SP_MEASURE_COUNT, samples).text,
                     sp_plural(samples));
    if (diagnostic->event) {
        sp_buffer_printf(buffer, "; %.1f%% of ", 100 * diagnostic->share);
        sp_append_printable(buffer, diagnostic->event);
    }
    sp_buffer_byte(buffer, ')');
}

void sp_put_share(struct sp_cells *cells, const struct sp_overview *overview, const char *heading,
                  struct sp_value weight, bool essential)
{
    struct sp_value share = sp_percent_value(weight.real, (double)overview->shown.weight);
    SP_PUT(cells, weight.type ? share : weight, .heading = heading, .kind = SP_COLUMN_SHARE);
    SP_PUT(cells, weight, .heading = "", .kind = SP_COLUMN_QUANTITY, .measure = overview->measure,
           .spare = essential ? 0 : 2, .omit_if_empty = true);
}

void sp_put_function(struct sp_cells *cells, const struct sp_profile *profile, uint32_t function_id)
{
    const struct sp_profile_function *function = &profile->functions.items[function_id];
    SP_PUT(cells, sp_text_value(function->name), "function", "Function",
           .kind = SP_COLUMN_FUNCTION);
    SP_PUT(cells, sp_text_value(function->signature), .key = "signature");
    SP_PUT(cells, sp_text_value(sp_module_name_of(profile, function_id)), "module", "Module",
           .style = SP_STYLE_DIM, .spare = 1, .omit_if_empty = true);
}

void sp_put_event(struct sp_cells *cells, const struct sp_profile_event *event)
{
    SP_PUT(cells, sp_text_value(event->name), .key = "event");
    SP_PUT(cells, sp_text_value(event->unit_name), .key = "unit");
}

void sp_put_plain_costs(struct sp_cells *cells, const struct sp_overview *overview,
                        const struct sp_total *cost)
{
    double whole = (double)overview->shown.weight;
    sp_put_event(cells, overview->event);
    SP_PUT(cells, sp_integer_value(cost->self), .key = "self");
    SP_PUT(cells, sp_integer_value(cost->total), .key = "total");
    SP_PUT(cells, sp_percent_value((double)cost->self, whole), .key = "self_percent");
    SP_PUT(cells, sp_percent_value((double)cost->total, whole), .key = "total_percent");
    SP_PUT(cells, sp_integer_value(cost->self_samples), .key = "self_samples");
    SP_PUT(cells, sp_integer_value(cost->total_samples), .key = "total_samples");
}
