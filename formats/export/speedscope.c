/* speedscope's format: a sampled profile for each thread, in time order. */
#include "formats/export/exporter.h"
#include "formats/export/json_writer.h"

struct speedscope {
    const struct sp_profile *profile;
    struct sp_output *output;
    SP_VECTOR(uint32_t) indexes; /* by function: its index among the shared frames, plus 1 */
    SP_VECTOR(uint32_t) shared;  /* function ids */
    SP_VECTOR(int64_t) weights;  /* of the open thread, where neighbours with one stack are one */
    uint32_t thread_id, stack_id;
    size_t thread_count, heaviest_index;
    int64_t heaviest_weight;
};

static void free_speedscope(struct speedscope *state)
{
    sp_vector_free(&state->indexes);
    sp_vector_free(&state->shared);
    sp_vector_free(&state->weights);
}

static struct sp_error *open_thread(struct speedscope *state, uint32_t thread_id)
{
    static const char *const units[] = {[SP_PROFILE_COUNT] = "none",
                                        [SP_PROFILE_NANOSECONDS] = "nanoseconds",
                                        [SP_PROFILE_BYTES] = "bytes"};
    const struct sp_profile *profile = state->profile;
    const struct sp_profile_thread *thread = &profile->threads.items[thread_id];
    const struct sp_profile_process *process = sp_profile_process_of(profile, thread_id);
    SP_AUTO_BUFFER struct sp_buffer name = {0};
    sp_buffer_printf(&name, "%s (tid %lld) of %s (pid %lld): %s", thread->name ?: "?",
                     (long long)thread->tid, process->name ?: "?", (long long)process->pid,
                     profile->event->name);
    SP_TRY_ALLOC(sp_buffer_string(&name));
    struct sp_buffer *out = &state->output->buffer;
    sp_buffer_text(out, state->thread_count ? ",\n{" : "\n{");
    sp_append_json(out, "{ss ss ss si}", "type", "sampled", "name",
                   thread_id ? sp_buffer_string(&name) : "no samples", "unit",
                   units[profile->event->unit], "startValue", 0);
    sp_buffer_text(out, ",\"samples\":[");
    state->thread_id = thread_id;
    state->stack_id = 0;
    state->weights.count = 0;
    return NULL;
}

static struct sp_error *close_thread(struct speedscope *state)
{
    struct sp_buffer *out = &state->output->buffer;
    int64_t sum = 0;
    sp_buffer_text(out, "],\"weights\":[");
    SP_FOR_EACH (weight, &state->weights) {
        if (weight != state->weights.items)
            sp_buffer_byte(out, ',');
        sp_append_integer(out, *weight);
        sum += *weight;
        SP_TRY(sp_output_drain(state->output));
    }
    sp_buffer_printf(out, "],\"endValue\":%lld}", (long long)sum);
    if (sum > state->heaviest_weight) {
        state->heaviest_weight = sum;
        state->heaviest_index = state->thread_count;
    }
    state->thread_count++;
    return NULL;
}

static struct sp_error *put_stack(struct speedscope *state, uint32_t stack_id)
{
    struct sp_buffer *out = &state->output->buffer;
    sp_buffer_text(out, state->weights.count ? ",[" : "[");
    for (uint32_t depth = state->profile->stacks.items[stack_id].depth; depth--;) {
        uint32_t function_id = sp_profile_frame_at(state->profile, stack_id, depth)->function_id;
        uint32_t *index = &state->indexes.items[function_id];
        if (!*index) {
            SP_TRY(sp_vector_push(&state->shared, function_id));
            *index = (uint32_t)state->shared.count;
        }
        sp_append_integer(out, *index - 1);
        sp_buffer_byte(out, depth ? ',' : ']');
    }
    state->stack_id = stack_id;
    return sp_vector_push(&state->weights, 0);
}

static struct sp_error *put_sample(void *context, const struct sp_profile_sample *sample)
{
    struct speedscope *state = context;
    if (sample->thread_id != state->thread_id) {
        if (state->thread_id)
            SP_TRY(close_thread(state));
        SP_TRY(open_thread(state, sample->thread_id));
    }
    if (sample->stack_id != state->stack_id)
        SP_TRY(put_stack(state, sample->stack_id));
    state->weights.items[state->weights.count - 1] += sample->weight;
    return sp_output_drain(state->output);
}

static struct sp_error *put_frames(const struct speedscope *state)
{
    struct sp_buffer *out = &state->output->buffer;
    SP_FOR_EACH (id, &state->shared) {
        const struct sp_profile_function *function = &state->profile->functions.items[*id];
        const char *file = state->profile->files.items[function->file_id];
        sp_buffer_text(out, id == state->shared.items ? "\n{" : ",\n{");
        sp_append_json(out, "{ss}", "name", function->name);
        const char *place = file ?: state->profile->modules.items[function->module_id].name;
        if (place) {
            sp_buffer_text(out, ",\"file\":");
            sp_append_json_string(out, place);
        }
        if (file && function->line)
            sp_buffer_printf(out, ",\"line\":%u", function->line);
        sp_buffer_byte(out, '}');
        SP_TRY(sp_output_drain(state->output));
    }
    return NULL;
}

struct sp_error *sp_export_speedscope(const struct sp_profile *profile, struct sp_output *output)
{
    __attribute__((cleanup(free_speedscope))) struct speedscope state = {.profile = profile,
                                                                         .output = output};
    SP_TRY(sp_vector_resize(&state.indexes, profile->functions.count));
    struct sp_buffer *out = &output->buffer;
    sp_buffer_byte(out, '{');
    sp_append_json(out, "{ss ss ss}", "$schema",
                   "https://www.speedscope.app/file-format-schema.json", "exporter",
                   "spoolprof " SP_VERSION, "name", profile->run->command ?: "profile");
    sp_buffer_text(out, ",\"profiles\":[");
    SP_TRY(profile->for_each_sample(profile, SP_ORDER_BY_THREAD, put_sample, &state));
    if (!state.thread_id)
        SP_TRY(open_thread(&state, 0));
    SP_TRY(close_thread(&state));
    sp_buffer_printf(out, "],\n\"activeProfileIndex\":%zu,\"shared\":{\"frames\":[",
                     state.heaviest_index);
    SP_TRY(put_frames(&state));
    sp_buffer_text(out, "]}}\n");
    return NULL;
}
