/* Mappings, for the signal backend. No event tells of a new one, so lists of them are compared. */
#include <inttypes.h>
#include <stdio.h>

#include "formats/base/clock.h"
#include "formats/base/file.h"
#include "formats/base/interner.h"
#include "recorder/backend/agent_translator.h"

enum {
    LONGEST_LIST = 64 << 20
};

/* Parses an executable mapping's line. Returns where its path starts, or NULL. */
static const char *parse_line(const char *line, struct sp_map_record *map)
{
    char *rest;
    map->start = strtoull(line, &rest, 16);
    uint64_t end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;
    if (end <= map->start || strnlen(rest, 6) < 6 || rest[3] != 'x')
        return NULL;
    map->size = end - map->start;
    map->offset = strtoull(rest + 5, &rest, 16);
    rest += strspn(rest, " ");
    map->file.inode = strtoull(rest + strcspn(rest, " \n"), &rest, 10);
    return rest + strspn(rest, " ");
}

static const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

static bool has_code_at(const char *text, uint64_t address)
{
    struct sp_map_record map;
    for (const char *line = text; *line; line = next_line(line))
        if (parse_line(line, &map) && address - map.start < map.size)
            return true;
    return false;
}

/* Adds nothing if the process has ended, hides its mappings, or has become another program. */
static struct sp_error *read_maps(struct sp_inbox *inbox, const struct sp_sample_message *sample,
                                  uint32_t tid, bool *is_added)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/task/%u/maps", sample->header.pid, tid);
    uint64_t begin_ns = sp_clock_ns(CLOCK_MONOTONIC);
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_read_file(path, LONGEST_LIST, &text);
    if (error)
        return error->kind == SP_ERROR_NO_MEMORY ? SP_TAKE(error) : NULL;
    SP_TRY_ALLOC(sp_buffer_string(&text));
    if (!has_code_at((char *)text.data, sample->agent_address))
        return NULL;

    struct sp_message *message;
    SP_TRY(sp_inbox_add(inbox, sizeof(struct sp_value_message) + text.size, &message));
    message->kind = SP_MESSAGE_MAPS;
    message->pid = sample->header.pid;
    message->tid = tid;
    message->time_ns = sp_clock_ns(CLOCK_MONOTONIC);
    struct sp_value_message *maps = (void *)message;
    maps->value = begin_ns;
    memcpy(maps->text, text.data, text.size);
    *is_added = true;
    return NULL;
}

struct sp_error *sp_read_sampled_maps(struct sp_translator *translator)
{
    struct sp_inbox *inbox = &translator->inbox;
    SP_AUTO_MAP struct sp_map tried = {0}; /* by tid, and with the top bit the pids that are done */
    for (size_t i = inbox->messages.count; i-- > 0;) {
        const struct sp_message *message = inbox->messages.items[i];
        uint64_t done = UINT64_C(1) << 63 | message->pid;
        if ((message->kind != SP_MESSAGE_CPU_SAMPLE && message->kind != SP_MESSAGE_HEAP_SAMPLE) ||
            sp_map_find(&tried, done) || sp_map_find(&tried, message->tid))
            continue;
        /* Either the sampled thread or the first one may have ended. */
        bool is_added = false;
        SP_TRY(read_maps(inbox, (const void *)message, message->tid, &is_added));
        if (!is_added && message->tid != message->pid)
            SP_TRY(read_maps(inbox, (const void *)message, message->pid, &is_added));
        SP_TRY(sp_map_set(&tried, is_added ? done : message->tid, 1));
    }
    return NULL;
}

static struct sp_error *add_map(struct sp_translator *translator, uint32_t pid,
                                struct sp_map_record map, const char *path)
{
    size_t length = strcspn(path, "\n");
    struct sp_record *record = sp_translator_add(translator, SP_RECORD_MAP, pid, pid);
    SP_TRY_ALLOC(record);
    record->map = map;
    /* As perf events give it. */
    record->map.path = length ? sp_arena_copy(&translator->texts, path, length) : "//anon";
    record->map.offset = length ? map.offset : map.start;
    SP_TRY_ALLOC(record->map.path);
    return NULL;
}

struct sp_error *sp_apply_maps(struct sp_translator *translator, struct sp_seen_process *process,
                               const char *text, uint64_t time_ns)
{
    if (time_ns == process->applied_maps_ns)
        return NULL;
    process->applied_maps_ns = time_ns;
    SP_AUTO_MAP struct sp_map old = process->mapped;
    process->mapped = (struct sp_map){0};
    for (const char *line = text; *line; line = next_line(line)) {
        struct sp_map_record map = {0};
        const char *path = parse_line(line, &map);
        if (!path)
            continue;
        uint64_t hash = sp_hash(line, strcspn(line, "\n"));
        SP_TRY(sp_map_set(&process->mapped, hash, 1));
        if (!sp_map_find(&old, hash))
            SP_TRY(add_map(translator, process->pid, map, path));
    }
    return NULL;
}
