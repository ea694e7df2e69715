/* A batch is the work that a stretch of an input gives: samples to unwind, and rows to store.
 *
 * The thread that follows the records fills it, in order, without looking at any stack. Any thread
 * may then unwind its samples. Batches are committed in the order in which they were filled, and
 * only that gives ids to stacks, so the database does not depend on how many threads there are. */
#pragma once

#include "analyze/goroutine/reads.h"
#include "analyze/ingest/named_frame_table.h"
#include "analyze/ingest/tally.h"
#include "analyze/ingest/wait_cause.h"
#include "analyze/process/tasks.h"
#include "analyze/source/source.h"
#include "analyze/unwind/python_merge.h"
#include "analyze/unwind/recovery.h"
#include "analyze/values/reader.h"

/* What a row of the view `samples` says, but for its stack. */
struct sp_measurement {
    int64_t sample_id, region_id;
    struct sp_tally *tally;
    const struct sp_thread *thread;
    int64_t time_ns; /* from the run's start */
    uint64_t weight;
    uint32_t cpu;
};

enum sp_batch_item_kind {
    SP_ITEM_ROW,         /* of any table, as it is */
    SP_ITEM_SAMPLE,      /* with the stack of the batch's next sample */
    SP_ITEM_WAIT_STACK,  /* no row: the next sample's stack is that of its thread's next wait */
    SP_ITEM_WAIT,        /* with that stack */
    SP_ITEM_BLIND_WAIT,  /* without one */
    SP_ITEM_WAKER_STACK, /* no row: the next sample's stack is that of its thread's waker */
    SP_ITEM_UNSAMPLED,
    SP_ITEM_NAMED_SAMPLE,
};

struct sp_batch_item {
    enum sp_batch_item_kind kind;
    union {
        enum sp_store_table table;
        enum sp_unsampled_cause cause;
        struct sp_process *process; /* that the stack is of */
        const struct sp_stated_stack *stated_stack;
    };
    union {
        const void *row;
        struct sp_measurement measurement;
    };
};

struct sp_batch_sample {
    bool is_wanted; /* an item asks for its stack */
    struct sp_process_snapshot *snapshot;
    uint64_t time_ns;
    uint32_t tid;

    /* Found by unwinding. The frames follow those of the sample before, in the batch's vectors. */
    uint16_t depth, kernel_depth;
    uint32_t argument_count;
    bool is_malformed, in_kernel;
    struct sp_stack_finding finding; /* without its id */
    struct sp_call_registers call;
};

/* What is needed to say why a stack ends, and which frames it keeps. */
struct sp_copy_policy {
    int64_t stack_size; /* SP_NULL for an input without stack copies */
    bool may_shed, is_perf_data, has_numa_balancing;
    bool keeps_interpreter; /* among Python frames */
};

/* Zeroed, it is empty. */
struct sp_batch {
    SP_VECTOR(struct sp_batch_item) items;
    struct sp_arena rows;
    struct sp_copy_policy policy;

    struct sp_sample_block *block; /* has the stack copies; NULL without samples */
    SP_VECTOR(struct sp_batch_sample) samples;
    size_t unwound, released; /* how many samples have been, and their snapshots */
    SP_VECTOR(uint32_t) sites;
    SP_VECTOR(uint64_t) kernel_addresses;
    bool is_full; /* no more samples will come, so their outer frames can be recovered */
    struct sp_recovered_stacks recovered;
    struct sp_go_reads go_reads;
    sp_python_frame_list python_frames;
    sp_arguments arguments;

    /* The unwinding pool's. */
    bool is_done;
    struct sp_error *error;
};

/* What a thread needs for unwinding. */
struct sp_batch_unwinder;

/* `planner` is NULL unless arguments are to be read. */
SP_MUST_CHECK struct sp_error *sp_batch_unwinder_create(struct sp_site_table *sites,
                                                        struct sp_planner *planner,
                                                        struct sp_batch_unwinder **unwinder);
void sp_batch_unwinder_destroy(struct sp_batch_unwinder *unwinder);

/* Unwinds the samples that have not been. Samples are coded against one another, so an unwinder
 * that has begun a batch must finish it before it takes another. */
SP_MUST_CHECK struct sp_error *sp_batch_unwind(struct sp_batch *batch,
                                               struct sp_batch_unwinder *unwinder);

/* These two are for the thread that fills batches. The second keeps the memory for the next use. */
void sp_batch_release_snapshots(struct sp_batch *batch);
void sp_batch_clear(struct sp_batch *batch);
void sp_batch_free(struct sp_batch *batch);
