/* The views that are made of samples and stacks. */
#include "formats/export/json/views.h"
#include "formats/profile/totals.h"

static void encode_event(const struct sp_profile *profile, uint32_t id, struct sp_buffer *members)
{
    const struct sp_profile_event *event = &profile->events.items[id];
    sp_append_json(members, "{sI ss}", "run_id", (json_int_t)event->run_id, "event", event->name);
}

static void encode_function(const struct sp_profile *profile, uint32_t id,
                            struct sp_buffer *members)
{
    const struct sp_profile_function *function = &profile->functions.items[id];
    sp_append_json(members, "{sI ss ss?}", "function_id", (json_int_t)id, "function",
                   function->name, "module", profile->modules.items[function->module_id].name);
}

static void encode_leaf(const struct sp_profile *profile, uint32_t id, struct sp_buffer *members)
{
    const struct sp_profile_frame *frame = &profile->frames.items[id];
    sp_append_json(members, "{sI ss ss ss? so ss?}", "function_id", (json_int_t)frame->function_id,
                   "function", profile->functions.items[frame->function_id].name, "outer_function",
                   profile->functions.items[frame->outer_function_id].name, "file",
                   profile->files.items[frame->file_id], "line", sp_json_if_set(frame->line),
                   "module", profile->modules.items[frame->module_id].name);
}

static void encode_frame(const struct sp_profile *profile, uint32_t id, struct sp_buffer *members)
{
    const struct sp_profile_frame *frame = &profile->frames.items[id];
    encode_leaf(profile, id, members);
    sp_buffer_byte(members, ',');
    sp_append_json(members, "{so ss? si ss}", "module_id", sp_json_if_set(frame->module_id),
                   "symbol", frame->symbol, "inlined", frame->inlined, "kind",
                   sp_profile_kind_name(frame->kind));
    sp_append_address(members, frame);
}

/* The name as `stacks.folded` has it, encoded but without its quotes. */
static void encode_folded(const struct sp_profile *profile, uint32_t id, struct sp_buffer *text)
{
    SP_AUTO_FREE char *name = sp_folded_name(profile->functions.items[id].name);
    SP_AUTO_BUFFER struct sp_buffer quoted = {0};
    sp_append_json_string(&quoted, name);
    if (!name || quoted.failed)
        text->failed = true;
    else
        sp_buffer_append(text, quoted.data + 1, quoted.size - 2);
}

struct sample_rows {
    struct sp_json_export *json;
    bool only_cpu;
    struct sp_members_cache events, threads, leaves;
};

static void put_cached(struct sp_json_export *json, struct sp_members_cache *cache, uint32_t id)
{
    sp_buffer_byte(json->out, ',');
    sp_append_cached(json->out, cache, json->profile, id);
}

static struct sp_error *open_sample(struct sp_json_export *json,
                                    const struct sp_profile_sample *sample)
{
    SP_TRY(sp_json_next_row(json));
    sp_buffer_text(json->out, "\"sample_id\":");
    sp_append_integer(json->out, sample->id);
    sp_append_member(json->out, "time_ns", sample->time_ns);
    sp_append_member(json->out, "process_id",
                     json->profile->threads.items[sample->thread_id].process_id);
    sp_append_member(json->out, "stack_id", sample->stack_id);
    return NULL;
}

static struct sp_error *put_sample(void *context, const struct sp_profile_sample *sample)
{
    struct sample_rows *rows = context;
    struct sp_json_export *json = rows->json;
    const struct sp_profile *profile = json->profile;
    if (rows->only_cpu && strcmp(profile->events.items[sample->event_id].name, "cpu") != 0)
        return NULL;
    SP_TRY(open_sample(json, sample));
    put_cached(json, &rows->events, sample->event_id);
    sp_append_member(json->out, "thread_id", sample->thread_id);
    put_cached(json, &rows->threads, sample->named_thread_id);
    sp_append_measurement(json->out, sample);
    if (sample->region_id) {
        sp_append_member(json->out, "region_id", sample->region_id);
        sp_buffer_text(json->out, ",\"region\":");
        sp_append_json_string(json->out, profile->regions.items[sample->region_id].name);
    } else {
        sp_buffer_text(json->out, ",\"region_id\":null,\"region\":null");
    }
    put_cached(json, &rows->leaves, profile->stacks.items[sample->stack_id].frame_ids[0]);
    if (rows->only_cpu) {
        sp_buffer_text(json->out, ",\"ms\":");
        sp_append_milliseconds(json->out, sample->weight);
    }
    return NULL;
}

