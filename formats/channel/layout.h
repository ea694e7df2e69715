/* The shared memory between the agents in the recorded processes and sp-rec. Both ends come from
 * one build, so this is no stable format.
 *
 * After the header come pools of equal slots, each slot with a state word. A writer claims any free
 * slot, fills it and marks it ready, and the reader sorts what it finds by time. Unlike in a ring,
 * a writer that is interrupted or killed halfway holds up nobody.
 *
 * There are two channels, alike but for their size. Every process maps the narrow one, whose header
 * counts for both, and writes to the wide one if it has the address space for that. */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>

#include "formats/spool/arch.h"

enum {
    SP_NARROW_CHANNEL_SIZE = 1 << 20,
    SP_WIDE_CHANNEL_SIZE = 32 << 20,
    SP_CHANNEL_HEADER_SIZE = 512,
    SP_CHANNEL_LONGEST_CHAIN = 512,
    SP_CHANNEL_LARGEST_MESSAGE = 512 + 8 * SP_CHANNEL_LONGEST_CHAIN + 65536,
    SP_THREAD_NAME_SIZE = 16,
};

/* A message that finds its pool full goes to a later one, so floods of small messages leave the
 * first pool to those that tell of processes and threads. */
enum sp_pool {
    SP_POOL_LIFECYCLE,
    SP_POOL_SMALL,
    SP_POOL_4K,
    SP_POOL_16K,
    SP_POOL_LARGEST,
    SP_POOL_COUNT,
};

enum sp_slot_state {
    SP_SLOT_FREE,
    SP_SLOT_READY,
    SP_SLOT_CLAIMED, /* plus the writer's tid as sp-rec sees it, where the writer knows that */
};

enum sp_loss {
    SP_LOSS_SAMPLE,
    SP_LOSS_FREE,
    SP_LOSS_REGION,
    SP_LOSS_LIFECYCLE,
    SP_LOSS_CLOCK, /* harmless: the next reading makes up for it */
    SP_LOSS_COUNT,
};

struct sp_channel_settings {
    uint64_t cookie; /* tells the channel from a later segment with the same ID */
    uint64_t timer_period_ns, heap_interval;
    uint32_t stack_size;
    uint32_t signal_frame_size; /* AT_MINSIGSTKSZ; 0 if unknown */
    int wide_segment_id;
    uint32_t pid_namespace; /* the inode of sp-rec's; 0 if unknown */
    bool regions, pausing, python;
};

/* sp-rec trusts none of this: every recorded program can write here. */
struct sp_channel_header {
    struct sp_channel_settings settings;
    /* A robust futex that holds the tid of one of sp-rec's threads. The kernel sets
     * FUTEX_OWNER_DIED in it when that thread ends, however it ends. */
    uint32_t reader;
    uint32_t paused;

    _Alignas(64) uint32_t sequence;
    uint32_t cursors[SP_POOL_COUNT];

    _Alignas(64) uint32_t doorbell; /* a futex: 1 while a drain is wanted */
    uint32_t drains;                /* a futex that counts them */
    uint64_t losses[SP_LOSS_COUNT];
};
_Static_assert(sizeof(struct sp_channel_header) <= SP_CHANNEL_HEADER_SIZE, "the header fits");

