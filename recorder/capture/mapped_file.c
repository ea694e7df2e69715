#include "recorder/capture/mapped_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"

enum {
    MOST_DESCRIPTORS_TRIED = 1024
};

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev;
}

int sp_reopen(int path_fd, int directory, const char *path)
{
    char link[40];
    snprintf(link, sizeof link, "/proc/self/fd/%d", path_fd);
    SP_AUTO_CLOSE int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 || errno != ENOENT)
        return SP_TAKE_FD(fd);
    /* There is no /proc. */
    struct stat checked, opened;
    fd = sp_open_regular(directory, path, &opened);
    return fd >= 0 && fstat(path_fd, &checked) == 0 && is_same_file(&checked, &opened)
               ? SP_TAKE_FD(fd)
               : -1;
}

static bool is_expected(const struct sp_file_identity *expected, const struct stat *status)
{
    if (expected->size && (expected->size != (uint64_t)status->st_size ||
                           expected->mtime_ns != sp_timespec_ns(status->st_mtim)))
        return false;
    return expected->build_id.size || expected->inode == status->st_ino;
}

static bool try_path(int directory, const char *path, int flags,
                     const struct sp_file_identity *expected, struct sp_mapped_file *file)
{
    SP_AUTO_CLOSE int path_fd = openat(directory, path, O_PATH | O_CLOEXEC | flags);
    if (path_fd < 0 || fstat(path_fd, &file->status) != 0 || !S_ISREG(file->status.st_mode) ||
        !is_expected(expected, &file->status))
        return false;
    SP_AUTO_CLOSE int fd = sp_reopen(path_fd, directory, path);
    if (fd < 0)
        return false;
    file->is_elf = sp_elf_probe((struct sp_elf_source){.fd = fd}, &file->build_id);
    if (expected->build_id.size && !sp_build_id_is(&file->build_id, expected->build_id))
        return false;
    file->fd = SP_TAKE_FD(fd);
    return true;
}

/* Without privilege, this is the only way to a memfd or a deleted library. */
static bool try_descriptors(uint32_t task, const struct sp_map_record *map,
                            struct sp_mapped_file *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/fd", task);
    DIR *directory = opendir(path);
    if (!directory)
        return false;
    bool found = false;
    const struct dirent *entry;
    for (int i = 0; !found && i < MOST_DESCRIPTORS_TRIED && (entry = readdir(directory)); i++) {
        ssize_t length = readlinkat(dirfd(directory), entry->d_name, path, sizeof path);
        size_t wanted = strlen(map->path);
        found = length >= (ssize_t)wanted && memcmp(path, map->path, wanted) == 0 &&
                try_path(dirfd(directory), entry->d_name, 0, &map->file, file);
    }
    closedir(directory);
    return found;
}

bool sp_mapped_file_open(uint32_t task, const struct sp_map_record *map,
                         struct sp_mapped_file *file)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64, task,
             map->start, map->start + map->size);
    if (try_path(AT_FDCWD, path, 0, &map->file, file))
        return true;
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/root%s", task, map->path);
    if (try_path(AT_FDCWD, path, O_NOFOLLOW, &map->file, file) ||
        try_path(AT_FDCWD, map->path, O_NOFOLLOW, &map->file, file))
        return true;
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/exe", task);
    return try_path(AT_FDCWD, path, 0, &map->file, file) || try_descriptors(task, map, file);
}

uint64_t sp_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

bool sp_path_leads_to(const char *path, const struct stat *status)
{
    struct stat found;
    return stat(path, &found) == 0 && is_same_file(&found, status);
}

bool sp_file_is_unchanged(int fd, const struct sp_file_identity *identity)
{
    struct stat status;
    return fstat(fd, &status) == 0 && identity->size == (uint64_t)status.st_size &&
           identity->mtime_ns == sp_timespec_ns(status.st_mtim);
}

uint64_t sp_file_clock_at(uint64_t monotonic_ns)
{
    return sp_clock_ns(CLOCK_REALTIME) - sp_clock_ns(CLOCK_MONOTONIC) + monotonic_ns;
}
