#include "recorder/session/python_outside.h"

#include <errno.h>
#include <sys/uio.h>

#include "formats/base/clock.h"
#include "recorder/capture/python_finder.h"
#include "recorder/target/pause.h"
#include "recorder/target/proc.h"

/* What a thread does this much later says little about its sample. */
#define OLDEST_SAMPLE_NS (100 * SP_NS_PER_MS)
/* This much later it may have slept, and be waiting for a CPU in that call, which used none. */
#define OLDEST_SAMPLE_IN_CALL_NS SP_NS_PER_MS

struct interpreter {
    struct sp_python_reader reader;
    struct sp_python_outside *outside;
    uint32_t pid;
    uint64_t start_ns;        /* of the program */
    size_t searched_mappings; /* how many it had when it was last searched for one */
    bool has_symbols, has_version, has_warning;
    struct sp_map own_tids, states; /* by tid */
};

struct sp_python_outside {
    struct sp_backends *backends;
    struct sp_python_codes *codes;
    struct sp_sink *notes;
    struct sp_map interpreters; /* by pid */
    struct sp_error *error;     /* of the walk */
    struct sp_python_walk walk;
    uint8_t stack[SP_MAX_STACK_BYTES];
};

struct sp_error *sp_python_outside_create(struct sp_backends *backends,
                                          struct sp_python_codes *codes, struct sp_sink *notes,
                                          struct sp_python_outside **outside)
{
    SP_TRY_ALLOC(*outside = calloc(1, sizeof **outside));
    (*outside)->backends = backends;
    (*outside)->codes = codes;
    (*outside)->notes = notes;
    return NULL;
}

void sp_python_outside_forget_thread(struct sp_python_outside *outside, uint32_t pid, uint32_t tid)
{
    struct interpreter *interpreter = sp_map_pointer(&outside->interpreters, pid);
    if (!interpreter)
        return;
    sp_map_remove(&interpreter->own_tids, tid);
    sp_map_remove(&interpreter->states, tid);
}

void sp_python_outside_forget_process(struct sp_python_outside *outside, uint32_t pid)
{
    SP_AUTO_FREE struct interpreter *interpreter = sp_map_pointer(&outside->interpreters, pid);
    if (!interpreter)
        return;
    sp_map_free(&interpreter->own_tids);
    sp_map_free(&interpreter->states);
    sp_map_remove(&outside->interpreters, pid);
}

void sp_python_outside_destroy(struct sp_python_outside *outside)
{
    if (!outside)
        return;
    for (struct sp_map_entry *entry; (entry = sp_map_next(&outside->interpreters, NULL));)
        sp_python_outside_forget_process(outside, (uint32_t)entry->key);
    sp_map_free(&outside->interpreters);
    free(outside);
}

static bool knows(struct sp_python_reader *reader, uint64_t id)
{
    const struct interpreter *interpreter = SP_CONTAINER_OF(reader, struct interpreter, reader);
    return sp_python_codes_has(interpreter->outside->codes, interpreter->pid, id);
}

static void learn(struct sp_python_reader *reader, const struct sp_python_code_record *code)
{
    const struct interpreter *interpreter = SP_CONTAINER_OF(reader, struct interpreter, reader);
    struct sp_python_outside *outside = interpreter->outside;
    if (!outside->error)
        outside->error = sp_python_codes_add(outside->codes, interpreter->pid, code);
}

static struct sp_error *warn(struct interpreter *interpreter,
                             const struct sp_tracked_process *process, const char *advice)
{
    if (interpreter->has_warning)
        return NULL;
    interpreter->has_warning = true;
    struct sp_sink *notes = interpreter->outside->notes;
    const struct sp_note_record note = {SP_SEVERITY_WARNING, "no_python_frames", process->name,
                                        advice, 0};
    return notes->take(notes, &(struct sp_record){.type = SP_RECORD_NOTE, .note = note});
}

static struct sp_error *warn_of_refusal(struct interpreter *interpreter,
                                        const struct sp_tracked_process *process)
{
    return warn(interpreter, process,
                "reading its Python frames needs the permission to trace it, and no debugger; run "
                "as root, or with kernel.yama.ptrace_scope at 0");
}

