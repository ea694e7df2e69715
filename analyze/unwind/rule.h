/* A row of CFI, compiled: how to get from a frame's registers to its caller's. */
#pragma once

#include "analyze/unwind/architecture.h"
#include "analyze/unwind/expression.h"

enum sp_rule_kind {
    SP_RULE_NONE,            /* there is no CFI for the address */
    SP_RULE_OUTERMOST,       /* the frame has no caller */
    SP_RULE_SWITCHES_STACK,  /* what lies above the frame is not its caller */
    SP_RULE_GO_CALLS_C,      /* the same, but the frame pointer leads to its callers */
    SP_RULE_GO_SYSTEM_STACK, /* so it does where the runtime's own code needs the thread's stack */
    SP_RULE_SIMPLE,
    SP_RULE_GENERAL,
};

enum {
    SP_MOST_SAVED = 12
};

/* An empty expression leaves a callee-saved register as it is. */
struct sp_general_rule {
    struct sp_expression cfa, return_address, registers[SP_MAX_REGISTERS];
};

struct sp_rule {
    uint8_t kind;
    bool signal_frame; /* the caller was interrupted, so its PC is exact */
    /* A simple rule: the CFA is a register plus an offset, and all else is saved near it. */
    uint8_t cfa_register, saved_count;
    int32_t cfa_offset;
    int16_t return_offset; /* 0 if the return address is still in the link register */
    int16_t fp_offset;     /* 0 if the frame pointer is not saved */
    uint8_t saved_registers[SP_MOST_SAVED];
    int16_t saved_offsets[SP_MOST_SAVED];
    const struct sp_general_rule *general;
};

/* Turns the machine's registers into the caller's. On failure they are unchanged. The PC may
 * still carry a signature. */
bool sp_rule_run(const struct sp_rule *rule, const struct sp_architecture *architecture,
                 struct sp_machine *machine);

/* The same, for the kernel's signal frame at the stack pointer. */
bool sp_run_signal_return(const struct sp_architecture *architecture, struct sp_machine *machine);

/* Whether the frame pointer points at this frame's record: the caller's frame pointer, then the
 * return address. */
bool sp_rule_has_frame_record(const struct sp_rule *rule,
                              const struct sp_architecture *architecture);
