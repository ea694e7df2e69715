#include "analyze/source/source.h"
#include "formats/spool/chunk_samples.h"
#include "formats/spool/reader.h"

struct spool_source {
    struct sp_source source;
    struct sp_spool_reader *reader;
};

struct chunk_block {
    struct sp_sample_block block;
    struct sp_spool_reader *reader;
    struct sp_chunk *chunk;
    enum sp_arch arch;
    bool has_started;
    struct sp_chunk_samples samples;
};

void sp_sample_decoder_free(struct sp_sample_decoder *decoder)
{
    sp_sample_codec_destroy(SP_TAKE(decoder->codec));
}

static struct sp_error *start_block(struct chunk_block *self, struct sp_sample_decoder *decoder)
{
    if (!decoder->codec || decoder->arch != self->arch) {
        sp_sample_decoder_free(decoder);
        SP_TRY(sp_sample_codec_create(self->arch, &decoder->codec));
        decoder->arch = self->arch;
    }
    self->samples = sp_chunk_samples_start(self->chunk, decoder->codec);
    self->has_started = true;
    return NULL;
}

static struct sp_error *next_sample(struct sp_sample_block *block,
                                    struct sp_sample_decoder *decoder,
                                    const struct sp_sample_record **sample)
{
    struct chunk_block *self = SP_CONTAINER_OF(block, struct chunk_block, block);
    if (!self->has_started)
        SP_TRY(start_block(self, decoder));
    bool found;
    SP_TRY(sp_chunk_samples_next(&self->samples, decoder->codec, &decoder->sample, &found));
    *sample = found ? &decoder->sample : NULL;
    return NULL;
}

static void release_block(struct sp_sample_block *block)
{
    struct chunk_block *self = SP_CONTAINER_OF(block, struct chunk_block, block);
    sp_spool_reader_give_back(self->reader, self->chunk);
    free(self);
}

static struct sp_spool_reader *reader_of(struct sp_source *source)
{
    return SP_CONTAINER_OF(source, struct spool_source, source)->reader;
}

static struct sp_error *attachments(struct sp_source *source, bool only_new, struct sp_sink *sink)
{
    return sp_spool_reader_attachments(reader_of(source), only_new, sink);
}

static struct sp_error *offer_block(struct sp_source *source)
{
    if (!sp_spool_reader_has_chunk(reader_of(source)))
        return NULL;
    struct chunk_block *block = malloc(sizeof *block);
    SP_TRY_ALLOC(block);
    *block = (struct chunk_block){.block = {next_sample, release_block},
                                  .reader = reader_of(source),
                                  .chunk = sp_spool_reader_take_chunk(reader_of(source)),
                                  .arch = source->recording.arch};
    if (source->new_block)
        source->new_block->release(source->new_block);
    source->new_block = &block->block;
    return NULL;
}

static struct sp_error *next(struct sp_source *source, const struct sp_record **record)
{
    SP_TRY(sp_spool_reader_next(reader_of(source), record));
    const struct sp_chunk_place *place = sp_spool_reader_position(reader_of(source));
    if (place) {
        source->position = (uint64_t)place->header.number + 1;
        source->bytes_read = place->payload_offset;
    }
    return source->options.defers_samples ? offer_block(source) : NULL;
}

static struct sp_error *grow(struct sp_source *source, bool is_last)
{
    source->options.is_growing = !is_last;
    return sp_spool_reader_grow(reader_of(source), is_last);
}

static void destroy(struct sp_source *source)
{
    sp_spool_reader_destroy(reader_of(source));
    free(SP_CONTAINER_OF(source, struct spool_source, source));
}

struct sp_error *sp_spool_source_create(const struct sp_source *base, struct sp_source **source)
{
    static const struct sp_source_operations operations = {
        .attachments = attachments, .next = next, .grow = grow, .destroy = destroy};
    const struct sp_spool_reading reading = {.reads_ahead = base->options.threads,
                                             .skips_stacks = base->options.defers_samples,
                                             .is_growing = base->options.is_growing,
                                             .passed = base->options.passed};
    SP_AUTO(sp_spool_reader_destroy) struct sp_spool_reader *reader = NULL;
    SP_TRY(sp_spool_reader_create(base->fd, base->name, reading, &reader));
    bool has_end;
    SP_TRY(sp_spool_reader_find_end(reader, &has_end));
    struct spool_source *new = malloc(sizeof *new);
    SP_TRY_ALLOC(new);
    *new = (struct spool_source){*base, SP_TAKE(reader)};
    new->source.operations = &operations;
    new->source.recording = *sp_spool_reader_recording(new->reader);
    new->source.is_known_to_be_whole = has_end;
    *source = &new->source;
    return NULL;
}
