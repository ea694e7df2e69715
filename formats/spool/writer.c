#include "formats/spool/writer.h"

#include "formats/base/file.h"

struct sp_spool_writer {
    struct sp_chunk_sink sink;
    int fd;
    const char *name;
    struct sp_recording recording;
    struct sp_encoder *encoder;
};

static struct sp_error *write_chunk(struct sp_chunk_sink *sink, struct sp_chunk *chunk)
{
    struct sp_spool_writer *writer = SP_CONTAINER_OF(sink, struct sp_spool_writer, sink);
    SP_AUTO(sp_chunk_destroy) struct sp_chunk *owned = chunk;
    SP_AUTO_BUFFER struct sp_buffer sealed = {0};
    SP_TRY(sp_chunk_seal(owned, &writer->recording, true, &sealed));
    return sp_write_all(writer->fd, sealed.data, sealed.size, writer->name);
}

struct sp_error *sp_spool_writer_create(int fd, const char *name,
                                        const struct sp_recording *recording,
                                        struct sp_spool_writer **writer)
{
    SP_AUTO(sp_spool_writer_destroy) struct sp_spool_writer *new = malloc(sizeof *new);
    SP_TRY_ALLOC(new);
    *new = (struct sp_spool_writer){{write_chunk}, fd, name, *recording, NULL};
    SP_TRY(sp_encoder_create(recording, &new->sink, &new->encoder));
    uint8_t header[SP_SPOOL_HEADER_SIZE];
    sp_spool_header_encode(recording, header);
    SP_TRY(sp_write_all(fd, header, sizeof header, name));
    *writer = SP_TAKE(new);
    return NULL;
}

struct sp_encoder *sp_spool_writer_encoder(struct sp_spool_writer *writer)
{
    return writer->encoder;
}

void sp_spool_writer_destroy(struct sp_spool_writer *writer)
{
    if (writer)
        sp_encoder_destroy(writer->encoder);
    free(writer);
}
