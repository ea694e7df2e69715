#include "formats/export/html/run.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/export/flame.h"
#include "formats/export/html/tables.h"

/* Starts an item of an array, after a comma unless it is the first. */
static void begin_item(struct sp_buffer *json, const char *opening)
{
    if (json->size && json->data[json->size - 1] != '[')
        sp_buffer_byte(json, ',');
    sp_buffer_text(json, opening);
}

static void append_fact(struct sp_buffer *json, const char *term, const char *value)
{
    if (!value || !*value)
        return;
    begin_item(json, "[");
    sp_html_append_string(json, term);
    sp_buffer_byte(json, ',');
    sp_html_append_string(json, value);
    sp_buffer_byte(json, ']');
}

static void append_cpu_time(struct sp_buffer *json, const struct sp_profile *profile,
                            const struct sp_profile_run *run)
{
    SP_FOR_EACH (event, &profile->events) {
        if (!event->id || event->run_id != run->id || strcmp(event->name, "cpu") != 0 ||
            run->cpu_time_ns <= 0)
            continue;
        int64_t sampled_ns = event->recorded.weight - event->recorded.unsampled_weight;
        char text[128];
        snprintf(text, sizeof text, "%.0f ms sampled, %.0f ms counted by the kernel",
                 (double)sampled_ns / 1e6, (double)run->cpu_time_ns / 1e6);
        append_fact(json, "CPU time", text);
    }
}

static void append_facts(struct sp_buffer *json, const struct sp_profile *profile,
                         const struct sp_profile_run *run)
{
    char text[64];
    append_fact(json, "Started", run->started_at);
    append_fact(json, "Host", run->host);
    append_fact(json, "Kernel", run->kernel);
    append_fact(json, "Architecture", run->arch);
    append_fact(json, "Backend", run->backend);
    snprintf(text, sizeof text, "%" PRId64 " bytes%s", run->stack_size,
             run->scrubbed ? ", scrubbed" : "");
    append_fact(json, "Stack copies", run->stack_size > 0 ? text : NULL);
    append_cpu_time(json, profile, run);
    snprintf(text, sizeof text, "%" PRId64, run->lost_samples);
    append_fact(json, "Lost samples", text);
    snprintf(text, sizeof text, "%" PRId64, run->exit_status);
    if (run->exit_status != SP_UNKNOWN)
        append_fact(json, "Exit status", text);
    append_fact(json, "Recording", run->intact ? "intact" : "cut or damaged");
    append_fact(json, "Filters", profile->filters);
    SP_FOR_EACH (label, &profile->labels) {
        if (label->run_id == run->id)
            append_fact(json, label->key, label->value);
    }
}

static void append_event(struct sp_buffer *json, const struct sp_profile_event *event)
{
    const struct sp_profile_figures *shown = &event->shown;
    begin_item(json, "{\"event\":");
    sp_html_append_string(json, event->name);
    sp_buffer_printf(json,
                     ",\"samples\":%" PRId64 ",\"complete\":%" PRId64 ",\"guessed\":%" PRId64
                     ",\"unnamed\":%" PRId64 "}",
                     sp_samples_taken(shown), shown->complete_samples, shown->guessed_samples,
                     shown->unnamed_samples);
}

static void append_gap(struct sp_buffer *json, const struct sp_profile_gap *gap)
{
    begin_item(json, "{\"reason\":");
    sp_html_append_string(json, gap->reason);
    sp_buffer_printf(json, ",\"startNs\":%" PRId64 ",\"endNs\":%" PRId64 "}", gap->start_ns,
                     gap->end_ns);
}

static void append_diagnostic(struct sp_buffer *json, const struct sp_profile_diagnostic *row)
{
    begin_item(json, "{\"severity\":");
    sp_html_append_string(json, row->severity);
    sp_buffer_text(json, ",\"kind\":");
    sp_html_append_string(json, row->kind);
    sp_buffer_text(json, ",\"subject\":");
    sp_html_append_string(json, row->subject);
    sp_buffer_text(json, ",\"advice\":");
    sp_html_append_string(json, row->advice);
    sp_buffer_printf(json, ",\"samples\":%" PRId64 "}", SP_MAX(row->samples, 0));
}

void sp_html_append_run(struct sp_buffer *json, const struct sp_profile *profile,
                        const struct sp_profile_run *run, size_t side)
{
    sp_buffer_printf(json, "{\"side\":%zu,\"durationNs\":%" PRId64 ",\"command\":", side,
                     run->duration_ns);
    sp_html_append_string(json, sp_flame_title(run));
    sp_buffer_text(json, ",\n\"facts\":[");
    append_facts(json, profile, run);
    sp_buffer_text(json, "],\n\"events\":[");
    SP_FOR_EACH (event, &profile->events) {
        if (event->selected && event->run_id == run->id)
            append_event(json, event);
    }
    sp_buffer_text(json, "],\n\"gaps\":[");
    SP_FOR_EACH (gap, &profile->gaps) {
        if (gap->run_id == run->id)
            append_gap(json, gap);
    }
    sp_buffer_text(json, "],\n\"diagnostics\":[");
    SP_FOR_EACH (diagnostic, &profile->diagnostics) {
        if (diagnostic->run_id == run->id)
            append_diagnostic(json, diagnostic);
    }
    sp_buffer_text(json, "]}");
}
