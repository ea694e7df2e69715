#include "analyze/live/tail.h"

#include <errno.h>
#include <fcntl.h>

#include "analyze/live/history.h"
#include "formats/base/file.h"
#include "formats/spool/reader.h"

enum {
    DISK_BLOCK_SIZE = 4096
};

struct sp_tail {
    int fd;
    char *name;
    bool is_scratch;
    struct sp_recording recording; /* it starts where the forgotten chunks end */
    struct sp_history history;
    /* The forgotten part's chunks of attachments, which are still read, and its last chunk. */
    SP_VECTOR(struct sp_chunk_place) passed;
};

struct sp_error *sp_tail_create(int fd, const char *name, bool is_scratch, struct sp_tail **tail)
{
    uint8_t header[SP_SPOOL_HEADER_SIZE];
    size_t got;
    SP_TRY(sp_read_at(fd, header, sizeof header, 0, &got, name));
    if (memcmp(header, sp_spool_magic, SP_MIN(got, SP_MARKER_SIZE)) != 0)
        return sp_error_bad_data("%s is not a spool from sp-rec, so it cannot be watched; "
                                 "'sp-analyze top --from -5' shows the end of any profile",
                                 name);
    SP_AUTO(sp_tail_destroy) struct sp_tail *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->is_scratch = is_scratch;
    new->fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    if (new->fd < 0)
        return sp_error_os(errno, "cannot read %s", name);
    new->name = strdup(name);
    SP_TRY_ALLOC(new->name);
    SP_TRY(sp_error_context(sp_spool_header_decode((struct sp_bytes){header, got}, &new->recording),
                            "%s", name));
    *tail = SP_TAKE(new);
    return NULL;
}

void sp_tail_destroy(struct sp_tail *tail)
{
    if (!tail)
        return;
    sp_close_at_scope_end(&tail->fd);
    sp_history_free(&tail->history);
    sp_vector_free(&tail->passed);
    free(tail->name);
    free(tail);
}

const struct sp_recording *sp_tail_recording(const struct sp_tail *tail)
{
    return &tail->recording;
}

static struct sp_chunk_places passed_chunks(const struct sp_tail *tail)
{
    return (struct sp_chunk_places){tail->passed.items, tail->passed.count};
}

static uint64_t end_of(const struct sp_chunk_place *place)
{
    return place->payload_offset + sp_chunk_payload_size(&place->header);
}

uint64_t sp_tail_size(const struct sp_tail *tail)
{
    struct stat status;
    if (fstat(tail->fd, &status) != 0)
        return 0;
    uint64_t size = (uint64_t)status.st_size;
    if (!tail->passed.count)
        return size;
    return size - SP_MIN(size, end_of(&tail->passed.items[tail->passed.count - 1]));
}

static struct sp_error *open_reader(const struct sp_tail *tail, struct sp_spool_reader **reader)
{
    const struct sp_spool_reading reading = {
        .skips_stacks = true, .is_growing = true, .passed = passed_chunks(tail)};
    return sp_spool_reader_create(tail->fd, tail->name, reading, reader);
}

struct sp_error *sp_tail_latest_time(const struct sp_tail *tail, uint64_t *time_ns)
{
    SP_AUTO(sp_spool_reader_destroy) struct sp_spool_reader *reader = NULL;
    SP_TRY(open_reader(tail, &reader));
    struct sp_chunk_places chunks = sp_spool_reader_chunks(reader);
    *time_ns = tail->recording.start_ns;
    SP_FOR_EACH (place, &chunks)
        *time_ns = SP_MAX(*time_ns, place->header.complete_before_ns);
    return NULL;
}

/* How many of the file's first chunks to pass. The last of them is of the timeline. The file's last
 * such chunk always stays, as it may hold the END. */
static size_t count_old_chunks(struct sp_chunk_places chunks, uint64_t before_ns)
{
    size_t count = 0, candidate = 0;
    for (size_t i = 0; i < chunks.count; i++) {
        if (chunks.items[i].header.kind != SP_CHUNK_TIMELINE)
            continue;
        count = candidate;
        if (chunks.items[i].header.complete_before_ns > before_ns)
            break;
        candidate = i + 1;
    }
    return count;
}

static struct sp_error *add_to_history(struct sp_tail *tail, struct sp_spool_reader *reader,
                                       uint32_t last_number)
{
    for (;;) {
        const struct sp_record *record;
        SP_TRY(sp_spool_reader_next(reader, &record));
        if (!record || sp_spool_reader_position(reader)->header.number > last_number)
            return sp_history_prune(&tail->history);
        SP_TRY(sp_history_add(&tail->history, record));
    }
}

