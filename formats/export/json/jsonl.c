/* A line for each sample, which needs no other line and holds no id of the database's. */
#include "formats/base/clock.h"
#include "formats/export/exporter.h"
#include "formats/export/json/rows.h"

struct jsonl {
    const struct sp_profile *profile;
    struct sp_output *output;
    struct sp_members_cache events, threads, frames;
    SP_VECTOR(int64_t) run_starts_ns;
};

static void free_jsonl(struct jsonl *jsonl)
{
    sp_members_cache_free(&jsonl->events);
    sp_members_cache_free(&jsonl->threads);
    sp_members_cache_free(&jsonl->frames);
    sp_vector_free(&jsonl->run_starts_ns);
}

static void encode_event(const struct sp_profile *profile, uint32_t id, struct sp_buffer *members)
{
    const struct sp_profile_event *event = &profile->events.items[id];
    const struct sp_profile_run *run = &profile->runs.items[event->run_id];
    sp_append_json(members, "{ss? ss? ss? ss ss}", "recording_id", run->recording_id, "host",
                   run->host, "command", run->command, "event", event->name, "unit",
                   event->unit_name);
    sp_buffer_text(members, ",\"labels\":{");
    const char *separator = "";
    SP_FOR_EACH (label, &profile->labels) {
        if (label->run_id == run->id) {
            sp_buffer_text(members, separator);
            sp_append_json(members, "{ss}", label->key, label->value);
            separator = ",";
        }
    }
    sp_buffer_byte(members, '}');
}

static void encode_frame(const struct sp_profile *profile, uint32_t id, struct sp_buffer *members)
{
    const struct sp_profile_frame *frame = &profile->frames.items[id];
    const struct sp_profile_module *module = &profile->modules.items[frame->module_id];
    sp_append_json(members, "{ss ss? so si ss? ss? ss}", "function",
                   profile->functions.items[frame->function_id].name, "file",
                   profile->files.items[frame->file_id], "line", sp_json_if_set(frame->line),
                   "inlined", frame->inlined, "module", module->name, "build_id", module->build_id,
                   "kind", sp_profile_kind_name(frame->kind));
    sp_append_address(members, frame);
}

static void put_timestamp(struct sp_buffer *out, int64_t start_ns, int64_t time_ns)
{
    int64_t ns = start_ns + time_ns;
    time_t seconds = ns / (int64_t)SP_NS_PER_SECOND;
    struct tm fields;
    char text[32];
    if (start_ns != SP_UNKNOWN && ns >= 0 && gmtime_r(&seconds, &fields) &&
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &fields))
        sp_buffer_printf(out, ",\"timestamp\":\"%s.%06uZ\"", text,
                         (unsigned)(ns % SP_NS_PER_SECOND / 1000));
    else
        sp_buffer_text(out, ",\"timestamp\":null");
}

static struct sp_error *put_sample(void *context, const struct sp_profile_sample *sample)
{
    struct jsonl *jsonl = context;
    const struct sp_profile *profile = jsonl->profile;
    const struct sp_profile_region *region = &profile->regions.items[sample->region_id];
    uint32_t run_id = profile->events.items[sample->event_id].run_id;
    struct sp_buffer *out = &jsonl->output->buffer;
    sp_buffer_byte(out, '{');
    sp_append_cached(out, &jsonl->events, profile, sample->event_id);
    put_timestamp(out, jsonl->run_starts_ns.items[run_id], sample->time_ns);
    sp_append_member(out, "time_ns", sample->time_ns);
    sp_buffer_byte(out, ',');
    sp_append_cached(out, &jsonl->threads, profile, sample->named_thread_id);
    sp_append_measurement(out, sample);
    sp_append_member_if_known(out, "size", sample->size);
    sp_append_member_if_known(out, "freed_ns", sample->freed_ns);
    sp_buffer_byte(out, ',');
    uint32_t leaf_id = sp_profile_frame_at(profile, sample->stack_id, 0)->function_id;
    sp_append_json(out, "{ss? ss? ss}", "region", region->name, "region_path", region->path,
                   "function", profile->functions.items[leaf_id].name);
    const struct sp_profile_stack *stack = &profile->stacks.items[sample->stack_id];
    for (uint32_t depth = 0; depth < stack->depth; depth++) {
        sp_buffer_text(out, depth ? "},{" : ",\"frames\":[{");
        sp_append_cached(out, &jsonl->frames, profile, stack->frame_ids[depth]);
        SP_TRY(sp_output_drain(jsonl->output));
    }
    sp_buffer_text(out, "}]}\n");
    return NULL;
}

struct sp_error *sp_export_jsonl(const struct sp_profile *profile, struct sp_output *output)
{
    __attribute__((cleanup(free_jsonl))) struct jsonl jsonl = {
        .profile = profile,
        .output = output,
        .events = {.encode = encode_event},
        .threads = {.encode = sp_encode_thread},
        .frames = {.encode = encode_frame}};
    SP_FOR_EACH (run, &profile->runs)
        SP_TRY(sp_vector_push(&jsonl.run_starts_ns, sp_profile_start_ns(run)));
    return profile->for_each_sample(profile, SP_ORDER_STORED, put_sample, &jsonl);
}
