/* From a live process's addresses to files and offsets, by /proc/PID/maps and ELF headers. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/uio.h>

#include "analyze/elf/file.h"
#include "analyze/library/file_table.h"
#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/base/public_error.h"
#include "formats/spool/record.h"

enum {
    LARGEST_MAPS = 256 << 20,
    /* Linkers put the program headers and the build ID's note at a file's very start. */
    HEADERS_SIZE = 16384,
};

struct live_mapping {
    uint64_t start, end, file_offset, inode;
    const char *path;
    bool is_executable;

    /* These are found when the first address of a batch falls into it. */
    bool is_examined;
    const struct sp_code_file *file;
    uint64_t load_bias;
};

struct sp_normalizer {
    bool is_of_caller;
    pid_t pid;
    int directory; /* /proc/PID, which never comes to mean another process */
    struct sp_buffer maps;
    SP_VECTOR(struct live_mapping) mappings;
    struct sp_code_file_table files;
    uint8_t headers[HEADERS_SIZE];
};

static struct sp_error *open_directory(struct sp_normalizer *self, pid_t pid, const char *path)
{
    sp_close_at_scope_end(&self->directory);
    self->pid = pid;
    self->directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (self->directory < 0)
        return sp_error_os(errno, "cannot find process %d in /proc", pid);
    return NULL;
}

static struct sp_error *read_mappings(struct sp_normalizer *self)
{
    /* The caller may by now be the child of a fork, or have lost its main thread. */
    if (self->is_of_caller)
        SP_TRY(open_directory(self, gettid(), "/proc/thread-self"));
    self->maps.size = 0;
    self->mappings.count = 0;
    SP_AUTO_CLOSE int fd = openat(self->directory, "maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return sp_error_os(errno, "cannot read the mappings of process %d", self->pid);
    SP_TRY(sp_read_rest(fd, LARGEST_MAPS, &self->maps, "the process's mappings"));
    char *rest = sp_buffer_string(&self->maps);
    SP_TRY_ALLOC(rest);
    while (rest) {
        const char *line = strsep(&rest, "\n");
        struct live_mapping mapping = {0};
        char permissions[5];
        int path_at = 0;
        /* NOLINTNEXTLINE(cert-err34-c): the kernel's numbers fit */
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n", &mapping.start,
               &mapping.end, permissions, &mapping.file_offset, &mapping.inode, &path_at);
        if (!path_at)
            continue;
        mapping.path = line + path_at;
        mapping.is_executable = strchr(permissions, 'x');
        if (mapping.inode || strcmp(mapping.path, "[vdso]") == 0)
            SP_TRY(sp_vector_push(&self->mappings, mapping));
    }
    if (!self->mappings.count)
        return sp_error_new("process %d has no mappings: it has ended, or is the kernel's",
                            self->pid);
    return NULL;
}

/* The very file that is mapped, or -1. The path may by now be another's. */
static int open_mapped_file(const struct sp_normalizer *self, const struct live_mapping *mapping,
                            struct stat *status)
{
    char by_path[PATH_MAX + sizeof "root"], by_range[64];
    snprintf(by_path, sizeof by_path, "root%s", mapping->path);
    snprintf(by_range, sizeof by_range, "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
             mapping->end);
    const char *const places[] = {by_path, by_range, "exe"};
    for (size_t i = 0; mapping->inode && i < SP_COUNT_OF(places); i++) {
        SP_AUTO_CLOSE int fd = sp_open_regular(self->directory, places[i], status);
        if (fd >= 0 && status->st_ino == mapping->inode)
            return SP_TAKE_FD(fd);
    }
    return -1;
}

/* For the vdso, and for a file that was deleted: its start as the process has it. */
static struct sp_bytes read_mapped_headers(struct sp_normalizer *self,
                                           const struct live_mapping *mapping)
{
    const struct live_mapping *first = mapping;
    while (first->file_offset && first > self->mappings.items && first[-1].inode == mapping->inode)
        first--;
    if (first->file_offset)
        return (struct sp_bytes){0};
    const struct iovec local = {self->headers, SP_MIN(first->end - first->start, HEADERS_SIZE)};
    const struct iovec remote = {(void *)(uintptr_t)first->start, local.iov_len};
    ssize_t size = process_vm_readv(self->pid, &local, 1, &remote, 1, 0);
    return (struct sp_bytes){self->headers, (size_t)SP_MAX(size, 0)};
}

