#include "analyze/unwind/architecture.h"

#include "analyze/disassemble/symbolic.h"

enum {
    INSTRUCTION_SIZE = 4
};

/* 0, which is no instruction, outside the code. */
static uint32_t instruction(struct sp_code code, ptrdiff_t index)
{
    uint32_t word = 0;
    ptrdiff_t offset = index * INSTRUCTION_SIZE;
    if (offset >= -(ptrdiff_t)code.before && offset + INSTRUCTION_SIZE <= (ptrdiff_t)code.after)
        memcpy(&word, code.at + offset, sizeof word);
    return word;
}

static enum sp_call_kind call_before(struct sp_code code, int64_t *distance)
{
    uint32_t word = instruction(code, -1);
    if (word >> 26 == 0x25) { /* bl */
        int64_t instructions = (int64_t)(word & 0x1ffffff) - (int64_t)(word & 0x2000000);
        *distance = (instructions - 1) * INSTRUCTION_SIZE;
        return SP_DIRECT_CALL;
    }
    /* blr, and its authenticating forms */
    return (word & 0xfefff000) == 0xd63f0000 ? SP_INDIRECT_CALL : SP_NOT_A_CALL;
}

/* mov x8, #SYS_rt_sigreturn; svc #0: at the start, between the two, or after. */
static bool in_signal_return(struct sp_code code)
{
    for (ptrdiff_t start = 0; start >= -2; start--)
        if (instruction(code, start) == 0xd2801168 && instruction(code, start + 1) == 0xd4000001)
            return true;
    return false;
}

/* Boost.Context and its copies: mov x0, #0; bl _exit. glibc's makecontext has CFI that tells. */
static bool ends_coroutine(struct sp_code code)
{
    return instruction(code, 0) == 0xd2800000 && instruction(code, 1) >> 26 == 0x25;
}

/* mov x8, #SYS_execve; svc #0 */
static bool follows_exec(struct sp_code code)
{
    return instruction(code, -2) == 0xd2801ba8 && instruction(code, -1) == 0xd4000001;
}

static uint64_t signal_context_offset(unsigned number)
{
    enum {
        SIGINFO_SIZE = 128,
        MCONTEXT_IN_UCONTEXT = 176,
        FAULT_ADDRESS_SIZE = 8
    };
    return SIGINFO_SIZE + MCONTEXT_IN_UCONTEXT + FAULT_ADDRESS_SIZE + 8 * number;
}

const struct sp_architecture sp_aarch64 = {
    .arch = SP_ARCH_AARCH64,
    .sp = SP_AARCH64_SP,
    .fp = SP_AARCH64_FP,
    .pc = SP_AARCH64_PC,
    .return_column = SP_AARCH64_LR,
    .has_link_register = true,
    .callee_saved = SP_AARCH64_CALLEE_SAVED,
    .call_before = call_before,
    .in_signal_return = in_signal_return,
    .ends_coroutine = ends_coroutine,
    .follows_exec = follows_exec,
    .signal_context_offset = signal_context_offset,
};
