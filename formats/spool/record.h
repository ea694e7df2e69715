/* What happened during a recording. Backends and perf.data yield these, the spool stores them, and
 * the analysis consumes them, in an order where causes come first: a mapping before the samples in
 * it. Times are nanoseconds on the recording's clock, CLOCK_MONOTONIC for sp-rec. A record borrows
 * its strings and bytes. A writer takes NULL for "", and a reader never gives NULL. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/spool/arch.h"

enum {
    SP_MAX_STACK_BYTES = 65536,
    SP_MAX_CHAIN_LENGTH = 8192,
    SP_MAX_EVENTS = 256,
    SP_MAX_STRING_LENGTH = 65535, /* a writer cuts longer ones */
    SP_MAX_BUILD_ID_SIZE = 64,
    SP_MAX_FILE_PIECE = 1 << 20,
    SP_RECORDING_ID_SIZE = 16,
    SP_MAX_FAR_STACK_REACH = 8 << 20, /* from the stack pointer to the stack's top */
    SP_MAX_FAR_STACK_BYTES = 65536,   /* as its words are coded */
    SP_MAX_NAMED_FRAMES = 1 << 22,    /* distinct ones in one input */
    SP_MAX_NAMED_DEPTH = 8192,
};
#define SP_UNKNOWN_CPU UINT32_MAX

/* The start of a spool. */
struct sp_recording {
    uint8_t id[SP_RECORDING_ID_SIZE];
    uint32_t segment;        /* the number in a rotated file's name, else 0 */
    uint32_t arch;           /* enum sp_arch */
    uint64_t origin_ns;      /* the run's start, the same in every segment */
    uint64_t origin_unix_ns; /* that moment on the wall clock; 0 if unknown */
    uint64_t start_ns;       /* this segment's start */
};

enum sp_record_type {
    SP_RECORD_RUN = 1,
    SP_RECORD_LABEL,
    SP_RECORD_EVENT,
    SP_RECORD_FORK,         /* .task: a new thread if pid == parent_pid, else a new process */
    SP_RECORD_EXEC,         /* .task: name */
    SP_RECORD_THREAD_NAME,  /* .task: name */
    SP_RECORD_COMMAND,      /* .task: name is the command line of the process's current program */
    SP_RECORD_EXIT,         /* of one thread */
    SP_RECORD_LIVE_PROCESS, /* .task: see below */
    SP_RECORD_LIVE_THREAD,  /* .task: start_ns, name */
    SP_RECORD_MAP,
    SP_RECORD_SAMPLE,
    SP_RECORD_SWITCH,
    SP_RECORD_GAP,
    SP_RECORD_CPU_TIME,
    SP_RECORD_NOTE,
    SP_RECORD_FREE,
    SP_RECORD_REGION_BEGIN, /* .region */
    SP_RECORD_REGION_END,
    SP_RECORD_END, /* the segment is whole, and ends at this time */
    /* Attachments have no place in time: the analysis reads them first. */
    SP_RECORD_FILE,
    SP_RECORD_KERNEL_SYMBOL,
    /* These belong to the timeline again. */
    SP_RECORD_UNSAMPLED,
    SP_RECORD_EXIT_STATUS,
    SP_RECORD_SWITCH_COST,
    SP_RECORD_ROTATION, /* before an END: the recording goes on in the next segment */
    SP_RECORD_WAKEUP,
    SP_RECORD_PYTHON_CODE,
    SP_RECORD_NAMED_FRAME,
    SP_RECORD_NAMED_SAMPLE,
    SP_RECORD_TYPE_COUNT,
};

enum sp_run_flag {
    SP_RUN_SCRUBBED = 1,
    SP_RUN_NUMA_BALANCING = 2, /* the kernel unmaps pages now and then, which ends its copies */
};

/* A run of this backend has counted its instructions, and not sampled them. */
#define SP_CALLGRIND_BACKEND "callgrind"

struct sp_run_record {
    const char *command, *host, *kernel;
    const char *backend; /* such as "perf", "signal" or "perf.data" */
    const char *arch;    /* as uname spells it */
    uint32_t stack_size, flags;
};

