#include "recorder/capture/embed.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include "formats/base/clock.h"
#include "formats/base/cursor.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/spool/binary_cache.h"
#include "recorder/capture/mapped_file.h"
#include "recorder/capture/split_dwarf.h"

#define DEBUG_ROOT "/usr/lib/debug"

enum {
    PIECE_SIZE = 256 << 10
};

static struct sp_error *send_file(struct sp_outbox *outbox, enum sp_file_role role,
                                  const char *name, int fd, const struct sp_file_identity *identity)
{
    SP_AUTO_FREE uint8_t *block = malloc(PIECE_SIZE);
    SP_TRY_ALLOC(block);
    struct sp_file_record piece = {
        .role = role, .name = name, .total_size = identity->size, .data.data = block};
    for (; piece.offset < piece.total_size; piece.offset += piece.data.size) {
        SP_TRY(sp_read_at(fd, block, PIECE_SIZE, piece.offset, &piece.data.size, "it"));
        if (!piece.data.size || !sp_file_is_unchanged(fd, identity))
            return sp_error_new("it was overwritten before it could be copied");
        SP_TRY(sp_outbox_add_piece(outbox, piece));
    }
    return NULL;
}

struct sp_error *sp_embed_binary(struct sp_embedder *embedder, int fd,
                                 const struct sp_file_identity *identity)
{
    return send_file(embedder->outbox, SP_FILE_BINARY, sp_file_exact_key(identity).text, fd,
                     identity);
}

/* Several binaries may share a debug file, as those of a package share a dwz file. */
static struct sp_error *send_debug_file(struct sp_embedder *embedder, enum sp_file_role role,
                                        const char *name, int fd)
{
    size_t known = embedder->debug_files.keys.count;
    uint32_t number;
    SP_TRY(sp_intern_string(&embedder->debug_files, name, &number));
    if (number < known)
        return NULL;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return sp_error_os(errno, "cannot read a debug file");
    struct sp_file_identity identity = {.size = status.st_size,
                                        .mtime_ns = sp_timespec_ns(status.st_mtim)};
    return sp_error_context(send_file(embedder->outbox, role, name, fd, &identity), "a debug file");
}

/* The search for one file, which stops at the first that fits. */
struct file_search {
    struct sp_bytes build_id;
    uint32_t crc; /* it decides where there is no build ID */
    const struct sp_file_identity *not_this;
    int fd;
    char path[PATH_MAX];
};

static bool has_crc(int fd, uint32_t wanted)
{
    uint8_t block[1 << 14];
    uLong crc = 0;
    for (ssize_t got; (got = read(fd, block, sizeof block)) > 0;)
        crc = crc32(crc, block, (uInt)got);
    return crc == wanted;
}

SP_PRINTF(2) static void try_place(struct file_search *search, const char *format, ...)
{
    if (search->fd >= 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(search->path, sizeof search->path, format, arguments);
    va_end(arguments);
    struct sp_build_id id;
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, search->path, NULL);
    if (fd < 0 || (search->not_this && sp_file_is_unchanged(fd, search->not_this)) ||
        !sp_elf_probe((struct sp_elf_source){.fd = fd}, &id) ||
        !(search->build_id.size ? sp_build_id_is(&id, search->build_id) : has_crc(fd, search->crc)))
        return;
    search->fd = SP_TAKE_FD(fd);
}

static struct sp_key hex_of(struct sp_bytes build_id)
{
    return sp_file_key(&(struct sp_file_identity){.build_id = build_id});
}

static void try_by_build_id(struct file_search *search)
{
    struct sp_key hex = hex_of(search->build_id);
    if (search->build_id.size)
        try_place(search, DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex.text, hex.text + 2);
}

static int directory_length(const char *path)
{
    return (int)(sp_base_name(path) - path);
}

static struct sp_error *try_debug_link(struct file_search *search, int fd, const char *path)
{
    SP_AUTO_BUFFER struct sp_buffer link = {0};
    sp_elf_read_section(fd, ".gnu_debuglink", PATH_MAX, &link);
    struct sp_cursor cursor = sp_cursor_over(link.data, link.size);
    const char *name = sp_cursor_string(&cursor);
    sp_cursor_take(&cursor, -cursor.offset & 3);
    search->crc = sp_cursor_u32(&cursor);
    if (!cursor.failed && !strchr(name, '/')) {
        try_place(search, "%.*s%s", directory_length(path), path, name);
        try_place(search, "%.*s.debug/%s", directory_length(path), path, name);
        try_place(search, DEBUG_ROOT "%.*s%s", directory_length(path), path, name);
    }
    if (search->build_id.size)
        try_place(search, "%s.debug", path);
    return sp_buffer_check(&link);
}

