/* Whole reads and writes. `name` is what an error calls the file. */
#pragma once

#include <sys/stat.h>

#include "formats/base/buffer.h"

SP_MUST_CHECK struct sp_error *sp_write_all(int fd, const void *data, size_t size,
                                            const char *name);

/* `*got` is less than `size` only at the end of the file. */
SP_MUST_CHECK struct sp_error *sp_read_at(int fd, void *data, size_t size, uint64_t offset,
                                          size_t *got, const char *name);

/* Appends what is left of the file, or all of it. More than `limit` bytes is an error. */
SP_MUST_CHECK struct sp_error *sp_read_rest(int fd, size_t limit, struct sp_buffer *buffer,
                                            const char *name);
SP_MUST_CHECK struct sp_error *sp_read_file(const char *path, size_t limit,
                                            struct sp_buffer *buffer);

/* Copies what is left of `from`. */
SP_MUST_CHECK struct sp_error *sp_copy_rest(int from, const char *from_name, int to,
                                            const char *to_name);

/* Opens a path that came from outside, for reading. Anything but a regular file is refused with
 * EINVAL, unopened, so a FIFO or a device can neither block nor react. Returns -1 and sets errno on
 * failure. `status` may be NULL. */
int sp_open_regular(int directory_fd, const char *path, struct stat *status);

/* TMPDIR, or the system's default. */
const char *sp_temporary_directory(void);

/* A file without a name, in the temporary directory or else in memory. */
SP_MUST_CHECK struct sp_error *sp_open_scratch(int *fd);
