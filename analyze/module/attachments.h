/* The files that the inputs carry, put together from their pieces. Any thread may use them. */
#pragma once

#include "formats/spool/record.h"

struct sp_attachments;

SP_MUST_CHECK struct sp_error *sp_attachments_create(struct sp_attachments **attachments);
void sp_attachments_destroy(struct sp_attachments *attachments);
SP_DEFINE_AUTO(struct sp_attachments, sp_attachments_destroy)

SP_MUST_CHECK struct sp_error *sp_attachments_add(struct sp_attachments *attachments,
                                                  const struct sp_file_record *piece);

/* A new descriptor of a nameless copy of the file, for pread and mmap, which the caller closes; -1
 * if there is no such file or a piece of it is missing. A growing file gives its unbroken start.
 * `attachments` may be NULL. */
SP_MUST_CHECK struct sp_error *sp_attachments_open(const struct sp_attachments *attachments,
                                                   enum sp_file_role role, const char *name,
                                                   int *fd);
