#include "formats/perf_data/deferred.h"

#include "formats/perf_data/sample_parts.h"
#include "formats/perf_data/stream.h"

/* Newer than some kernel headers that we build with. */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

enum {
    RECORD_CALLCHAIN_DEFERRED = 22,
    MOST_GIGABYTES = 2,
};

void sp_perf_deferred_chains_free(struct sp_perf_deferred_chains *deferred)
{
    sp_map_free(&deferred->by_cookie);
    sp_interner_free(&deferred->chains);
}

/* A cookie is a CPU's count of entries to the kernel, which wraps around. */
static uint64_t key_of(uint32_t tid, uint64_t cookie)
{
    return sp_hash((const uint64_t[]){tid, cookie}, 2 * sizeof cookie);
}

static struct sp_error *add_chain(void *context, struct sp_bytes bytes)
{
    struct sp_perf_deferred_chains *deferred = context;
    struct sp_cursor body = sp_cursor_over(bytes.data, bytes.size);
    if (sp_perf_take_header(&body).type != RECORD_CALLCHAIN_DEFERRED)
        return NULL;
    uint64_t cookie = sp_cursor_u64(&body);
    struct sp_bytes chain = sp_perf_user_addresses(sp_perf_take_addresses(&body));
    if (!chain.size)
        return NULL;
    const struct sp_perf_layout *layout = &sp_perf_file_event_of(deferred->file, bytes)->layout;
    uint32_t tid = (uint32_t)(sp_perf_trailer_of(layout, bytes).pid_and_tid >> 32), number;
    size_t known = deferred->chains.keys.count;
    SP_TRY(sp_intern(&deferred->chains, chain.data, chain.size, &number));
    deferred->bytes += sizeof(struct sp_map_entry) + (number == known ? chain.size : 0);
    if (deferred->bytes >> 30 >= MOST_GIGABYTES)
        return sp_error_bad_data("its deferred call chains take more than the limit of %d GB",
                                 MOST_GIGABYTES);
    return sp_map_set(&deferred->by_cookie, key_of(tid, cookie), number);
}

static bool find_cookie(struct sp_bytes chain, uint64_t *cookie)
{
    for (struct sp_cursor words = sp_cursor_over(chain.data, chain.size); !words.failed;) {
        if (sp_cursor_u64(&words) == CONTEXT_USER_DEFERRED) {
            *cookie = sp_cursor_u64(&words);
            return !words.failed;
        }
    }
    return false;
}

struct sp_error *sp_perf_join_deferred_chain(struct sp_perf_deferred_chains *deferred,
                                             const struct sp_perf_file *file,
                                             const struct sp_perf_layout *layout,
                                             struct sp_bytes bytes, struct sp_record *sample)
{
    uint64_t cookie;
    if (!find_cookie(sp_perf_sample_parts_of(layout, bytes).chain, &cookie))
        return NULL;
    if (!deferred->file) {
        deferred->file = file;
        SP_TRY(sp_perf_stream_each(file->data, add_chain, deferred));
    }
    uint32_t tid = layout->sample_id_all ? sample->tid : 0;
    const struct sp_map_entry *entry = sp_map_find(&deferred->by_cookie, key_of(tid, cookie));
    if (!entry)
        return NULL;
    sample->sample.user_chain = (const void *)deferred->chains.keys.items[entry->value].data;
    sample->sample.user_chain_length =
        (uint32_t)(deferred->chains.keys.items[entry->value].size / sizeof(uint64_t));
    return NULL;
}
