#include "recorder/capture/stack_mirror.h"

#include <assert.h>

#include "formats/base/clock.h"
#include "formats/spool/far_words.h"
#include "recorder/capture/code_pointer.h"
#include "recorder/target/memory.h"

enum {
    WORD = 8,
    BLOCK_SIZE = SP_MIRROR_BLOCK_WORDS * WORD,
};

struct mirror_reading {
    struct sp_mirror_tools *tools;
    const struct sp_tracked_process *process;
    uint32_t tid;
    uint64_t top;
};

void sp_stack_mirror_free(struct sp_stack_mirror *mirror)
{
    sp_vector_free(&mirror->blocks);
    sp_buffer_free(&mirror->list);
}

static size_t block_of(const struct sp_stack_mirror *mirror, uint64_t address)
{
    return (mirror->top - 1 - address) / BLOCK_SIZE;
}

static uint64_t start_of_block(const struct sp_stack_mirror *mirror, size_t block)
{
    return mirror->top - (block + 1) * BLOCK_SIZE;
}

static uint64_t word_at(const struct sp_stack_mirror *mirror, uint64_t address)
{
    size_t block = block_of(mirror, address);
    return mirror->blocks.items[block].words[(address - start_of_block(mirror, block)) / WORD];
}

/* The address of the highest needed word below `address`, which is aligned, and not below `lowest`;
 * else 0. */
static uint64_t next_needed(const struct sp_stack_mirror *mirror, uint64_t address, uint64_t lowest)
{
    while (address > lowest) {
        size_t block = block_of(mirror, address - WORD);
        uint64_t start = start_of_block(mirror, block);
        unsigned words_above = SP_MIRROR_BLOCK_WORDS - (unsigned)((address - start) / WORD);
        uint64_t below = mirror->blocks.items[block].needed << words_above;
        if (below) {
            uint64_t found = address - WORD * (1 + (uint64_t)__builtin_clzll(below));
            return found >= lowest ? found : 0;
        }
        address = start;
    }
    return 0;
}

/* Tables of function pointers can outnumber the return addresses by far: rustc has 13,000. */
static bool follows_call(const struct mirror_reading *reading, const struct sp_range *mapping,
                         uint64_t address)
{
    const struct sp_tracked_file *file = mapping->value;
    if (!file->identity.inode)
        return true; /* generated code may change at any time */
    uint64_t key = ((address - mapping->start + mapping->offset) ^ (file->identity.inode << 32)) *
                   0x9e3779b97f4a7c15;
    uint64_t *cached = &reading->tools->calls[key >> (64 - SP_CALL_CACHE_BITS)];
    if (*cached >> 1 != key >> 1) {
        uint8_t code[SP_LONGEST_CALL];
        if (!sp_memory_read_whole(reading->tid, address - sizeof code, code, sizeof code))
            return false;
        *cached = (key & ~UINT64_C(1)) | (sp_ends_with_call(code) ? 1 : 0);
    }
    return *cached & 1;
}

static bool is_needed(const struct mirror_reading *reading, uint64_t address, uint64_t word)
{
    if (word > address && word <= reading->top)
        return word % WORD == 0;
    word &= sp_code_pointer_mask();
    const struct sp_range *mapping = sp_range_map_find(&reading->process->mappings, word - 1);
    if (!mapping)
        return false;
    /* Text can spell a low address, and the environment lies at the top of the main stack. */
    bool may_be_root = reading->top - address <= SP_ROOT_FRAME_SIZE && word > UINT32_MAX;
    return may_be_root || follows_call(reading, mapping, word);
}

static void update_block(const struct mirror_reading *reading, struct sp_mirror_block *block,
                         uint64_t start, const uint64_t *fresh)
{
    for (size_t i = 0; i < SP_MIRROR_BLOCK_WORDS; i++) {
        if (fresh[i] == block->words[i])
            continue;
        block->words[i] = fresh[i];
        block->needed &= ~(UINT64_C(1) << i);
        if (is_needed(reading, start + i * WORD, fresh[i]))
            block->needed |= UINT64_C(1) << i;
    }
}

