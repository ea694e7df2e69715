/* Why a wait began, and on what: from the names of its kernel frames, and from its registers.
 *
 * The frames say which system call it was, and often more: a read may be of a pipe, a socket or a
 * disk. x86-64 has overwritten the call's number by the time of a sample. A number is used only for
 * a thread that was found blocked in /proc, which gives no kernel frames. */
#pragma once

#include "analyze/ingest/kernel_names.h"
#include "formats/profile/wait_reason.h"

/* The registers that hold a system call's number and its first argument. */
struct sp_call_registers {
    bool has_number, has_argument;
    enum sp_arch arch;
    uint64_t number, argument;
};

struct sp_call_registers sp_call_registers_of(enum sp_arch arch,
                                              const struct sp_sample_record *sample);

struct sp_wait_cause {
    enum sp_wait_reason reason;
    int64_t object; /* a futex's address, a descriptor, or SP_NULL */
};

/* Zeroed, it is empty. */
struct sp_wait_causes {
    struct sp_map by_stack;
};

/* `kernel_addresses` are those of the stack, leaf first. */
SP_MUST_CHECK struct sp_error *
sp_wait_cause_find(struct sp_wait_causes *causes, struct sp_kernel_frames *kernel,
                   uint32_t stack_id, const uint64_t *kernel_addresses, size_t kernel_depth,
                   const struct sp_call_registers *registers, struct sp_wait_cause *cause);
