/* What the agent's files share. The agent runs inside other people's programs, before libc's own
 * start-up and in signal handlers, so it never allocates, locks, prints or keeps a descriptor. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "formats/base/clock.h"
#include "formats/base/macros.h"
#include "formats/channel/writer.h"
#include "recorder/agent/calls.h"
#include "recorder/agent/environment.h"
#include "recorder/agent/symbols.h"

/* Not SIGPROF: by default SIGURG is ignored, so a stray one kills nobody, whatever the program does
 * to its handlers. And programs with profilers of their own keep working. */
enum {
    SP_TIMER_SIGNAL = SIGURG
};
#define SP_TIMER_SIGNAL_BIT (UINT64_C(1) << (SP_TIMER_SIGNAL - 1))

struct sp_agent {
    bool started, has_had_threads;
    struct sp_channel channel; /* the narrow one; its header is NULL if there is none */
    struct sp_channel wide_channel;
    bool has_wide_channel, is_memory_tight;
    struct sp_channel_settings settings;
    char address[SP_AGENT_ADDRESS_SIZE]; /* the value of SP_CHANNEL_VARIABLE */
    const char *inherited_address;       /* where that was at the start, in writable memory */
    uint32_t pid, pid_namespace;
    /* On a page that the kernel clears in a child, so that a fork behind libc's back is noticed. */
    bool *is_same_process;
    int (*clock_gettime)(clockid_t clock, struct timespec *time);
    int (*sched_getcpu)(void);
};

/* What a thread needs to be sampled. It lies at the top of its work stack, and is used again by a
 * later thread. */
struct sp_sampler {
    struct sp_sampler *next;
    uint32_t tid; /* 0 while no thread has it */
    int timer;    /* its ID plus one, or 0 */
    stack_t stack;
};

struct sp_agent_thread {
    uint64_t bytes_to_sample; /* 0 sends the next allocation down the slow path */
    uint64_t random;
    uintptr_t stack_low, stack_top; /* from a stack pointer in here, all up to the top is mapped */
    uint32_t tid;
    long sleeps; /* how often it had slept at its last CPU sample */
    struct sp_sampler *sampler;
    stack_t programs_signal_stack; /* what the program believes is set */
    uint32_t skipped_regions, owed_region_ends;
    uint8_t exit_rounds;
    bool in_allocator, in_dlclose;
};

extern struct sp_agent sp_agent;
extern __thread struct sp_agent_thread sp_thread __attribute__((tls_model("initial-exec")));
extern char **environ __attribute__((weak));

static inline bool sp_is_in_threads_stack(uintptr_t pointer)
{
    return pointer >= sp_thread.stack_low && pointer < sp_thread.stack_top;
}

static inline struct timespec sp_timespec_of(uint64_t ns)
{
    return (struct timespec){.tv_sec = ns / SP_NS_PER_SECOND, .tv_nsec = ns % SP_NS_PER_SECOND};
}

/* How the kernel numbers the CPU-time clock of a thread. */
static inline clockid_t sp_clock_of_thread(uint32_t tid)
{
    enum {
        THREAD_CLOCK = 6
    };
    return (clockid_t)(~tid << 3 | THREAD_CLOCK);
}

/* process.c */

/* Whether sp-rec is listening. Starts the agent, or follows a fork, if that is due. */
bool sp_agent_is_recording(void);
/* The same, and it stands in for perf events. */
bool sp_agent_is_backend(void);
/* False in the child of a vfork, which shares the memory of its parent. */
bool sp_is_own_process(void);
void sp_send_task(enum sp_message_kind kind, uint32_t parent_pid, uint32_t parent_tid);
void sp_send_obstacle(enum sp_obstacle obstacle);
/* Called in the child of a vfork, as it leaves its parent's memory. */
void sp_send_vfork(void);

static inline bool sp_agent_is_paused(void)
{
    return sp_agent.settings.pausing &&
           __atomic_load_n(&sp_agent.channel.header->paused, __ATOMIC_RELAXED);
}

