/* Copies the frames of one CPython thread, which must stand still meanwhile. The agent does that
 * for its own thread, in a signal handler, and sp-rec for one that is blocked or paused.
 *
 * The thread may have been stopped at any instruction, so no pointer is trusted. The kernel makes
 * every read, which therefore cannot fault, and a chain that does not add up counts as torn. */
#pragma once

#include "formats/spool/python_frames.h"
#include "formats/spool/record.h"
#include "recorder/agent/python_layout.h"

/* The addresses of the interpreter's symbols. */
struct sp_python_symbols {
    uint64_t version, runtime, code_type;
};

/* Embed it in a larger struct to give the functions a context. */
struct sp_python_reader {
    struct sp_python_symbols symbols;
    const struct sp_python_layout *layout; /* NULL for a version that is not known */
    uint64_t salt;                         /* sets this reader's IDs apart from any other's */
    /* A code object is copied only if `knows` denies its ID. It is then given to `learn`. */
    bool (*knows)(struct sp_python_reader *reader, uint64_t id);
    void (*learn)(struct sp_python_reader *reader, const struct sp_python_code_record *code);
};

enum {
    SP_PYTHON_WINDOW_SIZE = 2048,
    SP_PYTHON_FRAME_HEAD = 80, /* holds every field that is read of a frame */
    SP_PYTHON_CODE_HEAD = 208,
    SP_PYTHON_RECENT_CODES = 32,
    /* Longer ones are cut. */
    SP_PYTHON_LONGEST_TEXT = 4096,
    SP_PYTHON_LONGEST_LINE_TABLE = 56 << 10,
};

struct sp_python_recent_code {
    uint64_t address, id;
    int64_t length, first_traceable; /* in instructions */
};

/* The memory of one walk, which is too much for a signal handler's stack. */
struct sp_python_walk {
    size_t size; /* of the frames; 0 if the thread runs no Python code */
    uint8_t frames[SP_MAX_PYTHON_FRAME_BYTES];

    /* The rest is python_walk.c's. */
    struct sp_python_reader *reader;
    uint32_t tid;
    uint64_t state;
    uint64_t window_start, window_end;
    uint8_t window[SP_PYTHON_WINDOW_SIZE];
    struct sp_python_recent_code recent[SP_PYTHON_RECENT_CODES];
    uint8_t texts[2 * SP_PYTHON_LONGEST_TEXT + SP_PYTHON_LONGEST_LINE_TABLE];
};

/* `tid` is any thread of the process. False unless all could be read. */
bool sp_python_read(uint32_t tid, uint64_t address, void *to, size_t size);

/* Sets the layout. Returns PY_VERSION_HEX, or 0 if that cannot be read. */
uint64_t sp_python_choose_layout(struct sp_python_reader *reader, uint32_t tid);

/* Whether the PyThreadState at `state` is that of the thread which its own pid namespace
 * calls `own_tid`, and runs Python code. */
bool sp_python_state_is_active(const struct sp_python_reader *reader, uint32_t tid,
                               uint32_t own_tid, uint64_t state);

/* The address of such a state, or 0. */
uint64_t sp_python_find_state(const struct sp_python_reader *reader, uint32_t tid,
                              uint32_t own_tid);

/* `state` is the address of the thread's PyThreadState. */
void sp_python_walk_thread(struct sp_python_reader *reader, uint32_t tid, uint64_t state,
                           uint64_t stack_pointer, struct sp_python_walk *walk);
