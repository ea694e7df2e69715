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
