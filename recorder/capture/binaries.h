/* Identifies mapped files, and saves those that the analysis might not find: in the cache or in
 * the spool, once a segment, when a sample first leads into them. */
#pragma once

#include "recorder/capture/capture.h"
#include "recorder/capture/outbox.h"
#include "recorder/target/tracker.h"

struct sp_binary_set;

SP_MUST_CHECK struct sp_error *sp_binary_set_create(const struct sp_capture_options *options,
                                                    struct sp_outbox *outbox,
                                                    struct sp_binary_set **binaries);
/* Once the outbox is closed. */
void sp_binary_set_destroy(struct sp_binary_set *binaries);

/* As sp_capture_identify, for the mapping of a file. */
SP_MUST_CHECK struct sp_error *sp_binary_set_identify(struct sp_binary_set *binaries,
                                                      struct sp_record *record);

/* Says that the file is mapped in this segment, and so must be remembered for the next. A system's
 * file that has been upgraded since it was mapped becomes one to save. */
SP_MUST_CHECK struct sp_error *sp_binary_set_keep(struct sp_binary_set *binaries, uint32_t task,
                                                  const struct sp_map_record *map);

/* Whether a sample that leads into this file would have it saved. */
bool sp_binary_set_wants(const struct sp_binary_set *binaries,
                         const struct sp_file_identity *identity);

/* Grows whenever a file stops being wanted. */
size_t sp_binary_set_saved_count(const struct sp_binary_set *binaries);

/* A sample of thread `task` leads into the mapping, whose value is a struct sp_tracked_file. */
SP_MUST_CHECK struct sp_error *sp_binary_set_save(struct sp_binary_set *binaries, uint32_t task,
                                                  const struct sp_range *mapping);

/* Starts saving the sampled files that have lost their path since. */
SP_MUST_CHECK struct sp_error *sp_binary_set_rescue(struct sp_binary_set *binaries);

bool sp_binary_set_are_being_saved(struct sp_binary_set *binaries);

/* Rescues, and forgets the unmapped. */
SP_MUST_CHECK struct sp_error *sp_binary_set_end_segment(struct sp_binary_set *binaries);
