#include "recorder/capture/stack_mirror.h"

#include <assert.h>

#include "formats/base/clock.h"
#include "formats/spool/far_words.h"
#include "recorder/capture/code_pointer.h"
#include "recorder/target/memory.h"

enum {
    WORD = 8
};

struct mirror_reading {
    struct sp_mirror_tools *tools;
    const struct sp_tracked_process *process;
    uint32_t tid;
    uint64_t top;
};

void sp_stack_mirror_free(struct sp_stack_mirror *mirror)
{
    sp_vector_free(&mirror->words);
    sp_vector_free(&mirror->needed);
    sp_buffer_free(&mirror->list);
}

static size_t index_of(const struct sp_stack_mirror *mirror, uint64_t address)
{
    return (mirror->top - address) / WORD - 1;
}

static uint64_t address_of(const struct sp_stack_mirror *mirror, size_t index)
{
    return mirror->top - (index + 1) * WORD;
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

static uint64_t needed_part(const struct mirror_reading *reading, uint64_t address, uint64_t word)
{
    if (word > address && word <= reading->top)
        return word % WORD ? 0 : word;
    word &= sp_code_pointer_mask();
    const struct sp_range *mapping = sp_range_map_find(&reading->process->mappings, word - 1);
    if (!mapping)
        return 0;
    /* Text can spell a low address, and the environment lies at the top of the main stack. */
    bool may_be_root = reading->top - address <= SP_ROOT_FRAME_SIZE && word > UINT32_MAX;
    return may_be_root || follows_call(reading, mapping, word) ? word : 0;
}

struct sp_error *sp_stack_mirror_read(struct sp_stack_mirror *mirror, struct sp_mirror_tools *tools,
                                      const struct sp_tracked_process *process, uint32_t tid,
                                      uint64_t start)
{
    size_t count = (mirror->top - start) / WORD;
    mirror->start = 0;
    mirror->listed_from = 0;
    SP_TRY(sp_vector_reserve(&tools->fresh, count));
    if (!sp_memory_read_whole(tid, start, tools->fresh.items, count * WORD))
        return NULL;
    mirror->time_ns = sp_clock_ns(CLOCK_MONOTONIC);

    /* A word may have become an address of code since it was last looked at. */
    if (mirror->mapping_count != process->mappings.ranges.count) {
        mirror->mapping_count = process->mappings.ranges.count;
        mirror->words.count = 0;
        mirror->needed.count = 0;
    }
    SP_TRY(sp_vector_resize(&mirror->words, SP_MAX(count, mirror->words.count)));
    SP_TRY(sp_vector_resize(&mirror->needed, mirror->words.count));
    const struct mirror_reading reading = {tools, process, tid, mirror->top};
    const uint64_t *fresh = tools->fresh.items + count;
    uint64_t *words = mirror->words.items;
    for (size_t index = 0; index < count; index++) {
        uint64_t word = *--fresh;
        if (SP_LIKELY(word == words[index]))
            continue;
        words[index] = word;
        mirror->needed.items[index] = needed_part(&reading, address_of(mirror, index), word);
    }
    mirror->start = start;
    return NULL;
}

uint64_t sp_stack_mirror_true_top(const struct sp_stack_mirror *mirror,
                                  struct sp_mirror_tools *tools,
                                  const struct sp_tracked_process *process, uint32_t tid)
{
    const struct mirror_reading reading = {tools, process, tid, mirror->top};
    for (size_t index = 0; address_of(mirror, index) >= mirror->start; index++) {
        uint64_t word = mirror->needed.items[index];
        const struct sp_range *mapping = sp_range_map_find(&process->mappings, word - 1);
        if (mapping && follows_call(&reading, mapping, word))
            return SP_MIN(mirror->top, address_of(mirror, index) + SP_ROOT_FRAME_SIZE);
    }
    return mirror->top;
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
        if (word != mirror->words.items[index_of(mirror, sp + offset - WORD)] &&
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
    if (!mirror->listed_from || mirror->listed_from > copy_end) {
        mirror->list.size = 0;
        sp_far_words_write(&mirror->list, mirror->top, mirror->needed.items,
                           index_of(mirror, copy_end) + 1);
        SP_TRY(sp_buffer_check(&mirror->list));
        mirror->listed_from = copy_end;
    }
    far->intact_size = measure_intact_end(mirror, process, sp, copy);
    far->words = (struct sp_bytes){mirror->list.data, mirror->list.size};
    return NULL;
}
