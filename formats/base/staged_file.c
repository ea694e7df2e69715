#include "formats/base/staged_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* The byte that is locked lies beyond any content. A lock on the whole file, which is what flock
 * takes on NFS and SMB, would conflict with SQLite's locks and, on SMB, with its writes. */
#define LOCKED_BYTE ((off_t)1 << 62)

#define ACCESS_LIST "system.posix_acl_access"

/* What the signal handler removes. */
static char *_Atomic unpublished[4];

/* Also at exit, which libdw calls when it runs out of memory. */
__attribute__((destructor)) static void remove_unpublished(void)
{
    for (size_t i = 0; i < SP_COUNT_OF(unpublished); i++) {
        const char *path = unpublished[i];
        if (path)
            unlink(path);
    }
}

static void die_of(int signal_number)
{
    remove_unpublished();
    raise(signal_number);
}

static void replace_unpublished(const char *old, char *new)
{
    for (size_t i = 0; i < SP_COUNT_OF(unpublished); i++) {
        if (unpublished[i] == old) {
            unpublished[i] = new;
            return;
        }
    }
}

static void remove_on_signal(char *path)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ};
    replace_unpublished(NULL, path);
    for (size_t i = 0; i < SP_COUNT_OF(signals); i++) {
        struct sigaction old, new = {.sa_handler = die_of, .sa_flags = SA_RESETHAND};
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(signals[i], &new, NULL);
    }
}

static bool still_named(int fd, const char *path)
{
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && opened.st_ino == named.st_ino &&
           opened.st_dev == named.st_dev;
}

/* Creates `staging_path` and holds its lock. A file that is already there is never written. */
static struct sp_error *lock_fresh(struct sp_staged_file *file, const char *staging_path,
                                   mode_t mode)
{
    for (;;) {
        SP_AUTO_CLOSE int fd = open(staging_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        bool fresh = fd >= 0;
        if (!fresh && errno == EEXIST) {
            fd = open(staging_path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
            if (fd < 0 && errno == ENOENT)
                continue;
            if (fd < 0)
                return sp_error_os(errno, "cannot lock %s", staging_path);
        }
        if (fd < 0)
            return sp_error_os(errno, "cannot create %s", file->path);
        const struct flock lock = {.l_type = F_WRLCK, .l_start = LOCKED_BYTE, .l_len = 1};
        if (TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &lock)) != 0 && !fresh)
            return sp_error_os(errno, "cannot lock %s", staging_path);
        if (!still_named(fd, staging_path))
            continue;
        if (fresh) {
            file->fd = SP_TAKE_FD(fd);
            return NULL;
        }
        if (unlink(staging_path) != 0)
            return sp_error_os(errno, "cannot remove %s", staging_path);
    }
}

/* In a directory such as /tmp, a stranger may have made the file in order to be given ours. */
static bool may_be_planted(const char *path, const struct stat *status)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    struct stat directory;
    return stat(dirname(copy), &directory) == 0 && directory.st_mode & S_ISVTX &&
           directory.st_mode & S_IWOTH && status->st_uid != geteuid() &&
           status->st_uid != directory.st_uid;
}

static bool copy_access_list(int fd, const char *model)
{
    char list[XATTR_SIZE_MAX];
    ssize_t size = getxattr(model, ACCESS_LIST, list, sizeof list);
    if (size >= 0)
        return fsetxattr(fd, ACCESS_LIST, list, (size_t)size, 0) == 0;
    fremovexattr(fd, ACCESS_LIST); /* the directory's default */
    return true;
}

static struct sp_error *copy_access(struct sp_staged_file *file, const char *model, mode_t added)
{
    struct stat status;
    if (stat(model, &status) != 0 || may_be_planted(model, &status))
        return NULL;
    mode_t mode = (status.st_mode & ACCESSPERMS) | added;
    bool same_group = fchown(file->fd, status.st_uid, status.st_gid) == 0 ||
                      fchown(file->fd, (uid_t)-1, status.st_gid) == 0;
    /* The group's bits would then be for other people, who get only what everyone has. */
    if (!same_group || !copy_access_list(file->fd, model))
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    /* FAT and some SMB mounts have no modes, and refuse. */
    if (fchmod(file->fd, mode) != 0 && errno != EPERM && errno != EOPNOTSUPP)
        return sp_error_os(errno, "cannot set the mode of %s", file->path);
    return NULL;
}

