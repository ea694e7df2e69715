#include "recorder/output/destination.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "formats/base/text.h"
#include "recorder/output/claim.h"

enum {
    SEGMENT_DIGITS = 6,
    MOST_SEGMENT_DIGITS = 9,
    PRIVATE_MODE = 0600,
    /* A recorder that was just killed keeps its lock while the kernel closes its events. */
    MOST_ATTEMPTS = 25,
    RETRY_INTERVAL_MS = 20,
};

SP_DEFINE_AUTO(DIR, closedir)

struct name {
    char text[NAME_MAX + 16];
};

static struct sp_error *name_is_taken(struct sp_destination *destination, const char *suffix)
{
    destination->is_taken = true;
    return sp_error_new("another sp-rec is writing %s%s; give -o another name",
                        destination->base_path, suffix);
}

/* `suffix` is what `name` has after the output's own name. */
static struct sp_error *check_replaceable(struct sp_destination *destination, const char *name,
                                          const char *suffix)
{
    enum sp_occupant occupant = sp_occupant_of(destination->place.directory_fd, name);
    if (occupant == SP_OCCUPANT_LIVE_SPOOL)
        return name_is_taken(destination, suffix);
    if (destination->force || (occupant != SP_OCCUPANT_OTHER && occupant != SP_OCCUPANT_UNREADABLE))
        return NULL;
    return sp_error_new("will not replace %s%s, which %s; give -o another name, or add --force",
                        destination->base_path, suffix,
                        occupant == SP_OCCUPANT_OTHER ? "is not a spool"
                                                      : "cannot be read and may not be a spool");
}

