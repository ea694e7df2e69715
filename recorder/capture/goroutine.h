/* C code that Go calls runs on the thread's stack, and its Go callers wait on the goroutine's. The
 * kernel's chain reaches them only if the C code leaves the frame pointer alone. Otherwise the
 * recorder finds the goroutine in the copy, and reads its return addresses: after the sample, and
 * again shortly before the thread's next one. This knows Go's runtime on x86-64. aarch64's ABI
 * keeps the frame pointer. */
#pragma once

#include "recorder/target/tracker.h"

enum {
    SP_WATCHED_GOROUTINES = 16
};

/* The goroutine that a thread was last sampled in. */
struct sp_watched_goroutine {
    uint32_t tid;
    uint64_t address;
    struct sp_range code;             /* the program's */
    uint64_t read_ns, sample_read_ns; /* its last read, and its last one for a sample */
    struct sp_buffer unused_read;     /* one that no sample has been given yet */
};

/* Zeroed, it is ready. */
struct sp_goroutine_reader {
    struct sp_watched_goroutine watched[SP_WATCHED_GOROUTINES]; /* by tid */
    SP_VECTOR(uint64_t) stack;
    struct sp_buffer list, reads;
};

void sp_goroutine_reader_free(struct sp_goroutine_reader *reader);

enum sp_go_callers_state {
    SP_GO_CALLERS_OTHER,         /* or it is no Go program */
    SP_GO_CALLERS_MAY_BE_HIDDEN, /* the chain does not get far in the program */
    SP_GO_CALLERS_IN_COPY,       /* all of them, and past them lies only Go's heap */
};

/* It is quick. */
enum sp_go_callers_state sp_go_callers_in(const struct sp_record *record,
                                          const struct sp_tracked_process *process);

/* Gives the sample its goroutine's reads, valid until the next call, if its copy shows a call from
 * Go. */
SP_MUST_CHECK struct sp_error *sp_read_goroutine(struct sp_goroutine_reader *reader,
                                                 struct sp_record *record,
                                                 const struct sp_tracked_process *process);

/* Reads the goroutines that were sampled since `recent_ns`, and not read since `round_ns`. */
SP_MUST_CHECK struct sp_error *sp_read_goroutines_ahead(struct sp_goroutine_reader *reader,
                                                        uint64_t recent_ns, uint64_t round_ns);
