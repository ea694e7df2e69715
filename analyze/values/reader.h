/* Reads the arguments of the matching functions out of one sample.
 *
 * The unwinder shows it each frame's registers. When the walk has ended, it looks for each value
 * first in what the caller passed, and then where the function keeps it now. */
#pragma once

#include "analyze/unwind/unwinder.h"
#include "analyze/values/plan.h"

struct sp_argument {
    const struct sp_planned_field *planned;
    uint64_t value; /* extended to 64 bits */
    uint32_t depth; /* as in the view stack_frames */
    enum sp_argument_moment moment;
};

typedef SP_VECTOR(struct sp_argument) sp_arguments;

/* It serves one thread. */
struct sp_argument_reader;

SP_MUST_CHECK struct sp_error *sp_argument_reader_create(struct sp_planner *planner,
                                                         struct sp_argument_reader **reader);
void sp_argument_reader_destroy(struct sp_argument_reader *reader);

/* Give the result to sp_unwind, with the same space and walk. */
struct sp_frame_visitor *sp_argument_reader_begin(struct sp_argument_reader *reader,
                                                  const struct sp_address_space *space,
                                                  const struct sp_walk *walk);

/* Appends them, leaf first. `kernel_depth` frames of the kernel's come before the walk's, which may
 * have gained Python frames and lost the interpreter's by now. */
SP_MUST_CHECK struct sp_error *sp_argument_reader_end(struct sp_argument_reader *reader,
                                                      size_t kernel_depth, sp_arguments *arguments);