enum sp_message_kind {
    SP_MESSAGE_PROGRAM = 1, /* sp_task_message, whose text is /proc/PID/cmdline */
    SP_MESSAGE_FORK,        /* sp_task_message, from the child */
    SP_MESSAGE_THREAD,      /* sp_task_message, from the new thread */
    SP_MESSAGE_THREAD_EXIT, /* sp_task_message */
    SP_MESSAGE_EXIT,        /* sp_task_message */
    SP_MESSAGE_EXEC,        /* sp_exec_message: a program is about to start, or was spawned */
    SP_MESSAGE_EXEC_FAILED,
    SP_MESSAGE_MAPS,        /* sp_value_message: when the reading began; lines of /proc/PID/maps */
    SP_MESSAGE_CPU_SAMPLE,  /* sp_sample_message */
    SP_MESSAGE_HEAP_SAMPLE, /* sp_sample_message */
    SP_MESSAGE_FREE,        /* sp_value_message: the address */
    /* A block is given to realloc, and another thread may get its address at any moment.
     * RESIZED follows, or KEPT if realloc fails. */
    SP_MESSAGE_RESIZING,
    SP_MESSAGE_RESIZED,
    SP_MESSAGE_KEPT,
    SP_MESSAGE_REGION_BEGIN, /* sp_value_message, whose text is the name */
    SP_MESSAGE_REGION_END,
    SP_MESSAGE_PAUSE,
    SP_MESSAGE_RESUME,
    SP_MESSAGE_PYTHON_CODE, /* sp_python_code_message */
    SP_MESSAGE_OBSTACLE,    /* sp_value_message: an sp_obstacle; the program's name */
    SP_MESSAGE_VFORK,    /* sp_child_message: a child that shared the process's memory leaves it */
    SP_MESSAGE_REAPED,   /* sp_child_message, whose time includes the children that it reaped */
    SP_MESSAGE_NO_TIMER, /* sp_value_message: the thread has none */
    SP_MESSAGE_TIMERS_STOPPED, /* sp_value_message: no thread of the program has one any more */
    SP_MESSAGE_CLOCK, /* sp_value_message: the thread's CPU time, which no later sample stands for
                       */
    /* sp_value_messages with CPU time that sp-rec has read itself. */
    SP_MESSAGE_THREAD_READING,
    SP_MESSAGE_BLOCKED_READING, /* of a thread that does not take the timer's signal */
    SP_MESSAGE_PROCESS_READING, /* it follows those of all its threads, and was read before them */
    SP_MESSAGE_FOUND_CHILD, /* sp_value_message from sp-rec: the pid and name of a silent child */
    /* sp_value_messages from a program that was running before its recording: the CPU time that
     * does not count. The process's comes first. */
    SP_MESSAGE_PROCESS_SO_FAR,
    SP_MESSAGE_THREAD_SO_FAR,
    SP_MESSAGE_KIND_COUNT,
};

/* Why the agent cannot see a program, or some of what it does. */
enum sp_obstacle {
    SP_OBSTACLE_NONE,
    SP_OBSTACLE_STATIC,
    SP_OBSTACLE_SETUID,
    SP_OBSTACLE_GO,
    SP_OBSTACLE_FOREIGN, /* 32-bit, or for another machine */
    SP_OBSTACLE_NOT_LOADED,
    SP_OBSTACLE_SIGNAL_TAKEN,
    SP_OBSTACLE_NO_TIMER,
    SP_OBSTACLE_OWN_MALLOC,
    SP_OBSTACLE_SANDBOX,         /* its seccomp filter leaves the agent nothing */
    SP_OBSTACLE_SANDBOXED_TIMER, /* it leaves the agent no timers */
    SP_OBSTACLE_HIDDEN_CHILD,
    SP_OBSTACLE_NO_MEMORY,
    SP_OBSTACLE_PYTHON_VERSION,
    SP_OBSTACLE_PYTHON_UNREADABLE, /* process_vm_readv is forbidden */
};

struct sp_message {
    uint32_t kind;
    uint32_t size; /* with this header, and the text or stack at the end */
    uint32_t pid, tid;
    uint32_t pid_namespace; /* the inode of the one that they belong to; 0 for sp-rec's */
    uint32_t sequence;      /* orders messages with equal times */
    uint64_t time_ns;
};

/* A text runs to the end of its message, without a NUL. */
struct sp_value_message {
    struct sp_message header;
    uint64_t value;
    char text[];
};

