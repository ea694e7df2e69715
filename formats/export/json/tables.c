/* The views that describe runs, tasks and code. */
#include "formats/export/json/views.h"

#define INTEGER(value) ((json_int_t)(value))

/* A member a line reads best. */
/* clang-format off */

struct sp_error *sp_json_runs(struct sp_json_export *json)
{
    SP_FOR_EACH (run, &json->profile->runs) {
        if (!run->selected)
            continue;
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI ss? ss? ss? ss? sI ss? ss? ss? ss? so si sI sI so si so}",
                       "run_id", INTEGER(run->id),
                       "recording_id", run->recording_id,
                       "source", run->source,
                       "command", run->command,
                       "started_at", run->started_at,
                       "duration_ns", INTEGER(run->duration_ns),
                       "host", run->host,
                       "kernel", run->kernel,
                       "arch", run->arch,
                       "backend", run->backend,
                       "stack_size", sp_json_if_known(run->stack_size),
                       "scrubbed", run->scrubbed,
                       "samples", INTEGER(run->samples),
                       "lost_samples", INTEGER(run->lost_samples),
                       "cpu_time_ns", sp_json_if_known(run->cpu_time_ns),
                       "intact", run->intact,
                       "exit_status", sp_json_if_known(run->exit_status));
    }
    return NULL;
}

struct sp_error *sp_json_labels(struct sp_json_export *json)
{
    SP_FOR_EACH (label, &json->profile->labels) {
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI ss ss}",
                       "run_id", INTEGER(label->run_id),
                       "key", label->key,
                       "value", label->value);
    }
    return NULL;
}

struct sp_error *sp_json_events(struct sp_json_export *json)
{
    SP_FOR_EACH (event, &json->profile->events) {
        if (!event->selected)
            continue;
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI ss ss sI sI sI sI sI sI sI}",
                       "run_id", INTEGER(event->run_id),
                       "event", event->name,
                       "unit", event->unit_name,
                       "samples", INTEGER(event->shown.samples),
                       "weight", INTEGER(event->shown.weight),
                       "complete_samples", INTEGER(event->shown.complete_samples),
                       "guessed_samples", INTEGER(event->shown.guessed_samples),
                       "unnamed_samples", INTEGER(event->shown.unnamed_samples),
                       "unsampled_rows", INTEGER(event->shown.unsampled_rows),
                       "unsampled_weight", INTEGER(event->shown.unsampled_weight));
    }
    return NULL;
}

struct sp_error *sp_json_processes(struct sp_json_export *json)
{
    SP_FOR_EACH (process, &json->profile->processes) {
        if (!json->profile->runs.items[process->run_id].selected)
            continue;
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI sI sI so ss? ss? sI sI}",
                       "process_id", INTEGER(process->id),
                       "run_id", INTEGER(process->run_id),
                       "pid", INTEGER(process->pid),
                       "parent_process_id", sp_json_if_set(process->parent_id),
                       "process", process->name,
                       "command", process->command,
                       "start_ns", INTEGER(process->start_ns),
                       "end_ns", INTEGER(process->end_ns));
    }
    return NULL;
}

struct sp_error *sp_json_threads(struct sp_json_export *json)
{
    SP_FOR_EACH (thread, &json->profile->threads) {
        if (!thread->selected)
            continue;
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI sI sI ss? sI sI}",
                       "thread_id", INTEGER(thread->id),
                       "process_id", INTEGER(thread->process_id),
                       "tid", INTEGER(thread->tid),
                       "thread", thread->name,
                       "start_ns", INTEGER(thread->start_ns),
                       "end_ns", INTEGER(thread->end_ns));
    }
    return NULL;
}

struct sp_error *sp_json_modules(struct sp_json_export *json)
{
    SP_FOR_EACH (module, &json->profile->modules) {
        if (!module->id || !json->modules[module->id])
            continue;
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI ss ss? ss? ss?}",
                       "module_id", INTEGER(module->id),
                       "module", module->name,
                       "path", module->path,
                       "build_id", module->build_id,
                       "symbols_from", module->symbols_from);
    }
    return NULL;
}

struct sp_error *sp_json_functions(struct sp_json_export *json)
{
    SP_FOR_EACH (function, &json->profile->functions) {
        if (!function->id || !json->functions[function->id])
            continue;
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI ss ss? so ss? ss? so}",
                       "function_id", INTEGER(function->id),
                       "function", function->name,
                       "signature", function->signature,
                       "module_id", sp_json_if_set(function->module_id),
                       "module", json->profile->modules.items[function->module_id].name,
                       "file", json->profile->files.items[function->file_id],
                       "line", sp_json_if_set(function->line));
    }
    return NULL;
}

struct sp_error *sp_json_diagnostics(struct sp_json_export *json)
{
    SP_FOR_EACH (diagnostic, &json->profile->diagnostics) {
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI ss ss ss? so ss ss? so}",
                       "run_id", INTEGER(diagnostic->run_id),
                       "severity", diagnostic->severity,
                       "kind", diagnostic->kind,
                       "subject", diagnostic->subject,
                       "samples", sp_json_if_known(diagnostic->samples),
                       "advice", diagnostic->advice,
                       "event", diagnostic->event,
                       "share", diagnostic->event ? json_real(diagnostic->share) : json_null());
    }
    return NULL;
}

struct sp_error *sp_json_gaps(struct sp_json_export *json)
{
    SP_FOR_EACH (gap, &json->profile->gaps) {
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI sI sI ss so}",
                       "run_id", INTEGER(gap->run_id),
                       "start_ns", INTEGER(gap->start_ns),
                       "end_ns", INTEGER(gap->end_ns),
                       "reason", gap->reason,
                       "samples", sp_json_if_known(gap->samples));
    }
    return NULL;
}

struct sp_error *sp_json_regions(struct sp_json_export *json)
{
    SP_FOR_EACH (region, &json->profile->regions) {
        if (!region->id || !(region->selected || json->regions[region->id]))
            continue;
        SP_TRY(sp_json_next_row(json));
        sp_append_json(json->out, "{sI so sI sI ss ss sI sI sI}",
                       "region_id", INTEGER(region->id),
                       "parent_region_id", sp_json_if_set(region->parent_id),
                       "run_id", INTEGER(region->run_id),
                       "thread_id", INTEGER(region->thread_id),
                       "name", region->name,
                       "path", region->path,
                       "depth", INTEGER(region->depth),
                       "start_ns", INTEGER(region->start_ns),
                       "end_ns", INTEGER(region->end_ns));
    }
    return NULL;
}

/* clang-format on */
