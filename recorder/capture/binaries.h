/* Identifies mapped files, and saves those that the analysis might not find: in the cache or in
 * the spool, once a segment, when a sample first leads into them. */
#pragma once

#include "recorder/capture/capture.h"
#include "recorder/capture/outbox.h"
#include "recorder/target/tracker.h"

struct sp_binaries;

SP_MUST_CHECK struct sp_error *sp_binaries_create(const struct sp_capture_options *options,
                                                  struct sp_outbox *outbox,
                                                  struct sp_binaries **binaries);
/* Once the outbox is closed. */
void sp_binaries_destroy(struct sp_binaries *binaries);

/* As sp_capture_identify, for the mapping of a file. */
SP_MUST_CHECK struct sp_error *sp_binaries_identify(struct sp_binaries *binaries,
                                                    struct sp_record *record);

/* Says that the file is mapped in this segment, and so must be remembered for the next. A system's
 * file that has been upgraded since it was mapped becomes one to save. */
SP_MUST_CHECK struct sp_error *sp_binaries_keep(struct sp_binaries *binaries, uint32_t task,
                                                const struct sp_map_record *map);

/* Whether a sample that leads into this file would have it saved. */
bool sp_binaries_wants(const struct sp_binaries *binaries, const struct sp_file_identity *identity);

/* Grows whenever a file stops being wanted. */
size_t sp_binaries_saved_count(const struct sp_binaries *binaries);

/* A sample of thread `task` leads into the mapping, whose value is a struct sp_tracked_file. */
SP_MUST_CHECK struct sp_error *sp_binaries_save(struct sp_binaries *binaries, uint32_t task,
                                                const struct sp_range *mapping);

/* Starts saving the sampled files that have lost their path since. */
SP_MUST_CHECK struct sp_error *sp_binaries_rescue(struct sp_binaries *binaries);

bool sp_binaries_are_being_saved(struct sp_binaries *binaries);

/* Rescues, and forgets the unmapped. */
SP_MUST_CHECK struct sp_error *sp_binaries_end_segment(struct sp_binaries *binaries);
