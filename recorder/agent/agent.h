/* What the agent's files share. The agent runs inside other people's programs, before libc's own
 * start-up and in signal handlers, so it never allocates, locks, prints or keeps a descriptor. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <time.h>

#include "formats/base/macros.h"
#include "formats/channel/writer.h"
#include "recorder/agent/environment.h"
#include "recorder/agent/machine.h"
#include "recorder/agent/symbols.h"

struct sp_agent {
    bool started;
    struct sp_channel channel; /* its header is NULL if there is none */
    struct sp_channel_settings settings;
    char address[SP_AGENT_ADDRESS_SIZE]; /* the value of SP_CHANNEL_VARIABLE */
    uint32_t pid, pid_namespace;
    /* On a page that the kernel clears in a child, so that a fork behind libc's back is noticed. */
    bool *is_same_process;
    int (*clock_gettime)(clockid_t clock, struct timespec *time);
};

struct sp_agent_thread {
    uint64_t bytes_to_sample; /* 0 sends the next allocation down the slow path */
    uint64_t random;
    uintptr_t stack_low, stack_top; /* from a stack pointer in here, all up to the top is mapped */
    uint64_t next_expiry_ns;        /* of its timer, on its CPU clock */
    uint32_t tid;
    int *timer; /* its entry in the table of timers */
    uint32_t skipped_regions, owed_region_ends;
    uint8_t exit_rounds;
    bool in_allocator, in_dlclose;
};

extern struct sp_agent sp_agent;
extern __thread struct sp_agent_thread sp_thread __attribute__((tls_model("initial-exec")));
extern char **environ __attribute__((weak));

/* process.c */

/* Whether sp-rec is listening. Starts the agent, or follows a fork, if that is due. */
bool sp_agent_is_recording(void);
/* The same, and it stands in for perf events. */
bool sp_agent_is_backend(void);
/* False in the child of a vfork, which shares the memory of its parent. */
bool sp_is_own_process(void);
void sp_send_task(enum sp_message_kind kind, uint32_t parent_pid, uint32_t parent_tid);
void sp_send_obstacle(enum sp_obstacle obstacle);

static inline bool sp_agent_is_paused(void)
{
    return sp_agent.settings.pausing &&
           __atomic_load_n(&sp_agent.channel.header->paused, __ATOMIC_RELAXED);
}

/* send.c */

/* What to do when the channel is full. */
enum sp_patience {
    SP_NEVER_WAIT,
    SP_WAIT_BRIEFLY, /* unless sp-rec has made no progress since the last such wait */
    SP_WAIT_FOR_READER,
};

uint64_t sp_agent_clock_ns(clockid_t clock);
/* Claims a slot and fills in the header, but for the time. NULL if the message is lost. */
void *sp_begin_message(struct sp_slot *slot, enum sp_message_kind kind, size_t size,
                       enum sp_patience patience);
void sp_send(const struct sp_slot *slot);
bool sp_send_value(enum sp_message_kind kind, uint64_t value, const char *text,
                   enum sp_patience patience);
void sp_count_loss(enum sp_message_kind kind);
/* From another pid namespace, gives sp-rec the time to look this thread up while it lives. */
void sp_await_introduction(void);

/* sample.c */

struct sp_registers {
    uint64_t mask, values[SP_MAX_REGISTERS];
};

/* Claims a sample and copies the registers and the stack into it. `signal_stack` may be NULL. */
struct sp_sample_message *sp_begin_sample(struct sp_slot *slot, enum sp_message_kind kind,
                                          const struct sp_registers *registers,
                                          const stack_t *signal_stack, enum sp_patience patience);

/* maps.c */

void sp_send_maps(void);

/* thread.c */

void sp_threads_start(uintptr_t main_stack_top);

/* timer.c */

void sp_timers_start(void);
void sp_timers_forget(void); /* after a fork, which inherits none */
void sp_timer_arm(void);
void sp_timer_disarm(void);
/* How often the thread's timer has expired with no tick to notice it. */
uint64_t sp_timer_missed_periods(void);
