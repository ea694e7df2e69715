/* The entries of a perf.data file in time order, perhaps found ahead by a thread of its own, which
 * then bears the cost of mapping pages and of unpacking. */
#pragma once

#include "formats/perf_data/window.h"

struct sp_perf_reader;

/* `file` must outlive the reader. */
SP_MUST_CHECK struct sp_error *sp_perf_reader_create(const struct sp_perf_file *file, bool threads,
                                                     struct sp_perf_reader **reader);
void sp_perf_reader_destroy(struct sp_perf_reader *reader);
SP_DEFINE_AUTO(struct sp_perf_reader, sp_perf_reader_destroy)

/* Of the first entry that has a time; 0 if none has. */
uint64_t sp_perf_reader_first_time(const struct sp_perf_reader *reader);

/* The entry and its bytes are valid until the next call. NULL at the end. */
SP_MUST_CHECK struct sp_error *sp_perf_reader_next(struct sp_perf_reader *reader,
                                                   const struct sp_perf_entry **entry);

uint64_t sp_perf_reader_bytes_read(const struct sp_perf_reader *reader);
/* Known once the end is reached. */
enum sp_perf_ending sp_perf_reader_ending(const struct sp_perf_reader *reader);
