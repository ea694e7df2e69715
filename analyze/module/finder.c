#include "analyze/module/finder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "analyze/module/debuginfod.h"
#include "formats/base/file.h"
#include "formats/base/text.h"

enum {
    MOST_LINKS = 40
};

int sp_directory_length(const char *path)
{
    return (int)(sp_base_name(path) - path);
}

/* Consumes `file`, which may be NULL. */
static void consider(struct sp_finder *finder, struct sp_elf_file *file, const char *path,
                     const struct stat *status)
{
    unsigned grade = file ? finder->grade(finder, file, status) : SP_GRADE_WRONG;
    if (grade <= finder->best_grade) {
        sp_elf_file_destroy(file);
        return;
    }
    sp_elf_file_destroy(finder->best);
    free(finder->best_path);
    finder->best = file;
    finder->best_grade = grade;
    finder->best_path = path ? strdup(path) : NULL;
    if (path && !finder->best_path)
        finder->error = sp_error_no_memory();
}

static void consider_descriptor(struct sp_finder *finder, int fd, const char *path,
                                const struct stat *status)
{
    struct sp_elf_file *file;
    finder->error = sp_elf_file_map(fd, &file);
    close(fd);
    consider(finder, file, path, status);
}

static void try_path(struct sp_finder *finder, const char *path)
{
    struct stat status;
    int fd = sp_open_regular(AT_FDCWD, path, &status);
    finder->last_errnum = fd < 0 ? errno : 0;
    if (fd >= 0)
        consider_descriptor(finder, fd, path, &status);
    else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        finder->error = sp_error_os(errno, "cannot open %s", path);
}

/* Follows `rest` one name at a time, as the kernel would if `root` were the root. */
static bool resolve_in_root(const char *root, char rest[PATH_MAX], char resolved[PATH_MAX])
{
    size_t root_length = (size_t)snprintf(resolved, PATH_MAX, "%s", root), length = root_length;
    char target[PATH_MAX];
    const char *name = rest;
    for (unsigned links = 0; *(name += strspn(name, "/"));) {
        size_t name_length = strcspn(name, "/"), parent_length = length;
        if (length + 1 + name_length >= PATH_MAX)
            return false;
        if (name_length == 2 && sp_starts_with(name, "..")) {
            while (length > root_length && resolved[--length] != '/')
                continue;
        } else if (name_length != 1 || *name != '.') {
            length += (size_t)sprintf(resolved + length, "/%.*s", (int)name_length, name);
        }
        resolved[length] = '\0';
        name += name_length;
        ssize_t size = length > parent_length ? readlink(resolved, target, sizeof target) : -1;
        if (size <= 0)
            continue;
        if (++links > MOST_LINKS || (size_t)size + strlen(name) >= PATH_MAX)
            return false;
        memmove(rest + size, name, strlen(name) + 1);
        name = memcpy(rest, target, (size_t)size);
        length = *target == '/' ? root_length : parent_length;
    }
    return true;
}

__attribute__((format(printf, 3, 0))) static void
try_under(struct sp_finder *finder, const char *root, const char *format, va_list arguments)
{
    if (sp_finder_is_done(finder))
        return;
    char path[PATH_MAX], resolved[PATH_MAX];
    if (vsnprintf(path, sizeof path, format, arguments) >= PATH_MAX)
        finder->last_errnum = ENAMETOOLONG;
    else if (root && !resolve_in_root(root, path, resolved))
        finder->last_errnum = ELOOP;
    else
        try_path(finder, root ? resolved : path);
}

void sp_finder_try(struct sp_finder *finder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    try_under(finder, NULL, format, arguments);
    va_end(arguments);
}

void sp_finder_try_recorded(struct sp_finder *finder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    try_under(finder, finder->search->sysroot, format, arguments);
    va_end(arguments);
}

void sp_finder_try_attachment(struct sp_finder *finder, enum sp_file_role role, const char *name)
{
    int fd = -1;
    if (*name && !sp_finder_is_done(finder))
        finder->error = sp_attachments_open(finder->search->attachments, role, name, &fd);
    if (!finder->error && fd >= 0)
        consider_descriptor(finder, fd, NULL, NULL);
}

void sp_finder_try_copy(struct sp_finder *finder, int fd)
{
    struct stat status;
    if (fd >= 0 && !sp_finder_is_done(finder) && fstat(fd, &status) == 0)
        consider_descriptor(finder, fd, NULL, &status);
    else if (fd >= 0)
        close(fd);
}

