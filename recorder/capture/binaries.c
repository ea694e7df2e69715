#include "recorder/capture/binaries.h"

#include "formats/base/clock.h"
#include "formats/base/text.h"
#include "formats/spool/binary_cache.h"
#include "recorder/capture/cache.h"
#include "recorder/capture/mapped_file.h"
#include "recorder/capture/memory_image.h"
#include "recorder/capture/saver.h"

enum {
    MOST_HELD_FILES = 128
};

/* A file that a sample would have saved. Segments count from 1. */
struct binary {
    struct sp_file_identity identity;
    struct sp_build_id build_id;
    struct stat status;
    int held_slot; /* -1 unless the file is held open, which keeps it within reach */
    uint32_t mapped_in_segment, sampled_in_segment, embedded_in_segment;
    char path[];
};

struct held_file {
    struct binary *binary;
    int fd;
};

struct sp_binary_set {
    struct sp_capture_options options;
    struct sp_saver saver;
    struct sp_map by_identity;
    struct sp_map checked; /* the system's files that this segment has looked at, by identity */
    struct held_file held[MOST_HELD_FILES];
    unsigned next_held, most_held;
    size_t saved_count;
    struct sp_mapped_file identified; /* the last record borrows its build ID */
};

struct sp_error *sp_binary_set_create(const struct sp_capture_options *options,
                                      struct sp_outbox *outbox, struct sp_binary_set **binaries)
{
    struct sp_binary_set *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    char directory[PATH_MAX];
    new->options = *options;
    /* Holding is a precaution, and must not keep the next file from being opened. */
    new->most_held = (unsigned)SP_MIN(sp_descriptor_limit() / 4, MOST_HELD_FILES);
    new->options.no_cache |= !sp_binary_cache_directory(directory);
    new->saver = (struct sp_saver){.worker.outbox = outbox,
                                   .cache_limit = options->cache_limit ? options->cache_limit
                                                                       : SP_DEFAULT_CACHE_LIMIT,
                                   .segment = 1};
    *binaries = new;
    return NULL;
}

static void release(struct sp_binary_set *binaries, struct binary *binary)
{
    if (!binary || binary->held_slot < 0)
        return;
    close(binaries->held[binary->held_slot].fd);
    binaries->held[binary->held_slot].binary = NULL;
    binary->held_slot = -1;
}

/* Takes the descriptor, in place of the oldest. */
static void hold(struct sp_binary_set *binaries, struct binary *binary, int fd)
{
    unsigned slot = binaries->next_held++ % binaries->most_held;
    release(binaries, binaries->held[slot].binary);
    binaries->held[slot] = (struct held_file){binary, fd};
    binary->held_slot = (int)slot;
}

void sp_binary_set_destroy(struct sp_binary_set *binaries)
{
    if (!binaries)
        return;
    sp_saver_free(&binaries->saver);
    SP_MAP_FOR_EACH (entry, &binaries->by_identity) {
        release(binaries, entry->pointer);
        free(entry->pointer);
    }
    sp_map_free(&binaries->by_identity);
    sp_map_free(&binaries->checked);
    free(binaries);
}

static uint64_t hash_of(const struct sp_file_identity *identity)
{
    struct sp_bytes id = identity->build_id;
    uint64_t parts[] = {identity->size, identity->mtime_ns, identity->inode,
                        id.size ? sp_hash(id.data, id.size) : 0};
    return sp_hash(parts, sizeof parts);
}

static struct binary *find(const struct sp_binary_set *binaries,
                           const struct sp_file_identity *identity)
{
    return identity->size ? sp_map_pointer(&binaries->by_identity, hash_of(identity)) : NULL;
}

/* A package manager can bring these back, and they change seldom. */
static bool is_system_file(const char *path)
{
    static const char *const directories[] = {"/usr/",   "/lib/",       "/lib32/",
                                              "/lib64/", "/bin/",       "/sbin/",
                                              "/snap/",  "/nix/store/", "/gnu/store/"};
    for (size_t i = 0; i < SP_COUNT_OF(directories); i++) {
        if (sp_starts_with(path, directories[i]))
            return !sp_starts_with(path, "/usr/local/") && !sp_starts_with(path, "/usr/src/");
    }
    return false;
}

