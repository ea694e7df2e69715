#include "formats/export/json/rows.h"

json_t *sp_json_if_known(int64_t value)
{
    if (value == SP_UNKNOWN)
        return json_null();
    return json_integer(value);
}

json_t *sp_json_if_set(uint32_t value)
{
    if (value)
        return json_integer(value);
    return json_null();
}

static struct sp_error *remember(struct sp_members_cache *cache, const struct sp_profile *profile,
                                 uint32_t id)
{
    if (id >= cache->by_id.count)
        SP_TRY(sp_vector_resize(&cache->by_id, (size_t)id + 1));
    SP_AUTO_BUFFER struct sp_buffer members = {0};
    cache->encode(profile, id, &members);
    SP_TRY(sp_buffer_check(&members));
    const uint8_t *copy = sp_arena_copy(&cache->texts, members.data, members.size);
    SP_TRY_ALLOC(copy);
    cache->by_id.items[id] = (struct sp_bytes){copy, members.size};
    return NULL;
}

void sp_append_cached(struct sp_buffer *buffer, struct sp_members_cache *cache,
                      const struct sp_profile *profile, uint32_t id)
{
    bool known = id < cache->by_id.count && cache->by_id.items[id].data;
    SP_AUTO(sp_error_destroy) struct sp_error *error = NULL;
    if (!known)
        error = remember(cache, profile, id);
    if (error)
        buffer->failed = true;
    else
        sp_buffer_append(buffer, cache->by_id.items[id].data, cache->by_id.items[id].size);
}

void sp_members_cache_free(struct sp_members_cache *cache)
{
    sp_vector_free(&cache->by_id);
    sp_arena_free(&cache->texts);
}

void sp_encode_thread(const struct sp_profile *profile, uint32_t id, struct sp_buffer *members)
{
    const struct sp_profile_named_thread *named = &profile->named_threads.items[id];
    const struct sp_profile_thread *thread = &profile->threads.items[named->thread_id];
    const struct sp_profile_process *process = sp_profile_process_of(profile, thread->id);
    sp_append_json(members, "{sI sI ss? ss?}", "pid", (json_int_t)process->pid, "tid",
                   (json_int_t)thread->tid, "process", process->name, "thread", named->name);
}

void sp_append_address(struct sp_buffer *buffer, const struct sp_profile_frame *frame)
{
    if (frame->has_address)
        sp_buffer_printf(buffer, ",\"address\":\"0x%llx\"", (unsigned long long)frame->address);
    else
        sp_buffer_text(buffer, ",\"address\":null");
}

void sp_append_measurement(struct sp_buffer *buffer, const struct sp_profile_sample *sample)
{
    sp_append_member_if_known(buffer, "cpu", sample->cpu);
    sp_append_member(buffer, "weight", sample->weight);
    sp_buffer_text(buffer, ",\"unwind\":\"");
    sp_buffer_text(buffer, sp_profile_unwind_name(sample->unwind));
    sp_buffer_byte(buffer, '"');
    sp_append_member(buffer, "guessed", sample->guessed);
}
