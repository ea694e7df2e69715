/* Saves what the analysis cannot find later: the identity of mapped files, the files themselves,
 * the vdso, JIT maps and kernel names. The slow parts run on a thread of their own; every function
 * here is called from the one that drains the backends. */
#pragma once

#include "formats/spool/record.h"

struct sp_capture;

struct sp_capture_options {
    bool embed;    /* put each sampled binary in the spool */
    bool no_cache; /* keep no copies under XDG_CACHE_HOME */
    bool scrub;
    uint64_t cache_limit; /* bytes; 0 for the default */
};

/* The attachments and notes go to `sink`. */
SP_MUST_CHECK struct sp_error *sp_capture_create(const struct sp_capture_options *options,
                                                 struct sp_sink *sink, struct sp_capture **capture);
void sp_capture_destroy(struct sp_capture *capture);
SP_DEFINE_AUTO(struct sp_capture, sp_capture_destroy)

/* Completes the identity of a new MAP record, before it is tracked or written. What it puts in the
 * record stays valid until the next call. */
SP_MUST_CHECK struct sp_error *sp_capture_identify(struct sp_capture *capture,
                                                   struct sp_record *map);

struct sp_tracked_process; /* recorder/target/tracker.h */

/* Sees every record that is written, restated ones too. `process` is the record's process, or
 * NULL; for an EXIT it is given before the tracker forgets it. */
SP_MUST_CHECK struct sp_error *sp_capture_observe(struct sp_capture *capture,
                                                  const struct sp_record *record,
                                                  const struct sp_tracked_process *process);

/* The time by which the next samples should be observed. It is soon after a file to save has been
 * mapped, since a short program may be overwritten as soon as it has run, and while a
 * file waits to be collected. */
uint64_t sp_capture_due_ns(const struct sp_capture *capture, uint64_t now_ns);

/* Passes on the kernel names that could not go before their samples, if they are known by now. */
SP_MUST_CHECK struct sp_error *sp_capture_end_round(struct sp_capture *capture);

/* Passes on the attachments and notes that are ready, about `most_bytes` at most. Never waits. */
SP_MUST_CHECK struct sp_error *sp_capture_collect(struct sp_capture *capture, size_t most_bytes);

/* Whether the segment could end now without a wait for a file. Until then, go on collecting. */
SP_MUST_CHECK struct sp_error *sp_capture_prepare_end(struct sp_capture *capture, bool *ready);

/* Passes on all that the segment still needs, and starts afresh for the next one. */
SP_MUST_CHECK struct sp_error *sp_capture_end_segment(struct sp_capture *capture, bool last);
