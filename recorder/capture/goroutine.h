/* C code that Go calls runs on the thread's stack, and its Go callers wait on the goroutine's. The
 * kernel's chain reaches them only if the C code leaves the frame pointer alone. Otherwise the
 * recorder finds the goroutine in the copy, and reads its return addresses as the sample's far
 * stack. This knows Go's runtime on x86-64. aarch64's ABI keeps the frame pointer. */
#pragma once

#include "recorder/target/tracker.h"

/* Zeroed, it is ready. */
struct sp_goroutine_reader {
    SP_VECTOR(uint64_t) stack, listed;
    struct sp_buffer list;
};

void sp_goroutine_reader_free(struct sp_goroutine_reader *reader);

/* Whether the sample is of a Go program, and its chain does not get far in that. It is quick. */
bool sp_may_lack_go_callers(const struct sp_record *record,
                            const struct sp_tracked_process *process);

/* Sets all of `far` but the delay, valid until the next call. The depth is 0 if the copy shows no
 * call from Go. There are no words if the goroutine is no longer in a call of C at that depth. */
SP_MUST_CHECK struct sp_error *sp_read_goroutine(struct sp_goroutine_reader *reader,
                                                 const struct sp_record *record,
                                                 const struct sp_tracked_process *process,
                                                 struct sp_far_stack *far);
