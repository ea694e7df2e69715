/* Finding an output's place without being led elsewhere by another user. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "formats/base/error.h"

struct sp_place {
    int directory_fd; /* O_PATH */
    char name[NAME_MAX + 1];
    bool exists;
    bool is_descriptor; /* the name is a link of /proc, such as /dev/stdout leads to */
    struct stat status;
};

/* Resolves symbolic links one at a time. Root follows only its own; other users follow any, except
 * a stranger's in a directory such as /tmp. Without `follow_last`, only the directory is resolved,
 * and `exists` is false. The caller closes `directory_fd`, which is -1 after an error. */
SP_MUST_CHECK struct sp_error *sp_find_place(const char *path, bool follow_last,
                                             struct sp_place *place);