struct sp_label_record {
    const char *key, *value;
};

enum sp_event_flag {
    SP_EVENT_USER_ONLY = 1, /* what happens in the kernel is not sampled */
    /* Its samples are not counted: each gives the stack of the wait that its thread begins with the
     * next SP_SWITCH_OUT. The waits become the events off-cpu and runnable. */
    SP_EVENT_WAIT_STACKS = 2,
    /* Its samples are not counted: each gives the stack of the waker of the WAKEUP before it. */
    SP_EVENT_WAKER_STACKS = 4,
    /* With SP_EVENT_WAIT_STACKS: only some waits have a sample, whose weight says for how many
     * waits it stands. */
    SP_EVENT_SOME_WAITS = 8,
};

/* Comes before the event's first sample. */
struct sp_event_record {
    uint32_t id;      /* below SP_MAX_EVENTS */
    const char *name; /* "cpu" for CPU time from any clock, "heap", or perf's name */
    const char *unit; /* "nanoseconds", "bytes" or "count" */
    uint32_t flags;
};

/* A process is one program in one pid: it starts at a FORK or an EXEC.
 *
 * LIVE_PROCESS states one that is already running: at an attach, at the start of a segment, or
 * after records were lost. Its mappings are forgotten, and the MAP records that follow give them
 * all. `start_ns` is the time of its FORK or EXEC, or of the first LIVE_PROCESS if neither was
 * seen, so that pid and start_ns name one process in every segment. The same holds for a thread. */
struct sp_task_record {
    uint32_t parent_pid, parent_tid;
    uint64_t start_ns;
    const char *name;
};

/* Tells a file from any other of the same name. Zero is unknown. */
struct sp_file_identity {
    struct sp_bytes build_id;
    uint64_t size, mtime_ns, inode;
};

enum sp_map_flag {
    SP_MAP_AGENT = 1,      /* sp-rec's own agent, whose frames are left out of stacks */
    SP_MAP_UNVERIFIED = 2, /* the file at `path` is not, or may not be, the one that was mapped */
};

/* Executable memory. It replaces whatever it overlaps. */
struct sp_map_record {
    uint64_t start, size, offset;
    const char *path; /* as the kernel gives it: a path, "[vdso]", "//anon", ... */
    struct sp_file_identity file;
    uint32_t flags;
};

enum sp_sample_flag {
    SP_SAMPLE_IN_KERNEL = 1,
    SP_SAMPLE_32_BIT = 2,
    SP_SAMPLE_COPY_FULL = 4,   /* the stack copy ends at the size limit */
    SP_SAMPLE_COPY_AT_TOP = 8, /* it ends at the stack's top, or at the arguments there */
    SP_SAMPLE_HAS_RED_ZONE = 16,
    SP_SAMPLE_HAS_FAR_STACK = 32,
    SP_SAMPLE_HAS_PYTHON_FRAMES = 64,
    SP_SAMPLE_FAR_STACK_IS_GOROUTINE = 128,
};

/* The stack past the copy, which the recorder read after the sample, while the thread ran on. */
struct sp_far_stack {
    uint64_t delay_ns;     /* since the sample */
    uint64_t intact_size;  /* this much of the copy's end still had the same code addresses */
    struct sp_bytes words; /* see far_words.h, or for a goroutine goroutine_reads.h */
};

struct sp_sample_record {
    uint32_t event, cpu, flags;
    uint64_t weight;
    uint64_t ip;            /* a kernel address with SP_SAMPLE_IN_KERNEL */
    uint64_t register_mask; /* bit N: registers[N] is known. These are the user registers. */
    uint64_t registers[SP_MAX_REGISTERS];
    struct sp_bytes stack; /* from the stack pointer up */
    /* The kernel's frame-pointer walks, leaf first, without context markers. */
    const uint64_t *kernel_chain, *user_chain;
    uint32_t kernel_chain_length, user_chain_length;
    uint64_t heap_address, heap_size; /* of an allocation; the address is 0 for other samples */
    /* These two are set only with their flags. Entry N of the first is for the word N + 1 words
     * below the stack pointer: how far above the stack pointer it points, or 0. */
    const uint32_t *red_zone;
    struct sp_far_stack far_stack;
    struct sp_bytes python_frames; /* set only with its flag; see formats/spool/python_frames.h */
};