struct sp_task_message {
    struct sp_message header;
    uint32_t parent_pid, parent_tid;
    uint64_t cpu_time_ns;      /* of the process, in a PROGRAM or an EXIT */
    uint64_t thread_time_ns;   /* in those, and in a THREAD_EXIT */
    uint64_t children_time_ns; /* in an EXIT: of the children that it has reaped */
    uint64_t is_timer_blocked; /* in either exit */
    char name[SP_THREAD_NAME_SIZE];
    char text[];
};

struct sp_child_message {
    struct sp_message header;
    uint32_t pid;
    uint64_t cpu_time_ns;
};

static inline uint64_t sp_usage_ns(const struct rusage *usage)
{
    uint64_t seconds = usage->ru_utime.tv_sec + usage->ru_stime.tv_sec;
    return (seconds * 1000000 + usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

struct sp_exec_message {
    struct sp_message header;
    uint32_t pid; /* that runs the program */
    uint32_t obstacle;
    uint64_t begin_ns; /* the program's own agent speaks later than this */
    char path[];
};

enum sp_sample_message_flag {
    SP_STACK_AT_TOP = 1,
    SP_STACK_FULL = 2,
    SP_THREAD_UNLOADING = 4,    /* it is inside dlclose */
    SP_THREAD_STAYED_AWAKE = 8, /* it has not slept since its last CPU sample */
    SP_STACK_HAS_RED_ZONE = 16,
};

struct sp_sample_message {
    struct sp_message header;
    uint64_t amount;        /* the thread's CPU time so far, or the bytes allocated */
    uint64_t address;       /* of the allocation */
    uint64_t agent_address; /* in its code, which tells this program's mappings from the next's */
    uint32_t cpu;
    uint16_t flags, chain_length;
    uint32_t python_size; /* of the Python frames, which end the message */
    char thread_name[SP_THREAD_NAME_SIZE];
    uint64_t register_mask;
    uint64_t registers[SP_MAX_REGISTERS];
    uint32_t red_zone[SP_RED_ZONE_WORDS]; /* as in struct sp_sample_record */
    uint64_t words[];                     /* the chain of return addresses, and then the stack */
};

/* As struct sp_python_code_record. */
struct sp_python_code_message {
    struct sp_message header;
    uint64_t id;
    uint32_t first_line;
    uint16_t name_size, file_size;
    uint8_t name_width, file_width;
    _Alignas(8) uint8_t texts[]; /* the name, the file and the line table */
};

struct sp_channel_pool {
    uint32_t *states;
    uint8_t *slots;
    uint32_t slot_size, count;
};

/* Where the parts are. It lives in private memory, and follows from the size alone. */
struct sp_channel {
    struct sp_channel_header *header;
    struct sp_channel_pool pools[SP_POOL_COUNT];
};

/* `memory` is aligned to 64 bytes, and `size` is at least SP_CHANNEL_HEADER_SIZE. */
static inline void sp_channel_lay_out(struct sp_channel *channel, void *memory, size_t size)
{
    static const struct {
        uint32_t slot_size, sixteenths;
    } plans[SP_POOL_COUNT] = {
        {512, 1}, {128, 2}, {4096, 2}, {16384, 3}, {SP_CHANNEL_LARGEST_MESSAGE, 8},
    };
    size_t sixteenth = (size - SP_CHANNEL_HEADER_SIZE) / 16 & ~(size_t)7;
    uint8_t *start = (uint8_t *)memory + SP_CHANNEL_HEADER_SIZE;
    channel->header = memory;
    for (unsigned i = 0; i < SP_POOL_COUNT; i++) {
        size_t share = sixteenth * plans[i].sixteenths;
        size_t count = share / (plans[i].slot_size + sizeof(uint32_t));
        channel->pools[i] = (struct sp_channel_pool){
            .slots = start,
            .states = (uint32_t *)(start + count * plans[i].slot_size),
            .slot_size = plans[i].slot_size,
            .count = count,
        };
        start += share;
    }
}

static inline bool sp_channel_has_reader(const struct sp_channel *channel)
{
    return !(__atomic_load_n(&channel->header->reader, __ATOMIC_RELAXED) & FUTEX_OWNER_DIED);
}
