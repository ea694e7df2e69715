/* From low to high, the top of a main stack holds: argc, the pointers of argv and envp, the
 * auxiliary vector, 16 random bytes, and the strings. A copy starts below the vector, so one that
 * reaches any string has the whole vector in it. Nothing need be known of the process for that. */
#include "recorder/target/stack_cut.h"

#include <elf.h>
#include <wchar.h>

#include "formats/base/cursor.h"

enum {
    LARGEST_AUXV_TYPE = 255,
    /* Alignment, and the words by which a loader that was run as a program moves the vector down */
    MOST_BYTES_TO_RANDOM = 512,
    MOST_BYTES_AFTER_AT_RANDOM = 1024,
};

/* The address of the random bytes, if `offset` is at the real vector's AT_RANDOM; else 0. A copy of
 * the vector, or a chance 25, does not point just past its own end. */
static uint64_t check_vector(struct sp_bytes stack, uint64_t sp, size_t offset, size_t word_size)
{
    struct sp_cursor cursor = sp_cursor_over(stack.data, stack.size);
    sp_cursor_take(&cursor, offset);
    uint64_t type = sp_cursor_integer(&cursor, word_size);
    uint64_t random_address = sp_cursor_integer(&cursor, word_size);
    if (type != AT_RANDOM || random_address - (sp + offset) > MOST_BYTES_AFTER_AT_RANDOM)
        return 0;
    bool names_program = false;
    while (type != AT_NULL && type <= LARGEST_AUXV_TYPE) {
        type = sp_cursor_integer(&cursor, word_size);
        uint64_t value = sp_cursor_integer(&cursor, word_size);
        names_program |= type == AT_EXECFN && value > random_address;
    }
    bool is_whole = !cursor.failed && type == AT_NULL && names_program;
    return is_whole && random_address - (sp + cursor.offset) <= MOST_BYTES_TO_RANDOM
               ? random_address
               : 0;
}

static uint64_t find_block(struct sp_bytes stack, uint64_t sp)
{
    _Static_assert(sizeof(wchar_t) == 4, "wmemchr is libc's fast search for a 32-bit value");
    bool is_aligned = ((uintptr_t)stack.data | sp) % sizeof(wchar_t) == 0;
    for (size_t offset = -sp % sizeof(wchar_t); offset + sizeof(wchar_t) <= stack.size;
         offset += sizeof(wchar_t)) {
        if (is_aligned) {
            const wchar_t *found = wmemchr((const wchar_t *)(stack.data + offset), AT_RANDOM,
                                           (stack.size - offset) / sizeof(wchar_t));
            if (!found)
                break;
            offset = (size_t)((const uint8_t *)found - stack.data);
        }
        uint64_t start = check_vector(stack, sp, offset, sizeof(uint64_t));
        if (start || (sp <= UINT32_MAX && (start = check_vector(stack, sp, offset, 4))))
            return start;
    }
    return 0;
}

static bool is_code(const struct sp_tracked_process *process, uint64_t address)
{
    if (SP_ARCH_HOST == SP_ARCH_AARCH64)
        address &= (UINT64_C(1) << 48) - 1; /* the rest may be a signature */
    return process && sp_range_map_find(&process->mappings, address);
}

static bool has_return_address(const struct sp_sample_record *sample,
                               const struct sp_tracked_process *process)
{
    if (sample->flags & SP_SAMPLE_32_BIT)
        return false; /* four letters can pass for an address */
    struct sp_cursor cursor = sp_cursor_over(sample->stack.data, sample->stack.size);
    while (sp_cursor_left(&cursor) >= sizeof(uint64_t))
        if (is_code(process, sp_cursor_u64(&cursor)))
            return true;
    return false;
}

void sp_cut_arguments(struct sp_sample_record *sample, struct sp_tracked_process *process)
{
    uint32_t length = 0;
    while (length < sample->user_chain_length && is_code(process, sample->user_chain[length]))
        length++;
    sample->user_chain_length = length;

    unsigned sp_number = sp_arch_sp(SP_ARCH_HOST);
    if (!(sample->register_mask >> sp_number & 1)) {
        sample->stack.size = 0;
        return;
    }
    uint64_t sp = sample->registers[sp_number];
    uint64_t start = find_block(sample->stack, sp);
    if (start && process)
        process->arguments_start = start;
    /* Inside execve the old program's stack pointer is applied to the new program's memory, where
     * it can point among the strings. A copy without a return address is of no use anyway. */
    if (!start && sample->flags & SP_SAMPLE_IN_KERNEL && !has_return_address(sample, process))
        sample->stack.size = 0;
    if (!start && process)
        start = process->arguments_start;
    start -= start % sizeof(uint64_t);
    if (start && start - sp <= sample->stack.size) {
        sample->stack.size = start - sp;
        sample->flags = (sample->flags & ~(uint32_t)SP_SAMPLE_COPY_FULL) | SP_SAMPLE_COPY_AT_TOP;
    }
}