/* A code object of CPython's. It comes before the segment's first sample that names it. */
struct sp_python_code_record {
    uint64_t id;
    uint32_t first_line;
    uint32_t name_width, file_width; /* the bytes of a character: 1, 2 or 4 */
    struct sp_bytes name, file, line_table;
};

enum sp_named_frame_flag {
    SP_NAMED_FRAME_KERNEL = 1,
    SP_NAMED_FRAME_JIT = 2,
    SP_NAMED_FRAME_SYMBOL = 4,  /* `function` is a raw symbol, which may be mangled */
    SP_NAMED_FRAME_UNNAMED = 8, /* `function` only stands in for a name */
};

/* A frame of an input whose stacks come with names. It comes before the first sample that has it.
 */
struct sp_named_frame_record {
    uint32_t id, flags, line;
    const char *function, *module;
    const char *function_file, *file; /* of the function's definition, and of `line` */
};

enum sp_named_sample_flag {
    SP_NAMED_SAMPLE_LACKS_CALLERS = 1, /* its last frame is not the root */
    SP_NAMED_SAMPLE_IN_REGION = 2,     /* it belongs to its thread's innermost open region */
};

/* All that one stack weighs. It is a sum, with no place in time. */
struct sp_named_sample_record {
    uint32_t event, flags;
    uint64_t weight;
    struct sp_bytes frames; /* their IDs as varints, leaf first */
};

enum sp_switch_flag {
    SP_SWITCH_OUT = 1, /* without it, the thread gets a CPU */
    SP_SWITCH_PREEMPTED = 2,
};

struct sp_switch_record {
    uint32_t cpu, flags;
};

enum sp_wakeup_flag {
    /* The thread's last WAKEUP ends no wait: it came in time for the thread not to block. */
    SP_WAKEUP_WITHDRAWN = 1,
};

/* The record's thread is woken. That may come just before the SP_SWITCH_OUT of the wait that it
 * ends. Wake-ups that no recorded task causes may have no record. */
struct sp_wakeup_record {
    uint32_t waker_pid, waker_tid; /* 0 for an interrupt, or a task that is not recorded */
    uint32_t flags;
    const struct sp_record *stack; /* only inside sp-rec: the waker's sample, or NULL */
};

/* From now on, this much of each wait is CPU time, which the samples cover. */
struct sp_switch_cost_record {
    uint64_t cpu_ns;
};

enum sp_gap_reason {
    SP_GAP_LOST = 1,
    SP_GAP_THROTTLED,
    SP_GAP_PAUSED,
    SP_GAP_DAMAGED, /* made by readers */
};

enum sp_gap_flag {
    /* Mappings or execs may be missing too, so what is known of every process is stale until its
     * next EXEC or LIVE_PROCESS. */
    SP_GAP_STATE_LOST = 1,
};

/* From `start_ns` to the record's time. */
struct sp_gap_record {
    uint32_t reason, flags;
    uint64_t start_ns, samples;
};

/* What the kernel has counted for the targets since the segment's start. The last one holds. */
struct sp_cpu_time_record {
    uint64_t total_ns;
};

/* Why no sample covers some CPU time. */
enum sp_unsampled_cause {
    SP_UNSAMPLED_UNKNOWN,
    SP_UNSAMPLED_KERNEL,        /* it was spent in the kernel, which this user may not sample */
    SP_UNSAMPLED_SHORT_TASKS,   /* the thread ended before its next sample was due */
    SP_UNSAMPLED_LOST,          /* the samples were taken, and a buffer was full */
    SP_UNSAMPLED_THROTTLED,     /* the kernel limited the rate */
    SP_UNSAMPLED_MISSED_TICKS,  /* the kernel's timer was late */
    SP_UNSAMPLED_BETWEEN_TICKS, /* signal backend: the thread ran only between the kernel's ticks */
    SP_UNSAMPLED_NO_TIMER, /* signal backend: the task had no timer, or could not be given one */
    SP_UNSAMPLED_EXIT,     /* the kernel took a process apart, after its events had ended */
    SP_UNSAMPLED_CAUSE_COUNT,
};

