/* The kernel copies at most 64 KB of a stack, and stops at a page that was never touched. For such
 * a sample the recorder reads the rest itself, and adds the addresses in it to the sample. The read
 * also maps the untouched pages, so that the kernel's copies pass them from then on.
 *
 * The thread has run on meanwhile. So while copies are full, rounds follow each sample closely, and
 * the analysis believes only what other samples show to have stood still. */
#pragma once

#include "recorder/capture/goroutine.h"
#include "recorder/capture/stack_mirror.h"
#include "recorder/capture/time_budget.h"

/* Zeroed but for the first group of fields, it is ready. */
struct sp_far_reader {
    uint64_t period_ns; /* between a thread's samples */
    /* A full copy that is shorter was meant to be, or was shed under load, and is left as it is. */
    size_t shortest_full_copy;

    struct sp_mirror_tools *tools;
    SP_VECTOR(struct sp_stack_mirror) mirrors;
    struct sp_goroutine_reader goroutines;
    struct sp_time_budget for_listing, for_reading;
    uint64_t first_round_ns, last_sample_ns, last_deep_ns;
    uint32_t followed_tid; /* the last that needed a read; `last_sample_ns` is its */
    uint64_t lateness_ns;  /* how much longer than a period its samples have lately taken */
    unsigned prompt_rounds;
    bool round_had_sample, follows_goroutine;
};

void sp_far_reader_free(struct sp_far_reader *reader);

/* Gives the sample a far stack, valid until the next call, if it needs one that can be read. The
 * cut at the argument block comes first, and scrubbing afterwards. `process` may be NULL. */
SP_MUST_CHECK struct sp_error *sp_read_far_stack(struct sp_far_reader *reader,
                                                 struct sp_record *record,
                                                 struct sp_tracked_process *process);

SP_MUST_CHECK struct sp_error *sp_far_reader_end_round(struct sp_far_reader *reader,
                                                       uint64_t now_ns);

/* The time by which it wants the next round. */
uint64_t sp_far_reader_due_ns(const struct sp_far_reader *reader, uint64_t now_ns);
