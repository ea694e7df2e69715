/* The agent's start, and the forks and the end of its process. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recorder/agent/callgrind.h"
#include "recorder/agent/heap.h"
#include "recorder/agent/lines.h"
#include "recorder/agent/program.h"
#include "recorder/agent/python.h"
#include "recorder/agent/spare_stack.h"

struct sp_agent sp_agent;
__thread struct sp_agent_thread sp_thread __attribute__((tls_model("initial-exec")));

/* System V memory needs no descriptor, no path and no cleaning up after a crash. */
static bool attach_channel(struct sp_channel *channel, int id, size_t size, uint64_t cookie)
{
    long memory = sp_syscall(shmat, id);
    if (!sp_is_address(memory))
        return false;
    const struct sp_channel_header *header = (void *)memory;
    /* Once the recording has ended, a new program must not keep the memory alive. */
    if (header->settings.cookie != cookie || header->reader & FUTEX_OWNER_DIED) {
        sp_syscall(shmdt, memory);
        return false;
    }
    /* The channel holds other processes' stacks, which have no place in a core file. */
    sp_syscall(madvise, memory, size, MADV_DONTDUMP);
    sp_channel_lay_out(channel, (void *)memory, size);
    return true;
}

static bool attach(const char *address)
{
    if (!sp_sandbox_start(&address))
        return false;
    int id = (int)sp_take_number(&address, 16);
    uint64_t cookie = sp_take_number(&address, 16);
    /* Not from sp_map_memory, whose list would be cleared with it. */
    long page = sp_syscall(mmap, NULL, 1, PROT_NONE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (!sp_is_address(page) || sp_syscall(mprotect, page, 1, PROT_READ | PROT_WRITE) != 0 ||
        !attach_channel(&sp_agent.channel, id, SP_NARROW_CHANNEL_SIZE, cookie))
        return false;
    sp_syscall(madvise, page, 1, MADV_WIPEONFORK);
    sp_agent.is_same_process = (bool *)page;
    sp_agent.settings = sp_agent.channel.header->settings;
    sp_agent.is_memory_tight = sp_has_tight_memory();
    sp_agent.has_wide_channel =
        !sp_agent.is_memory_tight &&
        attach_channel(&sp_agent.wide_channel, sp_agent.settings.wide_segment_id,
                       SP_WIDE_CHANNEL_SIZE, cookie);
    return true;
}

/* Returns false if the process's pid namespace cannot be seen. */
static bool learn_identity(void)
{
    *sp_agent.is_same_process = true;
    sp_agent.pid = sp_syscall(getpid);
    sp_thread.tid = sp_syscall(gettid);
    struct stat status = {0};
    uint32_t recorders = sp_agent.settings.pid_namespace;
    if (!recorders || sp_syscall(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status) != 0)
        return false;
    sp_agent.pid_namespace = status.st_ino == recorders ? 0 : status.st_ino;
    return true;
}

static size_t read_command_line(char *out, size_t limit)
{
    long fd = sp_syscall(openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    long size = sp_syscall(read, fd, out, limit);
    sp_syscall(close, fd);
    return SP_MAX(size, 0);
}

static void read_clocks(struct sp_task_message *task, enum sp_message_kind kind)
{
    /* The process's comes first, so that it holds no time that its thread's does not. */
    if (kind == SP_MESSAGE_PROGRAM || kind == SP_MESSAGE_EXIT)
        task->cpu_time_ns = sp_agent_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (kind == SP_MESSAGE_FORK || kind == SP_MESSAGE_THREAD)
        return;
    task->thread_time_ns = sp_agent_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    task->is_timer_blocked = kind != SP_MESSAGE_PROGRAM && sp_timer_is_blocked();
    struct rusage usage = {0};
    if (kind == SP_MESSAGE_EXIT && sp_syscall(getrusage, RUSAGE_CHILDREN, &usage) == 0)
        task->children_time_ns = sp_usage_ns(&usage);
}

void sp_send_task(enum sp_message_kind kind, uint32_t parent_pid, uint32_t parent_tid)
{
    enum {
        LONGEST_COMMAND = 16000
    };
    bool is_backend = sp_agent.settings.timer_period_ns;
    bool is_exit = kind == SP_MESSAGE_EXIT || kind == SP_MESSAGE_THREAD_EXIT;
    size_t room = is_backend && kind == SP_MESSAGE_PROGRAM ? LONGEST_COMMAND : 0;
    struct sp_slot slot;
    struct sp_task_message *task =
        sp_begin_message(&slot, kind, sizeof *task + room, SP_WAIT_BRIEFLY);
    if (!task)
        return;
    *task = (struct sp_task_message){task->header, parent_pid, parent_tid, .name = ""};
    if (is_backend)
        read_clocks(task, kind);
    if (is_backend || !is_exit)
        sp_syscall(prctl, PR_GET_NAME, task->name);
    if (room)
        task->header.size = sizeof *task + read_command_line(task->text, room);
    sp_send(&slot);
    if (!is_exit)
        sp_await_introduction();
}

void sp_send_obstacle(enum sp_obstacle obstacle)
{
    char name[SP_THREAD_NAME_SIZE] = "";
    sp_syscall(prctl, PR_GET_NAME, name);
    sp_send_value(SP_MESSAGE_OBSTACLE, obstacle, name, SP_WAIT_BRIEFLY);
}

void sp_send_vfork(void)
{
    /* In a new pid namespace, its pid would be taken for another's. */
    if (sp_agent.settings.timer_period_ns && sp_syscall(getppid) == sp_agent.pid)
        sp_send_child(SP_MESSAGE_VFORK, sp_syscall(getpid),
                      sp_agent_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
}

static void follow_fork(void)
{
    uint32_t parent_pid = sp_agent.pid, parent_tid = sp_thread.tid;
    if (!sp_may_call(SP_VITAL_CALLS) || (sp_is_own_process() && *sp_agent.is_same_process))
        return;
    sp_calls_follow_fork();
    sp_send_follow_fork();
    sp_spare_stacks_follow_fork();
    bool knows_namespace = learn_identity();
    sp_samplers_follow_fork();
    sp_python_follow_fork();
    if (!knows_namespace && sp_agent.pid == 1) {
        /* A sandbox has given it a pid namespace and taken /proc, so it cannot say who it is. */
        sp_agent.pid = parent_pid;
        sp_thread.tid = parent_tid;
        sp_send_obstacle(SP_OBSTACLE_HIDDEN_CHILD);
        sp_forbid_calls(SP_ALL_CALLS);
        return;
    }
    /* Or parent and child would sample the same allocations. */
    sp_thread.random = sp_thread.bytes_to_sample = 0;
    if (sp_channel_has_reader(&sp_agent.channel)) {
        sp_send_task(SP_MESSAGE_FORK, parent_pid, parent_tid);
        sp_timer_arm();
    }
}

static void end_process(void *unused)
{
    (void)unused;
    if (!sp_agent_is_recording())
        return;
    if (!sp_is_own_process()) {
        sp_send_vfork();
        return;
    }
    sp_timer_abandon();
    if (sp_agent.settings.timer_period_ns) {
        sp_send_maps();
        /* The message that follows has the clock of this one. */
        sp_send_others_clocks();
    }
    sp_send_task(SP_MESSAGE_EXIT, 0, 0);
}

static void register_handlers(void)
{
    typedef void handler(void);
    /* glibc's takes a fourth argument. */
    int (*at_fork)(handler *, handler *, handler *, void *) =
        sp_find_symbol("__register_atfork", SP_LAST_LOADED);
    if (at_fork || (at_fork = sp_find_symbol("pthread_atfork", SP_LAST_LOADED)))
        at_fork(NULL, NULL, follow_fork, NULL);
    /* Registered first, so it runs after every other handler and destructor. */
    int (*at_exit)(void (*)(void *), void *, void *) =
        sp_find_symbol("__cxa_atexit", SP_LAST_LOADED);
    if (at_exit)
        at_exit(end_process, NULL, NULL);
}

static void start(char **environment)
{
    sp_agent.started = true;
    sp_note_startup_libraries();
    sp_callgrind_start(environment);
    const char *address = sp_environment_value(environment, SP_CHANNEL_VARIABLE);
    if (!address || strlen(address) >= sizeof sp_agent.address)
        return;
    memcpy(sp_agent.address, address, strlen(address));
    sp_agent.inherited_address = address;
    if (!attach(address))
        return;
    learn_identity();
    sp_agent.clock_gettime = sp_find_symbol("clock_gettime", SP_LAST_LOADED);
    /* Where the call is refused, libc's would set errno. */
    if (sp_agent.settings.timer_period_ns && sp_syscall(getcpu, NULL) == 0)
        sp_agent.sched_getcpu = sp_find_symbol("sched_getcpu", SP_LAST_LOADED);
    /* musl allocates for these, and that is not the program's doing. */
    struct sp_heap_call call = sp_heap_enter();
    register_handlers();
    sp_heap_leave(call, NULL, 0);
    sp_threads_start((uintptr_t)environment);
    sp_send_task(SP_MESSAGE_PROGRAM, sp_syscall(getppid), 0);
    if (sp_agent.settings.heap_interval && sp_find_symbol("malloc", SP_BEFORE_AGENT))
        sp_send_obstacle(SP_OBSTACLE_OWN_MALLOC);
    sp_python_start();
    if (sp_agent.settings.heap_interval)
        sp_heap_start();
    if (sp_agent.settings.timer_period_ns) {
        sp_send_maps();
        sp_timers_start();
    }
}

/* Linked with -z initfirst, this runs before the constructors of every library, even before glibc
 * has set `environ`. musl has set it, but passes no arguments. */
__attribute__((constructor)) static void start_with_program(int count, char **arguments,
                                                            char **environment)
{
    (void)count, (void)arguments;
    if (!sp_agent.started)
        start(environ ? environ : environment);
}

bool sp_agent_is_recording(void)
{
    if (SP_UNLIKELY(!sp_agent.started) && environ)
        start(environ);
    if (!sp_agent.channel.header || !sp_channel_has_reader(&sp_agent.channel))
        return false;
    if (SP_UNLIKELY(!*sp_agent.is_same_process))
        follow_fork();
    return sp_may_call(SP_VITAL_CALLS);
}

bool sp_agent_is_backend(void)
{
    return sp_agent_is_recording() && sp_agent.settings.timer_period_ns;
}

bool sp_is_own_process(void)
{
    return sp_syscall(getpid) == sp_agent.pid;
}

SP_EXPORT void _exit(int status)
{
    end_process(NULL);
    SP_NEXT(_exit)(status);
    __builtin_unreachable();
}

SP_EXPORT void _Exit(int status)
{
    _exit(status);
}

/* For a program that AddressSanitizer checks, whose parent has replaced ASAN_OPTIONS unseen. */
SP_EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
