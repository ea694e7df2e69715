#include "recorder/backend/preload/library.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <zlib.h>

#include "formats/base/embed.h"
#include "formats/base/file.h"
#include "formats/base/interner.h"
#include "recorder/agent/heap_hooks.h"

/* It goes with the variables for the sake of sp-rec's size. On aarch64 the linker pads all that is
 * read-only to a multiple of 64 KiB, so that RELRO ends on a page; variables come after that. */
SP_EMBED_IN(".data", "aw", sp_packed_agent, SP_BINARY_DIR "/agent/spoolprof-agent.so.gz");

enum {
    LONGEST_DIRECTORY = 256
};

static struct sp_error *unpack(struct sp_buffer *image)
{
    enum {
        GZIP_WINDOW = 16 + MAX_WBITS
    };
    size_t packed_size = (uintptr_t)sp_packed_agent_end - (uintptr_t)sp_packed_agent;
    uint32_t size; /* gzip's last field */
    memcpy(&size, sp_packed_agent + packed_size - sizeof size, sizeof size);
    z_stream stream = {.next_in = (Bytef *)sp_packed_agent, .avail_in = packed_size};
    stream.avail_out = size;
    SP_TRY_ALLOC(stream.next_out = sp_buffer_room(image, size));
    SP_TRY_ALLOC(inflateInit2(&stream, GZIP_WINDOW) == Z_OK);
    int status = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    image->size = size;
    if (status == Z_STREAM_END)
        return NULL;
    return sp_error_no_memory();
}

static bool is_hidden(enum sp_agent_hooks hooks, const char *section, const char *symbol)
{
    if (hooks == SP_HOOKS_NONE)
        return *section && strcmp(symbol, "spoolprof_mark") != 0;
    return hooks == SP_HOOKS_BUT_HEAP && strcmp(section, SP_HEAP_HOOK_SECTION) == 0;
}

/* The loader passes over a symbol that is local and has no value. */
static void hide_hooks(uint8_t *image, enum sp_agent_hooks hooks)
{
    const Elf64_Ehdr *header = (void *)image;
    const Elf64_Shdr *sections = (void *)(image + header->e_shoff);
    const char *names = (char *)image + sections[header->e_shstrndx].sh_offset;
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        Elf64_Sym *symbols = (void *)(image + table->sh_offset);
        for (size_t i = 0; table->sh_type == SHT_DYNSYM && i < table->sh_size / sizeof *symbols;
             i++)
            if (symbols[i].st_shndx < header->e_shnum &&
                is_hidden(hooks, names + sections[symbols[i].st_shndx].sh_name,
                          (char *)image + sections[table->sh_link].sh_offset + symbols[i].st_name))
                symbols[i] = (Elf64_Sym){.st_name = symbols[i].st_name};
    }
}

/* Whether nobody but this user and root can replace the entries of a directory. */
static bool is_trusted(const struct stat *status, mode_t excuse)
{
    return (status->st_uid == geteuid() || (excuse && status->st_uid == 0)) &&
           (!(status->st_mode & (S_IWGRP | S_IWOTH)) || status->st_mode & excuse);
}

/* Makes sure of a directory of this user's in `parent`. Returns its descriptor, or -1. */
static int open_directory(const char *parent, const char *path)
{
    struct stat status;
    struct statvfs filesystem;
    if (parent[0] != '/' || strpbrk(parent, ": $") || stat(parent, &status) != 0 ||
        !is_trusted(&status, S_ISVTX) || statvfs(parent, &filesystem) != 0 ||
        filesystem.f_flag & ST_NOEXEC)
        return -1;
    /* Readable by all, as a program may change its user before it starts another. */
    bool is_new = mkdir(path, 0755) == 0;
    SP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0 || !is_trusted(&status, 0) ||
        (is_new && fchmod(fd, 0755) != 0))
        return -1;
    return SP_TAKE_FD(fd);
}

