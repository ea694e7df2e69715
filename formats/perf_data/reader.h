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

/* Entries come in batches. The caller may take over that of the last entry, whose bytes then stay
 * valid until it gives the batch back. It must do so before the reader is destroyed, and not before
 * the reader has another, or has ended. */
struct sp_perf_batch;
bool sp_perf_reader_has_batch(const struct sp_perf_reader *reader);
struct sp_perf_batch *sp_perf_reader_take_batch(struct sp_perf_reader *reader, size_t *entries);
void sp_perf_reader_give_back(struct sp_perf_reader *reader, struct sp_perf_batch *batch);

uint64_t sp_perf_reader_bytes_read(const struct sp_perf_reader *reader);
/* Known once the end is reached. */
enum sp_perf_ending sp_perf_reader_ending(const struct sp_perf_reader *reader);