void sp_finder_try_memory(struct sp_finder *finder, struct sp_bytes bytes)
{
    struct sp_elf_file *file = NULL;
    if (!sp_finder_is_done(finder))
        finder->error = sp_elf_file_over(bytes, &file);
    consider(finder, file, NULL, NULL);
}

/* The layouts of distributions, perf and debuginfod's cache, and plain files named by the ID. */
static void try_layouts(struct sp_finder *finder, const char *directory, const char *id, bool debug)
{
    const char *suffix = debug ? ".debug" : "";
    sp_finder_try(finder, "%s/.build-id/%.2s/%s%s", directory, id, id + 2, suffix);
    if (debug)
        sp_finder_try(finder, "%s/.build-id/%.2s/%s/debug", directory, id, id + 2);
    sp_finder_try(finder, "%s/.build-id/%.2s/%s/elf", directory, id, id + 2);
    sp_finder_try(finder, "%s/.build-id/%.2s/%s/vdso", directory, id, id + 2);
    sp_finder_try(finder, "%s/%.2s/%s%s", directory, id, id + 2, suffix);
    sp_finder_try(finder, "%s/%s/%s", directory, id, debug ? "debuginfo" : "executable");
    sp_finder_try(finder, "%s/%s%s", directory, id, suffix);
}

static void try_perf_cache(struct sp_finder *finder, const char *id, bool debug)
{
    char in_home[PATH_MAX];
    const char *cache = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
    if (!cache && home && snprintf(in_home, sizeof in_home, "%s/.debug", home) < PATH_MAX)
        cache = in_home;
    if (cache && !sp_finder_is_done(finder) && access(cache, X_OK) == 0)
        try_layouts(finder, cache, id, debug);
}

void sp_finder_try_build_id(struct sp_finder *finder, struct sp_bytes id, enum sp_file_role role)
{
    if (!id.size || id.size > SP_MAX_BUILD_ID_SIZE)
        return;
    const struct sp_module_search *search = finder->search;
    const struct sp_key key = sp_file_key(&(struct sp_file_identity){.build_id = id});
    const char *hex = key.text, *suffix = role == SP_FILE_DEBUG ? ".debug" : "";
    for (size_t i = 0; i < search->debug_directory_count; i++) {
        try_layouts(finder, search->debug_directories[i], hex, role == SP_FILE_DEBUG);
        /* An unstripped binary serves as either. */
        try_layouts(finder, search->debug_directories[i], hex, role != SP_FILE_DEBUG);
    }
    sp_finder_try_recorded(finder, "/usr/lib/debug/.build-id/%.2s/%s%s", hex, hex + 2, suffix);
    if (search->sysroot)
        sp_finder_try(finder, "/usr/lib/debug/.build-id/%.2s/%s%s", hex, hex + 2, suffix);
    try_perf_cache(finder, hex, role == SP_FILE_DEBUG);
}

void sp_finder_try_debuginfod(struct sp_finder *finder, struct sp_bytes id, enum sp_file_role role)
{
    if (!finder->search->debuginfod || !id.size || sp_finder_is_done(finder))
        return;
    SP_AUTO_FREE char *path = NULL;
    finder->error = sp_debuginfod_fetch(id, role, &path);
    if (path)
        sp_finder_try(finder, "%s", path);
}

static void try_namesakes(struct sp_finder *finder, const char *directory, const char *name)
{
    if (sp_finder_is_done(finder) || !*name)
        return;
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, alphasort);
    if (count < 0 && errno == ENOMEM)
        finder->error = sp_error_no_memory();
    for (int i = 0; i < count; i++) {
        if (sp_starts_with(entries[i]->d_name, name))
            sp_finder_try(finder, "%s/%s", directory, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

void sp_finder_try_name(struct sp_finder *finder, const char *path)
{
    for (size_t i = 0; i < finder->search->debug_directory_count; i++) {
        const char *directory = finder->search->debug_directories[i];
        sp_finder_try(finder, "%s/%s", directory, sp_base_name(path));
        sp_finder_try(finder, "%s/%s", directory, path);
        sp_finder_try(finder, "%s/%s.debug", directory, path);
        try_namesakes(finder, directory, sp_base_name(path));
    }
}

struct sp_error *sp_finder_finish(struct sp_finder *finder, struct sp_elf_file **file, char **path)
{
    if (finder->error) {
        sp_elf_file_destroy(SP_TAKE(finder->best));
        free(SP_TAKE(finder->best_path));
    }
    *file = SP_TAKE(finder->best);
    *path = SP_TAKE(finder->best_path);
    return SP_TAKE(finder->error);
}
