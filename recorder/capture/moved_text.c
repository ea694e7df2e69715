#include "recorder/capture/moved_text.h"

#include <elf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/cursor.h"
#include "formats/base/interner.h"
#include "formats/base/text.h"
#include "recorder/capture/mapped_file.h"
#include "recorder/target/memory.h"
#include "recorder/target/proc.h"

#define LONGEST_COPY_NS (2 * SP_NS_PER_SECOND)

enum {
    PAGE = 4096,
    BLOCK = 8 * PAGE,
    MOST_SEGMENTS = 32,
    MOST_UNFILLED = 64,
    MOST_PRECEDENTS = 4096,
    /* Code is mostly moved as a program starts, so a process's first mappings are always checked.
     * A JIT makes many more, and those get one part in so many of the time. */
    ALWAYS_FOLLOWED_MAPPINGS = 4,
    FOLLOWING_SHARE = 500,
    MOST_FOLLOWED_PROCESSES = 4096,
};

/* A file that the process has loaded. */
struct loaded_file {
    struct sp_map_record map; /* its path and inode */
    int fd;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MOST_SEGMENTS];
};

struct comparison {
    struct sp_moved_text *self;
    struct sp_text_suspect suspect;
    int memory;
    bool has_equal, has_other, has_empty; /* pages */
};

void sp_moved_text_free(struct sp_moved_text *self)
{
    sp_vector_free(&self->found);
    sp_vector_free(&self->unfilled);
    sp_map_free(&self->precedents);
    sp_map_free(&self->followed);
    sp_buffer_free(&self->maps);
    sp_vector_free(&self->regions);
    sp_arena_free(&self->paths);
}

/* Joins the range to the one before, if it continues that. */
static struct sp_error *add_found(struct sp_moved_text *self, const struct sp_text_suspect *suspect,
                                  struct sp_map_record map)
{
    struct sp_record *last = self->found.count ? &self->found.items[self->found.count - 1] : NULL;
    if (last && last->pid == suspect->pid && last->map.file.inode == map.file.inode &&
        last->map.start + last->map.size == map.start &&
        last->map.offset + last->map.size == map.offset) {
        last->map.size += map.size;
        return NULL;
    }
    SP_TRY_ALLOC(map.path = sp_arena_string(&self->paths, map.path));
    struct sp_record record = {
        .type = SP_RECORD_MAP, .pid = suspect->pid, .tid = suspect->tid, .map = map};
    return sp_vector_push(&self->found, record);
}

/* A copy may leave out what shares the first and the last page with the code. */
static struct sp_bytes without_zeros_around(const uint8_t page[PAGE])
{
    size_t first = 0, end = PAGE;
    while (first < end && !page[first])
        first++;
    while (first < end && !page[end - 1])
        end--;
    return (struct sp_bytes){page + first, end - first};
}

/* An empty page is never the file's, as any code may yet be put there. */
static struct sp_error *compare_page(struct comparison *comparison, const uint8_t *in_memory,
                                     const uint8_t *in_file, struct sp_map_record page)
{
    struct sp_bytes code = without_zeros_around(in_memory);
    if (!code.size) {
        comparison->has_empty |= without_zeros_around(in_file).size > 0;
        return NULL;
    }
    if (memcmp(code.data, in_file + (code.data - in_memory), code.size) != 0) {
        comparison->has_other = true;
        return NULL;
    }
    comparison->has_equal = true;
    return add_found(comparison->self, &comparison->suspect, page);
}

static const struct sp_map_record *region_at(const struct sp_moved_text *self, uint64_t address)
{
    SP_FOR_EACH (region, &self->regions) {
        if (address - region->start < region->size)
            return region;
    }
    return NULL;
}

