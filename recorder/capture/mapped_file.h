/* Opens the very file that a process mapped, wherever it has gone. The process may be another
 * user's, so nothing but a regular file is ever opened. */
#pragma once

#include <sys/stat.h>

#include "recorder/capture/elf_probe.h"

struct sp_mapped_file {
    int fd;
    struct stat status;
    bool is_elf;
    struct sp_build_id build_id;
};

/* Tries the mapping itself, the path in the process's root and in ours, then its program and its
 * descriptors. What it finds has the mapping's build ID if that is known, else its inode. `task` is
 * a thread of the process. On success the caller closes `file->fd`. */
bool sp_mapped_file_open(uint32_t task, const struct sp_map_record *map,
                         struct sp_mapped_file *file);

/* Whether `path` leads the recorder to the file that `status` describes. */
bool sp_path_leads_to(const char *path, const struct stat *status);

/* Whether the file still has the size and mtime of that identity. */
bool sp_file_is_unchanged(int fd, const struct sp_file_identity *identity);

/* Opens for reading what `path_fd` refers to, which is `path` in `directory` opened with O_PATH.
 * Returns -1 on failure. */
int sp_reopen(int path_fd, int directory, const char *path);

/* A time on CLOCK_MONOTONIC as a time on the clock that stamps files. */
uint64_t sp_file_clock_at(uint64_t monotonic_ns);

/* How many files can be open at once. */
uint64_t sp_descriptor_limit(void);
