/* PERF_RECORD_KSYMBOL names the code that the kernel generates, such as BPF programs. One address
 * may hold several of them in turn, and kernel names have no times. So each gets addresses of its
 * own, where no kernel lies, and the samples in it are moved there. */
#include "analyze/source/perf_data/source.h"

#define FIRST_ALIAS (UINT64_C(1) << 63)

enum {
    MOST_SYMBOLS = 1 << 16,
    LONGEST_NAME = 512,
};

struct sp_error *sp_perf_take_ksymbol(struct sp_perf_source *self, struct sp_bytes bytes)
{
    struct sp_cursor body = sp_cursor_over(bytes.data, bytes.size);
    sp_perf_take_header(&body);
    uint64_t start = sp_cursor_u64(&body), size = sp_cursor_u32(&body);
    uint32_t flags = sp_cursor_u32(&body) >> 16; /* after the type */
    const char *name = sp_cursor_string(&body);
    if (body.failed || !size || start > UINT64_MAX - size)
        return NULL;

    struct sp_range range = {start, start + size, 0, NULL};
    if (!(flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) && self->ksymbol_count < MOST_SYMBOLS) {
        range.offset = FIRST_ALIAS + ((uint64_t)self->ksymbol_count++ << 32);
        struct sp_record record = {.type = SP_RECORD_KERNEL_SYMBOL,
                                   .kernel_symbol = {.start = range.offset, .size = size}};
        SP_TRY_ALLOC(range.value = sp_arena_copy(&self->text, name, strnlen(name, LONGEST_NAME)));
        record.kernel_symbol.name = range.value;
        SP_TRY(sp_perf_send(self, record));
        return sp_range_map_put(&self->ksymbols, range);
    }
    /* Only what is there is taken out, so the map cannot grow past the limit. */
    const struct sp_range *old = sp_range_map_find(&self->ksymbols, start);
    if (old)
        range = (struct sp_range){old->start, old->end, 0, NULL};
    return old ? sp_range_map_put(&self->ksymbols, range) : NULL;
}

/* `inside` is an address of the instruction that `address` stands for. */
static uint64_t alias_of(const struct sp_perf_source *self, uint64_t address, uint64_t inside)
{
    const struct sp_range *range = sp_range_map_find(&self->ksymbols, inside);
    return range && range->value ? range->offset + (address - range->start) : address;
}

void sp_perf_move_to_ksymbols(struct sp_perf_source *self, struct sp_sample_record *sample)
{
    if (sample->flags & SP_SAMPLE_IN_KERNEL)
        sample->ip = alias_of(self, sample->ip, sample->ip);
    for (uint32_t i = 0; i < sample->kernel_chain_length; i++) {
        uint64_t address = sample->kernel_chain[i];
        uint64_t alias = alias_of(self, address, i ? address - 1 : address);
        if (alias == address)
            continue;
        if (!self->has_copied_chains)
            sp_perf_copy_chains(self, sample);
        self->chains[i] = alias;
    }
}
