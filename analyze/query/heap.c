/* --heap-view: which allocations were live at the peak, or never freed. */
#include "analyze/query/selection_state.h"

struct change {
    uint32_t run_id;
    int64_t time_ns, bytes;
};

struct history {
    const struct sp_selection *selection;
    SP_VECTOR(struct change) changes;
};

/* What is never freed goes when its process does. */
static int64_t released_ns(const struct sp_profile *profile, const struct sp_profile_sample *sample)
{
    if (sample->freed_ns != SP_UNKNOWN)
        return sample->freed_ns;
    return SP_MAX(sp_profile_process_of(profile, sample->thread_id)->end_ns, sample->time_ns) + 1;
}

static struct sp_error *note_changes(void *context, const struct sp_profile_sample *sample)
{
    struct history *history = context;
    const struct sp_selection *selection = history->selection;
    const struct sp_profile *profile = &selection->profile;
    uint32_t run_id = profile->events.items[sample->event_id].run_id;
    int64_t start_ns = SP_MAX(sample->time_ns, selection->from_ns);
    int64_t end_ns = released_ns(profile, sample);
    if (start_ns >= SP_MIN(end_ns, selection->to_ns) ||
        !sp_process_matches(selection->filter, sp_profile_process_of(profile, sample->thread_id)))
        return NULL;
    SP_TRY(sp_vector_push(&history->changes, (struct change){run_id, start_ns, sample->weight}));
    return sp_vector_push(&history->changes, (struct change){run_id, end_ns, -sample->weight});
}

/* At one instant frees come first, so a realloc does not count both of its blocks. */
static int compare_changes(const void *first, const void *second)
{
    const struct change *a = first, *b = second;
    return SP_COMPARE(a->run_id, b->run_id)
               ?: SP_COMPARE(a->time_ns, b->time_ns) ?: SP_COMPARE(a->bytes, b->bytes);
}

static void find_peaks(const struct history *history, int64_t *peaks_ns)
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

struct sp_error *sp_find_heap_peaks(struct sp_selection *selection)
{
    SP_TRY(sp_vector_resize(&selection->run_peaks_ns, selection->profile.runs.count));
    SP_FOR_EACH (peak_ns, &selection->run_peaks_ns)
        *peak_ns = INT64_MIN;
    struct history history = {.selection = selection};
    struct sp_error *error =
        sp_visit_unfiltered(selection, SP_ORDER_STORED, note_changes, &history);
    if (!error) {
        sp_vector_sort(&history.changes, compare_changes);
        find_peaks(&history, selection->run_peaks_ns.items);
    }
    sp_vector_free(&history.changes);
    return error;
}

bool sp_in_heap_view(const struct sp_selection *selection, const struct sp_profile_sample *sample)
{
    if (selection->filter->heap_view == SP_HEAP_VIEW_LEAKED)
        return sample->freed_ns == SP_UNKNOWN;
    if (selection->filter->heap_view != SP_HEAP_VIEW_PEAK)
        return true;
    const struct sp_profile *profile = &selection->profile;
    int64_t peak_ns = selection->run_peaks_ns.items[profile->events.items[sample->event_id].run_id];
    return sample->time_ns <= peak_ns && peak_ns < released_ns(profile, sample);
}
