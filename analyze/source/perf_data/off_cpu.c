/* perf record --off-cpu. A BPF program adds up the waits of each thread and stack, and perf writes
 * those totals last, without times. Their processes may be long gone by then, so the totals are
 * read first, and each is passed on as its thread exits. Newer perfs also write each long wait as
 * it ends. */
#include "analyze/source/perf_data/source.h"
#include "formats/base/text.h"
#include "formats/perf_data/sample_parts.h"
#include "formats/perf_event/sample.h"

enum {
    MOST_TOTALS = 1 << 20, /* perf's table holds a tenth of this */
    MOST_FRAMES = 128,     /* and it keeps a quarter of these */
};

bool sp_perf_event_is_off_cpu(const struct sp_perf_event *event)
{
    return event->attr.type == PERF_TYPE_SOFTWARE &&
           event->attr.config == PERF_COUNT_SW_BPF_OUTPUT && event->name &&
           sp_starts_with(event->name, "offcpu-time");
}

/* Where there is raw data, that describes the wait, and the sample's own fields the thread that ran
 * before. False if it is malformed. */
static bool read_wait(const struct sp_perf_layout *layout, struct sp_bytes bytes,
                      struct sp_record *record)
{
    struct sp_sample_record *sample = &record->sample;
    struct sp_perf_sample_parts parts = sp_perf_sample_parts_of(layout, bytes);
    *sample = (struct sp_sample_record){
        .event = sample->event, .cpu = SP_UNKNOWN_CPU, .weight = sample->weight};
    struct sp_cursor raw = sp_cursor_over(parts.raw.data, parts.raw.size);
    if (layout->sample_type & PERF_SAMPLE_RAW) {
        sp_perf_take_task(sp_cursor_u64(&raw), record);
        sample->weight = sp_cursor_u64(&raw);
        parts.chain = sp_perf_take_addresses(&raw);
    }
    struct sp_bytes chain = sp_perf_user_addresses(parts.chain);
    struct sp_cursor addresses = sp_cursor_over(chain.data, chain.size);
    sample->ip = sp_cursor_u64(&addresses);
    sample->user_chain = (const void *)chain.data;
    sample->user_chain_length = (uint32_t)SP_MIN(chain.size / sizeof(uint64_t), MOST_FRAMES);
    return !raw.failed;
}

static bool is_total(const struct sp_record *record)
{
    return !record->time_ns || record->time_ns > INT64_MAX;
}

/* A wait has the time of its start. */
static void let_end_now(const struct sp_perf_source *self, struct sp_record *wait)
{
    uint64_t elapsed_ns = self->now_ns - self->source.recording.origin_ns;
    wait->time_ns = self->now_ns - SP_MIN(wait->sample.weight, elapsed_ns);
}

bool sp_perf_take_wait(struct sp_perf_source *self, const struct sp_perf_entry *entry)
{
    struct sp_record *record = &self->record;
    if (is_total(record) || !read_wait(&entry->event->layout, entry->raw.bytes, record))
        return false;
    let_end_now(self, record);
    return true;
}

static struct sp_error *add_total(void *context, struct sp_bytes bytes)
{
    struct sp_perf_source *self = context;
    if (sp_perf_header_of(bytes).type != PERF_RECORD_SAMPLE)
        return NULL;
    const struct sp_perf_event *event = sp_perf_file_event_of(self->file, bytes);
    if (!event || !sp_perf_event_is_off_cpu(event))
        return NULL;
    struct sp_record record;
    SP_AUTO(sp_error_destroy)
    struct sp_error *malformed = sp_perf_record_parse(&event->layout, bytes, &record);
    if (malformed || !is_total(&record) || !read_wait(&event->layout, bytes, &record))
        return NULL;
    if (self->wait_totals.count == MOST_TOTALS)
        return sp_error_bad_data("it has more than %d totals of off-CPU time", MOST_TOTALS);

    struct sp_map_entry *last = sp_map_insert(&self->last_wait_total, record.tid);
    SP_TRY_ALLOC(last);
    struct sp_perf_wait_total total = {.pid = record.pid,
                                       .tid = record.tid,
                                       .event = record.sample.event,
                                       .depth = record.sample.user_chain_length,
                                       .weight = record.sample.weight,
                                       .previous = (uint32_t)last->value};
    if (total.depth)
        SP_TRY_ALLOC(total.chain =
                         sp_arena_copy(&self->text, (const void *)record.sample.user_chain,
                                       total.depth * sizeof(uint64_t)));
    SP_TRY(sp_vector_push(&self->wait_totals, total));
    last->value = self->wait_totals.count;
    return NULL;
}

static bool has_off_cpu_event(const struct sp_perf_file *file)
{
    SP_FOR_EACH (event, &file->events) {
        if (sp_perf_event_is_off_cpu(event))
            return true;
    }
    return false;
}

struct sp_error *sp_perf_read_wait_totals(struct sp_perf_source *self)
{
    if (!has_off_cpu_event(self->file))
        return NULL;
    SP_TRY(sp_perf_stream_each(self->file->data, add_total, self));
    if (!self->wait_totals.count)
        return NULL;
    const struct sp_note_record note = {
        SP_SEVERITY_INFO, "waits_without_times", "off-cpu",
        "perf kept only the sum of the waits for each thread and stack. Each is shown as one wait "
        "that ends with its thread, so --from, --to and timelines are wrong for them. sp-rec "
        "--off-cpu records every wait.",
        0};
    return sp_perf_send_note(self, note);
}

struct sp_error *sp_perf_send_wait_totals(struct sp_perf_source *self, uint32_t tid)
{
    const struct sp_map_entry *last = sp_map_find(&self->last_wait_total, tid);
    if (!last)
        return NULL;
    for (uint32_t number = (uint32_t)last->value; number;) {
        const struct sp_perf_wait_total *total = &self->wait_totals.items[number - 1];
        struct sp_record record = {.type = SP_RECORD_SAMPLE,
                                   .pid = total->pid,
                                   .tid = total->tid,
                                   .sample = {.event = total->event,
                                              .cpu = SP_UNKNOWN_CPU,
                                              .weight = total->weight,
                                              .ip = total->depth ? total->chain[0] : 0,
                                              .user_chain = total->chain,
                                              .user_chain_length = total->depth}};
        SP_TRY(sp_perf_send(self, record));
        let_end_now(self, &self->outbox.items[self->outbox.count - 1].record);
        number = total->previous;
    }
    sp_map_remove(&self->last_wait_total, tid);
    return NULL;
}

struct sp_error *sp_perf_send_other_wait_totals(struct sp_perf_source *self)
{
    SP_FOR_EACH (total, &self->wait_totals)
        SP_TRY(sp_perf_send_wait_totals(self, total->tid));
    return NULL;
}
