/* Walks the user stack of a sample. */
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
    SP_END_DEPTH_LIMIT,
    SP_END_MISSING_BINARY,
    SP_END_NO_UNWIND_INFO,
    SP_END_BROKEN,
    SP_END_MAPPINGS_LOST,
    SP_END_UNSUPPORTED,  /* a 32-bit process, or another architecture */
    SP_END_NO_REGISTERS, /* a flat or frame-pointer recording, or a task with no user side */
    SP_END_UNKNOWN,
    /* The unwinder itself gives none of these. */
    SP_END_SHED,      /* the copy was shortened, as the recorder could not keep up */
    SP_END_ATTACH,    /* a wait that began before the attach, so most registers are unknown */
    SP_END_UNSAMPLED, /* there was no sample */
    SP_ENDING_COUNT,
};

struct sp_walk {
    /* Leaf first. Only the leaf can be NULL, for an address where no code is known to be. */
    struct sp_site *sites[SP_MAX_DEPTH];
    size_t depth;
    enum sp_ending ending;
    bool guessed;
};

SP_MUST_CHECK struct sp_error *sp_unwind(const struct sp_scene *scene,
                                         const struct sp_sample_record *sample,
                                         struct sp_walk *walk);