static struct sp_error *learn_version(struct interpreter *interpreter,
                                      const struct sp_tracked_process *process, uint32_t tid)
{
    struct sp_python_reader *reader = &interpreter->reader;
    char byte;
    if (process_vm_readv((pid_t)tid, &(struct iovec){&byte, 1}, 1,
                         &(struct iovec){(void *)reader->symbols.runtime, 1}, 1, 0) < 0)
        return errno == EPERM ? warn_of_refusal(interpreter, process) : NULL;
    /* The loader may not have mapped all of it yet. */
    interpreter->has_version = sp_python_choose_layout(reader, tid) || !reader->symbols.version;
    if (interpreter->has_version && !reader->layout)
        return warn(interpreter, process, SP_UNKNOWN_PYTHON_ADVICE);
    return NULL;
}

/* `*found` is NULL unless the process has an interpreter that can be read. */
static struct sp_error *find_interpreter(struct sp_python_outside *outside,
                                         const struct sp_tracked_process *process, uint32_t tid,
                                         struct interpreter **found)
{
    *found = NULL;
    struct interpreter *interpreter = sp_map_pointer(&outside->interpreters, process->pid);
    if (!interpreter || interpreter->start_ns != process->start_ns) {
        sp_python_outside_forget_process(outside, process->pid);
        SP_AUTO_FREE struct interpreter *new = malloc(sizeof *new);
        SP_TRY_ALLOC(new);
        *new = (struct interpreter){
            .reader = {.salt = process->start_ns, .knows = knows, .learn = learn},
            .outside = outside,
            .pid = process->pid,
            .start_ns = process->start_ns};
        SP_TRY(sp_map_set_pointer(&outside->interpreters, process->pid, new));
        interpreter = SP_TAKE(new);
    }
    size_t mappings = process->mappings.ranges.count;
    if (!interpreter->has_symbols && interpreter->searched_mappings != mappings) {
        interpreter->searched_mappings = mappings;
        interpreter->has_symbols =
            sp_python_find_symbols(process, tid, &interpreter->reader.symbols);
    }
    if (interpreter->has_symbols && !interpreter->has_version)
        SP_TRY(learn_version(interpreter, process, tid));
    if (interpreter->reader.layout)
        *found = interpreter;
    return NULL;
}

/* `*state` is 0 for a thread that runs no Python code. */
static struct sp_error *find_state(struct interpreter *interpreter, uint32_t tid, uint64_t *state)
{
    struct sp_map_entry *own_tid = sp_map_insert(&interpreter->own_tids, tid);
    struct sp_map_entry *known = sp_map_insert(&interpreter->states, tid);
    SP_TRY_ALLOC(own_tid && known);
    if (!own_tid->value)
        own_tid->value = sp_python_own_tid(interpreter->pid, tid);
    if (!sp_python_state_is_active(&interpreter->reader, tid, own_tid->value, known->value))
        known->value = sp_python_find_state(&interpreter->reader, tid, own_tid->value);
    *state = known->value;
    return NULL;
}

static void set_frames(struct sp_sample_record *sample, struct sp_bytes frames)
{
    sample->python_frames = frames;
    sample->flags &= ~(uint32_t)SP_SAMPLE_HAS_PYTHON_FRAMES;
    if (frames.size)
        sample->flags |= SP_SAMPLE_HAS_PYTHON_FRAMES;
}

static void mark_as_missed(struct sp_sample_record *sample)
{
    static const uint8_t missed = SP_PYTHON_MISSED;
    set_frames(sample, (struct sp_bytes){&missed, sizeof missed});
}

static struct sp_error *walk(struct interpreter *interpreter, uint32_t tid,
                             struct sp_sample_record *sample)
{
    struct sp_python_outside *outside = interpreter->outside;
    uint64_t state;
    SP_TRY(find_state(interpreter, tid, &state));
    outside->walk.size = 0;
    if (state)
        sp_python_walk_thread(&interpreter->reader, tid, state,
                              sample->registers[sp_arch_sp(SP_ARCH_HOST)], &outside->walk);
    set_frames(sample, (struct sp_bytes){outside->walk.frames, outside->walk.size});
    return SP_TAKE(outside->error);
}

