/* Regions and pauses. A region that lies wholly inside a pause is left out, like its samples. */
#include "recorder/backend/preload/translator.h"

static struct sp_error *add_region(struct sp_translator *translator, enum sp_record_type type,
                                   uint32_t pid, uint32_t tid, const char *name)
{
    struct sp_record *record = sp_translator_add(translator, type, pid, tid);
    SP_TRY_ALLOC(record && name);
    record->region.name = name;
    return NULL;
}

static struct sp_error *begin_paused_regions(struct sp_translator *translator,
                                             const struct sp_seen_process *process)
{
    SP_MAP_FOR_EACH (entry, &process->threads) {
        struct sp_buffer *names = &((struct sp_seen_thread *)entry->pointer)->paused_regions;
        for (size_t at = 0; at < names->size; at += strlen((char *)names->data + at) + 1)
            SP_TRY(add_region(translator, SP_RECORD_REGION_BEGIN, process->pid, entry->key,
                              sp_arena_string(&translator->texts, (char *)names->data + at)));
        names->size = 0;
    }
    return NULL;
}

struct sp_error *sp_report_pause(struct sp_translator *translator)
{
    struct sp_record *record = sp_translator_add(translator, SP_RECORD_GAP, 0, 0);
    SP_TRY_ALLOC(record);
    record->gap.reason = SP_GAP_PAUSED;
    record->gap.start_ns = translator->paused_ns;
    return NULL;
}

static struct sp_error *set_paused(struct sp_translator *translator, bool is_paused)
{
    if (!translator->options.paused || translator->is_paused == is_paused)
        return NULL;
    translator->is_paused = is_paused;
    SP_TRY(sp_vector_push(&translator->pause_changes, translator->now_ns));
    if (is_paused) {
        translator->paused_ns = translator->now_ns;
        return NULL;
    }
    SP_TRY(sp_report_pause(translator));
    SP_MAP_FOR_EACH (entry, &translator->processes)
        SP_TRY(begin_paused_regions(translator, entry->pointer));
    return NULL;
}

static size_t count_changes_until(const struct sp_translator *translator, uint64_t time_ns)
{
    size_t low = 0, high = translator->pause_changes.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (translator->pause_changes.items[middle] <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool sp_is_paused_at(const struct sp_translator *translator, uint64_t time_ns)
{
    return translator->was_paused != (count_changes_until(translator, time_ns) % 2 == 1);
}

uint64_t sp_resumed_before(const struct sp_translator *translator, uint64_t time_ns)
{
    size_t count = count_changes_until(translator, time_ns);
    if (count)
        return translator->pause_changes.items[count - 1];
    return translator->resumed_ns;
}

static void drop_last_name(struct sp_buffer *names)
{
    do
        names->size--;
    while (names->size && names->data[names->size - 1]);
}

struct sp_error *sp_translate_mark(struct sp_translator *translator,
                                   struct sp_seen_process *process,
                                   const struct sp_value_message *mark)
{
    uint32_t kind = mark->header.kind, tid = mark->header.tid;
    if (kind == SP_MESSAGE_PAUSE || kind == SP_MESSAGE_RESUME)
        return set_paused(translator, kind == SP_MESSAGE_PAUSE);
    struct sp_seen_thread *thread = sp_seen_thread(translator, process, tid);
    SP_TRY_ALLOC(thread);
    if (kind == SP_MESSAGE_REGION_BEGIN && translator->is_paused) {
        sp_buffer_append(&thread->paused_regions, mark->text, strlen(mark->text) + 1);
        return sp_buffer_check(&thread->paused_regions);
    }
    if (kind == SP_MESSAGE_REGION_BEGIN)
        return add_region(translator, SP_RECORD_REGION_BEGIN, process->pid, tid, mark->text);
    if (!thread->paused_regions.size)
        return add_region(translator, SP_RECORD_REGION_END, process->pid, tid, "");
    drop_last_name(&thread->paused_regions);
    return NULL;
}
