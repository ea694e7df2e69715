#include "formats/export/html/run.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/export/flame.h"
#include "formats/export/html/tables.h"
#include "formats/export/quantity.h"

static void add_fact(json_t **facts, const char *term, const char *value)
{
    if (value && *value)
        sp_json_push(facts, json_pack("[oo]", sp_html_text(term), sp_html_text(value)));
}

static void add_number(json_t **facts, const char *term, int64_t value, const char *suffix)
{
    char text[64];
    snprintf(text, sizeof text, "%" PRId64 "%s", value, suffix);
    add_fact(facts, term, text);
}

static void add_cpu_time(json_t **facts, const struct sp_profile *profile,
                         const struct sp_profile_run *run)
{
    SP_FOR_EACH (event, &profile->events) {
        if (event->run_id != run->id || strcmp(event->name, "cpu") != 0)
            continue;
        int64_t sampled_ns = event->recorded.weight - event->recorded.unsampled_weight;
        char text[160];
        snprintf(text, sizeof text, "%s sampled, %s counted by the kernel",
                 sp_quantity(SP_MEASURE_TIME, (double)sampled_ns).text,
                 sp_quantity(SP_MEASURE_TIME, (double)run->cpu_time_ns).text);
        add_fact(facts, "CPU time", text);
    }
}

static json_t *list_facts(const struct sp_profile *profile, const struct sp_profile_run *run)
{
    json_t *facts = json_array();
    add_fact(&facts, "Started", run->started_at);
    add_fact(&facts, "Host", run->host);
    add_fact(&facts, "Kernel", run->kernel);
    add_fact(&facts, "Architecture", run->arch);
    add_fact(&facts, "Backend", run->backend);
    if (run->stack_size > 0)
        add_number(&facts, "Stack copies", run->stack_size,
                   run->scrubbed ? " bytes, scrubbed" : " bytes");
    if (run->cpu_time_ns > 0)
        add_cpu_time(&facts, profile, run);
    add_number(&facts, "Lost samples", run->lost_samples, "");
    if (run->exit_status != SP_UNKNOWN)
        add_number(&facts, "Exit status", run->exit_status, "");
    add_fact(&facts, "Recording", run->intact ? "intact" : "cut or damaged");
    add_fact(&facts, "Filters", profile->filters);
    SP_FOR_EACH (label, &profile->labels) {
        if (label->run_id == run->id)
            add_fact(&facts, label->key, label->value);
    }
    return facts;
}

static json_t *list_events(const struct sp_profile *profile, uint32_t run_id)
{
    json_t *events = json_array();
    SP_FOR_EACH (event, &profile->events) {
        if (!event->selected || event->run_id != run_id)
            continue;
        const struct sp_profile_figures *shown = &event->shown;
        sp_json_push(&events, json_pack("{so sI sI sI sI}", "event", sp_html_text(event->name),
                                        "samples", (json_int_t)sp_samples_taken(shown), "complete",
                                        (json_int_t)shown->complete_samples, "guessed",
                                        (json_int_t)shown->guessed_samples, "unnamed",
                                        (json_int_t)shown->unnamed_samples));
    }
    return events;
}

static json_t *list_gaps(const struct sp_profile *profile, uint32_t run_id)
{
    json_t *gaps = json_array();
    SP_FOR_EACH (gap, &profile->gaps) {
        if (gap->run_id != run_id)
            continue;
        sp_json_push(&gaps, json_pack("{so sI sI}", "reason", sp_html_text(gap->reason), "startNs",
                                      (json_int_t)gap->start_ns, "endNs", (json_int_t)gap->end_ns));
    }
    return gaps;
}

static json_t *list_diagnostics(const struct sp_profile *profile, uint32_t run_id)
{
    json_t *diagnostics = json_array();
    SP_FOR_EACH (row, &profile->diagnostics) {
        if (row->run_id != run_id)
            continue;
        sp_json_push(&diagnostics,
                     json_pack("{so so so so sI}", "severity", sp_html_text(row->severity), "kind",
                               sp_html_text(row->kind), "subject", sp_html_text(row->subject),
                               "advice", sp_html_text(row->advice), "samples",
                               (json_int_t)SP_MAX(row->samples, 0)));
    }
    return diagnostics;
}

json_t *sp_html_describe_run(const struct sp_profile *profile, const struct sp_profile_run *run,
                             size_t side, double scale)
{
    int64_t start_ns = SP_MAX(run->window.from_ns, 0);
    int64_t end_ns = SP_MAX(SP_MIN(run->window.to_ns, run->duration_ns), start_ns);
    return json_pack("{sI sf sI sI sI so so so so so}", "side", (json_int_t)side, "scale", scale,
                     "startNs", (json_int_t)start_ns, "endNs", (json_int_t)end_ns, "durationNs",
                     (json_int_t)run->duration_ns, "command", sp_html_text(sp_flame_title(run)),
                     "facts", list_facts(profile, run), "events", list_events(profile, run->id),
                     "gaps", list_gaps(profile, run->id), "diagnostics",
                     list_diagnostics(profile, run->id));
}