/* Takes the descriptor if it has a use for it. */
static struct sp_error *remember(struct sp_binary_set *binaries, const struct sp_map_record *map,
                                 const struct sp_mapped_file *file, int *fd)
{
    struct binary *binary = find(binaries, &map->file);
    if (!binary) {
        size_t path_size = strlen(map->path) + 1;
        SP_AUTO_FREE struct binary *new = malloc(sizeof *new + path_size);
        SP_TRY_ALLOC(new);
        *new = (struct binary){.identity = map->file,
                               .build_id = file->build_id,
                               .status = file->status,
                               .held_slot = -1};
        new->identity.build_id = sp_build_id_bytes(&new->build_id);
        memcpy(new->path, map->path, path_size);
        SP_TRY(sp_map_set_pointer(&binaries->by_identity, hash_of(&map->file), new));
        binary = SP_TAKE(new);
    }
    binary->mapped_in_segment = binaries->saver.segment;
    if (binary->held_slot < 0)
        hold(binaries, binary, SP_TAKE_FD(*fd));
    return NULL;
}

/* An inode number alone proves little: the file may have been overwritten, or its number reused. */
static bool changed_since(const struct stat *status, uint64_t mapped_ns)
{
    uint64_t modified = sp_timespec_ns(status->st_mtim);
    return modified > sp_file_clock_at(mapped_ns) && modified <= sp_clock_ns(CLOCK_REALTIME);
}

/* Runtimes map generated code from shared memory again and again, and a search is slow. */
static bool may_be_library(const struct sp_map_record *map)
{
    return map->file.build_id.size ||
           !(sp_starts_with(map->path, "/memfd:") || sp_starts_with(map->path, "/dev/") ||
             sp_starts_with(map->path, "/SYSV"));
}

struct sp_error *sp_binary_set_identify(struct sp_binary_set *binaries, struct sp_record *record)
{
    struct sp_map_record *map = &record->map;
    struct sp_mapped_file *file = &binaries->identified;
    uint32_t task = record->tid ? record->tid : record->pid;
    bool found = sp_mapped_file_open(task, map, file) ||
                 (may_be_library(map) && sp_memory_image_open(task, map, file));
    SP_AUTO_CLOSE int fd = found ? file->fd : -1;
    if (found && !file->is_elf)
        return NULL;
    if (!found || (!map->file.build_id.size && changed_since(&file->status, record->time_ns))) {
        map->flags |= SP_MAP_UNVERIFIED;
        return NULL;
    }
    map->file = (struct sp_file_identity){.build_id = sp_build_id_bytes(&file->build_id),
                                          .size = file->status.st_size,
                                          .mtime_ns = sp_timespec_ns(file->status.st_mtim),
                                          .inode = file->status.st_ino};
    bool reachable = sp_path_leads_to(map->path, &file->status);
    if (!reachable)
        map->flags |= SP_MAP_UNVERIFIED;
    if (reachable && !binaries->options.embed && !(map->flags & SP_MAP_AGENT) &&
        is_system_file(map->path))
        return NULL;
    return remember(binaries, map, file, &fd);
}

static struct sp_error *remember_if_replaced(struct sp_binary_set *binaries, uint32_t task,
                                             const struct sp_map_record *map)
{
    uint64_t hash = hash_of(&map->file);
    if (!is_system_file(map->path) || sp_map_find(&binaries->checked, hash))
        return NULL;
    SP_TRY_ALLOC(sp_map_insert(&binaries->checked, hash));
    struct stat status;
    struct sp_mapped_file file;
    if ((stat(map->path, &status) == 0 && status.st_ino == map->file.inode) ||
        !sp_mapped_file_open(task, map, &file))
        return NULL;
    SP_AUTO_CLOSE int fd = file.fd;
    return remember(binaries, map, &file, &fd);
}

struct sp_error *sp_binary_set_keep(struct sp_binary_set *binaries, uint32_t task,
                                    const struct sp_map_record *map)
{
    struct binary *binary = find(binaries, &map->file);
    if (!binary)
        return remember_if_replaced(binaries, task, map);
    binary->mapped_in_segment = binaries->saver.segment;
    return NULL;
}

bool sp_binary_set_wants(const struct sp_binary_set *binaries,
                         const struct sp_file_identity *identity)
{
    const struct binary *binary = find(binaries, identity);
    return binary && binary->sampled_in_segment != binaries->saver.segment;
}

size_t sp_binary_set_saved_count(const struct sp_binary_set *binaries)
{
    return binaries->saved_count;
}

