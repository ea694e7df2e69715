#include "formats/perf_data/multiplexing.h"

#include "formats/perf_data/stream.h"
#include "formats/perf_event/sample.h"

#define BOTH_TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
/* A counter's times are known only up to its last sample, so they never add up exactly. */
#define LEAST_SCALE 1.05

/* One of the two times. The kernel gives running totals, so the highest of each counts. */
struct clock {
    struct sp_map highest;
    double sums[SP_MAX_EVENTS];
};

struct clocks {
    struct clock enabled, running;
};

static void free_clocks(struct clocks *clocks)
{
    sp_map_free(&clocks->enabled.highest);
    sp_map_free(&clocks->running.highest);
}

bool sp_perf_needs_counter(const struct perf_event_attr *attr)
{
    return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
           attr->type != PERF_TYPE_BREAKPOINT;
}

static bool has_times(const struct sp_perf_event *event)
{
    return (event->attr.read_format & BOTH_TIMES) == BOTH_TIMES;
}

static struct sp_error *advance(struct clock *clock, uint32_t event, uint64_t id, uint32_t tid,
                                uint64_t total_ns)
{
    const uint64_t key[] = {event, id, tid};
    struct sp_map_entry *highest = sp_map_insert(&clock->highest, sp_hash(key, sizeof key));
    SP_TRY_ALLOC(highest);
    if (total_ns > highest->value) {
        clock->sums[event] += (double)(total_ns - highest->value);
        highest->value = total_ns;
    }
    return NULL;
}

/* A thread has a counter on each CPU. All are enabled for as long as it runs anywhere, and each
 * runs only while it is on that CPU. So the running times add up, and the enabled one counts once.
 */
static struct sp_error *add_counters(const struct sp_perf_file *file, struct clocks *clocks,
                                     struct sp_perf_counters counters, uint64_t read_format,
                                     uint32_t tid)
{
    if (!counters.count)
        return NULL;
    /* A group's times come before all of its counts, and a single event's after its count. */
    const sp_perf_word *times = counters.words + (read_format & PERF_FORMAT_GROUP ? -2 : 1);
    const uint64_t enabled_ns = times[0], running_ns = times[1];
    for (size_t i = 0; i < counters.count; i++) {
        uint64_t id = counters.words[i * counters.stride + counters.id_index];
        const struct sp_map_entry *index = sp_map_find(&file->event_by_id, id);
        if (!index)
            continue;
        const struct sp_perf_event *counted = &file->events.items[index->value];
        uint32_t event = counted->layout.event;
        if (file->is_by_cpu) {
            SP_TRY(advance(&clocks->enabled, event, id, 0, enabled_ns));
            SP_TRY(advance(&clocks->running, event, id, 0, running_ns));
        } else if (!counted->on_one_kind_of_core) { /* else other cores would look like turns */
            SP_TRY(advance(&clocks->enabled, event, 0, tid, enabled_ns));
            SP_TRY(advance(&clocks->running, event, id, tid, running_ns));
        }
    }
    return NULL;
}

static struct sp_error *add_record(const struct sp_perf_file *file, struct clocks *clocks,
                                   struct sp_bytes bytes)
{
    struct sp_cursor body = sp_cursor_over(bytes.data, bytes.size);
    struct perf_event_header header = sp_perf_take_header(&body);
    if (header.type != PERF_RECORD_SAMPLE && header.type != PERF_RECORD_READ)
        return NULL;
    const struct sp_perf_event *event = sp_perf_file_event_of(file, bytes);
    if (!event || !has_times(event))
        return NULL;
    struct sp_perf_counters counters = {0};
    struct sp_record record;
    if (header.type == PERF_RECORD_SAMPLE) {
        sp_perf_sample_parse(&event->layout, header.misc, &body, &record, &counters);
    } else {
        sp_perf_take_task(sp_cursor_u64(&body), &record);
        sp_perf_take_counters(event->layout.read_format, &body, &counters);
    }
    return body.failed
               ? NULL
               : add_counters(file, clocks, counters, event->layout.read_format, record.tid);
}

static bool may_tell(const struct sp_perf_file *file)
{
    bool any_counter = false, any_times = false;
    SP_FOR_EACH (event, &file->events) {
        any_counter |= sp_perf_needs_counter(&event->attr);
        any_times |= has_times(event);
    }
    return any_counter && any_times;
}

struct sp_error *sp_perf_measure_multiplexing(const struct sp_perf_file *file,
                                              struct sp_perf_multiplexing *found)
{
    *found = (struct sp_perf_multiplexing){0};
    if (!may_tell(file))
        return NULL;
    __attribute__((cleanup(free_clocks))) struct clocks clocks = {0};
    SP_AUTO(sp_perf_stream_destroy) struct sp_perf_stream *stream = NULL;
    SP_TRY(sp_perf_stream_create(file->data, &stream));
    for (;;) {
        struct sp_perf_raw_record record;
        SP_TRY(sp_perf_stream_next(stream, &record));
        if (!record.bytes.data)
            break;
        SP_TRY(add_record(file, &clocks, record.bytes));
        sp_perf_stream_release(stream, &record);
    }
    for (size_t i = 0; i < file->events.count; i++) {
        const struct perf_event_attr *attr = &file->events.items[i].attr;
        /* A software event takes turns too, if it is in a group with a hardware one. */
        bool may_take_turns = sp_perf_needs_counter(attr) || attr->read_format & PERF_FORMAT_GROUP;
        if (!may_take_turns || clocks.running.sums[i] <= 0)
            continue;
        double scale = clocks.enabled.sums[i] / clocks.running.sums[i];
        found->scales[i] = scale < LEAST_SCALE ? 1 : scale;
    }
    return NULL;
}
