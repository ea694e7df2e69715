#include "recorder/agent/python_walk.h"

#include <sys/uio.h>

#include "recorder/agent/calls.h"

enum {
    WORD = 8,
    PAGE = 4096, /* the smallest on any machine */
    INSTRUCTION_SIZE = 2,
    LONGEST_PAIR = 20,
    THREAD_STATE_HEAD = 320,
    MOST_LINKS = 1 << 14,  /* lists may change while they are read, and so may not end */
    MOST_INTERPRETERS = 8, /* that a thread is inside at once */
    POINTER_TAGS = 3,      /* from 3.14, the low bits of a frame's reference to its code */
    /* An entry this little below the stack pointer is not on another stack, but has returned. */
    RETURNED_ENTRY_DISTANCE = 64 << 10,
};

static uint64_t word_at(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    __builtin_memcpy(&word, bytes + offset, sizeof word);
    return word;
}

/* Returns how many bytes came. */
static long gather(uint32_t tid, const struct iovec *pieces, size_t count, void *to, size_t size)
{
    struct iovec local = {to, size};
    return sp_syscall(process_vm_readv, tid, &local, 1, pieces, count);
}

bool sp_python_read(uint32_t tid, uint64_t address, void *to, size_t size)
{
    return gather(tid, &(struct iovec){(void *)address, size}, 1, to, size) == (long)size;
}

uint64_t sp_python_choose_layout(struct sp_python_reader *reader, uint32_t tid)
{
    uint64_t version = 0, is_free_threaded = 0;
    sp_python_read(tid, reader->symbols.version, &version, sizeof version);
    reader->layout = sp_python_layout_of(version);
    if (reader->layout && reader->layout->minor >= 13)
        sp_python_read(tid, reader->symbols.runtime + SP_PYTHON_DEBUG_FREE_THREADED,
                       &is_free_threaded, sizeof is_free_threaded);
    if (is_free_threaded)
        reader->layout = NULL;
    return version;
}

/* Threads' states. */

/* 0 if it cannot be read. */
static uint64_t read_word(uint32_t tid, uint64_t address)
{
    uint64_t word;
    return sp_python_read(tid, address, &word, sizeof word) ? word : 0;
}

bool sp_python_state_is_active(const struct sp_python_reader *reader, uint32_t tid,
                               uint32_t own_tid, uint64_t state)
{
    const struct sp_python_layout *layout = reader->layout;
    if (!state || read_word(tid, state + layout->native_thread_id) != own_tid)
        return false;
    /* A state that is made for a new thread may bear its creator's ID at first. */
    uint64_t frame = read_word(tid, state + layout->current_frame);
    if (layout->minor < 13)
        frame = read_word(tid, frame + layout->cframe_current);
    return frame != 0;
}

static uint64_t follow_link(const struct sp_python_reader *reader, uint32_t tid, uint64_t owner,
                            uint64_t offset)
{
    if (reader->layout->minor >= 13)
        offset = read_word(tid, reader->symbols.runtime + offset);
    return read_word(tid, owner + offset);
}

/* Interpreters are listed from the newest to the main one. */
static uint64_t find_state_from(const struct sp_python_reader *reader, uint32_t tid,
                                uint32_t own_tid, uint64_t interpreter)
{
    const struct sp_python_layout *layout = reader->layout;
    for (unsigned links = 0; interpreter && links < MOST_LINKS; links++) {
        uint64_t state = follow_link(reader, tid, interpreter, layout->first_thread);
        for (; state && links < MOST_LINKS; links++) {
            if (sp_python_state_is_active(reader, tid, own_tid, state))
                return state;
            state = read_word(tid, state + SP_PYTHON_NEXT_THREAD);
        }
        interpreter = follow_link(reader, tid, interpreter, layout->next_interpreter);
    }
    return 0;
}

uint64_t sp_python_find_state(const struct sp_python_reader *reader, uint32_t tid, uint32_t own_tid)
{
    uint64_t newest =
        follow_link(reader, tid, reader->symbols.runtime, reader->layout->first_interpreter);
    return find_state_from(reader, tid, own_tid, newest);
}

/* Code objects. */

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

/* Where the characters of a string are, given its head. A string of a subclass has none here. */
static uint32_t locate_characters(const struct sp_python_layout *layout, const uint8_t *head,
                                  uint64_t *offset)
{
    uint8_t state = head[SP_PYTHON_STRING_STATE];
    *offset = state & SP_PYTHON_STRING_IS_ASCII ? layout->ascii_data : layout->unicode_data;
    if (!(state & SP_PYTHON_STRING_IS_COMPACT))
        return 0;
    return state / SP_PYTHON_STRING_WIDTH_UNIT % 8;
}

