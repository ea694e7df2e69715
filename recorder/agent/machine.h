/* All that differs between architectures. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "formats/spool/arch.h"

#define SP_ALWAYS_INLINE static inline __attribute__((always_inline))

#if defined(__x86_64__)

enum {
    SP_HOST_FP = SP_X86_64_FP
};
#define SP_HOST_AUDIT_ARCH AUDIT_ARCH_X86_64

/* The smallest alternate stack that is sure to hold a signal frame. `largest_frame` has room for
 * AMX, which the kernel gives to no process that has a smaller stack. */
static inline size_t sp_least_signal_stack(size_t largest_frame)
{
    enum {
        FRAME_WITHOUT_AMX = 4096
    };
    return largest_frame && largest_frame < FRAME_WITHOUT_AMX ? largest_frame : FRAME_WITHOUT_AMX;
}

/* Defines `name`, which calls `function` with its own arguments on the stack whose top is in the
 * thread-local `top`. It writes nothing to the stack that it was called on, and does nothing if
 * `top` is NULL. */
#define SP_DEFINE_STACK_SWITCH(name, function, top)                                                \
    __asm__(".pushsection .text\n" #name ": endbr64\n"                                             \
            "mov " #top "@gottpoff(%rip), %rax; mov %fs:(%rax), %rax\n"                            \
            "test %rax, %rax; jz 1f\n"                                                             \
            "mov %rsp, -16(%rax); lea -16(%rax), %rsp\n"                                           \
            "call " #function "\n"                                                                 \
            "mov (%rsp), %rsp\n"                                                                   \
            "1: ret\n.popsection")

/* Defines `name(argument, function, top)`, which calls `function(argument)` on another stack. */
#define SP_DEFINE_CALL_ON_STACK(name)                                                              \
    __asm__(".pushsection .text\n.globl " #name "; .hidden " #name "\n" #name ": .cfi_startproc\n" \
            "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"                           \
            "mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"                                         \
            "mov %rdx, %rsp; call *%rsi\n"                                                         \
            "leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp\n"                                     \
            "ret; .cfi_endproc\n.popsection")

/* Defines the signal handler `name`. It calls `function(number, frame)`, which returns another
 * handler and how far it has moved the frame, and then jumps to that handler. */
#define SP_DEFINE_HANDLER_ENTRY(name, function)                                                    \
    __asm__(".pushsection .text\n" #name ": .cfi_startproc; endbr64\n"                             \
            "sub $24, %rsp; .cfi_def_cfa_offset 32\n"                                              \
            "mov %rdi, (%rsp); mov %rsi, 8(%rsp); mov %rdx, 16(%rsp)\n"                            \
            "lea 24(%rsp), %rsi; call " #function "\n"                                             \
            "mov %rax, %r11; lea 24(%rsp, %rdx), %rcx\n"                                           \
            "mov (%rsp), %rdi; mov 8(%rsp), %rsi; add %rdx, %rsi; add 16(%rsp), %rdx\n"            \
            "mov %rcx, %rsp; .cfi_def_cfa_offset 8\n"                                              \
            "xor %eax, %eax; jmp *%r11; .cfi_endproc\n.popsection")

/* Of the frame that the kernel writes for a signal. */
enum {
    SP_CONTEXT_IN_FRAME = 8,
    SP_FRAME_ALIGNMENT = 64
};

/* Below this, the interrupted code has nothing on its stack. */
SP_ALWAYS_INLINE uintptr_t sp_free_stack_top(const ucontext_t *context)
{
    enum {
        RED_ZONE = 128
    };
    return context->uc_mcontext.gregs[REG_RSP] - RED_ZONE;
}

/* Corrects the pointers by which a frame that has been moved refers to itself. */
SP_ALWAYS_INLINE void sp_shift_context(ucontext_t *context, uintptr_t shift)
{
    if (context->uc_mcontext.fpregs)
        context->uc_mcontext.fpregs = (void *)((uintptr_t)context->uc_mcontext.fpregs + shift);
}

SP_ALWAYS_INLINE long sp_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* Each of these returns the mask of the registers that it has stored. */
static inline uint64_t sp_registers_of_context(const ucontext_t *context, uint64_t *registers)
{
    static const uint8_t order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                    REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (unsigned i = 0; i < sizeof order; i++)
        registers[i] = context->uc_mcontext.gregs[order[i]];
    return (UINT64_C(1) << sizeof order) - 1;
}

/* The callee-saved registers, all as they are at one instruction of the calling function. */
SP_ALWAYS_INLINE uint64_t sp_registers_here(uint64_t *registers)
{
    __asm__ volatile("1: mov %%rbx, 3*8(%0); mov %%rbp, 6*8(%0); mov %%rsp, 7*8(%0)\n"
                     "mov %%r12, 12*8(%0); mov %%r13, 13*8(%0)\n"
                     "mov %%r14, 14*8(%0); mov %%r15, 15*8(%0)\n"
                     "lea 1b(%%rip), %%rax; mov %%rax, 16*8(%0)"
                     :
                     : "D"(registers)
                     : "rax", "memory");
    return 1 << 3 | 1 << 6 | 1 << 7 | 0x1f << 12;
}

