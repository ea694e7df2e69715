/* The Python frames of a sample: one byte that says how the walk went, and then a pair of varints
 * for each frame, innermost first. A pair is a code object's ID and the index of the instruction
 * that the frame is at.
 *
 * A pair with the ID 0 is an entry: the frames since the last one run in a single call of the
 * interpreter's loop, whose native frame holds the address that the pair gives. */
#pragma once

#include "formats/base/cursor.h"

enum {
    SP_MAX_PYTHON_FRAME_BYTES = 16384,
    SP_PYTHON_ENTRY = 0,
};

enum sp_python_outcome {
    SP_PYTHON_WHOLE = 1,
    SP_PYTHON_TOO_DEEP, /* the outermost frames are missing */
    /* These have no frames. */
    SP_PYTHON_TORN,   /* the thread was halfway through linking or unlinking a frame */
    SP_PYTHON_MISSED, /* it could not be read while it stood still */
};

struct sp_python_frame {
    uint64_t code;
    uint64_t place; /* the instruction's index, or the entry's address */
};

/* `frames` is past the first byte. False at their end. */
static inline bool sp_python_next_frame(struct sp_cursor *frames, struct sp_python_frame *frame)
{
    frame->code = sp_cursor_varint(frames);
    frame->place = sp_cursor_varint(frames);
    return !frames->failed;
}
