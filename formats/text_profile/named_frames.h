/* A text profile has no addresses and no stack copies: its stacks come with names. Its reader
 * states each frame once, as a NAMED_FRAME record with a number, and each NAMED_SAMPLE lists those
 * numbers.
 */
#pragma once

#include "formats/base/interner.h"
#include "formats/spool/record.h"

/* Zeroed, it is empty. */
struct sp_frame_numbering {
    struct sp_interner frames;
    struct sp_buffer key;
};

/* Gives the frame's number, and passes its record on if the frame is new. `frame.id` is ignored,
 * and a NULL text is "". */
SP_MUST_CHECK struct sp_error *sp_number_frame(struct sp_frame_numbering *numbering,
                                               struct sp_named_frame_record frame,
                                               struct sp_sink *sink, uint32_t *number);

void sp_frame_numbering_free(struct sp_frame_numbering *numbering);