static const struct sp_elf_segment *find_code_segment(const struct sp_elf_file *elf,
                                                      const struct live_mapping *mapping)
{
    const struct sp_elf_segment *found = NULL;
    uint64_t mapped_end = mapping->file_offset + (mapping->end - mapping->start);
    uint64_t most_shared = 0;
    /* The first and last page of a segment may hold parts of its neighbours. */
    SP_FOR_EACH (segment, &elf->segments) {
        uint64_t start = SP_MAX(segment->offset, mapping->file_offset);
        uint64_t end = SP_MIN(segment->offset + segment->memory_size, mapped_end);
        if (segment->type == PT_LOAD && segment->flags & PF_X && end > start + most_shared) {
            found = segment;
            most_shared = end - start;
        }
    }
    return found;
}

static struct sp_error *examine(struct sp_normalizer *self, struct live_mapping *mapping)
{
    mapping->is_examined = true;
    struct sp_code_file file = {.path = mapping->path};
    struct stat status;
    SP_AUTO(sp_elf_file_destroy) struct sp_elf_file *elf = NULL;
    SP_AUTO_CLOSE int fd = open_mapped_file(self, mapping, &status);
    if (fd >= 0) {
        SP_TRY(sp_elf_file_map(fd, &elf));
        file.size = (uint64_t)status.st_size;
        file.mtime_ns = sp_timespec_ns(status.st_mtim);
    } else {
        SP_TRY(sp_elf_file_over(read_mapped_headers(self, mapping), &elf));
    }
    const struct sp_elf_segment *segment = elf ? find_code_segment(elf, mapping) : NULL;
    /* By its path alone, another file could be taken for it. */
    if (!segment || (!elf->build_id.size && !file.size))
        return NULL;

    const struct sp_key build_id =
        sp_file_key(&(struct sp_file_identity){.build_id = elf->build_id});
    file.build_id = build_id.text;
    uint32_t number;
    SP_TRY(sp_code_file_table_add(&self->files, &file, &number));
    mapping->file = self->files.files.items[number];
    mapping->load_bias =
        (mapping->start - mapping->file_offset) - (segment->address - segment->offset);
    return NULL;
}

static int compare_with_mapping(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key;
    const struct live_mapping *mapping = item;
    if (address < mapping->start)
        return -1;
    return address < mapping->end ? 0 : 1;
}

static struct sp_error *normalize(struct sp_normalizer *self, const uint64_t *addresses,
                                  size_t count, struct sp_code_address *results)
{
    SP_TRY(read_mappings(self));
    for (size_t i = 0; i < count; i++) {
        results[i] = (struct sp_code_address){.offset = addresses[i]};
        struct live_mapping *mapping =
            bsearch(&addresses[i], self->mappings.items, self->mappings.count, sizeof *mapping,
                    compare_with_mapping);
        if (!mapping || !mapping->is_executable)
            continue;
        if (!mapping->is_examined)
            SP_TRY(examine(self, mapping));
        results[i] = (struct sp_code_address){mapping->file, addresses[i] - mapping->load_bias};
    }
    return NULL;
}

int sp_normalize(struct sp_normalizer *normalizer, const uint64_t *addresses, size_t count,
                 struct sp_code_address *results, char **error)
{
    return sp_publish_error(normalize(normalizer, addresses, count, results), error);
}

static struct sp_error *open_process(struct sp_normalizer *self, pid_t pid)
{
    SP_TRY_ALLOC(self);
    self->directory = -1;
    self->is_of_caller = pid == 0;
    if (!self->is_of_caller) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%d", pid);
        SP_TRY(open_directory(self, pid, path));
    }
    return read_mappings(self);
}

struct sp_normalizer *sp_normalizer_create(pid_t pid, char **error)
{
    struct sp_normalizer *normalizer = calloc(1, sizeof *normalizer);
    if (sp_publish_error(open_process(normalizer, pid), error) != 0)
        sp_normalizer_destroy(SP_TAKE(normalizer));
    return normalizer;
}

void sp_normalizer_destroy(struct sp_normalizer *normalizer)
{
    if (!normalizer)
        return;
    sp_close_at_scope_end(&normalizer->directory);
    sp_buffer_free(&normalizer->maps);
    sp_vector_free(&normalizer->mappings);
    sp_code_file_table_free(&normalizer->files);
    free(normalizer);
}