/* A code object that is freed leaves its address to the next one, and so do its strings. From 3.12
 * each has a serial number. Without one, only the start of its texts can tell them apart. */
static uint64_t mix_texts(struct sp_python_walk *walk, const uint8_t *code, uint64_t hash)
{
    enum {
        TEXTS = 3,
        START = 256
    };
    const struct sp_python_layout *layout = walk->reader->layout;
    const struct iovec pieces[TEXTS] = {{(void *)word_at(code, layout->line_table), START},
                                        {(void *)word_at(code, layout->name), START},
                                        {(void *)word_at(code, layout->file), START}};
    bool has_all = gather(walk->tid, pieces, TEXTS, walk->texts, TEXTS * START) == TEXTS * START;
    for (size_t i = 0; i < TEXTS; i++) {
        uint8_t *start = walk->texts + i * START;
        /* One of them lies at the end of a mapping. */
        if (!has_all && gather(walk->tid, &pieces[i], 1, start, START) < 0)
            continue;
        uint64_t offset = SP_PYTHON_BYTES_DATA, size = word_at(start, SP_PYTHON_OBJECT_SIZE);
        if (i > 0)
            size *= locate_characters(layout, start, &offset);
        hash = mix(hash, size);
        uint64_t end = offset + SP_MIN(size, START - offset);
        for (; offset + WORD <= end; offset += WORD)
            hash = mix(hash, word_at(start, offset));
        /* The last word ends with the text: what follows that is not its own. */
        hash = mix(hash, word_at(start, end - WORD));
    }
    return hash;
}

static uint64_t identify(struct sp_python_walk *walk, uint64_t address, const uint8_t *code)
{
    const struct sp_python_layout *layout = walk->reader->layout;
    uint32_t serial = layout->code_version ? word_at(code, layout->code_version) : 0;
    uint64_t hash = mix(mix(walk->reader->salt, address), serial);
    hash = mix(hash, (uint32_t)word_at(code, layout->first_line));
    /* code.replace() and its like share much with the original. */
    hash = mix(mix(hash, word_at(code, layout->name)), word_at(code, layout->file));
    hash = mix(hash, word_at(code, layout->line_table));
    if (!serial)
        hash = mix_texts(walk, code, hash);
    /* Seven bytes as a varint, and never that of an entry. */
    return hash >> 15 | 1;
}

/* `width` is NULL for a bytes object. What cannot be read is empty. */
static struct sp_bytes copy_text(struct sp_python_walk *walk, uint64_t address, uint8_t *to,
                                 size_t limit, uint32_t *width)
{
    uint8_t head[SP_PYTHON_STRING_STATE + 1] = {0};
    sp_python_read(walk->tid, address, head, sizeof head);
    uint64_t offset = SP_PYTHON_BYTES_DATA, size = word_at(head, SP_PYTHON_OBJECT_SIZE);
    if (width) {
        *width = locate_characters(walk->reader->layout, head, &offset);
        size *= *width;
    }
    size = SP_MIN(size, limit);
    if (!sp_python_read(walk->tid, address + offset, to, size))
        size = 0;
    return (struct sp_bytes){to, size};
}

static void copy_code(struct sp_python_walk *walk, uint64_t id, const uint8_t *code)
{
    const struct sp_python_layout *layout = walk->reader->layout;
    struct sp_python_code_record copy = {.id = id, .first_line = word_at(code, layout->first_line)};
    uint8_t *room = walk->texts;
    copy.name = copy_text(walk, word_at(code, layout->name), room, SP_PYTHON_LONGEST_TEXT,
                          &copy.name_width);
    room += copy.name.size;
    copy.file = copy_text(walk, word_at(code, layout->file), room, SP_PYTHON_LONGEST_TEXT,
                          &copy.file_width);
    room += copy.file.size;
    copy.line_table = copy_text(walk, word_at(code, layout->line_table), room,
                                SP_PYTHON_LONGEST_LINE_TABLE, NULL);
    walk->reader->learn(walk->reader, &copy);
}

/* A freed object keeps its type, and has 0 or the allocator's link in place of its count. */
static bool is_live_code(const struct sp_python_reader *reader, const uint8_t *code)
{
    uint64_t count = word_at(code, 0);
    return word_at(code, SP_PYTHON_OBJECT_TYPE) == reader->symbols.code_type && (uint32_t)count &&
           !(uint16_t)(count >> 32);
}

