/* The kernel numbers registers in an order of its own. */
#pragma once

#include "formats/perf_event/parser.h"

/* Fills the sample's registers from `values`, which has one for each bit of `perf_mask`. */
void sp_perf_take_registers(enum sp_arch arch, uint64_t perf_mask, const sp_perf_word *values,
                            struct sp_sample_record *sample);

/* True if the stack copy ends where user space does, which is where the kernel shortens it. */
bool sp_perf_copy_ends_user_space(enum sp_arch arch, const struct sp_sample_record *sample);
