/* perf's descriptions of the machine and the run: sections after the data in file mode, and
 * records before it in pipe mode. */
#pragma once

#include "formats/perf_data/file.h"

/* What is unknown or malformed is left out: the samples are of use without it. */
SP_MUST_CHECK struct sp_error *sp_perf_feature_take(struct sp_perf_file *file, uint64_t feature,
                                                    struct sp_cursor content);

/* The body of SP_PERF_RECORD_EVENT_UPDATE. */
SP_MUST_CHECK struct sp_error *sp_perf_event_update_take(struct sp_perf_file *file,
                                                         struct sp_cursor body);
