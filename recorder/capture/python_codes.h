/* The Python code objects of a recording. Whoever reads a process gives them IDs of its own, which
 * follow from addresses. The spool gets small numbers instead, one for each distinct content in any
 * process, and each segment gets those code objects that its samples name. */
#pragma once

#include "formats/base/interner.h"
#include "formats/base/map.h"
#include "formats/spool/record.h"

/* Zeroed, it is empty. */
struct sp_python_codes {
    struct sp_interner
        contents; /* the fields of each one's record; its number is its index plus 1 */
    size_t content_bytes;
    struct sp_map stated;    /* the numbers that this segment has */
    struct sp_map processes; /* by pid, a map from ID to number */
    struct sp_buffer scratch, frames;
};

void sp_python_codes_free(struct sp_python_codes *codes);

SP_MUST_CHECK struct sp_error *sp_python_codes_add(struct sp_python_codes *codes, uint32_t pid,
                                                   const struct sp_python_code_record *code);
bool sp_python_codes_has(const struct sp_python_codes *codes, uint32_t pid, uint64_t id);
void sp_python_codes_forget_process(struct sp_python_codes *codes, uint32_t pid);

/* Puts numbers in place of the IDs in a sample's frames, which then last until the next call. */
SP_MUST_CHECK struct sp_error *sp_python_codes_number(struct sp_python_codes *codes,
                                                      struct sp_record *sample);

/* Passes on the code objects that numbered frames name, unless this segment has them. */
SP_MUST_CHECK struct sp_error *sp_python_codes_state(struct sp_python_codes *codes,
                                                     struct sp_bytes frames, struct sp_sink *sink);

static inline void sp_python_codes_begin_segment(struct sp_python_codes *codes)
{
    sp_map_free(&codes->stated);
}
