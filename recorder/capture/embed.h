/* Puts binaries and their debug files into the spool. For one worker's thread. */
#pragma once

#include "formats/base/interner.h"
#include "recorder/capture/outbox.h"

struct sp_embedder {
    struct sp_outbox *outbox;
    struct sp_interner debug_files; /* the names of those that the segment has */
};

/* The last piece is withheld if the file has changed, so that no mixture is taken for it. */
SP_MUST_CHECK struct sp_error *sp_embed_binary(struct sp_embedder *embedder, int fd,
                                               const struct sp_file_identity *identity);

/* Whatever this machine has for the binary at `path`: its debug, dwz and split-DWARF files. */
SP_MUST_CHECK struct sp_error *sp_embed_debug_files(struct sp_embedder *embedder, int fd,
                                                    const char *path,
                                                    const struct sp_file_identity *identity);

/* For the cache: the binary's debug file, unless that is the system's, and its DWARF package. The
 * caller closes them. -1 where there is none. */
SP_MUST_CHECK struct sp_error *sp_open_own_debug_file(int fd, const char *path,
                                                      const struct sp_file_identity *identity,
                                                      int *debug_fd);
int sp_open_dwarf_package(int binary_fd, const char *path);
