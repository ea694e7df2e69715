/* An output that appears whole or not at all. It is written beside its place under a hidden name,
 * which is also a lock: a second writer of the same path waits for the first. SIGINT, SIGTERM and
 * SIGHUP remove it; what SIGKILL leaves is removed by the next writer. A file that it replaces
 * passes on its mode and its owner. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "formats/base/error.h"

#define SP_BACKUP_SUFFIX ".old"

struct sp_staged_file {
    int fd;
    char *path;         /* the final place, symbolic links followed */
    char *staging_path; /* NULL where `path` is "-", a device or a pipe, and is written directly */
};

/* `mode` is for a file that is new, and is reduced by the umask. */
SP_MUST_CHECK struct sp_error *sp_staged_file_create(const char *path, mode_t mode,
                                                     struct sp_staged_file **file);

/* Gives it the owner and the permissions of the file at `model`, as far as this user may. */
SP_MUST_CHECK struct sp_error *sp_staged_file_copy_access(struct sp_staged_file *file,
                                                          const char *model);

/* Puts the file in its place. With `keep_old`, what was there becomes PATH.old, unless empty. */
SP_MUST_CHECK struct sp_error *sp_staged_file_publish(struct sp_staged_file *file, bool keep_old);

/* Discards it, unless it was published. */
void sp_staged_file_destroy(struct sp_staged_file *file);
SP_DEFINE_AUTO(struct sp_staged_file, sp_staged_file_destroy)
