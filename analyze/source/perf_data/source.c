#include "analyze/source/perf_data/source.h"

enum {
    MISC_DROPPED_BY_FILTER = 1 << 15,
};

static struct sp_perf_source *self_of(struct sp_source *source)
{
    return SP_CONTAINER_OF(source, struct sp_perf_source, source);
}

static struct sp_error *send_gap(struct sp_perf_source *self, enum sp_gap_reason reason,
                                 uint64_t start_ns, uint64_t samples)
{
    const struct sp_gap_record gap = {
        .reason = reason, .start_ns = SP_MIN(start_ns, self->now_ns), .samples = samples};
    return sp_perf_send(self, (struct sp_record){.type = SP_RECORD_GAP, .gap = gap});
}

static uint64_t ring_key(uint32_t cpu, uint32_t tid)
{
    return cpu == SP_UNKNOWN_CPU ? tid : UINT64_C(1) << 32 | cpu;
}

/* The kernel reports each loss as it can write again. Newer perfs add the total at the end. */
static struct sp_error *take_loss(struct sp_perf_source *self, const struct sp_perf_entry *entry,
                                  struct perf_event_header header)
{
    uint64_t samples = self->record.gap.samples;
    if (header.type == PERF_RECORD_LOST_SAMPLES && (header.misc & MISC_DROPPED_BY_FILTER))
        return NULL;
    if (header.type == PERF_RECORD_LOST_SAMPLES && !entry->time_ns) {
        self->lost_in_all += samples;
        return NULL;
    }
    if (header.type == PERF_RECORD_LOST)
        self->lost_in_gaps += samples;
    const struct sp_perf_trailer where =
        sp_perf_trailer_of(&entry->event->layout, entry->raw.bytes);
    const struct sp_map_entry *last = sp_map_find(
        &self->last_sample_ns, ring_key(where.cpu, (uint32_t)(where.pid_and_tid >> 32)));
    return send_gap(self, SP_GAP_LOST, last ? last->value : self->latest_sample_ns, samples);
}

static struct sp_error *take_throttle(struct sp_perf_source *self, struct sp_bytes bytes)
{
    struct sp_cursor body = sp_cursor_over(bytes.data, bytes.size);
    uint32_t type = sp_perf_take_header(&body).type;
    sp_cursor_take(&body, 2 * sizeof(uint64_t));
    uint64_t stream_id = sp_cursor_u64(&body);
    if (type == PERF_RECORD_THROTTLE)
        return sp_map_set(&self->throttled_ns, stream_id, self->now_ns);
    const struct sp_map_entry *since = sp_map_find(&self->throttled_ns, stream_id);
    uint64_t start_ns = since ? since->value : self->now_ns;
    sp_map_remove(&self->throttled_ns, stream_id);
    return send_gap(self, SP_GAP_THROTTLED, start_ns, 0);
}

void sp_perf_copy_chains(struct sp_perf_source *self, struct sp_sample_record *sample)
{
    self->has_copied_chains = true;
    uint64_t *user = self->chains + sample->kernel_chain_length;
    if (sample->kernel_chain)
        sample->kernel_chain = memcpy(self->chains, (const void *)sample->kernel_chain,
                                      sample->kernel_chain_length * sizeof(uint64_t));
    if (sample->user_chain)
        sample->user_chain = memcpy(user, (const void *)sample->user_chain,
                                    sample->user_chain_length * sizeof(uint64_t));
}

static void make_up_for_multiplexing(const struct sp_perf_source *self,
                                     struct sp_sample_record *sample)
{
    double scale = self->multiplexing.scales[sample->event];
    if (scale > 1)
        sample->weight = (uint64_t)SP_MIN((double)sample->weight * scale + 0.5, 0x1p63);
}

/* With -e '{a,b}:S' one event samples for its group: each member gets what it has counted since. */
static struct sp_error *send_group(struct sp_perf_source *self, struct sp_perf_counters counters,
                                   bool per_thread)
{
    struct sp_record record = self->record;
    for (size_t i = 0; i < counters.count; i++) {
        const sp_perf_word *counter = counters.words + i * counters.stride;
        uint64_t id = counter[counters.id_index];
        const struct sp_map_entry *event = sp_map_find(&self->file->event_by_id, id);
        if (!event || !sp_perf_event_is_counted(&self->file->events.items[event->value]))
            continue;
        struct sp_map_entry *last =
            sp_map_insert(&self->counters, id ^ (per_thread ? (uint64_t)record.tid << 40 : 0));
        SP_TRY_ALLOC(last);
        record.sample.event = self->file->events.items[event->value].layout.event;
        record.sample.weight = *counter >= last->value ? *counter - last->value : *counter;
        last->value = *counter;
        make_up_for_multiplexing(self, &record.sample);
        if (record.sample.weight)
            SP_TRY(sp_perf_send(self, record));
    }
    return NULL;
}