static inline void sp_copy_bytes(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

#elif defined(__aarch64__)

enum {
    SP_HOST_FP = SP_AARCH64_FP
};
#define SP_HOST_AUDIT_ARCH AUDIT_ARCH_AARCH64

static inline size_t sp_least_signal_stack(size_t largest_frame)
{
    return largest_frame;
}

/* "hint 34" is BTI's landing pad. */
#define SP_DEFINE_STACK_SWITCH(name, function, top)                                                \
    __asm__(".pushsection .text\n.balign 4\n" #name ": hint 34\n"                                  \
            "adrp x9, :gottprel:" #top "; ldr x9, [x9, :gottprel_lo12:" #top "]\n"                 \
            "mrs x10, tpidr_el0; ldr x9, [x10, x9]; cbz x9, 1f\n"                                  \
            "mov x10, sp; stp x10, x30, [x9, -16]!; mov sp, x9\n"                                  \
            "bl " #function "\n"                                                                   \
            "ldp x10, x30, [sp]; mov sp, x10\n"                                                    \
            "1: ret\n.popsection")

#define SP_DEFINE_CALL_ON_STACK(name)                                                              \
    __asm__(".pushsection .text\n.balign 4\n.globl " #name "; .hidden " #name "\n" #name           \
            ": .cfi_startproc\n"                                                                   \
            "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16\n"                                   \
            ".cfi_offset x29, -16; .cfi_offset x30, -8\n"                                          \
            "mov x29, sp; .cfi_def_cfa_register x29\n"                                             \
            "mov sp, x2; blr x1; mov sp, x29\n"                                                    \
            "ldp x29, x30, [sp], 16; .cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30\n"     \
            "ret; .cfi_endproc\n.popsection")

#define SP_DEFINE_HANDLER_ENTRY(name, function)                                                    \
    __asm__(".pushsection .text\n.balign 4\n" #name ": .cfi_startproc; hint 34\n"                  \
            "stp x0, x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset x30, -24\n"              \
            "stp x1, x2, [sp, 16]; add x1, sp, 32; bl " #function "\n"                             \
            "mov x16, x0; mov x9, x1; ldp x1, x2, [sp, 16]\n"                                      \
            "ldp x0, x30, [sp], 32; .cfi_def_cfa_offset 0; .cfi_restore x30\n"                     \
            "add x1, x1, x9; add x2, x2, x9; add x29, x29, x9; add sp, sp, x9\n"                   \
            "br x16; .cfi_endproc\n.popsection")

enum {
    SP_CONTEXT_IN_FRAME = 128,
    SP_FRAME_ALIGNMENT = 16
};

SP_ALWAYS_INLINE uintptr_t sp_free_stack_top(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

/* Large vector registers are saved in an extra part, to which one of the records points. */
SP_ALWAYS_INLINE void sp_shift_context(ucontext_t *context, uintptr_t shift)
{
    struct _aarch64_ctx *record = (void *)context->uc_mcontext.__reserved;
    while (record->magic && record->magic != EXTRA_MAGIC)
        record = (void *)((char *)record + record->size);
    if (record->magic)
        ((struct extra_context *)record)->datap += shift;
}

SP_ALWAYS_INLINE long sp_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

/* The length of an SVE vector; 0 without SVE. A signal frame's records each start with a tag and a
 * size. SVE's then has the length, unless the kernel has moved it out of the frame for its size. */
static inline uint64_t sp_vector_words(const ucontext_t *context)
{
    struct {
        uint32_t tag, size;
        uint16_t vector_bytes;
    } record;
    const uint32_t sve_tag = 0x53564501;
    const unsigned char *records = context->uc_mcontext.__reserved;
    for (size_t at = 0; at + sizeof record <= sizeof context->uc_mcontext.__reserved;
         at += record.size) {
        __builtin_memcpy(&record, records + at, sizeof record);
        if (record.tag == sve_tag)
            return record.vector_bytes / sizeof(uint64_t);
        if (!record.size)
            break;
    }
    return 0;
}

static inline uint64_t sp_registers_of_context(const ucontext_t *context, uint64_t *registers)
{
    for (unsigned i = 0; i <= SP_AARCH64_LR; i++)
        registers[i] = context->uc_mcontext.regs[i];
    registers[SP_AARCH64_SP] = context->uc_mcontext.sp;
    registers[SP_AARCH64_PC] = context->uc_mcontext.pc;
    registers[SP_AARCH64_VG] = sp_vector_words(context);
    return (UINT64_C(1) << (registers[SP_AARCH64_VG] ? SP_MAX_REGISTERS : SP_AARCH64_VG)) - 1;
}

SP_ALWAYS_INLINE uint64_t sp_registers_here(uint64_t *registers)
{
    register uint64_t *x0 __asm__("x0") = registers;
    /* Naming x30 makes the function save its return address before this point. */
    __asm__ volatile("1: stp x19, x20, [%0, 19*8]; stp x21, x22, [%0, 21*8]\n"
                     "stp x23, x24, [%0, 23*8]; stp x25, x26, [%0, 25*8]\n"
                     "stp x27, x28, [%0, 27*8]; stp x29, x30, [%0, 29*8]\n"
                     "mov x1, sp; adr x2, 1b; stp x1, x2, [%0, 31*8]"
                     :
                     : "r"(x0)
                     : "x1", "x2", "x30", "memory");
    return UINT64_C(0x3fff) << 19;
}

static inline void sp_copy_bytes(void *to, const void *from, size_t size)
{
    enum {
        STEP = 16
    };
    char *out = to;
    const char *in = from;
    for (; size >= STEP; size -= STEP, out += STEP, in += STEP)
        __builtin_memcpy(out, in, STEP);
    while (size--)
        *out++ = *in++;
}

#else
#error "the agent supports x86-64 and aarch64"
#endif