/* CPU time that the record's thread used between `start_ns` and the record's time, and that no
 * sample stands for. It comes before that thread's EXIT or EXEC. With a tid of 0 only the process
 * is known, and with a pid of 0 not even that. One with SP_UNSAMPLED_EXIT follows the EXIT, and its
 * weight is an upper bound: it counts as far as CPU_TIME leaves room. */
struct sp_unsampled_record {
    uint32_t cause;
    uint64_t start_ns, weight;
};

/* How the command ended, as sp-rec returns it. */
struct sp_exit_status_record {
    uint32_t status;
};

enum sp_severity {
    SP_SEVERITY_INFO,
    SP_SEVERITY_WARNING,
};

/* Becomes a row of `diagnostics`. Those with one kind and subject add up. */
struct sp_note_record {
    uint32_t severity;
    const char *kind, *subject, *advice;
    uint64_t samples;
};

struct sp_free_record {
    uint64_t address;
};

struct sp_region_record {
    const char *name;
};

enum sp_file_role {
    SP_FILE_BINARY = 1, /* named by sp_file_exact_key; the vdso is one too */
    SP_FILE_DEBUG,      /* a binary's separate debug file, under the binary's key */
    SP_FILE_DEBUG_PART, /* a dwz or split-DWARF file, under a name that the analysis chooses */
    SP_FILE_PERF_MAP,   /* named by sp_process_key */
    SP_FILE_JITDUMP,    /* the same */
    SP_FILE_CALLGRIND,  /* counts, under the name that Callgrind gave them */
};

/* Files of the other roles are named by their content. */
static inline bool sp_file_grows(uint32_t role)
{
    return role == SP_FILE_PERF_MAP || role == SP_FILE_JITDUMP;
}

/* A piece of a file. Pieces come in order, and one at offset 0 starts the file anew. */
struct sp_file_record {
    uint32_t role;
    const char *name;
    uint64_t offset;
    uint64_t total_size; /* 0 for a file that grows, of which any prefix is of use */
    struct sp_bytes data;
};

struct sp_kernel_symbol_record {
    uint64_t start, size;
    const char *name;
};

struct sp_record {
    enum sp_record_type type;
    uint32_t pid, tid; /* 0 where the record is about no task */
    uint64_t time_ns;
    union {
        struct sp_run_record run;
        struct sp_label_record label;
        struct sp_event_record event;
        struct sp_task_record task;
        struct sp_map_record map;
        struct sp_sample_record sample;
        struct sp_switch_record context_switch;
        struct sp_gap_record gap;
        struct sp_cpu_time_record cpu_time;
        struct sp_note_record note;
        struct sp_free_record free;
        struct sp_region_record region;
        struct sp_file_record file;
        struct sp_kernel_symbol_record kernel_symbol;
        struct sp_unsampled_record unsampled;
        struct sp_exit_status_record exit_status;
        struct sp_switch_cost_record switch_cost;
        struct sp_python_code_record python_code;
        struct sp_wakeup_record wakeup;
        struct sp_named_frame_record named_frame;
        struct sp_named_sample_record named_sample;
    };
};

/* Where records go. Embed it in a larger struct to give `take` a context. */
struct sp_sink {
    struct sp_error *(*take)(struct sp_sink *sink, const struct sp_record *record);
};

static inline bool sp_record_is_attachment(enum sp_record_type type)
{
    return type == SP_RECORD_FILE || type == SP_RECORD_KERNEL_SYMBOL;
}

struct sp_key {
    char text[2 * SP_MAX_BUILD_ID_SIZE + 1];
};

/* The build ID in hex, else "SIZE-MTIME-INODE" in decimal; "" if nothing is known. */
struct sp_key sp_file_key(const struct sp_file_identity *file);

/* "PID-START". A start of 0 stands for any process with that pid. */
struct sp_key sp_process_key(uint32_t pid, uint64_t start_ns);
