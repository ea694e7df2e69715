/* What an output may replace, and who may read it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "formats/base/error.h"

/* Refuses a file at `path` that is not of this kind: an exporter's name, "database", "spool", or
 * "text" for text of no other kind. An empty file passes, and so does a device, a pipe or "-".
 * Call it before any database is opened: see analyze/store/sqlite_file.h. */
SP_MUST_CHECK struct sp_error *sp_check_output_kind(const char *path, const char *kind);

/* For an output whose earlier file becomes PATH.old. Refuses if that would replace one of the
 * inputs or, without `force`, a file of another kind. */
SP_MUST_CHECK struct sp_error *sp_check_backup(const char *path, const char *kind,
                                               const char *const *inputs, size_t input_count,
                                               bool force);

/* Refuses the name of the database's backup, journal or log. */
SP_MUST_CHECK struct sp_error *sp_check_json_name(const char *json, const char *database);

/* Whether `input`, which may be "-", is the regular file at `path`. */
bool sp_input_is_file(const char *input, const char *path);

/* The mode for a new file that holds the inputs' command lines: it is for its owner alone, unless
 * anyone may read each of them. A pipe says nothing of its source, and counts as private. */
mode_t sp_mode_for_inputs(const char *const *inputs, size_t input_count);

/* A replaced file keeps its mode. This says so if that shows to everyone what `mode` would not. */
void sp_notice_if_exposed(const char *path, mode_t mode);
