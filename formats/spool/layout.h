/* The fields of each record type, in the order in which a chunk holds them. */
#pragma once

#include "formats/base/cursor.h"
#include "formats/spool/record.h"

/* Not a record of the recording: it opens a timeline chunk, and repeats the state records of the
 * one before, for a reader that lost it. */
enum {
    SP_WIRE_RECAP = 63
};

enum sp_field_kind {
    SP_FIELD_U32,
    SP_FIELD_U64,
    SP_FIELD_STRING,
    SP_FIELD_BYTES
};

struct sp_field {
    const char *name;
    uint16_t offset; /* in struct sp_record */
    uint16_t kind;
};

struct sp_record_layout {
    const char *name;
    bool is_state; /* later records cannot be understood without it */
    uint8_t field_count;
    const struct sp_field *fields; /* none for a sample, which has a codec of its own */
};

/* NULL for an unknown type. */
const struct sp_record_layout *sp_record_layout(uint64_t type);

/* pid, tid and the time, which is coded against `*previous_ns` and then replaces it. */
void sp_record_put_start(const struct sp_record *record, uint64_t *previous_ns,
                         struct sp_buffer *body);
void sp_record_take_start(struct sp_cursor *body, uint64_t *previous_ns, struct sp_record *record);

void sp_record_put_fields(const struct sp_record *record, struct sp_buffer *body);
/* `record->type` is set, and known. Strings and bytes stay in `body`. */
void sp_record_take_fields(struct sp_cursor *body, struct sp_record *record);
/* Refuses a record that was read whole, but is past a limit of record.h. */
SP_MUST_CHECK struct sp_error *sp_record_check_limits(const struct sp_record *record);