static struct sp_error *copy_to(struct sp_binary_set *binaries, struct binary *binary,
                                enum sp_save_to to)
{
    if (to != SP_TO_CACHE)
        binary->embedded_in_segment = binaries->saver.segment;
    return sp_saver_post(&binaries->saver, to, binaries->held[binary->held_slot].fd, binary->path,
                         &binary->identity);
}

static struct sp_error *note_unsaved(struct sp_binary_set *binaries, const struct binary *binary,
                                     const char *advice)
{
    return sp_outbox_note(binaries->saver.worker.outbox, SP_SEVERITY_WARNING, "binary_not_saved",
                          binary->path, advice);
}

static bool reopen(struct sp_binary_set *binaries, struct binary *binary, uint32_t task,
                   const struct sp_range *mapping)
{
    const struct sp_tracked_file *tracked = mapping->value;
    struct sp_map_record map = {.start = mapping->start,
                                .size = mapping->end - mapping->start,
                                .path = tracked->path,
                                .file = binary->identity};
    struct sp_mapped_file file;
    if (!sp_mapped_file_open(task, &map, &file))
        return false;
    hold(binaries, binary, file.fd);
    return true;
}

struct sp_error *sp_binary_set_save(struct sp_binary_set *binaries, uint32_t task,
                                    const struct sp_range *mapping)
{
    const struct sp_capture_options *options = &binaries->options;
    const struct sp_tracked_file *tracked = mapping->value;
    if (!sp_binary_set_wants(binaries, &tracked->identity))
        return NULL;
    struct binary *binary = find(binaries, &tracked->identity);
    binary->sampled_in_segment = binaries->saver.segment;
    binaries->saved_count++;
    if (binary->held_slot < 0 && !reopen(binaries, binary, task, mapping))
        return note_unsaved(binaries, binary,
                            "it was gone too soon; give sp-analyze a copy with --debug-dir");
    /* Heap stacks start in the agent. It holds nothing of the user's, and no other machine has it.
     */
    if (tracked->flags & SP_MAP_AGENT)
        return copy_to(binaries, binary, SP_TO_SPOOL);
    if (options->embed)
        return copy_to(binaries, binary, SP_TO_SPOOL_WITH_DEBUG_FILES);
    bool reachable =
        !(tracked->flags & SP_MAP_UNVERIFIED) && sp_path_leads_to(tracked->path, &binary->status);
    /* A scrubbed spool is meant to be shared, so it gets no program that was not asked for. */
    if (!reachable && !options->scrub)
        return copy_to(binaries, binary, SP_TO_SPOOL);
    if (!options->no_cache)
        return copy_to(binaries, binary, SP_TO_CACHE);
    return reachable ? NULL
                     : note_unsaved(binaries, binary,
                                    "no path leads to it, and --scrub keeps it out of the spool; "
                                    "add --embed, or allow the cache");
}

bool sp_binary_set_are_being_saved(struct sp_binary_set *binaries)
{
    return !sp_worker_is_idle(&binaries->saver.worker);
}

struct sp_error *sp_binary_set_rescue(struct sp_binary_set *binaries)
{
    uint32_t segment = binaries->saver.segment;
    for (size_t i = 0; i < MOST_HELD_FILES && !binaries->options.scrub; i++) {
        struct binary *binary = binaries->held[i].binary;
        if (binary && binary->sampled_in_segment == segment &&
            binary->embedded_in_segment != segment &&
            !sp_path_leads_to(binary->path, &binary->status) &&
            sp_file_is_unchanged(binaries->held[i].fd, &binary->identity))
            SP_TRY(copy_to(binaries, binary, SP_TO_SPOOL));
    }
    return NULL;
}

struct sp_error *sp_binary_set_end_segment(struct sp_binary_set *binaries)
{
    SP_TRY(sp_binary_set_rescue(binaries));
    sp_map_free(&binaries->checked);
    SP_AUTO_VECTOR SP_VECTOR(struct binary *) unmapped = {0};
    SP_MAP_FOR_EACH (entry, &binaries->by_identity) {
        struct binary *binary = entry->pointer;
        if (binary->mapped_in_segment != binaries->saver.segment)
            SP_TRY(sp_vector_push(&unmapped, binary));
    }
    SP_FOR_EACH (binary, &unmapped) {
        sp_map_remove(&binaries->by_identity, hash_of(&(*binary)->identity));
        release(binaries, *binary);
        free(*binary);
    }
    binaries->saver.segment++;
    return NULL;
}
