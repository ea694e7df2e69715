#include "recorder/capture/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include "formats/base/clock.h"
#include "formats/base/safe_path.h"
#include "formats/base/text.h"
#include "formats/base/vector.h"
#include "formats/spool/binary_cache.h"
#include "recorder/capture/mapped_file.h"

/* Each new copy costs a look at all the others. */
enum {
    MOST_COPIES = 4096
};

/* It holds an mtime in nanoseconds. */
enum {
    SHORTEST_KEY = 16
};

SP_DEFINE_AUTO(DIR, closedir)

/* Under sudo, HOME may still be the user's. Root must not write where that user could lead it. */
static struct sp_error *make_directory(const char *path)
{
    struct sp_place place;
    SP_TRY(sp_find_place(path, false, &place));
    SP_AUTO_CLOSE int parent = place.directory_fd;
    struct stat status;
    if (geteuid() == 0 && fstat(parent, &status) == 0 && status.st_uid != 0)
        return sp_error_new("%s would be in another user's directory", path);
    if (mkdirat(parent, place.name, 0700) != 0 && errno != EEXIST)
        return sp_error_os(errno, "cannot create %s", path);
    return NULL;
}

/* The path ends in a slash and one more name, which is ignored. */
static struct sp_error *open_directory(char *path, int *directory)
{
    for (char *end = path; (end = strchr(end + 1, '/'));) {
        *end = '\0';
        if (access(path, F_OK) != 0)
            SP_TRY(make_directory(path));
        *end = '/';
    }
    struct sp_place place;
    SP_TRY(sp_find_place(path, false, &place));
    SP_AUTO_CLOSE int found = place.directory_fd;
    SP_AUTO_CLOSE int fd = openat(found, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *strrchr(path, '/') = '\0';
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return sp_error_os(errno, "cannot open %s", path);
    if (status.st_uid != geteuid())
        return sp_error_new("%s belongs to another user", path);
    *directory = SP_TAKE_FD(fd);
    return NULL;
}

/* Marks the copy as used, if it is there. Its mtime belongs to the original, so atime tells. */
static bool refresh(int directory, const char *name, const struct sp_file_identity *identity)
{
    SP_AUTO_CLOSE int fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || !sp_file_is_unchanged(fd, identity))
        return false;
    const struct timespec times[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    utimensat(directory, name, times, AT_SYMLINK_NOFOLLOW);
    return true;
}

struct cached_copy {
    uint64_t used_ns, size;
    struct sp_exact_key name;
};

static int compare_by_use(const void *left, const void *right)
{
    return SP_COMPARE(((const struct cached_copy *)left)->used_ns,
                      ((const struct cached_copy *)right)->used_ns);
}

/* The directory may be a link to one that holds other files too. */
static bool is_name_of_copy(const char *name)
{
    size_t length = strspn(name, "0123456789abcdef-");
    bool has_key = length >= SHORTEST_KEY;
    return sp_starts_with(name, "part-") || !name[length] ||
           (has_key && (strcmp(name + length, SP_CACHED_DEBUG_FILE) == 0 ||
                        strcmp(name + length, SP_CACHED_PACKAGE) == 0));
}

static struct sp_error *shrink_to(DIR *directory, uint64_t limit)
{
    SP_AUTO_VECTOR SP_VECTOR(struct cached_copy) entries = {0};
    uint64_t total = 0;
    rewinddir(directory);
    for (const struct dirent *file; (file = readdir(directory));) {
        struct stat status;
        size_t length = strlen(file->d_name);
        if (length >= sizeof(struct sp_exact_key) || !is_name_of_copy(file->d_name) ||
            fstatat(dirfd(directory), file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        struct cached_copy entry = {.used_ns = sp_timespec_ns(status.st_atim),
                                    .size = status.st_size};
        memcpy(entry.name.text, file->d_name, length);
        SP_TRY(sp_vector_push(&entries, entry));
        total += entry.size;
    }
    sp_vector_sort(&entries, compare_by_use);
    for (size_t i = 0; i < entries.count && (total > limit || entries.count - i > MOST_COPIES);
         i++) {
        unlinkat(dirfd(directory), entries.items[i].name.text, 0);
        total -= entries.items[i].size;
    }
    return NULL;
}

static struct sp_error *copy_contents(int from, int to, const struct sp_file_identity *identity)
{
    off_t offset = ioctl(to, FICLONE, from) == 0 ? (off_t)identity->size : 0;
    for (ssize_t sent = 1; sent && (uint64_t)offset < identity->size;) {
        sent = sendfile(to, from, &offset, identity->size - (uint64_t)offset);
        if (sent < 0)
            return sp_error_os(errno, "cannot write to the cache");
    }
    const struct timespec times[2] = {
        {.tv_nsec = UTIME_NOW},
        {(time_t)(identity->mtime_ns / SP_NS_PER_SECOND), identity->mtime_ns % SP_NS_PER_SECOND}};
    if (futimens(to, times) != 0)
        return sp_error_os(errno, "cannot write to the cache");
    struct sp_build_id id;
    if (!sp_file_is_unchanged(from, identity) ||
        !sp_elf_probe((struct sp_elf_source){.fd = to}, &id) ||
        !sp_build_id_is(&id, identity->build_id))
        return sp_error_new("it was overwritten before it could be copied");
    return NULL;
}

/* An earlier recording may need the other file that has this build ID. */
static void move_aside(int directory, const struct sp_file_identity *identity)
{
    struct sp_key key = sp_file_key(identity);
    struct stat status;
    if (!identity->build_id.size || fstatat(directory, key.text, &status, 0) != 0)
        return;
    struct sp_file_identity earlier = {.build_id = identity->build_id,
                                       .size = status.st_size,
                                       .mtime_ns = sp_timespec_ns(status.st_mtim)};
    if (earlier.size != identity->size || earlier.mtime_ns != identity->mtime_ns)
        renameat(directory, key.text, directory, sp_file_exact_key(&earlier).text);
}

static struct sp_error *add_copy(int directory, int fd, const struct sp_file_identity *identity,
                                 const char *name)
{
    char part[64];
    snprintf(part, sizeof part, "part-%d-%" PRIu64, getpid(), sp_clock_ns(CLOCK_REALTIME));
    SP_AUTO_CLOSE int copy = openat(directory, part, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return sp_error_os(errno, "cannot write to the cache");
    struct sp_error *error = copy_contents(fd, copy, identity);
    if (!error) {
        if (!name)
            move_aside(directory, identity);
        if (renameat(directory, part, directory, name ? name : sp_file_key(identity).text) == 0)
            return NULL;
        error = sp_error_os(errno, "cannot write to the cache");
    }
    unlinkat(directory, part, 0);
    return error;
}

struct sp_error *sp_cache_store(int fd, const struct sp_file_identity *identity, const char *name,
                                uint64_t limit)
{
    if (identity->size > limit)
        return sp_error_new("it is larger than the cache");
    char path[PATH_MAX + sizeof "/."];
    if (!sp_binary_cache_directory(path))
        return sp_error_new("neither XDG_CACHE_HOME nor HOME is set");
    memcpy(path + strlen(path), "/.", sizeof "/.");
    SP_AUTO_CLOSE int fd_of_directory = -1;
    SP_TRY(open_directory(path, &fd_of_directory));
    SP_AUTO(closedir) DIR *directory = fdopendir(fd_of_directory);
    if (!directory)
        return sp_error_os(errno, "cannot open %s", path);
    fd_of_directory = -1;

    if (refresh(dirfd(directory), name ? name : sp_file_key(identity).text, identity) ||
        (!name && refresh(dirfd(directory), sp_file_exact_key(identity).text, identity)))
        return NULL;
    SP_TRY(shrink_to(directory, limit - identity->size));
    SP_TRY(add_copy(dirfd(directory), fd, identity, name));
    /* Other recorders may have added theirs meanwhile. */
    return shrink_to(directory, limit);
}

struct sp_error *sp_cache_open_root(int *directory)
{
    char path[PATH_MAX];
    if (!sp_binary_cache_directory(path))
        return sp_error_new("neither XDG_CACHE_HOME nor HOME is set");
    return open_directory(path, directory);
}
