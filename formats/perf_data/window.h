/* Puts the records of a perf.data file in time order. perf writes one CPU's ring after another and
 * then marks the round as finished; what is no later than the round before can be passed on. */
#pragma once

#include "formats/perf_data/file.h"
#include "formats/perf_data/stream.h"

enum {
    /* Past either, the older half is passed on without waiting for the round's end. */
    SP_PERF_MAX_WINDOW_RECORDS = 1 << 21,
    SP_PERF_MAX_WINDOW_UNPACKED_BYTES = 256 << 20,
};

/* One of the kernel's records, or an SP_PERF_RECORD_BUILD_ID. */
struct sp_perf_entry {
    struct sp_perf_raw_record raw;
    const struct sp_perf_event *event; /* NULL for a sample of an unknown event */
    uint64_t time_ns;                  /* 0 for what perf made up, which comes first */
    uint64_t number;                   /* in file order */
};

struct sp_perf_window {
    const struct sp_perf_file *file;
    struct sp_perf_stream *stream;
    SP_VECTOR(struct sp_perf_entry) entries;
    size_t taken, ready; /* entries before `ready` are in their final order */
    size_t unpacked_bytes;
    uint64_t entries_seen, previous_ns, latest_ns, latest_of_last_round_ns;
    bool ended;
};

SP_MUST_CHECK struct sp_error *sp_perf_window_start(struct sp_perf_window *window,
                                                    const struct sp_perf_file *file);
void sp_perf_window_free(struct sp_perf_window *window);

/* The time of the first entry that has one, else 0. Call it before taking any. */
SP_MUST_CHECK struct sp_error *sp_perf_window_first_time(struct sp_perf_window *window,
                                                         uint64_t *time_ns);

/* The next entry, valid until the next call; NULL at the end. The caller releases its record. */
SP_MUST_CHECK struct sp_error *sp_perf_window_next(struct sp_perf_window *window,
                                                   const struct sp_perf_entry **entry);

/* Reads the whole file for the time of its last record. */
SP_MUST_CHECK struct sp_error *sp_perf_find_last_time(const struct sp_perf_file *file,
                                                      uint64_t *time_ns);