static struct sp_error *put_samples(struct sp_json_export *json, bool only_cpu)
{
    struct sample_rows rows = {.json = json,
                               .only_cpu = only_cpu,
                               .events = {.encode = encode_event},
                               .threads = {.encode = sp_encode_thread},
                               .leaves = {.encode = encode_leaf}};
    struct sp_error *error =
        json->profile->for_each_sample(json->profile, SP_ORDER_STORED, put_sample, &rows);
    sp_members_cache_free(&rows.events);
    sp_members_cache_free(&rows.threads);
    sp_members_cache_free(&rows.leaves);
    return error;
}

struct sp_error *sp_json_samples(struct sp_json_export *json)
{
    return put_samples(json, false);
}

struct sp_error *sp_json_cpu_samples(struct sp_json_export *json)
{
    return put_samples(json, true);
}

static struct sp_error *put_allocation(void *context, const struct sp_profile_sample *sample)
{
    struct sp_json_export *json = context;
    if (sample->size == SP_UNKNOWN)
        return NULL;
    SP_TRY(open_sample(json, sample));
    sp_append_member(json->out, "run_id", json->profile->events.items[sample->event_id].run_id);
    sp_append_member(json->out, "size", sample->size);
    sp_append_member(json->out, "weight", sample->weight);
    sp_append_member_if_known(json->out, "freed_ns", sample->freed_ns);
    return NULL;
}

struct sp_error *sp_json_allocations(struct sp_json_export *json)
{
    SP_FOR_EACH (event, &json->profile->events) {
        if (event->selected && event->unit == SP_PROFILE_BYTES)
            return json->profile->for_each_sample(json->profile, SP_ORDER_STORED, put_allocation,
                                                  json);
    }
    return NULL;
}

static int64_t known_id(uint32_t id)
{
    return id ? (int64_t)id : SP_UNKNOWN;
}

static struct sp_error *put_wait(void *context, const struct sp_profile_sample *sample)
{
    struct sp_json_export *json = context;
    const struct sp_profile *profile = json->profile;
    const struct sp_profile_event *event = &profile->events.items[sample->stored_event_id];
    if (!event->is_off_cpu)
        return NULL;
    struct sp_profile_wait wait = sample->wait;
    /* The export says nothing of a thread that the filters leave out. */
    if (!profile->threads.items[wait.waker_thread_id].selected) {
        wait.waker_thread_id = 0;
        wait.waker_stack_id = 0;
    }
    SP_TRY(sp_json_next_row(json));
    sp_buffer_printf(json->out, "\"reason\":\"%s\"", sp_wait_reason_name(wait.reason));
    sp_append_member(json->out, "sample_id", sample->id);
    sp_append_member(json->out, "run_id", event->run_id);
    sp_append_member(json->out, "thread_id", sample->thread_id);
    sp_append_member(json->out, "stack_id", sample->stack_id);
    sp_append_member(json->out, "start_ns", sample->time_ns);
    sp_append_member_if_known(json->out, "woken_ns", wait.woken_ns);
    sp_append_member(json->out, "end_ns", sample->time_ns + wait.length_ns);
    sp_append_member_if_known(json->out, "object", wait.object);
    sp_append_member_if_known(json->out, "waker_thread_id", known_id(wait.waker_thread_id));
    sp_append_member_if_known(json->out, "waker_stack_id", known_id(wait.waker_stack_id));
    return NULL;
}

struct sp_error *sp_json_waits(struct sp_json_export *json)
{
    SP_FOR_EACH (event, &json->profile->events) {
        if (event->selected && event->is_off_cpu)
            return json->profile->for_each_sample(json->profile, SP_ORDER_STORED, put_wait, json);
    }
    return NULL;
}

#define AUTO_CACHE __attribute__((cleanup(sp_members_cache_free)))

static struct sp_error *open_stack(struct sp_json_export *json, uint32_t stack_id)
{
    SP_TRY(sp_json_next_row(json));
    sp_buffer_text(json->out, "\"stack_id\":");
    sp_append_integer(json->out, stack_id);
    return NULL;
}

