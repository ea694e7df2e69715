/* Holds one running thread of another process still for a moment, with ptrace. It is traced only
 * for that moment, so a debugger can attach between pauses, and signals take their usual way. */
#pragma once

#include "formats/spool/record.h"

/* A pause ends a blocking system call that has just begun. Only on x86-64 can a tracer have every
 * such call start again, so that the program sees no EINTR. */
#define SP_CAN_PAUSE (SP_ARCH_HOST == SP_ARCH_X86_64)

struct sp_pause {
    uint32_t tid;
    int signal;      /* that the thread was about to take */
    bool is_refused; /* tracing it is not permitted, or it has a tracer */
    bool ends_call;  /* it was returning from a system call */
};

/* Gives the sample the thread's registers. If it returns true, sp_pause_end must follow. It returns
 * false for a thread that was not running. */
bool sp_pause_begin(struct sp_pause *pause, uint32_t pid, uint32_t tid,
                    struct sp_sample_record *sample);
void sp_pause_end(const struct sp_pause *pause);
