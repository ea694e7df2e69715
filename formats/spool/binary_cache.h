/* Where sp-rec keeps copies of the user's binaries, and what the copies are called. */
#pragma once

#include <limits.h>

#include "formats/spool/record.h"

/* A build ID does not tell a stripped file from its original, nor two builds that differ only in
 * the names of static functions. This key does. */
struct sp_exact_key {
    char text[sizeof(struct sp_key) + 48];
};

/* "BUILDID-SIZE-MTIME" where a build ID and a size are known, else sp_file_key. It names a binary
 * or its debug file in a spool; a reader that finds none tries sp_file_key. */
struct sp_exact_key sp_file_exact_key(const struct sp_file_identity *file);

/* $XDG_CACHE_HOME, else ~/.cache, then /spoolprof/binaries. False if neither variable is usable. */
bool sp_binary_cache_directory(char path[PATH_MAX]);

/* The latest copy with a build ID is named by sp_file_key, and earlier ones by sp_file_exact_key.
 * A copy has the size and mtime of its original, but not the inode. Returns a descriptor of the
 * best match, which the caller still has to check, or -1. */
int sp_binary_cache_open(const struct sp_file_identity *file);

/* A binary's debug file and its DWARF package are named by its sp_file_exact_key and a suffix. */
#define SP_CACHED_DEBUG_FILE ".debug"
#define SP_CACHED_PACKAGE ".dwp"
int sp_binary_cache_open_beside(const char *key, const char *suffix);
