/* Walks the user stack of a sample.
 *
 * The unwinder is a function of a snapshot of the process and the sample. It changes neither, knows
 * nothing of the database, and keeps what it learns only in the cache that its caller owns. So any
 * number of threads can unwind, in any order, and get the same stacks. */
#pragma once

#include "analyze/unwind/sites.h"

/* A full copy cannot hold more frames than this. */
enum {
    SP_MAX_DEPTH = SP_MAX_STACK_BYTES / 8
};

/* Why a walk ended. */
enum sp_ending {
    SP_END_COMPLETE,
    SP_END_STACK_SIZE,     /* the copy was as large as was asked for */
    SP_END_UNTOUCHED_PAGE, /* the kernel stopped copying */
    SP_END_OTHER_STACK,    /* a signal handler ran on a stack of its own */
    SP_END_SPLIT_STACK,    /* the callers are on another piece of the stack */
    SP_END_GO_STACK,       /* C code has hidden the way to its Go callers */
    SP_END_DEPTH_LIMIT,
    SP_END_MISSING_BINARY,
    SP_END_NO_UNWIND_INFO,
    SP_END_BROKEN,
    SP_END_MAPPINGS_LOST,
    SP_END_UNSUPPORTED,  /* a 32-bit process, or another architecture */
    SP_END_NO_REGISTERS, /* a flat or frame-pointer recording, or a task with no user side */
    SP_END_UNKNOWN,
    /* The unwinder itself gives none of these. */
    SP_END_SHED,        /* the copy was shortened, as the recorder could not keep up */
    SP_END_ATTACH,      /* a wait that began before the attach, so most registers are unknown */
    SP_END_UNSAMPLED,   /* there was no sample */
    SP_END_PYTHON_TORN, /* these two have no Python frames */
    SP_END_PYTHON_MISSED,
    SP_END_PYTHON_DEPTH,    /* it lacks the outermost ones */
    SP_END_PYTHON_UNPLACED, /* it has all, and lacks native frames among them */
    SP_ENDING_COUNT,
};

struct sp_walk {
    /* The sites' numbers, leaf first. Only the leaf's can be 0, where no code is known to be. */
    uint32_t sites[SP_MAX_DEPTH];
    uint64_t stack_pointers[SP_MAX_DEPTH]; /* of the same frames; 0 where it is not known */
    size_t depth;
    enum sp_ending ending;
    bool guessed;
};

/* A frame whose registers are known. Those that are found by the kernel's chain alone are not. */
struct sp_visited_frame {
    size_t depth; /* its place in the walk */
    const struct sp_site *site;
    struct sp_machine machine; /* its registers, and the stack copy */
    uint64_t cfa;              /* the caller's stack pointer; 0 if that is not known */
    bool is_interrupted;       /* its PC is where it was stopped, and not a return address */
};

/* Embed it in a larger struct to give `visit` a context. */
struct sp_frame_visitor {
    struct sp_error *(*visit)(struct sp_frame_visitor *visitor,
                              const struct sp_visited_frame *frame);
};

/* The one place where 1 is subtracted. A caller's site lies inside its call, also when the call is
 * its function's last instruction. */
static inline uint64_t sp_inside_call(uint64_t return_address)
{
    return return_address - 1;
}

/* `visitor` may be NULL, which is quicker. */
SP_MUST_CHECK struct sp_error *sp_unwind(const struct sp_address_space *space,
                                         const struct sp_sample_record *sample,
                                         struct sp_frame_visitor *visitor, struct sp_walk *walk);
