#include "analyze/report/source_file.h"

#include <errno.h>
#include <fcntl.h>

#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/export/quantity.h"

enum {
    MOST_BYTES = 64 << 20
};

/* What follows the whole leading components that OLD names, or NULL. Stored paths have no "./", so
 * "." stands for the start of every relative one. */
static const char *after_prefix(const char *path, const char *old, size_t length)
{
    bool is_relative = false;
    while (length && old[0] == '.' && (length == 1 || old[1] == '/')) {
        size_t skipped = 1 + strspn(old + 1, "/");
        old += skipped;
        length -= skipped;
        is_relative = true;
    }
    while (length && old[length - 1] == '/')
        length--;
    if ((is_relative && *path == '/') || strncmp(path, old, length) != 0 ||
        (length && path[length] && path[length] != '/'))
        return NULL;
    return path + length + strspn(path + length, "/");
}

/* The first map that fits applies. */
static void map_path(struct sp_buffer *mapped, const char *path,
                     const struct sp_report_options *options)
{
    SP_FOR_EACH (map, &options->source_maps) {
        const char *replacement = strchr(*map, '=') + 1;
        const char *rest = after_prefix(path, *map, (size_t)(replacement - 1 - *map));
        if (rest) {
            bool joined = !*rest || !*replacement || sp_ends_with(replacement, "/");
            sp_buffer_printf(mapped, "%s%s%s", replacement, joined ? "" : "/", rest);
            return;
        }
    }
    sp_buffer_text(mapped, path);
}

static struct sp_error *split_lines(struct sp_source_file *file)
{
    char *at = sp_buffer_string(&file->text);
    SP_TRY_ALLOC(at);
    const char *end = at + file->text.size;
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (sp_starts_with(at, byte_order_mark))
        at += strlen(byte_order_mark);
    while (at < end) {
        SP_TRY(sp_vector_push(&file->lines, at));
        while (at < end && *at != '\n' && *at != '\r')
            at++;
        size_t ending = at[0] == '\r' && at[1] == '\n' ? 2 : 1;
        *at = '\0';
        at += ending;
    }
    return NULL;
}

struct sp_error *sp_source_file_read(struct sp_source_file *file, const char *path,
                                     const struct sp_report_options *options)
{
    map_path(&file->path, path, options);
    path = sp_buffer_string(&file->path);
    SP_TRY_ALLOC(path);
    struct stat status;
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, &status);
    if (fd < 0 && errno == EINVAL)
        return sp_error_new("%s is not a regular file", path);
    if (fd < 0)
        return sp_error_os(errno, "cannot read %s", path);
    if (__builtin_mul_overflow(status.st_mtim.tv_sec, 1000000000, &file->mtime_ns))
        file->mtime_ns = INT64_MAX;
    file->mtime_ns = sp_saturating_sum(file->mtime_ns, status.st_mtim.tv_nsec);
    /* The likes of /proc/kmsg claim to be empty, and then block. */
    if (status.st_size)
        SP_TRY(sp_read_rest(fd, MOST_BYTES, &file->text, path));
    return split_lines(file);
}

void sp_source_file_free(struct sp_source_file *file)
{
    sp_buffer_free(&file->path);
    sp_buffer_free(&file->text);
    sp_vector_free(&file->lines);
}
