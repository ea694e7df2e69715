/* Copies the frames of one CPython thread, which must stand still meanwhile. The agent does that
 * for its own thread, in a signal handler, and sp-rec for one that is blocked or paused.
 *
 * The thread may have been stopped at any instruction, so no pointer is trusted. The kernel makes
 * every read outside the reader's own stack, which therefore cannot fault, and a chain that does
 * not add up counts as torn. */
#pragma once

#include <sys/uio.h>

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
    /* Where a thread reads itself: the part of its stack that is in use, and so needs no care. */
    uint64_t own_stack_start, own_stack_end;
    /* A code object is copied only if `knows` denies its ID. It is then given to `learn`. */
    bool (*knows)(struct sp_python_reader *reader, uint64_t id);
    void (*learn)(struct sp_python_reader *reader, const struct sp_python_code_record *code);
};

enum {
    SP_PYTHON_WINDOW_SIZE = 4096,
    SP_PYTHON_FRAME_HEAD = 80, /* holds every field that is read of a frame */
    SP_PYTHON_CODE_HEAD = 200, /* and this, of a code object */
    SP_PYTHON_CODES_AT_ONCE = 64,
    SP_PYTHON_TEXTS = 3, /* of a code object: its name, file and line table */
    SP_PYTHON_MOST_LINKS = 2048,
    /* Longer ones are cut. */
    SP_PYTHON_LONGEST_TEXT = 4096,
    SP_PYTHON_LONGEST_LINE_TABLE = 56 << 10,
};

/* A frame or an entry, as the chain gives it. */
struct sp_python_link {
    uint64_t code, place; /* the addresses of its code object, and of its instruction or itself */
    uint8_t code_index;
    bool is_entry, is_generator;
};

struct sp_python_window {
    uint64_t start, end;
    uint8_t bytes[SP_PYTHON_WINDOW_SIZE];
};

/* The memory of one walk, which is too much for a signal handler's stack. */
struct sp_python_walk {
    size_t size; /* of the frames; 0 if the thread runs no Python code */
    uint8_t frames[SP_MAX_PYTHON_FRAME_BYTES];

    /* The rest is python_walk.c's. */
    struct sp_python_reader *reader;
    uint32_t tid;
    uint64_t state;
    struct sp_python_window windows[2];
    unsigned kept_window;
    size_t link_count;
    struct sp_python_link links[SP_PYTHON_MOST_LINKS];
    /* Of the code objects that are being read. A system call for each would take too long. */
    uint64_t addresses[SP_PYTHON_CODES_AT_ONCE], ids[SP_PYTHON_CODES_AT_ONCE];
    uint8_t codes[SP_PYTHON_CODES_AT_ONCE][SP_PYTHON_CODE_HEAD];
    struct iovec pieces[SP_PYTHON_CODES_AT_ONCE * SP_PYTHON_TEXTS];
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