/* send.c */

/* What to do when the channel is full. */
enum sp_when_full {
    SP_NEVER_WAIT,
    SP_WAIT_BRIEFLY, /* unless sp-rec has made no progress since the last such wait */
    SP_WAIT_FOR_READER,
};

uint64_t sp_agent_clock_ns(clockid_t clock);
/* Claims a slot and fills in the header, but for the time. NULL if the message is lost. */
void *sp_begin_message(struct sp_slot *slot, enum sp_message_kind kind, size_t size,
                       enum sp_when_full when_full);
void sp_send(const struct sp_slot *slot);
bool sp_send_value(enum sp_message_kind kind, uint64_t value, const char *text,
                   enum sp_when_full when_full);
/* Needs no thread-local storage, which the child of a raw clone may lack. */
void sp_send_child(enum sp_message_kind kind, uint32_t pid, uint64_t cpu_time_ns);
/* Tells how much CPU time a thread of this process has used. */
void sp_send_clock(uint32_t tid, enum sp_when_full when_full);
void sp_count_loss(enum sp_message_kind kind);
/* From another pid namespace, gives sp-rec the time to look this thread up while it lives. */
void sp_await_introduction(void);
/* Unmaps it, once the messages that are being written to it are done. */
void sp_leave_wide_channel(void);
void sp_send_follow_fork(void);

/* sample.c */

struct sp_saved_registers {
    uint64_t mask, values[SP_MAX_REGISTERS];
};

/* Claims a sample and copies the registers and the stack into it. `signal_stack` may be NULL. */
struct sp_sample_message *sp_begin_sample(struct sp_slot *slot, enum sp_message_kind kind,
                                          const struct sp_saved_registers *registers,
                                          const stack_t *signal_stack, enum sp_when_full when_full);
/* For the handler of a timer's signal. */
void sp_send_cpu_sample(const ucontext_t *context);
struct itimerspec sp_timer_schedule(void);
bool sp_is_readable(uintptr_t page);

/* maps.c */

void sp_send_maps(void);

/* thread.c */

void sp_threads_start(uintptr_t main_stack_top);

/* timer.c */

bool sp_owns_timer_signal(void);
void sp_timers_start(void);
void sp_timers_stop(void); /* for good, in every thread */
void sp_timer_arm(void);
void sp_timer_disarm(void);
/* Takes no more samples, and leaves the timer for the kernel to delete with the process. */
void sp_timer_abandon(void);
/* Whether the thread has blocked the timer's signal behind the agent's back. */
bool sp_timer_is_blocked(void);
void sp_send_others_clocks(void); /* those of the sampled threads but this one */

/* signal_stack.c */

extern struct sp_sampler *sp_samplers;
extern __thread void *sp_work_stack __attribute__((tls_model("initial-exec")));

/* Gives the thread a sampler, and a stack for the signal. False if it cannot have them. */
bool sp_sampler_begin(void);
void sp_sampler_end(void);
void sp_samplers_follow_fork(void);
/* Decides whether the timer's signal may interrupt a handler of the program's. */
void sp_adjust_handler_mask(int flags, unsigned long *mask);
bool sp_is_on_small_signal_stack(void);
bool sp_is_agents_signal_stack(const stack_t *stack);

/* handlers.c */

static inline bool sp_is_handler(__sighandler_t handler)
{
    return handler != SIG_DFL && handler != SIG_IGN;
}

/* As sigaction, but it may change `action`. */
int sp_install_handler(int number, struct sigaction *action, struct sigaction *old);
/* The handler that the program believes is installed, given the kernel's. */
__sighandler_t sp_programs_handler(int number, __sighandler_t installed);

/* memory.c */

/* Zeroed memory that is never given back, above a guard of whole pages. NULL if there is none. */
void *sp_map_memory(size_t guard_size, size_t size);
int sp_lock_all_memory(int flags);

/* sandbox.c */

/* Takes the fields that tell of inherited filters. False if the agent must not start. */
bool sp_sandbox_start(const char **address);
