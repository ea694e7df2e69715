/* What the unwinder must know of a processor. Each has one file. */
#pragma once

#include "analyze/unwind/machine.h"

/* Machine code around an address. */
struct sp_code {
    const uint8_t *at;
    size_t before, after; /* how many bytes may be read on each side */
};

enum sp_call_kind {
    SP_NOT_A_CALL,
    SP_DIRECT_CALL,
    SP_INDIRECT_CALL
};

struct sp_architecture {
    enum sp_arch arch;
    unsigned sp, fp, pc;
    unsigned return_column; /* in CFI */
    /* A call leaves the return address in a register, and a frame record says nothing of where the
     * caller's stack pointer was. */
    bool has_link_register;
    uint64_t callee_saved;

    /* The instruction that ends at `code.at`. The distance is from there to a direct target. */
    enum sp_call_kind (*call_before)(struct sp_code code, int64_t *distance);
    /* Whether `code.at` is in the code that a signal handler returns to. */
    bool (*in_signal_return)(struct sp_code code);
    /* Whether it is the code that makecontext or Boost.Context has a coroutine return to. */
    bool (*ends_coroutine)(struct sp_code code);
    /* Whether the code before it is the system call execve. */
    bool (*follows_exec)(struct sp_code code);
    /* Where, from a signal return's stack pointer, the kernel saved a register. */
    uint64_t (*signal_context_offset)(unsigned number);

    /* The bytes pushed since the call, at a PLT instruction; -1 if unknown. NULL where a link
     * register makes it needless. */
    int (*pushed_in_plt)(struct sp_code code);
};

extern const struct sp_architecture sp_x86_64, sp_aarch64;