static struct sp_error *complete_chains(struct sp_perf_source *self,
                                        const struct sp_perf_entry *entry)
{
    const struct sp_perf_layout *layout = &entry->event->layout;
    struct sp_sample_record *sample = &self->record.sample;
    if (!sample->user_chain && layout->sample_type & PERF_SAMPLE_CALLCHAIN &&
        !entry->event->attr.exclude_callchain_user)
        SP_TRY(sp_perf_join_deferred_chain(&self->deferred_chains, self->file, layout,
                                           entry->raw.bytes, &self->record));
    self->has_copied_chains = false;
    if (((uintptr_t)sample->kernel_chain | (uintptr_t)sample->user_chain) % sizeof(uint64_t))
        sp_perf_copy_chains(self, sample);
    if (self->ksymbol_count)
        sp_perf_move_to_ksymbols(self, sample);
    return NULL;
}

static struct sp_error *take_sample(struct sp_perf_source *self, const struct sp_perf_entry *entry,
                                    const struct sp_record **ready)
{
    const struct sp_perf_layout *layout = &entry->event->layout;
    struct sp_record *record = &self->record;
    if (!sp_perf_event_is_counted(entry->event))
        return NULL;
    if (SP_UNLIKELY(sp_perf_event_is_off_cpu(entry->event))) {
        if (sp_perf_take_wait(self, entry)) {
            sp_perf_copy_chains(self, &record->sample);
            *ready = record;
        }
        return NULL;
    }
    record->time_ns = self->latest_sample_ns = self->now_ns;
    SP_TRY(
        sp_map_set(&self->last_sample_ns, ring_key(record->sample.cpu, record->tid), self->now_ns));
    SP_TRY(complete_chains(self, entry));
    if (SP_UNLIKELY(layout->sample_type & PERF_SAMPLE_READ)) {
        struct sp_perf_counters counters = sp_perf_sample_counters(layout, entry->raw.bytes);
        if (counters.count > 1)
            return send_group(self, counters, entry->event->attr.inherit);
    }
    make_up_for_multiplexing(self, &record->sample);
    *ready = record;
    return NULL;
}

/* A sample is not copied to the outbox, but left in `*ready`. */
static struct sp_error *take_entry(struct sp_perf_source *self, const struct sp_perf_entry *entry,
                                   const struct sp_record **ready)
{
    struct perf_event_header header = sp_perf_header_of(entry->raw.bytes);
    if (header.type == SP_PERF_RECORD_BUILD_ID)
        return sp_perf_build_ids_add(&self->late_build_ids, entry->raw.bytes);
    if (header.type == PERF_RECORD_THROTTLE || header.type == PERF_RECORD_UNTHROTTLE)
        return take_throttle(self, entry->raw.bytes);
    if (header.type == PERF_RECORD_KSYMBOL)
        return sp_perf_take_ksymbol(self, entry->raw.bytes);
    if (!entry->event) {
        self->unknown_samples++;
        return NULL;
    }
    SP_AUTO(sp_error_destroy)
    struct sp_error *malformed =
        sp_perf_record_parse(&entry->event->layout, entry->raw.bytes, &self->record);
    if (malformed)
        return send_gap(self, SP_GAP_DAMAGED, self->now_ns, header.type == PERF_RECORD_SAMPLE);
    bool made_up = !entry->time_ns && (self->source.recording.origin_ns || !self->has_sample);
    switch (self->record.type) {
    case SP_RECORD_SAMPLE:
        self->has_sample = true;
        return take_sample(self, entry, ready);
    case SP_RECORD_MAP:
        return sp_perf_send_map(self, entry, self->record, made_up);
    case SP_RECORD_GAP:
        return take_loss(self, entry, header);
    case SP_RECORD_EXIT:
        sp_map_remove(&self->last_sample_ns, self->record.tid);
        SP_TRY(sp_perf_send_wait_totals(self, self->record.tid));
        return sp_perf_send_task(self, self->record, made_up);
    case SP_RECORD_FORK:
    case SP_RECORD_EXEC:
    case SP_RECORD_THREAD_NAME:
        return sp_perf_send_task(self, self->record, made_up);
    default:
        return NULL;
    }
}

