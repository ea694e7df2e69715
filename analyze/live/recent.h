/* A temporary database of the last seconds of a recording that is being made.
 *
 * Samples, stacks and names only ever add up in a database. So when it has grown, or when a binary
 * or a name comes late, it is thrown away, and another is made from the recent part of the files
 * alone (tail.h). Memory and disk then do not depend on how long the recording runs. */
#pragma once

#include "analyze/ingest/ingest.h"
#include "analyze/query/database.h"

struct sp_recent;

/* It keeps at least the last `span_ns`. `options` must outlive it. */
SP_MUST_CHECK struct sp_error *sp_recent_create(const struct sp_ingest_options *options,
                                                uint64_t span_ns, struct sp_recent **recent);
void sp_recent_destroy(struct sp_recent *recent);
SP_DEFINE_AUTO(struct sp_recent, sp_recent_destroy)

/* The recording goes on in this file, and the one before has ended. See sp_tail_create. */
SP_MUST_CHECK struct sp_error *sp_recent_add_file(struct sp_recent *recent, int fd,
                                                  const char *name, bool is_scratch);

/* Whether an update would change anything. */
bool sp_recent_is_behind(const struct sp_recent *recent);

/* Takes in what has arrived. `is_over` says that the last file grows no more. */
SP_MUST_CHECK struct sp_error *sp_recent_update(struct sp_recent *recent, bool is_over);

/* Instead of an update: leaves the database as it is, and lets go of what is old by now. */
SP_MUST_CHECK struct sp_error *sp_recent_skip(struct sp_recent *recent);

/* Of the last update, and valid until the next; NULL before the first. */
const struct sp_database *sp_recent_database(const struct sp_recent *recent);
/* Of the last file that was read. */
struct sp_input_status sp_recent_status(const struct sp_recent *recent);
