/* Keeps the kernel's argument and environment block, at the top of a main stack, out of samples. */
#pragma once

#include "recorder/target/tracker.h"

/* Shortens the stack copy so that it ends below the block, and the user chain so that it holds only
 * code addresses: a frame pointer that is none may have led the kernel into the block. `process`
 * may be NULL; it remembers where the block is, in case the program overwrites the evidence. */
void sp_cut_arguments(struct sp_sample_record *sample, struct sp_tracked_process *process);
