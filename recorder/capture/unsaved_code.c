#include "recorder/capture/unsaved_code.h"

#include "recorder/capture/code_pointer.h"

enum {
    BLOCK_SHIFT = 15, /* the filter knows addresses by blocks of 32 KB */
    FILTER_SHIFT = 12,
};

static unsigned filter_bit(uint64_t address)
{
    return (address >> BLOCK_SHIFT) * 0x9e3779b97f4a7c15 >> (64 - FILTER_SHIFT);
}

static void add_to_filter(struct sp_unsaved_code *code, const struct sp_range *mapping)
{
    uint64_t first = mapping->start >> BLOCK_SHIFT, last = mapping->end >> BLOCK_SHIFT;
    code->any = true;
    if (last - first > 4 << FILTER_SHIFT) {
        memset(code->filter, 0xff, sizeof code->filter);
        return;
    }
    for (uint64_t block = first; block <= last; block++) {
        unsigned bit = filter_bit(block << BLOCK_SHIFT);
        code->filter[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

static void bring_up_to_date(struct sp_unsaved_code *code, const struct sp_binary_set *binaries,
                             const struct sp_tracked_process *process)
{
    *code = (struct sp_unsaved_code){.up_to_date = true};
    SP_FOR_EACH (mapping, &process->mappings.ranges) {
        const struct sp_tracked_file *file = mapping->value;
        if (sp_binary_set_wants(binaries, &file->identity))
            add_to_filter(code, mapping);
    }
}

struct pointer_search {
    struct sp_unsaved_code *code;
    struct sp_binary_set *binaries;
    const struct sp_tracked_process *process;
    uint32_t task;
};

static struct sp_error *visit_words(const struct pointer_search *visit, const void *words,
                                    size_t count)
{
    const uint64_t mask = sp_code_pointer_mask(), *filter = visit->code->filter;
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        memcpy(&word, (const uint8_t *)words + i * sizeof word, sizeof word);
        word &= mask;
        unsigned bit = filter_bit(word);
        if (SP_LIKELY(!(filter[bit / 64] >> bit % 64 & 1)) || word <= UINT16_MAX)
            continue;
        const struct sp_range *mapping = sp_range_map_find(&visit->process->mappings, word);
        if (mapping)
            SP_TRY(sp_binary_set_save(visit->binaries, visit->task, mapping));
    }
    return NULL;
}

struct sp_error *sp_unsaved_code_visit(struct sp_unsaved_code *code, struct sp_binary_set *binaries,
                                       const struct sp_record *record,
                                       const struct sp_tracked_process *process)
{
    /* Files that were saved, also for other processes, only slow the filter down. */
    size_t saved = sp_binary_set_saved_count(binaries);
    if (!code->up_to_date || (code->any && code->saved_count != saved)) {
        bring_up_to_date(code, binaries, process);
        code->saved_count = saved;
    }
    if (!code->any)
        return NULL;
    const struct sp_sample_record *sample = &record->sample;
    struct pointer_search visit = {code, binaries, process, record->tid};
    SP_TRY(visit_words(&visit, &sample->ip, 1));
    for (uint64_t known = sample->register_mask; known; known &= known - 1)
        SP_TRY(visit_words(&visit, &sample->registers[__builtin_ctzll(known)], 1));
    SP_TRY(visit_words(&visit, sample->user_chain, sample->user_chain_length));
    size_t misalignment = -sample->registers[sp_arch_sp(SP_ARCH_HOST)] % sizeof(uint64_t);
    if (sample->stack.size <= misalignment)
        return NULL;
    return visit_words(&visit, sample->stack.data + misalignment,
                       (sample->stack.size - misalignment) / sizeof(uint64_t));
}
