/* The kernel's perf records, from a ring or from perf.data, as spool records. */
#pragma once

#include <linux/perf_event.h>

#include "formats/base/cursor.h"
#include "formats/spool/record.h"

/* What is needed of an event's attributes to read its records. */
struct sp_perf_layout {
    enum sp_arch arch;
    uint32_t event; /* goes into its samples */
    uint64_t sample_type, read_format, branch_sample_type, user_register_mask;
    uint64_t assumed_vg; /* SVE's vector length, for samples that lack it; or 0 */
    uint64_t period;     /* the weight of a sample that has no PERF_SAMPLE_PERIOD */
    uint32_t user_register_count;
    bool sample_id_all;
};

struct sp_perf_layout sp_perf_layout_of(const struct perf_event_attr *attr, enum sp_arch arch,
                                        uint32_t event);

/* True for cpu-clock and task-clock, whose weights are nanoseconds. */
bool sp_perf_counts_cpu_time(const struct perf_event_attr *attr);

static inline struct perf_event_header sp_perf_take_header(struct sp_cursor *cursor)
{
    uint64_t word = sp_cursor_u64(cursor);
    return (struct perf_event_header){
        .type = (uint32_t)word, .misc = (uint16_t)(word >> 32), .size = (uint16_t)(word >> 48)};
}

static inline struct perf_event_header sp_perf_header_of(struct sp_bytes record)
{
    struct sp_cursor cursor = sp_cursor_over(record.data, record.size);
    return sp_perf_take_header(&cursor);
}

/* perf's pipe mode does not align its records. */
typedef uint64_t sp_perf_word __attribute__((aligned(1), may_alias));

/* sample_regs_user for the general registers; 0 for an architecture that cannot be unwound. */
uint64_t sp_perf_register_mask(enum sp_arch arch);
/* The bit for SVE's vector length, which the kernel gives only with hardware events. */
#define SP_PERF_AARCH64_VG (UINT64_C(1) << 46)

/* What ends every record of the kernel's but a sample. */
struct sp_perf_trailer {
    size_t size;
    uint64_t pid_and_tid, time_ns, id; /* 0 where the record lacks them */
    uint32_t cpu;
};

struct sp_perf_trailer sp_perf_trailer_of(const struct sp_perf_layout *layout,
                                          struct sp_bytes bytes);

/* The record's time, without parsing the rest; 0 if it has none. */
uint64_t sp_perf_record_time(const struct sp_perf_layout *layout, struct sp_bytes bytes);

/* The ID of the event that wrote the record; 0 if it has none. */
uint64_t sp_perf_record_id(const struct sp_perf_layout *layout, struct sp_bytes bytes);

/* Parses one whole record, header included. `record` borrows from `bytes`, so its chains are only
 * as aligned as those, and the stack copy is not touched. Its type is 0 for what has no spool
 * record, data mappings too. Registers outside `register_mask` keep what `record` held. The
 * kernel's own mappings have pid 0.
 *
 * LOST and LOST_SAMPLES give a GAP with SP_GAP_LOST, and UNTHROTTLE one with SP_GAP_THROTTLED.
 * Their start_ns is their own time: the caller knows better. THROTTLE gives nothing. */
SP_MUST_CHECK struct sp_error *sp_perf_record_parse(const struct sp_perf_layout *layout,
                                                    struct sp_bytes bytes,
                                                    struct sp_record *record);

/* The counters that PERF_SAMPLE_READ puts in a sample: `count` of them, `stride` words apart. Each
 * starts with its value, and has its event's ID at `id_index`. */
struct sp_perf_counters {
    const sp_perf_word *words;
    size_t count, stride, id_index;
};

/* None if the sample has no counters with IDs. */
struct sp_perf_counters sp_perf_sample_counters(const struct sp_perf_layout *layout,
                                                struct sp_bytes bytes);
