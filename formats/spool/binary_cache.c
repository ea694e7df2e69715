#include "formats/spool/binary_cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "formats/base/file.h"

struct sp_exact_key sp_file_exact_key(const struct sp_file_identity *file)
{
    struct sp_exact_key key;
    struct sp_key plain = sp_file_key(file);
    if (file->build_id.size && file->size)
        snprintf(key.text, sizeof key.text, "%s-%" PRIu64 "-%" PRIu64, plain.text, file->size,
                 file->mtime_ns);
    else
        snprintf(key.text, sizeof key.text, "%s", plain.text);
    return key;
}

/* The XDG specification has a relative path ignored. */
static const char *absolute_path_in(const char *variable)
{
    const char *path = getenv(variable);
    return path && path[0] == '/' ? path : NULL;
}

bool sp_binary_cache_directory(char path[PATH_MAX])
{
    const char *cache = absolute_path_in("XDG_CACHE_HOME"), *home = absolute_path_in("HOME");
    return (cache || home) && snprintf(path, PATH_MAX, "%s%s/spoolprof/binaries",
                                       cache ? cache : home, cache ? "" : "/.cache") < PATH_MAX;
}

int sp_binary_cache_open_beside(const char *key, const char *suffix)
{
    char directory[PATH_MAX], path[PATH_MAX];
    if (!sp_binary_cache_directory(directory) ||
        snprintf(path, sizeof path, "%s/%s%s", directory, key, suffix) >= PATH_MAX)
        return -1;
    return sp_open_regular(AT_FDCWD, path, NULL);
}

int sp_binary_cache_open(const struct sp_file_identity *file)
{
    int fd = sp_binary_cache_open_beside(sp_file_exact_key(file).text, "");
    return fd >= 0 ? fd : sp_binary_cache_open_beside(sp_file_key(file).text, "");
}
