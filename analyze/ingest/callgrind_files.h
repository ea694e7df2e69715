/* The files that `sp-rec --backend callgrind` has attached to a spool. Each is read once all of it
 * has come, and its samples go to the run. One that lacks a piece is left out: the spool's reader
 * reports the damage. */
#pragma once

#include "analyze/ingest/run.h"
#include "formats/text_profile/reader.h"

/* Zeroed, it is ready. It serves one input. */
struct sp_callgrind_files {
    struct sp_text_reader *reader;
    struct sp_sink sink;
    struct sp_run *run;
    struct sp_buffer file;
};

/* Leaves it ready. */
void sp_callgrind_files_free(struct sp_callgrind_files *files);

SP_MUST_CHECK struct sp_error *sp_callgrind_files_add(struct sp_callgrind_files *files,
                                                      const struct sp_file_record *piece,
                                                      struct sp_run *run);
