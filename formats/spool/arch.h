/* Architectures, and the order of a sample's registers: DWARF's numbering, then the PC. */
#pragma once

#include <stdint.h>

/* The values are ELF's e_machine. Any other may occur, and gives leaf frames only. */
enum sp_arch {
    SP_ARCH_UNKNOWN = 0,
    SP_ARCH_X86_64 = 62,
    SP_ARCH_AARCH64 = 183,
};

#if defined(__x86_64__)
#define SP_ARCH_HOST SP_ARCH_X86_64
#elif defined(__aarch64__)
#define SP_ARCH_HOST SP_ARCH_AARCH64
#else
#define SP_ARCH_HOST SP_ARCH_UNKNOWN
#endif

enum {
    /* rax rdx rcx rbx rsi rdi rbp rsp r8-r15 rip */
    SP_X86_64_FP = 6,
    SP_X86_64_SP = 7,
    SP_X86_64_PC = 16,
    /* x0-x30 sp pc vg */
    SP_AARCH64_FP = 29,
    SP_AARCH64_LR = 30,
    SP_AARCH64_SP = 31,
    SP_AARCH64_PC = 32,
    SP_RED_ZONE_WORDS = 16, /* below the stack pointer, which x86-64 code may use */
    SP_AARCH64_VG = 33,     /* the length of an SVE vector, in words; DWARF and perf number it 46 */
    SP_MAX_REGISTERS = 34,
};

static inline unsigned sp_arch_sp(enum sp_arch arch)
{
    return arch == SP_ARCH_AARCH64 ? SP_AARCH64_SP : SP_X86_64_SP;
}

static inline unsigned sp_arch_pc(enum sp_arch arch)
{
    return arch == SP_ARCH_AARCH64 ? SP_AARCH64_PC : SP_X86_64_PC;
}

/* The registers in which a system call is given its number, and its first argument. */
static inline unsigned sp_arch_call_number(enum sp_arch arch)
{
    return arch == SP_ARCH_AARCH64 ? 8 : 0;
}

static inline unsigned sp_arch_call_argument(enum sp_arch arch)
{
    return arch == SP_ARCH_AARCH64 ? 0 : 5;
}

/* As uname spells it; NULL if it is not one of the above. */
static inline const char *sp_arch_name(enum sp_arch arch)
{
    return arch == SP_ARCH_X86_64 ? "x86_64" : arch == SP_ARCH_AARCH64 ? "aarch64" : 0;
}
