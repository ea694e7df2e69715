/* A thread's stack as the recorder last read it, and the words in it that unwinding needs: return
 * addresses, and pointers up the stack. Little of a stack changes between two reads, so only that
 * is looked at again. Nothing else of the memory leaves the mirror. */
#pragma once

#include "recorder/target/tracker.h"

enum {
    SP_CALL_CACHE_BITS = 13,
    SP_MIRROR_BLOCK_WORDS = 64,
    /* A coroutine's first return address follows no call. It lies at most this far below the top.
     */
    SP_ROOT_FRAME_SIZE = 1024,
};

struct sp_mirror_block {
    uint64_t needed;                       /* bit N is for word N */
    uint64_t words[SP_MIRROR_BLOCK_WORDS]; /* in the order of their addresses */
};

/* What all mirrors share. Zeroed, it is ready. */
struct sp_mirror_tools {
    uint64_t calls[1 << SP_CALL_CACHE_BITS]; /* whether a code address follows a call */
    SP_VECTOR(uint64_t) fresh;
};

/* Zeroed but for the first group of fields, it is empty. */
struct sp_stack_mirror {
    uint32_t pid;
    uint64_t top;

    uint64_t start, time_ns;                  /* of the last read */
    size_t mapping_count;                     /* of the process, at that time */
    SP_VECTOR(struct sp_mirror_block) blocks; /* from the top down */
    struct sp_buffer list;
    uint64_t listed_from; /* 0 if the list is out of date */
};

void sp_stack_mirror_free(struct sp_stack_mirror *mirror);

/* Reads the stack from `start` up. The mirror's `start` is 0 if that fails. */
SP_MUST_CHECK struct sp_error *sp_stack_mirror_read(struct sp_stack_mirror *mirror,
                                                    struct sp_mirror_tools *tools,
                                                    const struct sp_tracked_process *process,
                                                    uint32_t tid, uint64_t start);

/* A thread's variables and other memory may lie above its stack, in the same mapping. This is where
 * the outermost frame ends. */
uint64_t sp_stack_mirror_true_top(const struct sp_stack_mirror *mirror,
                                  struct sp_mirror_tools *tools,
                                  const struct sp_tracked_process *process, uint32_t tid);

/* What the mirror adds to a copy that begins at `sp`, which it covers. All but the delay is set. */
SP_MUST_CHECK struct sp_error *sp_stack_mirror_beyond(struct sp_stack_mirror *mirror,
                                                      const struct sp_tracked_process *process,
                                                      uint64_t sp, struct sp_bytes copy,
                                                      struct sp_far_stack *far);
