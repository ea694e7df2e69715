/* Tries the places where a file may be, and keeps the best candidate. Only regular files are
 * opened. Once one is perfect, or something has failed, every further try does nothing. */
#pragma once

#include <sys/stat.h>

#include "analyze/elf/file.h"
#include "analyze/module/module.h"

enum {
    SP_GRADE_WRONG = 0,
    SP_GRADE_PERFECT = 100,
};

struct sp_finder {
    const struct sp_module_search *search;
    /* `status` is NULL for attachments and memory. */
    unsigned (*grade)(struct sp_finder *finder, const struct sp_elf_file *file,
                      const struct stat *status);
    struct sp_elf_file *best;
    char *best_path; /* NULL for what does not come from a path */
    unsigned best_grade;
    int last_errnum; /* why the last path could not be opened; 0 if it could */
    struct sp_error *error;
};

static inline bool sp_finder_is_done(const struct sp_finder *finder)
{
    return finder->error || finder->best_grade >= SP_GRADE_PERFECT;
}

SP_PRINTF(2) void sp_finder_try(struct sp_finder *finder, const char *format, ...);
/* A path of the recorded machine: under the sysroot, which no symbolic link leaves. */
SP_PRINTF(2) void sp_finder_try_recorded(struct sp_finder *finder, const char *format, ...);
void sp_finder_try_attachment(struct sp_finder *finder, enum sp_file_role role, const char *name);
/* Closes `fd`, which may be -1. */
void sp_finder_try_copy(struct sp_finder *finder, int fd);
void sp_finder_try_memory(struct sp_finder *finder, struct sp_bytes bytes);

/* These two take a build ID, which may be empty, and SP_FILE_BINARY or SP_FILE_DEBUG. The first
 * looks in the debug directories, the system's and perf's cache. The second needs --debuginfod. */
void sp_finder_try_build_id(struct sp_finder *finder, struct sp_bytes id, enum sp_file_role role);
void sp_finder_try_debuginfod(struct sp_finder *finder, struct sp_bytes id, enum sp_file_role role);

/* In each debug directory: the whole path, and every file whose name starts with its base name. */
void sp_finder_try_name(struct sp_finder *finder, const char *path);

/* Hands over the best file or NULL, and its path or NULL, which the caller frees. */
SP_MUST_CHECK struct sp_error *sp_finder_finish(struct sp_finder *finder, struct sp_elf_file **file,
                                                char **path);

/* The length of `path` up to and with its last slash, for "%.*s". */
int sp_directory_length(const char *path);
