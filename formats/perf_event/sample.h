/* The body of PERF_RECORD_SAMPLE. */
#pragma once

#include "formats/base/cursor.h"
#include "formats/perf_event/parser.h"

/* A malformed body fails the cursor. `counters` may be NULL. */
void sp_perf_sample_parse(const struct sp_perf_layout *layout, uint16_t misc,
                          struct sp_cursor *body, struct sp_record *record,
                          struct sp_perf_counters *counters);

/* Counts in an event's read_format. `counters` may be NULL, and is left alone if they lack IDs. */
void sp_perf_take_counters(uint64_t format, struct sp_cursor *body,
                           struct sp_perf_counters *counters);

/* The field if the layout has it, else 0. */
static inline uint64_t sp_perf_field(const struct sp_perf_layout *layout, uint64_t field,
                                     struct sp_cursor *cursor)
{
    return layout->sample_type & field ? sp_cursor_u64(cursor) : 0;
}

/* A task that is being reaped has the ID -1. */
static inline void sp_perf_take_task(uint64_t pid_and_tid, struct sp_record *record)
{
    uint32_t pid = (uint32_t)pid_and_tid, tid = (uint32_t)(pid_and_tid >> 32);
    record->pid = pid == UINT32_MAX ? 0 : pid;
    record->tid = tid == UINT32_MAX ? record->pid : tid;
}

static inline uint32_t sp_perf_take_cpu(const struct sp_perf_layout *layout,
                                        struct sp_cursor *cursor)
{
    return layout->sample_type & PERF_SAMPLE_CPU ? (uint32_t)sp_cursor_u64(cursor) : SP_UNKNOWN_CPU;
}
