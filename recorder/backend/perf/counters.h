/* The open events: one counter for each target, CPU and slot. Slot 0 is the sideband, and slot N
 * samples the event whose ID is N - 1. The tracepoints of wake-ups follow. Last come slots that a
 * recording can do without: the context switches that measure CPU time, and the event cpu with a
 * short stack copy. */
#pragma once

#include "formats/base/map.h"
#include "formats/perf_event/parser.h"
#include "recorder/backend/perf/host.h"
#include "recorder/backend/perf/multiplexing.h"

enum {
    SP_MAX_SLOTS = SP_MAX_CHOSEN_EVENTS + 4 + SP_TRACEPOINT_COUNT
};

struct sp_counter_slot {
    const char *name;
    struct perf_event_attr attributes;
    struct sp_perf_layout layout;
    enum sp_ring_kind ring;
    struct sp_multiplexing multiplexing; /* of a hardware event */
};

struct sp_counter {
    int fd; /* -1 once it is closed */
    uint32_t slot;
    const struct sp_ring *ring;
    size_t first_of_target;    /* a target's counters are adjacent, in the order of their opening */
    uint64_t running_ns, lost; /* as last read */
};

struct sp_counters {
    const struct sp_perf_host *host;
    enum sp_target_kind target_kind;
    struct sp_counter_slot slots[SP_MAX_SLOTS];
    uint32_t slot_count, needed_slots;
    uint32_t event_count;         /* of the slots that give samples with an event's ID */
    uint32_t cpu_slot, shed_slot; /* 0 where there is none */
    uint64_t next_scaling_ns;
    SP_VECTOR(struct sp_counter) open;
    struct sp_map by_id; /* the kernel's ID to the place in `open` */
    size_t next_to_read;
    bool is_sampling; /* the samples of new counters go to their rings at once */
};

SP_MUST_CHECK struct sp_error *sp_counters_init(struct sp_counters *counters,
                                                const struct sp_perf_host *host,
                                                const struct sp_perf_options *options);
void sp_counters_free(struct sp_counters *counters);

/* Leaves out the last slot, to save descriptors. False if all are needed. */
bool sp_counters_drop_optional_slot(struct sp_counters *counters);

/* `target` is a thread, a cgroup's descriptor, or -1 for everything. An error leaves nothing of the
 * target open; its errnum is ESRCH for a thread that has ended. */
SP_MUST_CHECK struct sp_error *sp_counters_open(struct sp_counters *counters, int target);

/* Lets samples into the rings. Enabling the counters late would race with their inheritance. */
SP_MUST_CHECK struct sp_error *sp_counters_connect(struct sp_counters *counters);
void sp_counters_disable(struct sp_counters *counters);

/* Samples CPU time with short stack copies, or with whole ones again. */
void sp_counters_shed(struct sp_counters *counters, bool shed);

/* Finds out, now and then, for how much of the time each hardware event had a counter. */
void sp_counters_update_scales(struct sp_counters *counters, uint64_t now_ns);

/* Closes a counter, and those of its target that were opened before it. */
void sp_counters_close_through(struct sp_counters *counters, size_t index);

/* How long the targets have been on a CPU. Unless `exact`, it reads only some of very many. */
uint64_t sp_counters_running_ns(struct sp_counters *counters, bool exact);

/* The samples that the kernel could not write; 0 where it does not count them. */
uint64_t sp_counters_lost(struct sp_counters *counters);