static bool holds_loadable_image(int fd, const struct sp_buffer *image)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || (size_t)status.st_size != image->size)
        return false;
    void *mapped = mmap(NULL, image->size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (mapped == MAP_FAILED)
        return false;
    bool is_same = memcmp(mapped, image->data, image->size) == 0;
    munmap(mapped, image->size);
    return is_same;
}

static bool write_image(int fd, const struct sp_buffer *image)
{
    SP_AUTO(sp_error_destroy)
    struct sp_error *error = sp_write_all(fd, image->data, image->size, "the agent");
    return !error && holds_loadable_image(fd, image);
}

static bool place_in(int directory, const char *name, const struct sp_buffer *image)
{
    SP_AUTO_CLOSE int existing = sp_open_regular(directory, name, NULL);
    if (holds_loadable_image(existing, image))
        return true;
    char staging[32];
    snprintf(staging, sizeof staging, ".new-%d", getpid());
    unlinkat(directory, staging, 0);
    SP_AUTO_CLOSE int fd = openat(directory, staging, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* Another sp-rec may have got there first, and its programs may have mapped its copy. */
    bool is_placed = fd >= 0 && write_image(fd, image) && fchmod(fd, 0444) == 0 &&
                     (existing >= 0 ? renameat(directory, staging, directory, name)
                                    : linkat(directory, staging, directory, name, 0)) == 0;
    unlinkat(directory, staging, 0);
    SP_AUTO_CLOSE int others = is_placed ? -1 : sp_open_regular(directory, name, NULL);
    return is_placed || holds_loadable_image(others, image);
}

static struct sp_error *keep_in_memory(const char *name, const struct sp_buffer *image,
                                       struct sp_agent_library *library)
{
    char path[64];
    library->memory_fd = memfd_create(name, MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), library->memory_fd);
    if (library->memory_fd < 0 || !write_image(library->memory_fd, image) ||
        access(path, R_OK) != 0)
        return sp_error_new("cannot write the agent to any place from which it can be loaded; set "
                            "TMPDIR to a directory of yours that is not mounted noexec");
    SP_TRY_ALLOC(library->path = strdup(path));
    return NULL;
}

struct sp_error *sp_agent_library_install(enum sp_agent_hooks hooks,
                                          struct sp_agent_library *library)
{
    *library = (struct sp_agent_library){.memory_fd = -1, .directory_fd = -1};
    SP_AUTO_BUFFER struct sp_buffer image = {0};
    SP_TRY(unpack(&image));
    hide_hooks(image.data, hooks);
    char name[64], path[LONGEST_DIRECTORY + 32 + sizeof name];
    snprintf(name, sizeof name, SP_AGENT_NAME "%016" PRIx64 ".so", sp_hash(image.data, image.size));

    /* /tmp comes first because a TMPDIR is often private, or removed while programs run on. */
    const char *parents[] = {"/tmp", sp_temporary_directory(), "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < SP_COUNT_OF(parents); i++) {
        if (strlen(parents[i]) > LONGEST_DIRECTORY)
            continue;
        int length = snprintf(path, sizeof path, "%s/spoolprof-agent.%u", parents[i], geteuid());
        SP_AUTO_CLOSE int directory = open_directory(parents[i], path);
        if (directory >= 0 && place_in(directory, name, &image)) {
            snprintf(path + length, sizeof path - length, "/%s", name);
            /* systemd-tmpfiles spares a locked directory. If it went during a long recording,
             * another user could take its name. */
            flock(directory, LOCK_SH | LOCK_NB);
            library->directory_fd = SP_TAKE_FD(directory);
            SP_TRY_ALLOC(library->path = strdup(path));
            return NULL;
        }
    }
    return keep_in_memory(name, &image, library);
}

void sp_agent_library_close(struct sp_agent_library *library)
{
    if (library->memory_fd >= 0)
        close(SP_TAKE_FD(library->memory_fd));
    if (library->directory_fd >= 0)
        close(SP_TAKE_FD(library->directory_fd));
    free(SP_TAKE(library->path));
}
