#include "recorder/output/destination.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/spool/chunk.h"

enum {
    SEGMENT_DIGITS = 6,
    MOST_SEGMENT_DIGITS = 9,
    PRIVATE_MODE = 0600,
};

SP_DEFINE_AUTO(DIR, closedir)

struct name {
    char text[NAME_MAX + 16];
};

static struct sp_error *create(struct sp_destination *destination, const char *name)
{
    destination->fd = openat(destination->place.directory_fd, name,
                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_MODE);
    if (destination->fd < 0)
        return sp_error_os(errno, "cannot create %s", destination->path);
    fchmod(destination->fd, PRIVATE_MODE); /* whatever the umask; some file systems have no modes */
    if (!destination->has_begun)
        memcpy(destination->unused_name, name, strlen(name) + 1);
    return NULL;
}

static struct sp_error *take_stdout(struct sp_destination *destination)
{
    snprintf(destination->path, sizeof destination->path, "standard output");
    if (isatty(STDOUT_FILENO))
        return sp_error_new("will not write a spool to a terminal; redirect standard output, or "
                            "give -o a file");
    /* Those that were closed are held open, for reading and until exec. */
    if ((fcntl(STDOUT_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return sp_error_os(EBADF, "cannot write standard output");
    destination->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (destination->fd < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return sp_error_os(errno, "cannot take over standard output");
    return NULL;
}

static bool is_same_file(const struct stat *status, int fd)
{
    struct stat other;
    return !fstat(fd, &other) && other.st_dev == status->st_dev && other.st_ino == status->st_ino;
}

/* A pipe, a device, or a file that the caller has opened for us. */
static struct sp_error *open_existing(struct sp_destination *destination)
{
    const struct sp_place *place = &destination->place;
    bool is_device = S_ISCHR(place->status.st_mode);
    if (is_same_file(&place->status, STDOUT_FILENO) && (!is_device || isatty(STDOUT_FILENO)))
        return take_stdout(destination);
    destination->fd =
        openat(place->directory_fd, place->name,
               O_WRONLY | O_NOCTTY | O_CLOEXEC | (place->is_descriptor ? O_TRUNC : O_NOFOLLOW));
    if (destination->fd < 0)
        return sp_error_os(errno, "cannot open %s", destination->path);
    if (!is_same_file(&place->status, destination->fd))
        return sp_error_new("%s was replaced while it was being opened", destination->path);
    return NULL;
}

static struct name old_name(const struct sp_destination *destination)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s.old", destination->place.name);
    return name;
}

/* What would keep the file from becoming FILE.old, as an errno; else 0. */
static int foresee_failure_to_rename(const struct sp_destination *destination)
{
    const struct sp_place *place = &destination->place;
    struct name name = old_name(destination);
    struct stat directory, old;
    bool has_old = !fstatat(place->directory_fd, name.text, &old, AT_SYMLINK_NOFOLLOW);
    if (has_old ? S_ISDIR(old.st_mode) : errno != ENOENT)
        return has_old ? EISDIR : errno;
    uid_t user = geteuid();
    bool needs_ownership = user && !fstat(place->directory_fd, &directory) &&
                           directory.st_mode & S_ISVTX && directory.st_uid != user;
    return needs_ownership && (place->status.st_uid != user || (has_old && old.st_uid != user))
               ? EPERM
               : 0;
}

static struct sp_error *failure_to_rename(const struct sp_destination *destination, int errnum)
{
    return sp_error_remedy(
        sp_error_os(errnum, "cannot rename %s to %s.old", destination->path, destination->path),
        "give -o another name");
}

static struct sp_error *open_single(struct sp_destination *destination)
{
    const struct sp_place *place = &destination->place;
    if (!place->exists)
        return create(destination, place->name);
    if (place->is_descriptor || !S_ISREG(place->status.st_mode))
        return open_existing(destination);
    int errnum = foresee_failure_to_rename(destination);
    if (errnum)
        return failure_to_rename(destination, errnum);
    char hidden[64];
    snprintf(hidden, sizeof hidden, ".sp-rec-%d-%x", getpid(),
             (unsigned)sp_clock_ns(CLOCK_MONOTONIC));
    return create(destination, hidden);
}

static struct sp_error *replace_old(struct sp_destination *destination)
{
    const struct sp_place *place = &destination->place;
    int directory = place->directory_fd;
    struct name old = old_name(destination);
    if (renameat(directory, place->name, directory, old.text) && errno != ENOENT)
        return failure_to_rename(destination, errno);
    if (renameat(directory, destination->unused_name, directory, place->name))
        return sp_error_os(errno, "cannot create %s", destination->path);
    return NULL;
}

/* 0 unless the name is FILE.NUMBER. */
static uint32_t segment_of(const struct sp_destination *destination, const char *name)
{
    size_t length = strlen(destination->place.name);
    if (!sp_starts_with(name, destination->place.name) || name[length] != '.')
        return 0;
    const char *number = name + length + 1;
    size_t digits = strspn(number, "0123456789");
    return !number[digits] && digits >= SEGMENT_DIGITS && digits <= MOST_SEGMENT_DIGITS &&
                   (digits == SEGMENT_DIGITS || *number != '0')
               ? (uint32_t)strtoul(number, NULL, 10)
               : 0;
}

/* An empty file is one too: its recorder was killed. */
static bool is_spool(int directory_fd, const char *name)
{
    uint8_t start[SP_MARKER_SIZE];
    SP_AUTO_CLOSE int fd = sp_open_regular(directory_fd, name, NULL);
    ssize_t size = fd < 0 ? -1 : read(fd, start, sizeof start);
    return size >= 0 && !memcmp(start, sp_spool_magic, (size_t)size);
}

/* Finds the highest number, and removes the spools up to `last_to_remove`. */
static struct sp_error *scan_segments(const struct sp_destination *destination,
                                      uint32_t last_to_remove, uint32_t *highest)
{
    SP_AUTO_CLOSE int fd =
        openat(destination->place.directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SP_AUTO(closedir) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return sp_error_os(errno, "cannot list the directory of %s", destination->base_path);
    int directory_fd = SP_TAKE_FD(fd);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        uint32_t segment = segment_of(destination, entry->d_name);
        *highest = SP_MAX(*highest, segment);
        if (segment && segment <= last_to_remove && is_spool(directory_fd, entry->d_name) &&
            unlinkat(directory_fd, entry->d_name, 0) && errno != ENOENT)
            return sp_error_os(errno, "--keep cannot remove %s", entry->d_name);
    }
    return NULL;
}

static struct sp_error *create_segment(struct sp_destination *destination, uint32_t segment)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%s.%06u", destination->place.name, segment);
    snprintf(destination->path, sizeof destination->path, "%s.%06u", destination->base_path,
             segment);
    return create(destination, name.text);
}

struct sp_error *sp_destination_open(struct sp_destination *destination, const char *path,
                                     bool rotates, uint64_t keep)
{
    *destination = (struct sp_destination){
        .fd = -1, .base_path = path, .keep = keep, .place.directory_fd = -1};
    if (!strcmp(path, "-"))
        return take_stdout(destination);
    snprintf(destination->path, sizeof destination->path, "%s", path);
    SP_TRY(sp_find_place(path, !rotates, &destination->place));
    if (!rotates)
        return open_single(destination);
    SP_TRY(scan_segments(destination, 0, &destination->first_segment));
    return create_segment(destination, ++destination->first_segment);
}

struct sp_error *sp_destination_begin(struct sp_destination *destination, uint32_t segment)
{
    bool is_first = !destination->has_begun;
    if (is_first && destination->place.exists && *destination->unused_name)
        SP_TRY(replace_old(destination));
    destination->has_begun = true;
    if (!is_first)
        SP_TRY(sp_destination_close(destination));
    uint32_t highest = 0;
    if (destination->keep && segment > destination->keep)
        SP_TRY(scan_segments(destination, (uint32_t)(segment - destination->keep), &highest));
    return is_first ? NULL : create_segment(destination, segment);
}

/* Unlike sp_write_all, it waits for a pipe that another program has made non-blocking. */
struct sp_error *sp_destination_write(struct sp_destination *destination, const void *data,
                                      size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(destination->fd, (const char *)data + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written && (errno == EAGAIN || errno == EINTR))
            poll(&(struct pollfd){.fd = destination->fd, .events = POLLOUT}, 1, -1);
        else
            return sp_error_os(written ? errno : ENOSPC, "cannot write %s", destination->path);
    }
    return NULL;
}

struct sp_error *sp_destination_close(struct sp_destination *destination)
{
    return destination->fd >= 0 && close(SP_TAKE_FD(destination->fd))
               ? sp_error_os(errno, "cannot write %s", destination->path)
               : NULL;
}

void sp_destination_free(struct sp_destination *destination)
{
    sp_error_destroy(sp_destination_close(destination));
    if (!destination->has_begun && *destination->unused_name)
        unlinkat(destination->place.directory_fd, destination->unused_name, 0);
    sp_close_at_scope_end(&destination->place.directory_fd);
}
