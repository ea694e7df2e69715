/* Writes the cache of binaries that formats/spool/binary_cache.h describes. Any number of
 * recorders may do so at once: a copy appears whole or not at all. */
#pragma once

#include "formats/spool/record.h"

#define SP_DEFAULT_CACHE_LIMIT (UINT64_C(2) << 30)

/* Keeps a copy of the file, which must still have that identity, and removes the least recently
 * used copies to stay within `limit` bytes. `name` is NULL for a binary, whose identity names it.
 */
SP_MUST_CHECK struct sp_error *sp_cache_store(int fd, const struct sp_file_identity *identity,
                                              const char *name, uint64_t limit);

/* Opens the directory that holds the cache of binaries, for other things to keep. */
SP_MUST_CHECK struct sp_error *sp_cache_open_root(int *directory);