struct sp_error *sp_python_outside_read_waiting(struct sp_python_outside *outside,
                                                const struct sp_tracked_process *process,
                                                struct sp_record *sample)
{
    struct interpreter *interpreter;
    SP_TRY(find_interpreter(outside, process, sample->tid, &interpreter));
    if (!interpreter)
        return NULL;
    if (!sp_backends_has_resumed(outside->backends, sample->tid))
        SP_TRY(walk(interpreter, sample->tid, &sample->sample));
    if (sp_backends_has_resumed(outside->backends, sample->tid))
        mark_as_missed(&sample->sample);
    return NULL;
}

struct sp_error *sp_python_outside_sample_wait(struct sp_python_outside *outside,
                                               const struct sp_tracked_process *process,
                                               const struct sp_record *wait,
                                               struct sp_record *sample)
{
    struct interpreter *interpreter;
    *sample = (struct sp_record){.pid = wait->pid, .tid = wait->tid, .time_ns = wait->time_ns};
    SP_TRY(find_interpreter(outside, process, wait->tid, &interpreter));
    if (!interpreter || sp_backends_has_resumed(outside->backends, wait->tid) ||
        !sp_proc_blocked_sample(wait->pid, wait->tid, outside->stack,
                                sp_backends_traits(outside->backends)->stack_size, &sample->sample))
        return NULL;
    SP_TRY(walk(interpreter, wait->tid, &sample->sample));
    if (!sp_backends_has_resumed(outside->backends, wait->tid))
        sample->type = SP_RECORD_SAMPLE;
    return NULL;
}

/* The kernel's sample keeps only its weight: its stack is of an earlier moment. */
static struct sp_error *sample_paused(struct interpreter *interpreter, uint32_t tid,
                                      struct sp_sample_record *sample)
{
    struct sp_python_outside *outside = interpreter->outside;
    size_t limit = sp_backends_traits(outside->backends)->stack_size;
    void *pointer = (void *)sample->registers[sp_arch_sp(SP_ARCH_HOST)];
    ssize_t size = process_vm_readv((pid_t)tid, &(struct iovec){outside->stack, limit}, 1,
                                    &(struct iovec){pointer, limit}, 1, 0);
    sample->stack = (struct sp_bytes){outside->stack, (size_t)SP_MAX(size, 0)};
    sample->flags = sample->stack.size == limit ? SP_SAMPLE_COPY_FULL : 0;
    sample->kernel_chain_length = 0;
    sample->user_chain_length = 0;
    return walk(interpreter, tid, sample);
}

struct sp_error *sp_python_outside_read_running(struct sp_python_outside *outside,
                                                const struct sp_tracked_process *process,
                                                struct sp_record *sample)
{
    struct interpreter *interpreter;
    uint64_t state = 0;
    SP_TRY(find_interpreter(outside, process, sample->tid, &interpreter));
    if (interpreter)
        SP_TRY(find_state(interpreter, sample->tid, &state));
    if (!state)
        return NULL;
    mark_as_missed(&sample->sample);
    uint64_t age_ns = sp_clock_ns(CLOCK_MONOTONIC) - sample->time_ns;
    if (!SP_CAN_PAUSE || age_ns > OLDEST_SAMPLE_NS)
        return NULL;
    struct sp_pause pause;
    struct sp_sample_record paused = sample->sample;
    if (!sp_pause_begin(&pause, sample->pid, sample->tid, &paused))
        return pause.is_refused ? warn_of_refusal(interpreter, process) : NULL;
    struct sp_error *error = NULL;
    if (!pause.ends_call || age_ns <= OLDEST_SAMPLE_IN_CALL_NS) {
        sample->sample = paused;
        error = sample_paused(interpreter, sample->tid, &sample->sample);
    }
    sp_pause_end(&pause);
    return error;
}
