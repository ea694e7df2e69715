#include "recorder/agent/python_walk.h"

#include "recorder/agent/calls.h"

enum {
    WORD = 8,
    PAGE = 4096, /* the smallest on any machine */
    INSTRUCTION_SIZE = 2,
    LONGEST_PAIR = 20,
    TEXT_START = 192,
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

bool sp_python_read(uint32_t tid, uint64_t address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};
    return sp_syscall(process_vm_readv, tid, &local, 1, &remote, 1) == (long)size;
}

static bool read_memory(const struct sp_python_walk *walk, uint64_t address, void *to, size_t size)
{
    const struct sp_python_reader *reader = walk->reader;
    if (address < reader->own_stack_start || address > reader->own_stack_end ||
        size > reader->own_stack_end - address)
        return sp_python_read(walk->tid, address, to, size);
    memcpy(to, (const void *)address, size);
    return true;
}

/* Copies the walk's first `count` pieces, each of `size` bytes. What cannot be read is zero. */
static void read_pieces(struct sp_python_walk *walk, size_t count, size_t size, uint8_t *to)
{
    struct iovec whole = {to, count * size};
#ifdef SP_IN_AGENT
    /* The kernel pins each remote piece, which takes a microsecond. So the pieces are the local
     * side here, from where the thread writes to itself. */
    long copied = sp_syscall(process_vm_writev, walk->tid, walk->pieces, count, &whole, 1);
#else
    long copied = sp_syscall(process_vm_readv, walk->tid, &whole, 1, walk->pieces, count);
#endif
    for (size_t i = (size_t)SP_MAX(copied, 0) / size; i < count; i++) {
        memset(to + i * size, 0, size);
        sp_python_read(walk->tid, (uintptr_t)walk->pieces[i].iov_base, to + i * size, size);
    }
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
    uint64_t word = 0;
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

/* `start` is that of a string, or of a bytes object. */
static uint64_t mix_text(const struct sp_python_layout *layout, uint64_t hash, const uint8_t *start,
                         bool is_string)
{
    uint64_t offset = SP_PYTHON_BYTES_DATA, size = word_at(start, SP_PYTHON_OBJECT_SIZE);
    if (is_string)
        size *= locate_characters(layout, start, &offset);
    uint64_t end = offset + SP_MIN(size, TEXT_START - offset);
    for (; offset + WORD <= end; offset += WORD)
        hash = mix(hash, word_at(start, offset));
    /* The last word ends with the text: what follows that is not its own. */
    return mix(mix(hash, size), word_at(start, end - WORD));
}

/* A code object that is freed leaves its address to the next one, and so do its strings. From 3.12
 * each has a serial number. Without one, only the start of its texts can tell them apart. */
static void identify(struct sp_python_walk *walk, size_t count)
{
    const struct sp_python_layout *layout = walk->reader->layout;
    const uint16_t texts[SP_PYTHON_TEXTS] = {layout->line_table, layout->name, layout->file};
    bool has_serials = true;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *code = walk->codes[i];
        uint32_t serial = layout->code_version ? word_at(code, layout->code_version) : 0;
        has_serials &= serial != 0;
        uint64_t hash = mix(mix(walk->reader->salt, walk->addresses[i]), serial);
        hash = mix(hash, (uint32_t)word_at(code, layout->first_line));
        for (size_t text = 0; text < SP_PYTHON_TEXTS; text++) {
            uint64_t address = word_at(code, texts[text]);
            walk->pieces[i * SP_PYTHON_TEXTS + text] = (struct iovec){(void *)address, TEXT_START};
            hash = mix(hash, address);
        }
        walk->ids[i] = hash;
    }
    if (!has_serials)
        read_pieces(walk, count * SP_PYTHON_TEXTS, TEXT_START, walk->texts);
    for (size_t i = 0; i < count; i++) {
        bool has_serial =
            layout->code_version && (uint32_t)word_at(walk->codes[i], layout->code_version);
        for (size_t text = 0; !has_serial && text < SP_PYTHON_TEXTS; text++)
            walk->ids[i] =
                mix_text(layout, walk->ids[i],
                         walk->texts + (i * SP_PYTHON_TEXTS + text) * TEXT_START, text > 0);
        /* Seven bytes as a varint, and never that of an entry. */
        walk->ids[i] = walk->ids[i] >> 15 | 1;
    }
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

/* Reads the code objects at the walk's first `count` addresses. False if one is not there. */
static bool read_codes(struct sp_python_walk *walk, size_t count)
{
    struct sp_python_reader *reader = walk->reader;
    for (size_t i = 0; i < count; i++)
        walk->pieces[i] = (struct iovec){(void *)walk->addresses[i], SP_PYTHON_CODE_HEAD};
    read_pieces(walk, count, SP_PYTHON_CODE_HEAD, walk->codes[0]);
    for (size_t i = 0; i < count; i++) {
        if (!is_live_code(reader, walk->codes[i]))
            return false;
    }
    identify(walk, count);
    for (size_t i = 0; i < count; i++) {
        if (!reader->knows(reader, walk->ids[i]))
            copy_code(walk, walk->ids[i], walk->codes[i]);
    }
    return true;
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

/* As in a traceback, a frame that has not reached its first line is left out. */
static bool add_frame(struct sp_python_walk *walk, const struct sp_python_link *link)
{
    const struct sp_python_layout *layout = walk->reader->layout;
    const uint8_t *code = walk->codes[link->code_index];
    int64_t index = (int64_t)(link->place - link->code - layout->instructions) / INSTRUCTION_SIZE;
    if (index < -1 || index > (int64_t)word_at(code, SP_PYTHON_OBJECT_SIZE))
        return false;
    if (index >= (int32_t)word_at(code, layout->first_traceable) || link->is_generator)
        add_pair(walk, walk->ids[link->code_index], (uint64_t)SP_MAX(index, 0));
    return true;
}

/* Lists the distinct code objects of the links from `*end` on, for as many as there is room. */
static size_t list_codes(struct sp_python_walk *walk, size_t *end)
{
    size_t count = 0;
    for (; *end < walk->link_count; ++*end) {
        struct sp_python_link *link = &walk->links[*end];
        if (link->is_entry)
            continue;
        size_t index = 0;
        while (index < count && walk->addresses[index] != link->code)
            index++;
        if (index == SP_PYTHON_CODES_AT_ONCE)
            break;
        walk->addresses[index] = link->code;
        link->code_index = (uint8_t)index;
        count = SP_MAX(count, index + 1);
    }
    return count;
}

/* Turns the links into the walk's frames. `outcome` is that of finding them. */
static enum sp_python_outcome add_links(struct sp_python_walk *walk, enum sp_python_outcome outcome)
{
    for (size_t next = 0, end = 0; next < walk->link_count; next++) {
        if (next == end && !read_codes(walk, list_codes(walk, &end)))
            return SP_PYTHON_TORN;
        if (walk->size > sizeof walk->frames - LONGEST_PAIR)
            return SP_PYTHON_TOO_DEEP;
        const struct sp_python_link *link = &walk->links[next];
        if (link->is_entry)
            add_pair(walk, SP_PYTHON_ENTRY, link->place);
        else if (!add_frame(walk, link))
            return SP_PYTHON_TORN;
    }
    return outcome;
}

/* A frame's callers mostly lie just below it on the data stack, so one read serves many. Other
 * frames lie elsewhere, and leave that window as it is. NULL if it is not there. */
static const uint8_t *frame_at(struct sp_python_walk *walk, uint64_t address)
{
    uint64_t end = address + SP_PYTHON_FRAME_HEAD;
    if (address % WORD || end < address)
        return NULL;
    const struct sp_python_window *kept = &walk->windows[walk->kept_window];
    if (address >= kept->start && end <= kept->end)
        return kept->bytes + (address - kept->start);

    struct sp_python_window *spare = &walk->windows[1 - walk->kept_window];
    uint64_t below = SP_MIN(address % PAGE, sizeof spare->bytes - SP_PYTHON_FRAME_HEAD);
    if (address >= walk->reader->own_stack_start && address < walk->reader->own_stack_end)
        below = 0;
    spare->start = address - below;
    spare->end = end;
    if (!read_memory(walk, spare->start, spare->bytes, end - spare->start))
        return NULL;
    const uint8_t *frame = spare->bytes + below;
    if (frame[walk->reader->layout->owner] == SP_PYTHON_OWNED_BY_THREAD)
        walk->kept_window = 1 - walk->kept_window;
    return frame;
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
    if (!read_memory(walk, address + walk->reader->layout->cframe_current, &c_frame->current,
                     2 * WORD))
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

/* Links a frame, and moves on to its caller. False if the chain is torn. */
static bool step(struct sp_python_walk *walk, struct chain *chain)
{
    const struct sp_python_layout *layout = walk->reader->layout;
    uint64_t address = chain->frame;
    const uint8_t *frame = frame_at(walk, address);
    if (!frame || (address >= chain->free_start && address < chain->free_end))
        return false;
    chain->frame = word_at(frame, layout->previous);
    bool is_shim = frame[layout->owner] >= SP_PYTHON_OWNED_BY_C_STACK;
    bool is_generator = frame[layout->owner] == SP_PYTHON_OWNED_BY_GENERATOR;
    if (!is_shim)
        walk->links[walk->link_count++] =
            (struct sp_python_link){.code = word_at(frame, layout->code) & ~(uint64_t)POINTER_TAGS,
                                    .place = word_at(frame, layout->instruction),
                                    .is_generator = is_generator};

    if (!is_shim && !is_generator)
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
    walk->links[walk->link_count++] = (struct sp_python_link){.place = address, .is_entry = true};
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
        if (walk->link_count + 2 > SP_COUNT_OF(walk->links))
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
    walk->windows[0].end = 0;
    walk->kept_window = 0;
    walk->link_count = 0;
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
    if (outcome < SP_PYTHON_TORN)
        outcome = add_links(walk, outcome);
    walk->frames[0] = outcome;
    if (outcome >= SP_PYTHON_TORN)
        walk->size = 1;
    else if (walk->size == 1)
        walk->size = 0;
}