static struct sp_error *create(struct sp_destination *destination, const char *name)
{
    destination->fd = openat(destination->place.directory_fd, name,
                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_MODE);
    if (destination->fd < 0) {
        destination->is_taken = errno == EEXIST;
        return sp_error_os(errno, "cannot create %s", destination->path);
    }
    if (!sp_claim(destination->fd))
        return name_is_taken(destination, "");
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
    bool holds_data = S_ISREG(place->status.st_mode) || S_ISBLK(place->status.st_mode);
    if (holds_data)
        SP_TRY(check_replaceable(destination, place->name, ""));
    destination->fd =
        openat(place->directory_fd, place->name,
               O_WRONLY | O_NOCTTY | O_CLOEXEC | (place->is_descriptor ? O_TRUNC : O_NOFOLLOW));
    if (destination->fd < 0)
        return sp_error_os(errno, "cannot open %s", destination->path);
    if (!is_same_file(&place->status, destination->fd))
        return sp_error_new("%s was replaced while it was being opened", destination->path);
    if (holds_data && !sp_claim(destination->fd))
        return name_is_taken(destination, "");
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
    if (faccessat(place->directory_fd, ".", W_OK, AT_EACCESS))
        return errno;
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

/* Keeps other recorders from the earlier file, until ours is in its place. */
static struct sp_error *claim_earlier(struct sp_destination *destination)
{
    struct sp_place *place = &destination->place;
    destination->replaces_earlier = true;
    destination->fd = openat(place->directory_fd, place->name,
                             O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (destination->fd < 0)
        return NULL; /* it is read-only, and can be renamed all the same */
    if (!sp_claim(destination->fd) ||
        fstatat(place->directory_fd, place->name, &place->status, AT_SYMLINK_NOFOLLOW) ||
        !is_same_file(&place->status, destination->fd))
        return name_is_taken(destination, "");
    return NULL;
}

static struct sp_error *open_single(struct sp_destination *destination)
{
    const struct sp_place *place = &destination->place;
    if (!place->exists)
        return create(destination, place->name);
    if (place->is_descriptor || !S_ISREG(place->status.st_mode))
        return open_existing(destination);
    SP_TRY(check_replaceable(destination, place->name, ""));
    int errnum = foresee_failure_to_rename(destination);
    if (errnum)
        return failure_to_rename(destination, errnum);
    SP_TRY(claim_earlier(destination));
    if (!place->status.st_size)
        return NULL;
    struct name old = old_name(destination);
    return check_replaceable(destination, old.text, ".old");
}

static struct sp_error *replace_earlier(struct sp_destination *destination)
{
    const struct sp_place *place = &destination->place;
    SP_AUTO_CLOSE int lock_fd = SP_TAKE_FD(destination->fd);
    int directory = place->directory_fd;
    struct name old = old_name(destination);
    /* An empty file is not worth what FILE.old may hold. */
    if (!place->status.st_size)
        unlinkat(directory, place->name, 0);
    else if (renameat(directory, place->name, directory, old.text) && errno != ENOENT)
        return failure_to_rename(destination, errno);
    return create(destination, place->name);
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

struct series {
    uint32_t highest;
    uint32_t live_count; /* of the files that a recorder is writing */
};

/* Looks at the files up to `last`, and with `remove` removes those that are finished spools. */
static struct sp_error *scan_segments(const struct sp_destination *destination, uint32_t last,
                                      bool remove, struct series *series)
{
    *series = (struct series){0};
    SP_AUTO_CLOSE int fd =
        openat(destination->place.directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SP_AUTO(closedir) DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return sp_error_os(errno, "cannot list the directory of %s", destination->base_path);
    int directory_fd = SP_TAKE_FD(fd);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        uint32_t segment = segment_of(destination, entry->d_name);
        if (!segment || segment > last)
            continue;
        series->highest = SP_MAX(series->highest, segment);
        enum sp_occupant occupant = sp_occupant_of(directory_fd, entry->d_name);
        if (occupant == SP_OCCUPANT_LIVE_SPOOL)
            series->live_count++;
        /* An empty file is one too: its recorder was killed. */
        bool is_spool = occupant == SP_OCCUPANT_SPOOL || occupant == SP_OCCUPANT_EMPTY;
        if (remove && is_spool && unlinkat(directory_fd, entry->d_name, 0) && errno != ENOENT)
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

static struct sp_error *open_series(struct sp_destination *destination)
{
    struct series series;
    SP_TRY(scan_segments(destination, UINT32_MAX, false, &series));
    if (series.live_count)
        return name_is_taken(destination, ".*");
    destination->first_segment = series.highest + 1;
    SP_TRY(create_segment(destination, destination->first_segment));
    /* Another recorder may have started at the same moment. One live file is ours. */
    SP_TRY(scan_segments(destination, UINT32_MAX, false, &series));
    return series.live_count > 1 ? name_is_taken(destination, ".*") : NULL;
}

static struct sp_error *try_to_open(struct sp_destination *destination, bool rotates)
{
    const char *path = destination->base_path;
    if (!strcmp(path, "-"))
        return take_stdout(destination);
    snprintf(destination->path, sizeof destination->path, "%s", path);
    SP_TRY(sp_find_place(path, !rotates, &destination->place));
    return rotates ? open_series(destination) : open_single(destination);
}

struct sp_error *sp_destination_open(struct sp_destination *destination, const char *path,
                                     bool rotates, uint64_t keep, bool force)
{
    for (int attempt = 1;; attempt++) {
        *destination = (struct sp_destination){
            .fd = -1, .base_path = path, .keep = keep, .force = force, .place.directory_fd = -1};
        struct sp_error *error = try_to_open(destination, rotates);
        if (!destination->is_taken || attempt == MOST_ATTEMPTS)
            return error;
        sp_error_destroy(error);
        sp_destination_free(destination);
        poll(NULL, 0, RETRY_INTERVAL_MS);
    }
}

void sp_destination_let_go(struct sp_destination *destination)
{
    sp_close_at_scope_end(&destination->fd);
    sp_close_at_scope_end(&destination->place.directory_fd);
}

/* The next file is locked before the current one is closed, so the series is never free. */
static struct sp_error *rotate(struct sp_destination *destination, uint32_t segment)
{
    struct sp_destination finished = *destination;
    struct sp_error *error = create_segment(destination, segment);
    return sp_error_first(sp_destination_close(&finished), error);
}

static struct sp_error *remove_too_old(const struct sp_destination *destination, uint32_t newest)
{
    if (!destination->keep || newest <= destination->keep)
        return NULL;
    struct series series;
    return scan_segments(destination, (uint32_t)(newest - destination->keep), true, &series);
}

struct sp_error *sp_destination_begin(struct sp_destination *destination, uint32_t segment)
{
    bool is_first = !destination->has_begun;
    destination->has_begun = true;
    if (is_first && destination->replaces_earlier)
        SP_TRY(replace_earlier(destination));
    SP_TRY(remove_too_old(destination, segment));
    if (is_first)
        return NULL;
    SP_TRY(rotate(destination, segment));
    /* The file that has just ended was still being written a moment ago. */
    return destination->keep == 1 ? remove_too_old(destination, segment) : NULL;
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
    if (!destination->has_begun && *destination->unused_name)
        unlinkat(destination->place.directory_fd, destination->unused_name, 0);
    sp_error_destroy(sp_destination_close(destination));
    sp_close_at_scope_end(&destination->place.directory_fd);
}