static struct sp_error *compare_segment(struct comparison *comparison,
                                        const struct loaded_file *file, const Elf64_Phdr *segment,
                                        uint64_t bias)
{
    uint64_t address = bias + segment->p_vaddr;
    uint64_t start = SP_MAX(address / PAGE * PAGE, comparison->suspect.start);
    uint64_t end = SP_MIN(address + segment->p_filesz, comparison->suspect.end);
    /* The file itself may be there by now, loaded anew after other code ran in its place. */
    const struct sp_map_record *live = start < end ? region_at(comparison->self, start) : NULL;
    if (!live || live->file.inode == file->map.file.inode)
        return NULL;

    struct sp_map_record page = file->map;
    page.size = PAGE;
    for (uint64_t block = start; block < end; block += BLOCK) {
        uint8_t in_memory[BLOCK], in_file[BLOCK] = {0};
        uint64_t offset = segment->p_offset + (block - address);
        size_t size = (SP_MIN(end - block, BLOCK) + PAGE - 1) / PAGE * PAGE;
        if (pread(comparison->memory, in_memory, size, (off_t)block) != (ssize_t)size ||
            pread(file->fd, in_file, size, (off_t)offset) <= 0)
            break;
        for (size_t done = 0; done < size; done += PAGE) {
            page.start = block + done;
            page.offset = offset + done;
            SP_TRY(compare_page(comparison, in_memory + done, in_file + done, page));
        }
    }
    return NULL;
}

/* `bias` is what the loader added to the file's addresses. */
static struct sp_error *compare_code(struct comparison *comparison, const struct loaded_file *file,
                                     uint64_t bias)
{
    for (unsigned i = 0; i < file->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            SP_TRY(compare_segment(comparison, file, segment, bias));
    }
    return NULL;
}

static bool read_headers(struct loaded_file *file)
{
    Elf64_Ehdr *header = &file->header;
    if (pread(file->fd, header, sizeof *header, 0) != sizeof *header ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_phnum > MOST_SEGMENTS)
        return false;
    size_t size = header->e_phnum * sizeof *file->segments;
    return pread(file->fd, file->segments, size, (off_t)header->e_phoff) == (ssize_t)size;
}

/* What is still mapped of a file tells where the rest of it was. Two segments may share a page of
 * the file, so each that has the region's first page is tried. */
static struct sp_error *try_neighbour(struct comparison *comparison,
                                      const struct sp_map_record *region)
{
    struct sp_mapped_file opened;
    if (!region || comparison->has_equal ||
        !sp_mapped_file_open(comparison->suspect.tid, region, &opened))
        return NULL;
    SP_AUTO_CLOSE int fd = opened.fd;
    struct loaded_file file = {.map = *region, .fd = fd};
    if (!read_headers(&file))
        return NULL;
    for (unsigned i = 0; i < file.header.e_phnum && !comparison->has_equal; i++) {
        const Elf64_Phdr *segment = &file.segments[i];
        uint64_t bias = region->start - region->offset + segment->p_offset - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && region->offset >= segment->p_offset / PAGE * PAGE &&
            region->offset < segment->p_offset + segment->p_filesz)
            SP_TRY(compare_code(comparison, &file, bias));
    }
    return NULL;
}

/* 0 if unknown. */
static uint64_t entry_point_of(uint32_t task)
{
    SP_AUTO_BUFFER struct sp_buffer vector = {0};
    if (!sp_proc_read(task, 0, "auxv", &vector))
        return 0;
    for (struct sp_cursor cursor = sp_cursor_over(vector.data, vector.size); !cursor.failed;) {
        uint64_t type = sp_cursor_u64(&cursor), value = sp_cursor_u64(&cursor);
        if (type == AT_ENTRY)
            return value;
    }
    return 0;
}

/* A program may have moved its data too, so that no mapping names it any more. */
static struct sp_error *try_program(struct comparison *comparison)
{
    uint32_t task = comparison->suspect.tid;
    char link[32], path[PATH_MAX] = {0};
    struct stat status;
    snprintf(link, sizeof link, "/proc/%" PRIu32 "/exe", task);
    if (comparison->has_equal || readlink(link, path, sizeof path - 1) <= 0 ||
        stat(link, &status) != 0)
        return NULL;
    struct loaded_file file = {.map = {.path = path, .file.inode = status.st_ino}};
    struct sp_mapped_file opened;
    if (!sp_mapped_file_open(task, &file.map, &opened))
        return NULL;
    SP_AUTO_CLOSE int fd = file.fd = opened.fd;
    if (!read_headers(&file))
        return NULL;
    return compare_code(comparison, &file, entry_point_of(task) - file.header.e_entry);
}

