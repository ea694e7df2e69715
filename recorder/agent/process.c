/* The agent's start, and the forks and the end of its process. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recorder/agent/heap.h"

struct sp_agent sp_agent;
__thread struct sp_agent_thread sp_thread __attribute__((tls_model("initial-exec")));

static uint64_t take_hex(const char **text)
{
    uint64_t value = 0;
    for (; **text && **text != ':'; ++*text)
        value = value * 16 + (**text <= '9' ? **text - '0' : **text - 'a' + 10);
    *text += **text == ':';
    return value;
}

static bool is_address(long result)
{
    return (unsigned long)result < -4096ul;
}

/* System V memory needs no descriptor, no path and no cleaning up after a crash. */
static bool attach(const char *address)
{
    uint64_t id = take_hex(&address), cookie = take_hex(&address);
    long memory = sp_syscall(shmat, id);
    if (!is_address(memory))
        return false;
    const struct sp_channel_header *header = (void *)memory;
    long page =
        sp_syscall(mmap, NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* Once the recording has ended, a new program must not keep the memory alive. */
    if (header->settings.cookie != cookie || header->reader & FUTEX_OWNER_DIED ||
        !is_address(page)) {
        sp_syscall(shmdt, memory);
        return false;
    }
    /* The channel holds other processes' stacks, which have no place in a core file. */
    sp_syscall(madvise, memory, SP_CHANNEL_SIZE, MADV_DONTDUMP);
    sp_syscall(madvise, page, 1, MADV_WIPEONFORK);
    sp_agent.is_same_process = (bool *)page;
    sp_agent.settings = header->settings;
    sp_channel_lay_out(&sp_agent.channel, (void *)memory, SP_CHANNEL_SIZE);
    return true;
}

static void learn_identity(void)
{
    *sp_agent.is_same_process = true;
    sp_agent.pid = sp_syscall(getpid);
    sp_thread.tid = sp_syscall(gettid);
    struct stat status = {0};
    uint32_t recorders = sp_agent.settings.pid_namespace;
    if (recorders && sp_syscall(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status) == 0)
        sp_agent.pid_namespace = status.st_ino == recorders ? 0 : status.st_ino;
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
    task->parent_pid = parent_pid;
    task->parent_tid = parent_tid;
    bool has_cpu_time = kind == SP_MESSAGE_PROGRAM || kind == SP_MESSAGE_EXIT;
    task->cpu_time_ns = has_cpu_time ? sp_agent_clock_ns(CLOCK_PROCESS_CPUTIME_ID) : 0;
    task->unsampled_periods = is_exit ? sp_timer_missed_periods() : 0;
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

static void follow_fork(void)
{
    uint32_t parent_pid = sp_agent.pid, parent_tid = sp_thread.tid;
    if (sp_is_own_process() && *sp_agent.is_same_process)
        return;
    learn_identity();
    /* Or parent and child would sample the same allocations. */
    sp_thread.random = sp_thread.bytes_to_sample = 0;
    sp_timers_forget();
    if (sp_channel_has_reader(&sp_agent.channel)) {
        sp_send_task(SP_MESSAGE_FORK, parent_pid, parent_tid);
        sp_timer_arm();
    }
}

static void end_process(void *unused)
{
    (void)unused;
    if (!sp_agent_is_recording() || !sp_is_own_process())
        return;
    sp_timer_disarm();
    if (sp_agent.settings.timer_period_ns)
        sp_send_maps();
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
    const char *address = sp_environment_value(environment, SP_CHANNEL_VARIABLE);
    if (!address || strlen(address) >= sizeof sp_agent.address)
        return;
    memcpy(sp_agent.address, address, strlen(address));
    if (!attach(address))
        return;
    learn_identity();
    sp_agent.clock_gettime = sp_find_symbol("clock_gettime", SP_LAST_LOADED);
    /* musl allocates for these, and that is not the program's doing. */
    struct sp_heap_call call = sp_heap_enter();
    register_handlers();
    sp_heap_leave(call, NULL, 0);
    sp_threads_start((uintptr_t)environment);
    sp_send_task(SP_MESSAGE_PROGRAM, sp_syscall(getppid), 0);
    if (sp_agent.settings.heap_interval && sp_find_symbol("malloc", SP_BEFORE_AGENT))
        sp_send_obstacle(SP_OBSTACLE_OWN_MALLOC);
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
    return true;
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