struct sp_error *sp_json_stack_frames(struct sp_json_export *json)
{
    const struct sp_profile *profile = json->profile;
    AUTO_CACHE struct sp_members_cache frames = {.encode = encode_frame};
    SP_AUTO_FREE uint32_t *last_stack_of = calloc(profile->functions.count, sizeof *last_stack_of);
    SP_TRY_ALLOC(last_stack_of);
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        for (uint32_t depth = 0; json->stacks[id] && depth < profile->stacks.items[id].depth;
             depth++) {
            const struct sp_profile_frame *frame = sp_profile_frame_at(profile, id, depth);
            SP_TRY(open_stack(json, id));
            sp_append_member(json->out, "depth", depth);
            sp_append_member(json->out, "repeated", last_stack_of[frame->function_id] == id);
            last_stack_of[frame->function_id] = id;
            put_cached(json, &frames, frame->id);
        }
    }
    return NULL;
}

struct sp_error *sp_json_stacks(struct sp_json_export *json)
{
    const struct sp_profile *profile = json->profile;
    AUTO_CACHE struct sp_members_cache names = {.encode = encode_folded};
    for (uint32_t id = 1; id < profile->stacks.count; id++) {
        if (!json->stacks[id] || !profile->stacks.items[id].depth)
            continue;
        SP_TRY(open_stack(json, id));
        sp_buffer_text(json->out, ",\"folded\":\"");
        for (uint32_t depth = profile->stacks.items[id].depth; depth--;) {
            sp_append_cached(json->out, &names, profile,
                             sp_profile_frame_at(profile, id, depth)->function_id);
            sp_buffer_byte(json->out, depth ? ';' : '"');
            SP_TRY(sp_output_drain(json->output));
        }
    }
    return NULL;
}

static void put_call(struct sp_json_export *json, const struct sp_total *call)
{
    const struct sp_profile_function *functions = json->profile->functions.items;
    sp_append_member(json->out, "caller_id", call->caller_id);
    sp_append_member(json->out, "callee_id", call->function_id);
    sp_buffer_byte(json->out, ',');
    sp_append_json(json->out, "{ss ss}", "caller", functions[call->caller_id].name, "callee",
                   functions[call->function_id].name);
    sp_append_member(json->out, "weight", call->total);
    sp_append_member(json->out, "samples", call->total_samples);
}

static void put_total(struct sp_json_export *json, const struct sp_total *total, bool with_line)
{
    if (with_line) {
        sp_buffer_byte(json->out, ',');
        sp_append_json(json->out, "{ss? so}", "file", json->profile->files.items[total->file_id],
                       "line", sp_json_if_set(total->line));
    }
    sp_append_member(json->out, "self", total->self);
    sp_append_member(json->out, "total", total->total);
    sp_append_member(json->out, "self_samples", total->self_samples);
    sp_append_member(json->out, "total_samples", total->total_samples);
}

static struct sp_error *put_totals(struct sp_json_export *json, enum sp_totals_kind kind)
{
    const struct sp_profile *profile = json->profile;
    AUTO_CACHE struct sp_members_cache events = {.encode = encode_event};
    AUTO_CACHE struct sp_members_cache functions = {.encode = encode_function};
    SP_FOR_EACH (event, &profile->events) {
        if (!event->selected)
            continue;
        SP_AUTO_TOTALS struct sp_totals totals = {0};
        SP_TRY(profile->totals(profile, event->id, kind, &totals));
        SP_FOR_EACH (total, &totals.rows) {
            SP_TRY(sp_json_next_row(json));
            sp_append_cached(json->out, &events, profile, event->id);
            if (kind == SP_TOTALS_CALLS) {
                put_call(json, total);
                continue;
            }
            put_cached(json, &functions, total->function_id);
            put_total(json, total, kind == SP_TOTALS_LINES);
        }
    }
    return NULL;
}

struct sp_error *sp_json_function_totals(struct sp_json_export *json)
{
    return put_totals(json, SP_TOTALS_FUNCTIONS);
}

struct sp_error *sp_json_outer_function_totals(struct sp_json_export *json)
{
    return put_totals(json, SP_TOTALS_OUTER_FUNCTIONS);
}

struct sp_error *sp_json_line_totals(struct sp_json_export *json)
{
    return put_totals(json, SP_TOTALS_LINES);
}

struct sp_error *sp_json_call_edges(struct sp_json_export *json)
{
    return put_totals(json, SP_TOTALS_CALLS);
}
