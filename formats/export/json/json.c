/* One object: `version`, then an array for each view. schema/profile.schema.json describes it. */
#include "formats/export/json/json.h"

#include "formats/export/exporter.h"
#include "formats/export/json/views.h"

enum {
    JSON_VERSION = 1
};

/* The small ones come first, for whoever reads the start of the file. */
static const struct {
    const char *name;
    sp_json_view *write;
} views[] = {
    {"runs", sp_json_runs},
    {"labels", sp_json_labels},
    {"events", sp_json_events},
    {"diagnostics", sp_json_diagnostics},
    {"gaps", sp_json_gaps},
    {"processes", sp_json_processes},
    {"threads", sp_json_threads},
    {"modules", sp_json_modules},
    {"functions", sp_json_functions},
    {"function_totals", sp_json_function_totals},
    {"outer_function_totals", sp_json_outer_function_totals},
    {"line_totals", sp_json_line_totals},
    {"call_edges", sp_json_call_edges},
    {"regions", sp_json_regions},
    {"allocations", sp_json_allocations},
    {"waits", sp_json_waits},
    {"samples", sp_json_samples},
    {"cpu_samples", sp_json_cpu_samples},
    {"argument_values", sp_json_argument_values},
    {"stacks", sp_json_stacks},
    {"stack_frames", sp_json_stack_frames},
};

_Static_assert(SP_COUNT_OF(views) <= 64, "a set of views has a bit for each");

static struct sp_error *no_such_view(const char *name)
{
    SP_AUTO_BUFFER struct sp_buffer names = {0};
    for (size_t i = 0; i < SP_COUNT_OF(views); i++)
        sp_buffer_printf(&names, "%s%s", i ? ", " : "", views[i].name);
    SP_TRY_ALLOC(sp_buffer_string(&names));
    return sp_error_usage("--views: there is no view '%s'; the views are %s", name, names.data);
}

struct sp_error *sp_choose_json_views(const char *names, uint64_t *set)
{
    SP_AUTO_FREE char *copy = strdup(names);
    SP_TRY_ALLOC(copy);
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, ",");
        size_t i = 0;
        while (i < SP_COUNT_OF(views) && strcmp(name, views[i].name) != 0)
            i++;
        if (i == SP_COUNT_OF(views))
            return no_such_view(name);
        *set |= UINT64_C(1) << i;
    }
    return NULL;
}

struct sp_error *sp_json_next_row(struct sp_json_export *json)
{
    sp_buffer_text(json->out, json->has_row ? "},\n{" : "\n{");
    json->has_row = true;
    return sp_output_drain(json->output);
}

static void mark_stack(struct sp_json_export *json, uint32_t stack_id)
{
    const struct sp_profile *profile = json->profile;
    if (json->stacks[stack_id])
        return;
    json->stacks[stack_id] = true;
    for (uint32_t depth = 0; depth < profile->stacks.items[stack_id].depth; depth++) {
        const struct sp_profile_frame *frame = sp_profile_frame_at(profile, stack_id, depth);
        json->functions[frame->function_id] = true;
        json->functions[frame->outer_function_id] = true;
        json->modules[frame->module_id] = true;
        json->modules[profile->functions.items[frame->function_id].module_id] = true;
        json->modules[profile->functions.items[frame->outer_function_id].module_id] = true;
    }
}

static struct sp_error *mark_used(void *context, const struct sp_profile_sample *sample)
{
    struct sp_json_export *json = context;
    const struct sp_profile *profile = json->profile;
    for (uint32_t id = sample->region_id; id && !json->regions[id];
         id = profile->regions.items[id].parent_id)
        json->regions[id] = true;
    mark_stack(json, sample->stack_id);
    if (profile->threads.items[sample->wait.waker_thread_id].selected)
        mark_stack(json, sample->wait.waker_stack_id);
    return NULL;
}

static bool is_whole(const struct sp_profile *profile)
{
    SP_FOR_EACH (run, &profile->runs) {
        if (run->id && !run->selected)
            return false;
    }
    SP_FOR_EACH (event, &profile->events) {
        if (event->id && !event->selected)
            return false;
    }
    return !profile->narrowed;
}

struct sp_error *sp_export_json(const struct sp_profile *profile, struct sp_output *output)
{
    return sp_export_json_views(profile, 0, output);
}

struct sp_error *sp_export_json_views(const struct sp_profile *profile, uint64_t set,
                                      struct sp_output *output)
{
    size_t mark_count = profile->stacks.count + profile->functions.count + profile->modules.count +
                        profile->regions.count;
    SP_AUTO_FREE bool *marks = calloc(mark_count, sizeof *marks);
    SP_TRY_ALLOC(marks);
    struct sp_json_export json = {
        .profile = profile, .output = output, .out = &output->buffer, .stacks = marks};
    json.functions = json.stacks + profile->stacks.count;
    json.modules = json.functions + profile->functions.count;
    json.regions = json.modules + profile->modules.count;
    if (is_whole(profile))
        memset(marks, true, mark_count);
    else
        SP_TRY(profile->for_each_sample(profile, SP_ORDER_STORED, mark_used, &json));

    sp_buffer_printf(json.out, "{\"version\":%d", JSON_VERSION);
    for (size_t i = 0; i < SP_COUNT_OF(views); i++) {
        if (set && !(set & UINT64_C(1) << i))
            continue;
        sp_buffer_printf(json.out, ",\n\"%s\":[", views[i].name);
        json.has_row = false;
        SP_TRY(views[i].write(&json));
        sp_buffer_text(json.out, json.has_row ? "}\n]" : "]");
    }
    sp_buffer_text(json.out, "}\n");
    return NULL;
}
