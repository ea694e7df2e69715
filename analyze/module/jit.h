/* The code that one process generated, from its perf map and jitdump. For one thread. */
#pragma once

#include "analyze/module/attachments.h"

struct sp_jit;

struct sp_jit_code {
    uint64_t start, size;
    uint32_t number; /* tells it from other code of the process, also at the same address */
    const char *name;
    bool from_jitdump;
};

/* `*jit` is NULL if the process left neither file. */
SP_MUST_CHECK struct sp_error *sp_jit_open(const struct sp_attachments *attachments, uint32_t pid,
                                           uint64_t start_ns, enum sp_arch arch,
                                           struct sp_jit **jit);
void sp_jit_destroy(struct sp_jit *jit);

/* The code that was at `address` at that time, or NULL. Valid as long as `jit`. */
const struct sp_jit_code *sp_jit_find(const struct sp_jit *jit, uint64_t address, uint64_t time_ns);

/* NULL and 0 where unknown. */
void sp_jit_source_line(const struct sp_jit_code *code, uint64_t address, const char **file,
                        uint32_t *line);

/* Appends an ELF image, for sp_cfi_view_image, whose .eh_frame describes the code at
 * its runtime addresses. Appends nothing if the code has no unwind data. */
SP_MUST_CHECK struct sp_error *sp_jit_unwind_image(const struct sp_jit *jit,
                                                   const struct sp_jit_code *code,
                                                   struct sp_buffer *image);