struct sp_error *sp_open_own_debug_file(int fd, const char *path,
                                        const struct sp_file_identity *identity, int *debug_fd)
{
    struct file_search search = {.build_id = identity->build_id, .not_this = identity, .fd = -1};
    struct sp_error *error = try_debug_link(&search, fd, path);
    SP_AUTO_CLOSE int found = search.fd;
    SP_TRY(error);
    *debug_fd = sp_starts_with(search.path, DEBUG_ROOT) ? -1 : SP_TAKE_FD(found);
    return NULL;
}

static struct sp_error *embed_dwz_file(struct sp_embedder *embedder, int fd, const char *path)
{
    SP_AUTO_BUFFER struct sp_buffer link = {0};
    sp_elf_read_section(fd, ".gnu_debugaltlink", PATH_MAX, &link);
    struct sp_cursor cursor = sp_cursor_over(link.data, link.size);
    const char *name = sp_cursor_string(&cursor);
    if (!sp_cursor_left(&cursor))
        return sp_buffer_check(&link);
    struct file_search search = {.build_id = {link.data + cursor.offset, sp_cursor_left(&cursor)},
                                 .fd = -1};
    try_by_build_id(&search);
    try_place(&search, "%.*s%s", name[0] == '/' ? 0 : directory_length(path), path, name);
    SP_AUTO_CLOSE int found = search.fd;
    return found < 0
               ? NULL
               : send_debug_file(embedder, SP_FILE_DEBUG, hex_of(search.build_id).text, found);
}

struct dwo_sender {
    struct sp_dwo_visitor visitor;
    struct sp_embedder *embedder;
};

static struct sp_error *send_dwo_file(struct sp_dwo_visitor *visitor, int fd, const char *name)
{
    return send_debug_file(SP_CONTAINER_OF(visitor, struct dwo_sender, visitor)->embedder,
                           SP_FILE_DEBUG_PART, name, fd);
}

/* Nothing but its name ties a package to its binary, whose owner could link that name to a file
 * that only root may read. */
static bool is_open_to_owner(int fd, int binary_fd)
{
    struct stat file, binary;
    return geteuid() != 0 || (fstat(fd, &file) == 0 && fstat(binary_fd, &binary) == 0 &&
                              (file.st_uid == binary.st_uid || file.st_mode & S_IROTH));
}

int sp_open_dwarf_package(int binary_fd, const char *path)
{
    char name[PATH_MAX];
    struct sp_build_id unused;
    snprintf(name, sizeof name, "%s.dwp", path);
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, name, NULL);
    if (fd < 0 || !is_open_to_owner(fd, binary_fd) ||
        !sp_elf_probe((struct sp_elf_source){.fd = fd}, &unused))
        return -1;
    return SP_TAKE_FD(fd);
}

static struct sp_error *embed_dwarf_package(struct sp_embedder *embedder, int binary_fd,
                                            const char *path, const char *key)
{
    SP_AUTO_CLOSE int fd = sp_open_dwarf_package(binary_fd, path);
    if (fd < 0)
        return NULL;
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s.dwp", key);
    return send_debug_file(embedder, SP_FILE_DEBUG_PART, name, fd);
}

struct sp_error *sp_embed_debug_files(struct sp_embedder *embedder, int fd, const char *path,
                                      const struct sp_file_identity *identity)
{
    struct sp_exact_key key = sp_file_exact_key(identity);
    SP_TRY(embed_dwarf_package(embedder, fd, path, key.text));
    struct file_search search = {.build_id = identity->build_id, .not_this = identity, .fd = -1};
    try_by_build_id(&search);
    struct sp_error *error = try_debug_link(&search, fd, path);
    SP_AUTO_CLOSE int found = search.fd;
    SP_TRY(error);
    if (found >= 0) {
        SP_TRY(send_debug_file(embedder, SP_FILE_DEBUG, key.text, found));
        fd = found;
        path = search.path;
    }
    SP_TRY(embed_dwz_file(embedder, fd, path));
    struct dwo_sender sender = {{send_dwo_file}, embedder};
    return sp_each_dwo_file(fd, path, &sender.visitor);
}