/* NULL if there is no code object at the address. */
static const struct sp_python_recent_code *code_at(struct sp_python_walk *walk, uint64_t address)
{
    struct sp_python_reader *reader = walk->reader;
    struct sp_python_recent_code *recent = &walk->recent[mix(0, address) % SP_PYTHON_RECENT_CODES];
    if (address && recent->address == address)
        return recent;
    uint8_t code[SP_PYTHON_CODE_HEAD];
    if (!sp_python_read(walk->tid, address, code, reader->layout->instructions) ||
        !is_live_code(reader, code))
        return NULL;
    *recent = (struct sp_python_recent_code){
        .address = address,
        .id = identify(walk, address, code),
        .length = (int64_t)word_at(code, SP_PYTHON_OBJECT_SIZE),
        .first_traceable = (int32_t)word_at(code, reader->layout->first_traceable)};
    if (!reader->knows(reader, recent->id))
        copy_code(walk, recent->id, code);
    return recent;
}

/* Frames. */

static void add_varint(struct sp_python_walk *walk, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        walk->frames[walk->size++] = (uint8_t)value | 0x80;
    walk->frames[walk->size++] = (uint8_t)value;
}

static void add_pair(struct sp_python_walk *walk, uint64_t code, uint64_t place)
{
    add_varint(walk, code);
    add_varint(walk, place);
}

/* A frame's callers mostly lie just below it, so one read serves many. NULL if it is not there. */
static const uint8_t *frame_at(struct sp_python_walk *walk, uint64_t address)
{
    uint64_t end = address + SP_PYTHON_FRAME_HEAD;
    if (address % WORD || end < address)
        return NULL;
    if (address < walk->window_start || end > walk->window_end) {
        uint64_t below = SP_MIN(address % PAGE, SP_PYTHON_WINDOW_SIZE - SP_PYTHON_FRAME_HEAD);
        walk->window_start = address - below;
        walk->window_end = end;
        if (!sp_python_read(walk->tid, walk->window_start, walk->window, end - walk->window_start))
            return NULL;
    }
    return walk->window + (address - walk->window_start);
}

/* As in a traceback, a frame that has not reached its first line is left out. */
static bool add_frame(struct sp_python_walk *walk, const uint8_t *frame)
{
    const struct sp_python_layout *layout = walk->reader->layout;
    const struct sp_python_recent_code *code =
        code_at(walk, word_at(frame, layout->code) & ~(uint64_t)POINTER_TAGS);
    if (!code)
        return false;
    uint64_t first = code->address + layout->instructions;
    int64_t index = (int64_t)(word_at(frame, layout->instruction) - first) / INSTRUCTION_SIZE;
    if (index < -1 || index > code->length)
        return false;
    if (index >= code->first_traceable || frame[layout->owner] == SP_PYTHON_OWNED_BY_GENERATOR)
        add_pair(walk, code->id, (uint64_t)SP_MAX(index, 0));
    return true;
}

/* Before 3.13, each call of the interpreter's loop has a _PyCFrame on the C stack. */
struct c_frame {
    uint64_t address;
    uint64_t current, previous; /* as they lie there */
};

static bool read_c_frame(const struct sp_python_walk *walk, uint64_t address,
                         struct c_frame *c_frame)
{
    *c_frame = (struct c_frame){.address = address};
    if (!address)
        return true;
    if (!sp_python_read(walk->tid, address + walk->reader->layout->cframe_current,
                        &c_frame->current, 2 * WORD))
        return false;
    /* One is published before it is filled in. The true outermost is part of the thread's state. */
    return c_frame->previous || address == walk->state + walk->reader->layout->root_cframe;
}

struct chain {
    uint64_t frame;              /* the next to be read */
    struct c_frame inner, outer; /* that of the frame's call of the loop, and of the call before */
    uint64_t free_start, free_end; /* of the data stack, where frames are that have returned */
    uint64_t chunk;                /* the start of that part of the data stack */
    uint64_t last_pushed;          /* the last frame that was read from the data stack */
    uint64_t interpreter, own_tid;
    uint64_t stack_pointer;
    bool has_entered; /* the last frame was an entry */
};

