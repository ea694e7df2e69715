/* Turns what /proc says into records: processes that were running before the recording, command
 * lines, and what was lost with a ring's overflow.
 *
 * /proc is ahead of the rings. So a reading is kept until the records have caught up with the
 * moment at which it was made, and only then compared with the tracker: a process that called exec
 * in between is never given its successor's command line or mappings. */
#pragma once

#include "recorder/target/tracker.h"

struct sp_scanner;

struct sp_scanner_options {
    bool waits;          /* a thread that is found blocked begins a wait */
    uint32_t wait_event; /* the event of such a wait's stack, */
    uint32_t stack_size; /* or 0 for no stack */
};

/* The sink must apply the records to the tracker. It may call sp_scanner_observe. */
SP_MUST_CHECK struct sp_error *sp_scanner_create(const struct sp_scanner_options *options,
                                                 struct sp_tracker *tracker, struct sp_sink *sink,
                                                 struct sp_scanner **scanner);
void sp_scanner_destroy(struct sp_scanner *scanner);

/* Reads a process and passes it on at once, as of `time_ns`. Nothing if it is gone. */
SP_MUST_CHECK struct sp_error *sp_scanner_add_process(struct sp_scanner *scanner, uint32_t pid,
                                                      uint64_t time_ns);

/* Before a backend's record: passes on the readings that are due, and states the record's process
 * or thread if the tracker does not know it. */
SP_MUST_CHECK struct sp_error *sp_scanner_prepare(struct sp_scanner *scanner,
                                                  const struct sp_record *record);

/* After the tracker has a record: notes what must be read because of it. */
SP_MUST_CHECK struct sp_error *sp_scanner_observe(struct sp_scanner *scanner,
                                                  const struct sp_record *record);

/* After a round, which took every record before `time_ns`. */
SP_MUST_CHECK struct sp_error *sp_scanner_end_round(struct sp_scanner *scanner, uint64_t time_ns);
