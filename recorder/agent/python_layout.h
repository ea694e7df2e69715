/* Where CPython keeps what a walk reads, on a 64-bit machine and with the GIL. All are offsets in
 * bytes, which a test checks against each version's own headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define SP_UNKNOWN_PYTHON_ADVICE                                                                   \
    "--python does not know this version of Python, so it has only native frames; use CPython "    \
    "3.11 to 3.14, not free-threaded"

/* The same in every version. */
enum {
    SP_PYTHON_OBJECT_TYPE = 8,
    SP_PYTHON_OBJECT_SIZE = 16, /* in instructions, characters or bytes */
    SP_PYTHON_BYTES_DATA = 32,
    SP_PYTHON_STRING_STATE = 32,
    SP_PYTHON_NEXT_THREAD = 8,
    SP_PYTHON_THREADS_INTERPRETER = 16,
    SP_PYTHON_FIRST_FRAME_OF_CHUNK = 32,
    SP_PYTHON_DEBUG_FREE_THREADED = 16,

    /* Bits of a string's state. Three of them hold the bytes of a character. */
    SP_PYTHON_STRING_WIDTH_UNIT = 1 << 2,
    SP_PYTHON_STRING_IS_COMPACT = 1 << 5,
    SP_PYTHON_STRING_IS_ASCII = 1 << 6,

    /* Values of a frame's owner. The last is the least that marks an entry from C. */
    SP_PYTHON_OWNED_BY_THREAD = 0,
    SP_PYTHON_OWNED_BY_GENERATOR = 1,
    SP_PYTHON_OWNED_BY_C_STACK = 3,
};

struct sp_python_layout {
    uint16_t minor;
    /* In _PyRuntime and PyInterpreterState. From 3.13 these may move between releases, and each is
     * the place in _Py_DebugOffsets that holds the offset. */
    uint16_t first_interpreter, next_interpreter, first_thread;
    /* In PyThreadState. Before 3.13, `current_frame` leads to a _PyCFrame. The data stack's top
     * lies between its chunk and its limit. */
    uint16_t native_thread_id, current_frame, datastack_top, root_cframe;
    uint16_t cframe_current; /* the previous _PyCFrame follows it */
    /* In _PyInterpreterFrame. Only 3.11 has `is_entry`. */
    uint16_t code, previous, instruction, owner, is_entry;
    /* In PyCodeObject. 3.11 has no `code_version`. */
    uint16_t first_line, code_version, file, name, line_table, first_traceable, instructions;
    uint16_t ascii_data, unicode_data;
};

/* Takes PY_VERSION_HEX. NULL for a version that is not known. */
static inline const struct sp_python_layout *sp_python_layout_of(uint64_t version)
{
    /* clang-format off */
    static const struct sp_python_layout layouts[] = {
        {.minor = 11, .first_interpreter = 40, .next_interpreter = 0, .first_thread = 16,
         .native_thread_id = 160, .current_frame = 56, .datastack_top = 304,
         .root_cframe = 336, .cframe_current = 8,
         .code = 32, .previous = 48, .instruction = 56, .owner = 69, .is_entry = 68,
         .first_line = 72, .file = 112, .name = 128, .line_table = 136,
         .first_traceable = 168, .instructions = 184, .ascii_data = 48, .unicode_data = 72},
        {.minor = 12, .first_interpreter = 40, .next_interpreter = 0, .first_thread = 72,
         .native_thread_id = 144, .current_frame = 56, .datastack_top = 240,
         .root_cframe = 272, .cframe_current = 0,
         .code = 0, .previous = 8, .instruction = 56, .owner = 70,
         .first_line = 68, .code_version = 92, .file = 112, .name = 128, .line_table = 136,
         .first_traceable = 176, .instructions = 192, .ascii_data = 40, .unicode_data = 56},
        {.minor = 13, .first_interpreter = 40, .next_interpreter = 64, .first_thread = 72,
         .native_thread_id = 160, .current_frame = 72, .datastack_top = 240,
         .code = 0, .previous = 8, .instruction = 56, .owner = 70,
         .first_line = 68, .code_version = 92, .file = 112, .name = 128, .line_table = 136,
         .first_traceable = 184, .instructions = 200, .ascii_data = 40, .unicode_data = 56},
        {.minor = 14, .first_interpreter = 40, .next_interpreter = 64, .first_thread = 72,
         .native_thread_id = 160, .current_frame = 72, .datastack_top = 240,
         .code = 0, .previous = 8, .instruction = 56, .owner = 74,
         .first_line = 68, .code_version = 92, .file = 112, .name = 128, .line_table = 136,
         .first_traceable = 192, .instructions = 208, .ascii_data = 40, .unicode_data = 56},
    };
    /* clang-format on */
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (version >> 16 == (3u << 8 | layouts[i].minor))
            return &layouts[i];
    return NULL;
}
