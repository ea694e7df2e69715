#include "formats/base/safe_path.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

enum {
    MOST_LINKS = 40
};

struct walk {
    const char *path; /* for errors */
    char rest[2 * PATH_MAX];
    unsigned links;
    struct sp_place *place;
};

static struct sp_error *failure(const struct walk *walk, int errnum)
{
    return sp_error_os(errnum, "cannot create %s", walk->path);
}

static struct sp_error *enter(struct walk *walk, int fd)
{
    if (fd < 0)
        return failure(walk, errno);
    sp_close_at_scope_end(&walk->place->directory_fd);
    walk->place->directory_fd = fd;
    return NULL;
}

/* Anyone can put a name in a directory such as /tmp. */
static bool may_be_planted(const struct sp_place *place)
{
    struct stat directory;
    uid_t owner = place->status.st_uid;
    return owner != geteuid() && owner != 0 &&
           (fstat(place->directory_fd, &directory) ||
            (directory.st_mode & S_ISVTX && directory.st_mode & S_IWOTH &&
             directory.st_uid != owner));
}

static struct sp_error *refuse(const struct walk *walk, const char *what)
{
    return sp_error_new("cannot create %s: %s is %s of another user (uid %u); remove it, or give "
                        "another path",
                        walk->path, walk->place->name, what, walk->place->status.st_uid);
}

/* Puts the link's text in front of the rest of the path. */
static struct sp_error *expand_link(struct walk *walk, int link_fd)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(link_fd, "", target, sizeof target);
    if (length <= 0)
        return failure(walk, length ? errno : ENOENT);
    size_t rest_size = strlen(walk->rest) + 1;
    if (++walk->links > MOST_LINKS || (size_t)length + rest_size > sizeof walk->rest)
        return failure(walk, walk->links > MOST_LINKS ? ELOOP : ENAMETOOLONG);
    memmove(walk->rest + length, walk->rest, rest_size);
    memcpy(walk->rest, target, (size_t)length);
    return *target == '/' ? enter(walk, open("/", O_PATH | O_CLOEXEC)) : NULL;
}

static struct sp_error *follow_link(struct walk *walk, int link_fd, bool *arrived)
{
    struct sp_place *place = walk->place;
    if (may_be_planted(place) || (!geteuid() && place->status.st_uid))
        return refuse(walk, "a symbolic link");
    struct statfs file_system;
    if (fstatfs(link_fd, &file_system) || file_system.f_type != PROC_SUPER_MAGIC)
        return expand_link(walk, link_fd);
    /* Only the kernel can follow these. */
    if (*walk->rest)
        return enter(walk, openat(place->directory_fd, place->name, O_PATH | O_CLOEXEC));
    *arrived = place->exists = place->is_descriptor = true;
    return fstatat(place->directory_fd, place->name, &place->status, 0) ? failure(walk, errno)
                                                                        : NULL;
}

static struct sp_error *step(struct walk *walk, bool follow_last, bool *arrived)
{
    struct sp_place *place = walk->place;
    const char *name = walk->rest + strspn(walk->rest, "/");
    size_t length = strcspn(name, "/");
    if (!length || length > NAME_MAX)
        return failure(walk, length ? ENAMETOOLONG : EISDIR);
    memcpy(place->name, name, length);
    place->name[length] = '\0';
    memmove(walk->rest, name + length, strlen(name + length) + 1);

    bool is_last = !*walk->rest;
    *arrived = is_last;
    if (is_last && !follow_last)
        return NULL;
    SP_AUTO_CLOSE int fd =
        openat(place->directory_fd, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &place->status))
        return is_last && errno == ENOENT ? NULL : failure(walk, errno);
    if (S_ISLNK(place->status.st_mode)) {
        *arrived = false;
        return follow_link(walk, fd, arrived);
    }
    if (!is_last) /* O_DIRECTORY mounts what is mounted on demand */
        return enter(walk, openat(place->directory_fd, place->name,
                                  O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    place->exists = true;
    return S_ISFIFO(place->status.st_mode) && may_be_planted(place) ? refuse(walk, "a FIFO") : NULL;
}

struct sp_error *sp_find_place(const char *path, bool follow_last, struct sp_place *place)
{
    *place = (struct sp_place){.directory_fd = -1};
    struct walk walk = {.path = path, .place = place};
    if (snprintf(walk.rest, PATH_MAX, "%s", path) >= PATH_MAX)
        return failure(&walk, ENAMETOOLONG);
    struct sp_error *error = enter(&walk, open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC));
    for (bool arrived = false; !error && !arrived;)
        error = step(&walk, follow_last, &arrived);
    if (error && place->directory_fd >= 0)
        close(SP_TAKE_FD(place->directory_fd));
    return error;
}