static bool may_be_loaded_file(const struct sp_map_record *region,
                               const struct sp_map_record *suspect)
{
    return region->file.inode && region->file.inode != suspect->file.inode &&
           !sp_starts_with(region->path, "/anon_hugepage") &&
           !sp_starts_with(region->path, "/SYSV") && !sp_starts_with(region->path, "/dev/");
}

/* The nearest file below the suspect, the nearest above, and the program. */
static struct sp_error *try_files(struct comparison *comparison)
{
    const struct sp_moved_text *self = comparison->self;
    const struct sp_map_record *own = region_at(self, comparison->suspect.start);
    const struct sp_map_record *below = NULL, *above = NULL;
    if (!own)
        return NULL;
    SP_FOR_EACH (region, &self->regions) {
        if (!may_be_loaded_file(region, own))
            continue;
        if (region < own)
            below = region;
        else if (!above)
            above = region;
    }
    SP_TRY(try_neighbour(comparison, below));
    SP_TRY(try_neighbour(comparison, above));
    return try_program(comparison);
}

/* The list is read once a round, as it is then newer than all the round's records. */
static struct sp_error *list_regions(struct sp_moved_text *self, struct sp_text_suspect *suspect)
{
    /* The thread that did the mapping may have ended. */
    if (!sp_proc_task_status(suspect->pid, suspect->tid, &(struct sp_task_status){0}))
        suspect->tid = suspect->pid;
    if (self->listed_pid == suspect->pid)
        return NULL;
    self->listed_pid = suspect->pid;
    self->regions.count = 0;
    char *text = sp_proc_read(suspect->tid, 0, "maps", &self->maps);
    for (struct sp_map_record region; text && sp_proc_next_region(&text, &region);)
        SP_TRY(sp_vector_push(&self->regions, region));
    return NULL;
}

/* `memory` is left at -1 if the process cannot be read. */
static struct sp_error *compare(struct comparison *comparison)
{
    struct sp_moved_text *self = comparison->self;
    struct sp_text_suspect *suspect = &comparison->suspect;
    SP_TRY(list_regions(self, suspect));
    SP_AUTO_CLOSE int memory = self->regions.count ? sp_memory_open(suspect->tid) : -1;
    comparison->memory = memory;
    if (memory < 0)
        return NULL;
    SP_TRY(try_files(comparison));
    if (!comparison->has_empty || self->unfilled.count >= MOST_UNFILLED)
        return NULL;
    return sp_vector_push(&self->unfilled, *suspect);
}

/* The first ELF file that the new mapping covers a part of, or NULL. */
static const struct sp_range *replaced_file(const struct sp_tracked_process *process,
                                            const struct sp_map_record *map)
{
    if (!process)
        return NULL;
    const struct sp_range_map *mappings = &process->mappings;
    for (size_t i = sp_range_map_first_ending_after(mappings, map->start);
         i < mappings->ranges.count && mappings->ranges.items[i].start < map->start + map->size;
         i++) {
        const struct sp_tracked_file *file = mappings->ranges.items[i].value;
        if (file->identity.size && strcmp(file->path, map->path) != 0)
            return &mappings->ranges.items[i];
    }
    return NULL;
}

/* A short process may be gone before it can be read. It is then taken to have done what an earlier
 * one was seen to do with the same part of the same file. */
static struct sp_error *apply_precedent(const struct comparison *comparison,
                                        const struct sp_range *replaced)
{
    struct sp_moved_text *self = comparison->self;
    const struct sp_tracked_file *file = replaced->value;
    struct sp_map_record part = {.start = SP_MAX(replaced->start, comparison->suspect.start),
                                 .path = file->path,
                                 .file.inode = file->identity.inode};
    part.size = SP_MIN(replaced->end, comparison->suspect.end) - part.start;
    part.offset = replaced->offset + (part.start - replaced->start);
    const uint64_t fields[] = {file->identity.size, file->identity.mtime_ns, file->identity.inode,
                               part.offset, part.size};
    uint64_t key = sp_hash(fields, sizeof fields);
    const struct sp_map_entry *precedent = sp_map_find(&self->precedents, key);
    bool held_so_far = !precedent || precedent->value;
    if (comparison->memory < 0)
        return precedent && held_so_far ? add_found(self, &comparison->suspect, part) : NULL;
    bool is_decided = comparison->has_other || (comparison->has_equal && !comparison->has_empty);
    if (!is_decided || (!precedent && self->precedents.count >= MOST_PRECEDENTS))
        return NULL;
    return sp_map_set(&self->precedents, key, held_so_far && !comparison->has_other);
}