struct sp_error *sp_stack_mirror_read(struct sp_stack_mirror *mirror, struct sp_mirror_tools *tools,
                                      const struct sp_tracked_process *process, uint32_t tid,
                                      uint64_t start)
{
    size_t count = block_of(mirror, start) + 1;
    uint64_t lowest = start_of_block(mirror, count - 1);
    mirror->start = 0;
    mirror->listed_from = 0;
    SP_TRY(sp_vector_reserve(&tools->fresh, count * SP_MIRROR_BLOCK_WORDS));
    uint64_t *fresh = tools->fresh.items;
    memset(fresh, 0, start - lowest);
    if (!sp_memory_read_whole(tid, start, fresh + (start - lowest) / WORD, mirror->top - start))
        return NULL;
    mirror->time_ns = sp_clock_ns(CLOCK_MONOTONIC);

    /* A word may have become an address of code since it was last looked at. */
    if (mirror->mapping_count != process->mappings.ranges.count) {
        mirror->mapping_count = process->mappings.ranges.count;
        mirror->blocks.count = 0;
    }
    SP_TRY(sp_vector_resize(&mirror->blocks, SP_MAX(count, mirror->blocks.count)));
    const struct mirror_reading reading = {tools, process, tid, mirror->top};
    for (size_t index = count; index--; fresh += SP_MIRROR_BLOCK_WORDS) {
        struct sp_mirror_block *block = &mirror->blocks.items[index];
        if (memcmp(fresh, block->words, BLOCK_SIZE) != 0)
            update_block(&reading, block, start_of_block(mirror, index), fresh);
    }
    mirror->start = start;
    return NULL;
}

uint64_t sp_stack_mirror_true_top(const struct sp_stack_mirror *mirror,
                                  struct sp_mirror_tools *tools,
                                  const struct sp_tracked_process *process, uint32_t tid)
{
    const struct mirror_reading reading = {tools, process, tid, mirror->top};
    for (uint64_t address = next_needed(mirror, mirror->top, mirror->start); address;
         address = next_needed(mirror, address, mirror->start)) {
        uint64_t word = word_at(mirror, address) & sp_code_pointer_mask();
        const struct sp_range *mapping = sp_range_map_find(&process->mappings, word - 1);
        if (mapping && follows_call(&reading, mapping, word))
            return SP_MIN(mirror->top, address + SP_ROOT_FRAME_SIZE);
    }
    return mirror->top;
}

static struct sp_error *list_words(struct sp_stack_mirror *mirror, uint64_t lowest)
{
    uint64_t last = mirror->top;
    mirror->list.size = 0;
    mirror->listed_from = lowest;
    sp_buffer_varint(&mirror->list, last);
    for (uint64_t address = next_needed(mirror, last, lowest); address;
         address = next_needed(mirror, address, lowest))
        sp_far_words_append(&mirror->list, &last, address,
                            word_at(mirror, address) & sp_code_pointer_mask());
    return sp_buffer_check(&mirror->list);
}

/* A frame's variables may change while it lives, but its return address does not. */
static uint64_t measure_intact_end(const struct sp_stack_mirror *mirror,
                                   const struct sp_tracked_process *process, uint64_t sp,
                                   struct sp_bytes copy)
{
    size_t offset = copy.size / WORD * WORD;
    for (; offset; offset -= WORD) {
        uint64_t word;
        memcpy(&word, copy.data + offset - WORD, WORD);
        if (word != word_at(mirror, sp + offset - WORD) &&
            sp_range_map_find(&process->mappings, word & sp_code_pointer_mask()))
            break;
    }
    return copy.size - offset;
}

struct sp_error *sp_stack_mirror_beyond(struct sp_stack_mirror *mirror,
                                        const struct sp_tracked_process *process, uint64_t sp,
                                        struct sp_bytes copy, struct sp_far_stack *far)
{
    uint64_t copy_end = sp + copy.size / WORD * WORD;
    assert(mirror->start && mirror->start <= sp && copy_end < mirror->top);
    if (!mirror->listed_from || mirror->listed_from > copy_end)
        SP_TRY(list_words(mirror, copy_end));
    far->intact_size = measure_intact_end(mirror, process, sp, copy);
    far->words = (struct sp_bytes){mirror->list.data, mirror->list.size};
    return NULL;
}
