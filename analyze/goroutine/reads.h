/* What the samples of a batch hold for finding the Go callers of C: the stacks that end at
 * runtime.asmcgocall, and the recorder's reads of their goroutines. Go moves its stacks, so a place
 * in one is given as its depth: how many bytes below the top it lies. */
#pragma once

#include "analyze/unwind/unwinder.h"

/* A return address. */
struct sp_go_frame {
    uint32_t site, depth;
};

struct sp_go_moment {
    uint32_t tid;
    uint64_t time_ns;
};

/* Nothing says yet that its frames belong together. */
struct sp_go_read {
    struct sp_go_moment moment;
    uint32_t depth;                  /* of the goroutine's stack pointer */
    size_t first_frame, frame_count; /* outermost first; at least 2 */
};

struct sp_cut_go_stack {
    size_t sample;
    struct sp_go_moment moment;
    uint32_t depth;    /* of the goroutine's stack pointer */
    uint32_t switcher; /* the site in runtime.asmcgocall */
    uint32_t callee;   /* the outermost one in C */
};

/* Zeroed, it is empty. */
struct sp_go_reads {
    SP_VECTOR(struct sp_cut_go_stack) cut_stacks;
    SP_VECTOR(struct sp_go_read) reads;
    SP_VECTOR(struct sp_go_frame) frames;
};

/* Call it for the samples in order, each with its walk and a number that is its own. */
SP_MUST_CHECK struct sp_error *sp_go_reads_add(struct sp_go_reads *reads,
                                               const struct sp_address_space *space, uint32_t tid,
                                               const struct sp_sample_record *record,
                                               const struct sp_walk *walk, size_t sample);

/* It keeps the memory. */
void sp_go_reads_clear(struct sp_go_reads *reads);
void sp_go_reads_free(struct sp_go_reads *reads);
