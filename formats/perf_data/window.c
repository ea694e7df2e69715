#include "formats/perf_data/window.h"

struct sp_error *sp_perf_window_start(struct sp_perf_window *window,
                                      const struct sp_perf_file *file)
{
    *window = (struct sp_perf_window){.file = file};
    return sp_perf_stream_create(file->data, &window->stream);
}

void sp_perf_window_free(struct sp_perf_window *window)
{
    sp_perf_stream_destroy(SP_TAKE(window->stream));
    sp_vector_free(&window->entries);
}

static int compare_entries(const void *first, const void *second)
{
    const struct sp_perf_entry *a = first, *b = second;
    return a->time_ns != b->time_ns ? SP_COMPARE(a->time_ns, b->time_ns)
                                    : SP_COMPARE(a->number, b->number);
}

static void sort_waiting(struct sp_perf_window *window)
{
    struct sp_perf_entry *entries = window->entries.items;
    size_t count = window->entries.count, unsorted = window->ready + 1;
    while (unsorted < count && entries[unsorted - 1].time_ns <= entries[unsorted].time_ns)
        unsorted++;
    if (unsorted < count)
        qsort(entries + window->ready, count - window->ready, sizeof *entries, compare_entries);
}

static size_t unpacked_bytes_of(const struct sp_perf_entry *entry)
{
    return entry->raw.block ? entry->raw.bytes.size : 0;
}

static void make_ready(struct sp_perf_window *window, uint64_t until_ns, size_t most)
{
    sort_waiting(window);
    for (; most && window->ready < window->entries.count; most--, window->ready++) {
        const struct sp_perf_entry *entry = &window->entries.items[window->ready];
        if (entry->time_ns > until_ns)
            break;
        window->unpacked_bytes -= unpacked_bytes_of(entry);
    }
}

/* A record that cannot have a time keeps its place. perf record --off-cpu makes up huge ones. */
static uint64_t time_of(const struct sp_perf_window *window, const struct sp_perf_entry *entry,
                        uint32_t type)
{
    if (type == SP_PERF_RECORD_BUILD_ID || !entry->event)
        return 0;
    const struct sp_perf_layout *layout = &entry->event->layout;
    uint64_t time_ns = sp_perf_record_time(layout, entry->raw.bytes);
    bool has_time = (layout->sample_type & PERF_SAMPLE_TIME) &&
                    (layout->sample_id_all || type == PERF_RECORD_SAMPLE);
    return has_time && time_ns <= INT64_MAX ? time_ns : window->previous_ns;
}

static struct sp_error *add(struct sp_perf_window *window, struct sp_perf_raw_record raw,
                            uint32_t type)
{
    struct sp_perf_entry entry = {.raw = raw,
                                  .event = sp_perf_file_event_of(window->file, raw.bytes),
                                  .number = window->entries_seen++};
    entry.time_ns = time_of(window, &entry, type);
    if (entry.time_ns)
        window->previous_ns = entry.time_ns;
    window->latest_ns = SP_MAX(window->latest_ns, entry.time_ns);
    window->unpacked_bytes += unpacked_bytes_of(&entry);
    SP_TRY(sp_vector_push(&window->entries, entry));
    size_t waiting = window->entries.count - window->ready;
    if (waiting >= SP_PERF_MAX_WINDOW_RECORDS ||
        window->unpacked_bytes >= SP_PERF_MAX_WINDOW_UNPACKED_BYTES)
        make_ready(window, UINT64_MAX, (waiting + 1) / 2);
    return NULL;
}

static struct sp_error *read_one(struct sp_perf_window *window)
{
    struct sp_perf_raw_record raw;
    SP_TRY(sp_perf_stream_next(window->stream, &raw));
    if (!raw.bytes.data) {
        window->ended = true;
        make_ready(window, UINT64_MAX, SIZE_MAX);
        return NULL;
    }
    uint32_t type = sp_perf_header_of(raw.bytes).type;
    if (type < SP_PERF_RECORD_ATTR || type == SP_PERF_RECORD_BUILD_ID)
        return add(window, raw, type);
    if (type == SP_PERF_RECORD_FINISHED_ROUND) {
        make_ready(window, window->latest_of_last_round_ns, SIZE_MAX);
        window->latest_of_last_round_ns = window->latest_ns;
    }
    sp_perf_stream_release(window->stream, &raw);
    return NULL;
}

struct sp_error *sp_perf_window_first_time(struct sp_perf_window *window, uint64_t *time_ns)
{
    *time_ns = 0;
    for (size_t index = 0; !*time_ns && index < SP_PERF_MAX_WINDOW_RECORDS / 2; index++) {
        while (index == window->ready && !window->ended)
            SP_TRY(read_one(window));
        if (index == window->ready)
            break;
        *time_ns = window->entries.items[index].time_ns;
        /* Compressed records come from the kernel, so here nothing has a time. */
        if (window->entries.items[index].raw.block)
            break;
    }
    return NULL;
}

struct sp_error *sp_perf_window_next(struct sp_perf_window *window,
                                     const struct sp_perf_entry **entry)
{
    if (window->taken == window->ready && window->taken) {
        window->entries.count -= window->taken;
        memmove(window->entries.items, window->entries.items + window->taken,
                window->entries.count * sizeof *window->entries.items);
        window->taken = window->ready = 0;
    }
    while (window->taken == window->ready && !window->ended)
        SP_TRY(read_one(window));
    *entry = window->taken < window->ready ? &window->entries.items[window->taken++] : NULL;
    return NULL;
}

struct sp_error *sp_perf_find_last_time(const struct sp_perf_file *file, uint64_t *time_ns)
{
    __attribute__((cleanup(sp_perf_window_free))) struct sp_perf_window window;
    SP_TRY(sp_perf_window_start(&window, file));
    for (;;) {
        const struct sp_perf_entry *entry;
        SP_TRY(sp_perf_window_next(&window, &entry));
        if (!entry)
            break;
        sp_perf_stream_release(window.stream, &entry->raw);
    }
    *time_ns = window.latest_ns;
    return NULL;
}