/* Frees the whole blocks between the chunks that are still read. A file system that cannot do that
 * only keeps them. */
static void release_disk(const struct sp_tail *tail)
{
    uint64_t start = SP_SPOOL_HEADER_SIZE;
    SP_FOR_EACH (place, &tail->passed) {
        uint64_t first_block = (start + DISK_BLOCK_SIZE - 1) / DISK_BLOCK_SIZE;
        uint64_t past_block = (place->payload_offset - SP_CHUNK_HEADER_SIZE) / DISK_BLOCK_SIZE;
        if (past_block > first_block)
            fallocate(tail->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      (off_t)(first_block * DISK_BLOCK_SIZE),
                      (off_t)((past_block - first_block) * DISK_BLOCK_SIZE));
        start = end_of(place);
    }
}

struct sp_error *sp_tail_forget(struct sp_tail *tail, uint64_t before_ns)
{
    SP_AUTO(sp_spool_reader_destroy) struct sp_spool_reader *reader = NULL;
    SP_TRY(open_reader(tail, &reader));
    struct sp_chunk_places chunks = sp_spool_reader_chunks(reader);
    size_t count = count_old_chunks(chunks, before_ns);
    if (count <= tail->passed.count)
        return NULL;
    const struct sp_chunk_place *last = &chunks.items[count - 1];
    SP_TRY(add_to_history(tail, reader, last->header.number));
    tail->recording.start_ns = SP_MAX(tail->recording.start_ns, last->header.complete_before_ns);

    tail->passed.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (chunks.items[i].header.kind == SP_CHUNK_ATTACHMENTS || i == count - 1)
            SP_TRY(sp_vector_push(&tail->passed, chunks.items[i]));
    }
    if (tail->is_scratch)
        release_disk(tail);
    return NULL;
}

struct tail_source {
    struct sp_source source;
    const struct sp_history *history;
    size_t next_in_history;
    struct sp_source *rest;
    struct sp_record record;
};

static struct tail_source *tail_source_of(struct sp_source *source)
{
    return SP_CONTAINER_OF(source, struct tail_source, source);
}

static struct sp_error *attachments(struct sp_source *source, bool only_new, struct sp_sink *sink)
{
    return sp_source_attachments(tail_source_of(source)->rest, only_new, sink);
}

static struct sp_error *next(struct sp_source *source, const struct sp_record **record)
{
    struct tail_source *self = tail_source_of(source);
    if (self->next_in_history < self->history->records.count) {
        sp_history_get(self->history, self->next_in_history++, &self->record);
        *record = &self->record;
        return NULL;
    }
    SP_TRY(self->rest->operations->next(self->rest, record));
    source->position = self->rest->position;
    source->new_block = SP_TAKE(self->rest->new_block);
    /* The CPU time of the forgotten samples would otherwise count as unsampled. */
    if (*record && (*record)->type == SP_RECORD_CPU_TIME) {
        self->record = **record;
        uint64_t *total_ns = &self->record.cpu_time.total_ns;
        *total_ns -= SP_MIN(*total_ns, self->history->counted_ns);
        *record = &self->record;
    }
    return NULL;
}

static struct sp_error *grow(struct sp_source *source, bool is_last)
{
    struct sp_source *rest = tail_source_of(source)->rest;
    return rest->operations->grow(rest, is_last);
}

static void destroy(struct sp_source *source)
{
    sp_source_destroy(tail_source_of(source)->rest);
    free(tail_source_of(source));
}

struct sp_error *sp_tail_source(const struct sp_tail *tail, bool threads, struct sp_source **source)
{
    static const struct sp_source_operations operations = {
        .attachments = attachments, .next = next, .grow = grow, .destroy = destroy};
    const struct sp_source_options options = {.threads = threads,
                                              .defers_samples = true,
                                              .is_growing = true,
                                              .passed = passed_chunks(tail)};
    SP_AUTO(sp_source_destroy) struct sp_source *rest = NULL;
    SP_TRY(sp_source_over(tail->fd, tail->name, options, &rest));
    SP_AUTO_FREE char *name = strdup(tail->name);
    SP_TRY_ALLOC(name);
    struct tail_source *new = malloc(sizeof *new);
    SP_TRY_ALLOC(new);
    *new = (struct tail_source){.source = *rest, .history = &tail->history};
    new->rest = SP_TAKE(rest);
    new->source.operations = &operations;
    new->source.recording = tail->recording;
    new->source.name = SP_TAKE(name);
    new->source.fd = -1;
    *source = &new->source;
    return NULL;
}