/* Adds a frame and moves on to its caller. False if the chain is torn. */
static bool step(struct sp_python_walk *walk, struct chain *chain)
{
    const struct sp_python_layout *layout = walk->reader->layout;
    uint64_t address = chain->frame;
    const uint8_t *frame = frame_at(walk, address);
    if (!frame || (address >= chain->free_start && address < chain->free_end))
        return false;
    chain->frame = word_at(frame, layout->previous);
    bool is_shim = frame[layout->owner] >= SP_PYTHON_OWNED_BY_C_STACK;
    if (!is_shim && !add_frame(walk, frame))
        return false;

    if (!is_shim && frame[layout->owner] != SP_PYTHON_OWNED_BY_GENERATOR)
        chain->last_pushed = address;

    chain->has_entered = is_shim;
    if (layout->minor < 13) {
        /* A call's frames must end where those of the call before begin. */
        bool is_last = chain->frame == chain->outer.current;
        /* A generator that is thrown into keeps the flag of its last run. */
        if (layout->is_entry)
            chain->has_entered = is_last && frame[layout->is_entry];
        if (chain->has_entered != is_last)
            return false;
        if (layout->is_entry)
            address = chain->inner.address;
    }
    if (!chain->has_entered)
        return true;
    add_pair(walk, SP_PYTHON_ENTRY, address);
    chain->inner = chain->outer;
    return chain->stack_pointer - address - 1 >= RETURNED_ENTRY_DISTANCE &&
           read_c_frame(walk, chain->inner.previous, &chain->outer);
}

/* Whether the calls that are left run no frames, and lead to the thread's state. There is none but
 * the outermost, or one more in a greenlet. */
static bool is_at_root(const struct chain *chain)
{
    return !chain->outer.current && !chain->outer.previous;
}

static enum sp_python_outcome follow(struct sp_python_walk *walk, struct chain *chain)
{
    /* Brent's test for a loop: the chain must not come back to a frame that is kept ever longer. */
    uint64_t kept = 0;
    for (unsigned steps = 1; chain->frame; steps++) {
        if (walk->size > sizeof walk->frames - 2 * LONGEST_PAIR || steps > sizeof walk->frames)
            return SP_PYTHON_TOO_DEEP;
        if (chain->frame == kept)
            return SP_PYTHON_TORN;
        if (!(steps & (steps - 1)))
            kept = chain->frame;
        if (!step(walk, chain))
            return SP_PYTHON_TORN;
    }
    /* A new frame may be published before its link to its caller is written. The stale link may end
     * the chain early, with frames left below it. */
    bool leaves_frames = chain->last_pushed > chain->chunk + SP_PYTHON_FIRST_FRAME_OF_CHUNK &&
                         chain->last_pushed < chain->free_start;
    return chain->has_entered && is_at_root(chain) && !leaves_frames ? SP_PYTHON_WHOLE
                                                                     : SP_PYTHON_TORN;
}

/* Leaves it at the innermost frame. */
static enum sp_python_outcome begin_chain(const struct sp_python_walk *walk, struct chain *chain)
{
    const struct sp_python_layout *layout = walk->reader->layout;
    uint8_t state[THREAD_STATE_HEAD];
    if (!sp_python_read(walk->tid, walk->state, state, layout->datastack_top + 2 * WORD))
        return SP_PYTHON_MISSED;
    chain->interpreter = word_at(state, SP_PYTHON_THREADS_INTERPRETER);
    chain->own_tid = word_at(state, layout->native_thread_id);
    chain->chunk = word_at(state, layout->datastack_top - WORD);
    chain->free_start = word_at(state, layout->datastack_top);
    chain->free_end = word_at(state, layout->datastack_top + WORD);
    chain->frame = word_at(state, layout->current_frame);
    if (layout->minor >= 13)
        return SP_PYTHON_WHOLE;
    if (!read_c_frame(walk, chain->frame, &chain->inner) ||
        !read_c_frame(walk, chain->inner.previous, &chain->outer))
        return SP_PYTHON_TORN;
    chain->frame = chain->inner.current;
    return SP_PYTHON_WHOLE;
}

void sp_python_walk_thread(struct sp_python_reader *reader, uint32_t tid, uint64_t state,
                           uint64_t stack_pointer, struct sp_python_walk *walk)
{
    walk->reader = reader;
    walk->tid = tid;
    walk->state = state;
    walk->window_end = 0;
    memset(walk->recent, 0, sizeof walk->recent);
    walk->size = 1;

    /* A thread that has entered a subinterpreter has its outer frames in an older one. */
    enum sp_python_outcome outcome = SP_PYTHON_WHOLE;
    for (unsigned i = 0; i < MOST_INTERPRETERS && walk->state && outcome == SP_PYTHON_WHOLE; i++) {
        struct chain chain = {.stack_pointer = stack_pointer};
        outcome = begin_chain(walk, &chain);
        if (outcome == SP_PYTHON_WHOLE && (chain.frame || !is_at_root(&chain)))
            outcome = follow(walk, &chain);
        uint64_t older =
            follow_link(reader, tid, chain.interpreter, reader->layout->next_interpreter);
        walk->state = find_state_from(reader, tid, chain.own_tid, older);
    }
    walk->frames[0] = outcome;
    if (outcome >= SP_PYTHON_TORN)
        walk->size = 1;
    else if (walk->size == 1)
        walk->size = 0;
}
