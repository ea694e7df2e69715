#include "recorder/agent/python.h"

#include "recorder/agent/python_walk.h"

enum {
    MOST_WALKS = 32, /* at once, in one process */
    SENT_IDS = 1 << 14,
};

struct walk_memory {
    uint64_t sent_ids[SENT_IDS]; /* one that is overwritten is merely sent again */
    struct sp_python_walk walks[MOST_WALKS];
};

/* That of one sample. */
struct sample_reader {
    struct sp_python_reader reader;
    enum sp_when_full when_full;
};

static struct sp_python_reader own_reader;
static uint64_t own_version;
static struct walk_memory *memory;
static bool is_in_use[MOST_WALKS];
static bool came_by_dlopen;
/* It only reads a key of libc's thread-specific data, so a signal handler may call it. But it waits
 * until Python code has run: before that, the loader may still have to bind its calls, which takes
 * more stack than the handler has. */
static void *(*this_thread_state)(void);
static bool has_run_code;

static uint64_t *place_of(uint64_t id)
{
    return &memory->sent_ids[id / 2 % SENT_IDS];
}

static bool is_sent(struct sp_python_reader *reader, uint64_t id)
{
    (void)reader;
    return __atomic_load_n(place_of(id), __ATOMIC_ACQUIRE) == id;
}

static void send_code(struct sp_python_reader *reader, const struct sp_python_code_record *code)
{
    size_t size = code->name.size + code->file.size + code->line_table.size;
    struct sp_slot slot;
    enum sp_when_full when_full = SP_CONTAINER_OF(reader, struct sample_reader, reader)->when_full;
    struct sp_python_code_message *message =
        sp_begin_message(&slot, SP_MESSAGE_PYTHON_CODE, sizeof *message + size, when_full);
    if (!message)
        return;
    message->id = code->id;
    message->first_line = code->first_line;
    message->name_size = code->name.size;
    message->file_size = code->file.size;
    message->name_width = code->name_width;
    message->file_width = code->file_width;
    /* The three lie one after the other. */
    memcpy(message->texts, code->name.data, size);
    sp_send(&slot);
    __atomic_store_n(place_of(code->id), code->id, __ATOMIC_RELEASE);
}

/* The program's own definition comes first, as it does for the loader. */
static uint64_t find(const char *name)
{
    void *address = sp_find_symbol(name, SP_BEFORE_AGENT);
    return (uintptr_t)(address ? address : sp_find_symbol(name, SP_AFTER_AGENT));
}

void sp_python_follow_fork(void)
{
    memset(is_in_use, 0, sizeof is_in_use);
    own_reader.salt = sp_agent_clock_ns(CLOCK_MONOTONIC) ^ (uint64_t)sp_agent.pid << 40;
}

void sp_python_start(void)
{
    if (!sp_agent.settings.python)
        return;
    own_reader = (struct sp_python_reader){
        .symbols = {find("Py_Version"), find("_PyRuntime"), find("PyCode_Type")},
        .knows = is_sent,
        .learn = send_code};
    if (!own_reader.symbols.code_type)
        return;
    sp_python_follow_fork();
    own_version = sp_python_choose_layout(&own_reader, sp_agent.pid);
    if (!own_version && own_reader.symbols.version) {
        sp_send_obstacle(SP_OBSTACLE_PYTHON_UNREADABLE);
    } else if (!own_reader.layout) {
        sp_send_obstacle(SP_OBSTACLE_PYTHON_VERSION);
    } else {
        memory = sp_map_memory(0, sizeof *memory);
        this_thread_state = (void *)find("PyGILState_GetThisThreadState");
    }
}

static bool is_still_loaded(void)
{
    uint64_t version;
    return !sp_thread.in_dlclose &&
           sp_python_read(sp_thread.tid, own_reader.symbols.version, &version, sizeof version) &&
           version == own_version;
}

void sp_python_look_again(void)
{
    if (!own_reader.symbols.code_type) {
        came_by_dlopen = true;
        sp_python_start();
    }
    /* This binds a call in it that the interpreter itself may never make. */
    if (this_thread_state && is_still_loaded())
        this_thread_state();
}

struct sp_bytes sp_python_take_frames(uint64_t stack_pointer, enum sp_when_full when_full)
{
    static const uint8_t missed = SP_PYTHON_MISSED;
    if (!this_thread_state || (came_by_dlopen && !is_still_loaded()))
        return (struct sp_bytes){0};
    if (!has_run_code && sp_python_find_state(&own_reader, sp_thread.tid, sp_thread.tid))
        has_run_code = true;
    uint64_t state = has_run_code ? (uintptr_t)this_thread_state() : 0;
    if (!state)
        return (struct sp_bytes){0};
    for (size_t i = 0; memory && i < MOST_WALKS; i++) {
        if (__atomic_exchange_n(&is_in_use[i], true, __ATOMIC_ACQUIRE))
            continue;
        struct sp_python_walk *walk = &memory->walks[i];
        struct sample_reader own = {own_reader, when_full};
        if (sp_is_in_threads_stack(stack_pointer)) {
            own.reader.own_stack_start = stack_pointer;
            own.reader.own_stack_end = sp_thread.stack_top;
        }
        sp_python_walk_thread(&own.reader, sp_thread.tid, state, stack_pointer, walk);
        return (struct sp_bytes){walk->frames, walk->size};
    }
    return (struct sp_bytes){&missed, sizeof missed};
}

void sp_python_release_frames(struct sp_bytes frames)
{
    if (!memory)
        return;
    size_t index = ((uintptr_t)frames.data - (uintptr_t)memory->walks) / sizeof *memory->walks;
    if (index < MOST_WALKS)
        __atomic_store_n(&is_in_use[index], false, __ATOMIC_RELEASE);
}