/* The kernel does not report mremap. Memory that is no longer where it was mapped, and now lies
 * over a file's code, got there that way. The file's names stay unless its pages prove to differ.
 */
static struct sp_error *follow_mremap(struct comparison *comparison,
                                      const struct sp_tracked_process *process,
                                      const struct sp_map_record *map)
{
    struct sp_moved_text *self = comparison->self;
    SP_TRY(list_regions(self, &comparison->suspect));
    if (region_at(self, map->start))
        return NULL;
    SP_FOR_EACH (region, &self->regions) {
        if (region->size != map->size || strcmp(region->path, map->path) != 0 ||
            !replaced_file(process, region))
            continue;
        comparison->suspect.start = region->start;
        comparison->suspect.end = region->start + region->size;
        SP_TRY(add_found(self, &comparison->suspect, *region));
        SP_TRY(compare(comparison));
        if (!comparison->has_other)
            self->found.count = 0;
        break;
    }
    return NULL;
}

static struct sp_error *follow_mremap_if_affordable(struct comparison *comparison,
                                                    const struct sp_tracked_process *process,
                                                    const struct sp_map_record *map)
{
    struct sp_moved_text *self = comparison->self;
    if (self->followed.count >= MOST_FOLLOWED_PROCESSES)
        sp_map_free(&self->followed);
    struct sp_map_entry *count = sp_map_insert(&self->followed, process->start_ns ^ process->pid);
    SP_TRY_ALLOC(count);
    if (count->value++ < ALWAYS_FOLLOWED_MAPPINGS)
        return follow_mremap(comparison, process, map);
    if (!sp_time_budget_start(&self->for_following, FOLLOWING_SHARE))
        return NULL;
    SP_TRY(follow_mremap(comparison, process, map));
    sp_time_budget_finish(&self->for_following);
    return NULL;
}

static void forget_found(struct sp_moved_text *self)
{
    self->found.count = 0;
    sp_arena_free(&self->paths);
}

struct sp_error *sp_moved_text_examine(struct sp_moved_text *self, const struct sp_tracker *tracker,
                                       const struct sp_record *record, bool is_listed)
{
    const struct sp_map_record *map = &record->map;
    forget_found(self);
    /* A copy that starts with the ELF header looks like a file, but no path leads to it. */
    bool is_plain_file = map->file.size && !(map->flags & SP_MAP_UNVERIFIED);
    if (is_plain_file || sp_starts_with(map->path, "[v"))
        return NULL;
    const struct sp_tracked_process *process = sp_tracker_process(tracker, record->pid);
    const struct sp_range *replaced = replaced_file(process, map);
    struct comparison comparison = {
        .self = self,
        .suspect = {record->pid, record->tid, map->start, map->start + map->size, record->time_ns}};
    if (!replaced && !is_listed)
        return process ? follow_mremap_if_affordable(&comparison, process, map) : NULL;
    SP_TRY(compare(&comparison));
    return replaced ? apply_precedent(&comparison, replaced) : NULL;
}

struct sp_error *sp_moved_text_begin_round(struct sp_moved_text *self,
                                           const struct sp_tracker *tracker, uint64_t now_ns)
{
    forget_found(self);
    self->listed_pid = 0;
    SP_AUTO_VECTOR __typeof__(self->unfilled) waiting = self->unfilled;
    self->unfilled = (__typeof__(self->unfilled)){0};
    SP_FOR_EACH (suspect, &waiting) {
        const struct sp_tracked_process *process = sp_tracker_process(tracker, suspect->pid);
        if (process && process->start_ns <= suspect->mapped_ns &&
            now_ns < suspect->mapped_ns + LONGEST_COPY_NS)
            SP_TRY(compare(&(struct comparison){.self = self, .suspect = *suspect}));
    }
    return NULL;
}
