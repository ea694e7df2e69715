/* The samples of one batch of the reader. Their stack copies stay where perf wrote them. */
#include "analyze/source/perf_data/source.h"

struct sp_perf_sample_block {
    struct sp_sample_block block;
    struct sp_perf_reader *reader;
    struct sp_perf_batch *batch;
    SP_VECTOR(struct sp_sample_record) samples;
    size_t next;
    struct sp_arena chains;
};

enum {
    CACHE_LINE = 64,
    FETCHED_BYTES = 4 * CACHE_LINE, /* the innermost frames */
};

static struct sp_error *next_sample(struct sp_sample_block *block,
                                    struct sp_sample_decoder *decoder,
                                    const struct sp_sample_record **sample)
{
    (void)decoder;
    struct sp_perf_sample_block *self = SP_CONTAINER_OF(block, struct sp_perf_sample_block, block);
    *sample = &self->samples.items[self->next++];
    /* Copies lie too far apart for the processor to see the next one coming. */
    if (self->next < self->samples.count) {
        struct sp_bytes stack = self->samples.items[self->next].stack;
        for (size_t offset = 0; offset < SP_MIN(stack.size, FETCHED_BYTES); offset += CACHE_LINE)
            __builtin_prefetch(stack.data + offset);
    }
    return NULL;
}

static void release_block(struct sp_sample_block *block)
{
    struct sp_perf_sample_block *self = SP_CONTAINER_OF(block, struct sp_perf_sample_block, block);
    sp_perf_reader_give_back(self->reader, self->batch);
    sp_vector_free(&self->samples);
    sp_arena_free(&self->chains);
    free(self);
}

static struct sp_error *begin_block(struct sp_perf_source *self)
{
    struct sp_perf_sample_block *block = malloc(sizeof *block);
    SP_TRY_ALLOC(block);
    *block = (struct sp_perf_sample_block){.block = {next_sample, release_block},
                                           .reader = self->reader};
    size_t entries;
    block->batch = sp_perf_reader_take_batch(self->reader, &entries);
    if (self->source.new_block)
        self->source.new_block->release(self->source.new_block);
    self->source.new_block = &block->block;
    self->block = block;
    return sp_vector_reserve(&block->samples, entries);
}

static struct sp_error *keep_chain(struct sp_arena *arena, const uint64_t **chain, size_t length)
{
    if (length)
        SP_TRY_ALLOC(*chain = sp_arena_copy(arena, *chain, length * sizeof **chain));
    return NULL;
}

struct sp_error *sp_perf_defer(struct sp_perf_source *self, const struct sp_record *record)
{
    if (sp_perf_reader_has_batch(self->reader))
        SP_TRY(begin_block(self));
    if (record->type != SP_RECORD_SAMPLE)
        return NULL;
    struct sp_perf_sample_block *block = self->block;
    SP_TRY(sp_vector_push(&block->samples, record->sample));
    if (!self->has_copied_chains)
        return NULL;
    struct sp_sample_record *sample = &block->samples.items[block->samples.count - 1];
    SP_TRY(keep_chain(&block->chains, &sample->kernel_chain, sample->kernel_chain_length));
    return keep_chain(&block->chains, &sample->user_chain, sample->user_chain_length);
}