static struct sp_error *finish(struct sp_perf_source *self)
{
    enum sp_perf_ending ending = sp_perf_reader_ending(self->reader);
    self->ended = true;
    self->source.position++;
    SP_TRY(sp_perf_send_other_wait_totals(self));
    /* Spans are half open, and the last sample lies within the run. */
    self->now_ns++;
    if (self->lost_in_all > self->lost_in_gaps)
        SP_TRY(send_gap(self, SP_GAP_LOST, self->latest_sample_ns,
                        self->lost_in_all - self->lost_in_gaps));
    if (ending == SP_PERF_ENDS_DAMAGED || self->unknown_samples)
        SP_TRY(send_gap(self, SP_GAP_DAMAGED, self->now_ns, self->unknown_samples));
    if (ending != SP_PERF_ENDS_WHOLE || self->file->is_unfinished)
        return NULL;
    return sp_perf_send(self, (struct sp_record){.type = SP_RECORD_END});
}

static struct sp_error *read_entry(struct sp_perf_source *self, const struct sp_record **ready)
{
    const struct sp_perf_entry *entry;
    SP_TRY(sp_perf_reader_next(self->reader, &entry));
    self->source.bytes_read = sp_perf_reader_bytes_read(self->reader);
    if (!entry)
        return finish(self);
    /* A record can come a round too late. */
    self->now_ns = SP_MAX(self->now_ns, entry->time_ns);
    self->source.position = self->source.recording.origin_ns ? self->now_ns : entry->number;
    return take_entry(self, entry, ready);
}

static struct sp_error *next(struct sp_source *source, const struct sp_record **record)
{
    struct sp_perf_source *self = self_of(source);
    for (*record = NULL; !*record && (self->outbox.count || !self->ended);) {
        struct sp_error *error =
            self->outbox.count ? sp_perf_take_outgoing(self, record) : read_entry(self, record);
        if (SP_UNLIKELY(error))
            return sp_error_context(error, "cannot read %s", source->name);
    }
    if (*record && source->options.defers_samples)
        return sp_perf_defer(self, *record);
    return NULL;
}

static struct sp_error *find_kernel_symbols(struct sp_source *source, struct sp_sink *sink)
{
    return sp_perf_find_kernel_symbols(self_of(source)->file, &self_of(source)->origin, sink);
}

static void destroy(struct sp_source *source)
{
    struct sp_perf_source *self = self_of(source);
    struct sp_map *maps[] = {&self->live_parents,   &self->live_processes, &self->started_ns,
                             &self->jit_files_sent, &self->counters,       &self->last_sample_ns,
                             &self->throttled_ns,   &self->last_wait_total};
    for (size_t i = 0; i < SP_COUNT_OF(maps); i++)
        sp_map_free(maps[i]);
    sp_perf_clear_outbox(self);
    sp_vector_free(&self->outbox);
    sp_perf_deferred_chains_free(&self->deferred_chains);
    sp_vector_free(&self->wait_totals);
    sp_range_map_free(&self->ksymbols);
    sp_buffer_free(&self->piece);
    sp_perf_build_ids_free(&self->late_build_ids);
    sp_arena_free(&self->text);
    sp_perf_reader_destroy(self->reader);
    sp_perf_file_destroy(self->file);
    free(self);
}

static struct sp_error *start(struct sp_perf_source *self)
{
    struct sp_recording *recording = &self->source.recording;
    SP_TRY(sp_perf_file_open(self->source.fd, self->source.size, &self->file));
    SP_TRY(sp_perf_measure_multiplexing(self->file, &self->multiplexing));
    SP_TRY(sp_perf_reader_create(self->file, self->source.options.threads, &self->reader));
    uint64_t first_ns = sp_perf_reader_first_time(self->reader);
    SP_TRY(sp_perf_origin_find(self->file, self->source.fd, first_ns, &self->origin));
    *recording = (struct sp_recording){
        .arch = self->file->arch,
        .origin_ns = first_ns,
        .origin_unix_ns = self->origin.has_offset ? first_ns + self->origin.offset_ns : 0,
        .start_ns = first_ns,
    };
    memcpy(recording->id, self->file->id, sizeof recording->id);
    self->now_ns = self->latest_sample_ns = first_ns;
    SP_TRY(sp_perf_send_description(self));
    return sp_perf_read_wait_totals(self);
}

struct sp_error *sp_perf_data_source_create(const struct sp_source *base, struct sp_source **source)
{
    static const struct sp_source_operations operations = {
        .find_kernel_symbols = find_kernel_symbols, .next = next, .destroy = destroy};
    struct sp_perf_source *self = calloc(1, sizeof *self);
    SP_TRY_ALLOC(self);
    self->source = *base;
    self->source.operations = &operations;
    struct sp_error *error = start(self);
    if (error) {
        destroy(&self->source);
        return sp_error_context(error, "cannot read %s", base->name);
    }
    *source = &self->source;
    return NULL;
}
