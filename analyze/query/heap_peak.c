#include "analyze/query/heap_peak.h"

struct heap_change {
    uint32_t run_id;
    int64_t time_ns, bytes;
};

struct heap_history {
    const struct sp_profile *profile;
    const bool *processes;
    SP_VECTOR(struct heap_change) changes;
};

int64_t sp_released_ns(const struct sp_profile *profile, const struct sp_profile_sample *sample)
{
    if (sample->freed_ns != SP_UNKNOWN)
        return sample->freed_ns;
    return SP_MAX(sp_profile_process_of(profile, sample->thread_id)->end_ns, sample->time_ns) + 1;
}

static struct sp_error *note_changes(void *context, const struct sp_profile_sample *sample)
{
    struct heap_history *history = context;
    const struct sp_profile *profile = history->profile;
    if (!history->processes[profile->threads.items[sample->thread_id].process_id])
        return NULL;
    uint32_t run_id = profile->events.items[sample->event_id].run_id;
    struct sp_window window = profile->runs.items[run_id].window;
    int64_t start_ns = SP_MAX(sample->time_ns, window.from_ns);
    int64_t end_ns = sp_released_ns(profile, sample);
    if (start_ns >= SP_MIN(end_ns, window.to_ns))
        return NULL;
    struct heap_change made = {run_id, start_ns, sample->weight};
    struct heap_change released = {run_id, end_ns, -sample->weight};
    SP_TRY(sp_vector_push(&history->changes, made));
    return sp_vector_push(&history->changes, released);
}

/* At one instant frees come first, so a realloc does not count both of its blocks. */
static int compare_changes(const void *first, const void *second)
{
    const struct heap_change *a = first, *b = second;
    if (a->run_id != b->run_id)
        return SP_COMPARE(a->run_id, b->run_id);
    if (a->time_ns != b->time_ns)
        return SP_COMPARE(a->time_ns, b->time_ns);
    return SP_COMPARE(a->bytes, b->bytes);
}

static void find_peaks(const struct heap_history *history, int64_t *peaks_ns)
{
    int64_t live = 0, most = 0;
    uint32_t run_id = 0;
    SP_FOR_EACH (change, &history->changes) {
        if (change->run_id != run_id)
            most = -1;
        run_id = change->run_id;
        live += change->bytes;
        if (live > most) {
            most = live;
            peaks_ns[run_id] = change->time_ns;
        }
    }
}

struct sp_error *sp_find_heap_peaks(const struct sp_loader *loader, const bool *processes,
                                    int64_t *peaks_ns)
{
    struct heap_history history = {.profile = sp_loader_profile(loader), .processes = processes};
    for (size_t run_id = 0; run_id < history.profile->runs.count; run_id++)
        peaks_ns[run_id] = INT64_MIN;
    struct sp_error *error = sp_read_samples(loader, SP_ORDER_STORED, note_changes, &history);
    if (!error) {
        sp_vector_sort(&history.changes, compare_changes);
        find_peaks(&history, peaks_ns);
    }
    sp_vector_free(&history.changes);
    return error;
}
