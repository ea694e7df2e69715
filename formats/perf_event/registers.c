#include "formats/perf_event/registers.h"

/* Without flags and the segment registers. */
#define X86_64_GENERAL_REGISTERS UINT64_C(0xff01ff)
#define AARCH64_GENERAL_REGISTERS UINT64_C(0x1ffffffff)
#define X86_64_USER_SPACE_END UINT64_C(0x7ffffffff000)
#define AARCH64_USER_SPACE_END (UINT64_C(1) << 48)

/* ax bx cx dx si di bp sp ip, seven that are not general, r8-r15. */
static const uint8_t x86_64_numbers[] = {0, 3, 2, 1, 4, 5, 6,  7,  16, 0,  0,  0,
                                         0, 0, 0, 0, 8, 9, 10, 11, 12, 13, 14, 15};

uint64_t sp_perf_register_mask(enum sp_arch arch)
{
    return arch == SP_ARCH_X86_64    ? X86_64_GENERAL_REGISTERS
           : arch == SP_ARCH_AARCH64 ? AARCH64_GENERAL_REGISTERS
                                     : 0;
}

void sp_perf_take_registers(enum sp_arch arch, uint64_t perf_mask, const sp_perf_word *values,
                            struct sp_sample_record *sample)
{
    uint64_t general = sp_perf_register_mask(arch), known = 0;
    const sp_perf_word *first = values;
    for (uint64_t left = perf_mask; left & general; left &= left - 1, values++) {
        unsigned bit = (unsigned)__builtin_ctzll(left);
        if (!(general >> bit & 1))
            continue;
        unsigned number = arch == SP_ARCH_X86_64 ? x86_64_numbers[bit] : bit;
        sample->registers[number] = *values;
        known |= UINT64_C(1) << number;
    }
    if (arch == SP_ARCH_AARCH64 && perf_mask & SP_PERF_AARCH64_VG) {
        sample->registers[SP_AARCH64_VG] =
            first[__builtin_popcountll(perf_mask & (SP_PERF_AARCH64_VG - 1))];
        known |= UINT64_C(1) << SP_AARCH64_VG;
    }
    sample->register_mask = known;
}

bool sp_perf_copy_ends_user_space(enum sp_arch arch, const struct sp_sample_record *sample)
{
    unsigned sp = sp_arch_sp(arch);
    uint64_t end = arch == SP_ARCH_X86_64 ? X86_64_USER_SPACE_END : AARCH64_USER_SPACE_END;
    return (sample->register_mask >> sp & 1) && sample->registers[sp] + sample->stack.size == end;
}
