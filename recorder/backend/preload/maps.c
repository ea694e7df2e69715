/* Mappings, for the signal backend. No event tells of a new one, so lists of them are compared. */
#include "formats/base/clock.h"
#include "formats/base/interner.h"
#include "recorder/backend/preload/translator.h"
#include "recorder/target/proc.h"

/* `text` is changed. */
static bool has_code_at(char *text, uint64_t address)
{
    for (struct sp_map_record map; sp_proc_next_mapping(&text, &map);)
        if (address - map.start < map.size)
            return true;
    return false;
}

/* Adds nothing if the process has ended, hides its mappings, or has become another program. */
static struct sp_error *read_maps(struct sp_inbox *inbox, const struct sp_sample_message *sample,
                                  uint32_t tid, bool *is_added)
{
    uint64_t begin_ns = sp_clock_ns(CLOCK_MONOTONIC);
    SP_AUTO_BUFFER struct sp_buffer buffer = {0};
    const char *text = sp_proc_read(sample->header.pid, tid, "maps", &buffer);
    if (!text)
        return sp_buffer_check(&buffer);
    SP_AUTO_FREE char *copy = strdup(text);
    SP_TRY_ALLOC(copy);
    if (!has_code_at(copy, sample->agent_address))
        return NULL;

    struct sp_message *message;
    SP_TRY(sp_inbox_add(inbox, sizeof(struct sp_value_message) + buffer.size, &message));
    message->kind = SP_MESSAGE_MAPS;
    message->pid = sample->header.pid;
    message->tid = tid;
    message->time_ns = sp_clock_ns(CLOCK_MONOTONIC);
    struct sp_value_message *maps = (void *)message;
    maps->value = begin_ns;
    memcpy(maps->text, text, buffer.size);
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

static uint64_t hash_of(const struct sp_map_record *map)
{
    const uint64_t fields[] = {map->start, map->size, map->offset, map->file.inode,
                               sp_hash(map->path, strlen(map->path))};
    return sp_hash(fields, sizeof fields);
}

struct sp_error *sp_apply_maps(struct sp_translator *translator, struct sp_seen_process *process,
                               const char *text, uint64_t time_ns)
{
    if (time_ns == process->applied_maps_ns)
        return NULL;
    process->applied_maps_ns = time_ns;
    SP_AUTO_MAP struct sp_map old = process->mapped;
    process->mapped = (struct sp_map){0};
    SP_AUTO_FREE char *copy = strdup(text);
    SP_TRY_ALLOC(copy);
    char *rest = copy;
    for (struct sp_map_record map; sp_proc_next_mapping(&rest, &map);) {
        uint64_t hash = hash_of(&map);
        SP_TRY(sp_map_set(&process->mapped, hash, 1));
        if (sp_map_find(&old, hash))
            continue;
        SP_TRY_ALLOC(map.path = sp_arena_string(&translator->texts, map.path));
        struct sp_record *record =
            sp_translator_add(translator, SP_RECORD_MAP, process->pid, process->pid);
        SP_TRY_ALLOC(record);
        record->map = map;
    }
    return NULL;
}