struct sp_error *sp_staged_file_copy_access(struct sp_staged_file *file, const char *model)
{
    return copy_access(file, model, 0);
}

static struct sp_error *stage(struct sp_staged_file *file, mode_t mode)
{
    const char *slash = strrchr(file->path, '/'), *name = slash ? slash + 1 : file->path;
    char *formatted;
    SP_TRY_ALLOC(asprintf(&formatted, "%.*s.%.200s.spoolprof-part", (int)(name - file->path),
                          file->path, name) >= 0);
    SP_AUTO_FREE char *staging_path = formatted;
    for (size_t i = 0; i < SP_COUNT_OF(unpublished); i++) {
        SP_AUTO_CLOSE int fd = unpublished[i] ? open(unpublished[i], O_PATH | O_CLOEXEC) : -1;
        if (fd >= 0 && still_named(fd, staging_path))
            return sp_error_usage("%s is named as two outputs", file->path);
    }
    if (access(file->path, F_OK) == 0)
        mode = S_IRUSR | S_IWUSR;
    SP_TRY(lock_fresh(file, staging_path, mode));
    file->staging_path = SP_TAKE(staging_path);
    remove_on_signal(file->staging_path);
    /* Already now, so that whoever may write the file can also wait for the lock. */
    return copy_access(file, file->path, S_IRUSR | S_IWUSR);
}

struct sp_error *sp_staged_file_create(const char *path, mode_t mode, struct sp_staged_file **file)
{
    SP_AUTO(sp_staged_file_destroy) struct sp_staged_file *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    new->fd = -1;
    SP_TRY_ALLOC(new->path = strdup(path));
    bool is_stdout = strcmp(path, "-") == 0;
    struct stat status;
    if (is_stdout || (stat(path, &status) == 0 && !S_ISREG(status.st_mode))) {
        new->fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                            : open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        if (new->fd < 0)
            return sp_error_os(errno, "cannot write %s", path);
    } else {
        /* stat succeeds only if the kernel allows this user to follow the link. */
        if (stat(path, &status) == 0 && lstat(path, &status) == 0 && S_ISLNK(status.st_mode)) {
            free(new->path);
            if (!(new->path = realpath(path, NULL)))
                return sp_error_os(errno, "cannot follow %s", path);
        }
        SP_TRY(stage(new, mode));
    }
    *file = SP_TAKE(new);
    return NULL;
}

/* A second link keeps `path` in place until it is replaced; not every file system has links. */
static struct sp_error *keep_as_old(const char *path)
{
    char *formatted;
    SP_TRY_ALLOC(asprintf(&formatted, "%s" SP_BACKUP_SUFFIX, path) >= 0);
    SP_AUTO_FREE char *old = formatted;
    struct stat status;
    if (stat(path, &status) != 0 || status.st_size == 0)
        return NULL;
    if ((unlink(old) != 0 && errno != ENOENT) || (link(path, old) != 0 && rename(path, old) != 0))
        return sp_error_os(errno, "cannot keep %s as %s", path, old);
    return NULL;
}

struct sp_error *sp_staged_file_publish(struct sp_staged_file *file, bool keep_old)
{
    if (!file->staging_path)
        return NULL;
    /* Closing a duplicate reports the write errors that a network file system delays. */
    int duplicate = dup(file->fd);
    if (duplicate < 0 || close(duplicate) != 0)
        return sp_error_os(errno, "cannot write %s", file->path);
    SP_TRY(copy_access(file, file->path, 0));
    if (keep_old)
        SP_TRY(keep_as_old(file->path));
    if (rename(file->staging_path, file->path) != 0)
        return sp_error_os(errno, "cannot replace %s", file->path);
    replace_unpublished(file->staging_path, NULL);
    free(SP_TAKE(file->staging_path));
    return NULL;
}

void sp_staged_file_destroy(struct sp_staged_file *file)
{
    if (!file)
        return;
    if (file->staging_path) {
        replace_unpublished(file->staging_path, NULL);
        unlink(file->staging_path);
    }
    if (file->fd >= 0)
        close(file->fd);
    free(file->staging_path);
    free(file->path);
    free(file);
}
