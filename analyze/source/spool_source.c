#include "analyze/source/source.h"

#include "formats/spool/reader.h"

struct spool_source {
    struct sp_source source;
    struct sp_spool_reader *reader;
};

static struct sp_spool_reader *reader_of(struct sp_source *source)
{
    return SP_CONTAINER_OF(source, struct spool_source, source)->reader;
}

static struct sp_error *attachments(struct sp_source *source, struct sp_sink *sink)
{
    return sp_spool_reader_attachments(reader_of(source), sink);
}

static struct sp_error *next(struct sp_source *source, const struct sp_record **record)
{
    SP_TRY(sp_spool_reader_next(reader_of(source), record));
    const struct sp_chunk_place *place = sp_spool_reader_position(reader_of(source));
    if (place) {
        source->position = (uint64_t)place->header.number + 1;
        source->bytes_read = place->payload_offset;
    }
    return NULL;
}

static void destroy(struct sp_source *source)
{
    sp_spool_reader_destroy(reader_of(source));
    free(SP_CONTAINER_OF(source, struct spool_source, source));
}

struct sp_error *sp_spool_source_create(const struct sp_source *base, bool threads,
                                        struct sp_source **source)
{
    static const struct sp_source_operations operations = {
        .attachments = attachments, .next = next, .destroy = destroy};
    SP_AUTO_FREE struct spool_source *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    SP_TRY(sp_spool_reader_create(base->fd, base->name, threads, &new->reader));
    new->source = *base;
    new->source.operations = &operations;
    new->source.recording = *sp_spool_reader_recording(new->reader);
    *source = &SP_TAKE(new)->source;
    return NULL;
}
