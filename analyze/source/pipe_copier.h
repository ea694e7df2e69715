/* Copies a pipe to a file on a thread of its own, so that its writer never waits for an analysis.
 */
#pragma once

#include <stdbool.h>

#include "formats/base/error.h"

struct sp_pipe_copier;

/* Takes over `pipe_fd`, also if it fails. `name` and `file_fd` must outlast the copier. */
SP_MUST_CHECK struct sp_error *sp_pipe_copier_create(int pipe_fd, const char *name, int file_fd,
                                                     struct sp_pipe_copier **copier);
void sp_pipe_copier_destroy(struct sp_pipe_copier *copier);

/* Whether the file has all that it will get. */
bool sp_pipe_copier_is_done(const struct sp_pipe_copier *copier);
/* The error that ended the copy, if any has. */
SP_MUST_CHECK struct sp_error *sp_pipe_copier_check(struct sp_pipe_copier *copier);
