/* What of a perf map or jitdump goes into the spool: whole lines and records, without the machine
 * code, which is large, can hold constants from the program's data, and serves no analysis. */
#pragma once

#include "formats/spool/record.h"

struct sp_jit_filter {
    enum sp_file_role role;
    bool scrub; /* also leave out the patterns that V8 puts in the names of regular expressions */
};

/* Appends what is kept of the whole units that start `input`, which lies at `offset` in its file.
 * Returns how many bytes those are, or SIZE_MAX if no more of the file can be used. */
size_t sp_jit_filter_apply(struct sp_jit_filter filter, uint64_t offset, struct sp_bytes input,
                           struct sp_buffer *output);
