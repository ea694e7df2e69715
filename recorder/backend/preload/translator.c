#include "recorder/backend/preload/translator.h"

#include "formats/base/clock.h"
#include "formats/spool/python_frames.h"

struct sp_record *sp_translator_add(struct sp_translator *translator, enum sp_record_type type,
                                    uint32_t pid, uint32_t tid)
{
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_vector_reserve(&translator->records, 1);
    if (error)
        return NULL;
    struct sp_record *record = &translator->records.items[translator->records.count++];
    memset(record, 0, sizeof *record);
    record->type = type;
    record->pid = pid;
    record->tid = tid;
    record->time_ns = translator->now_ns;
    return record;
}

uint64_t sp_heap_weight(uint64_t size, uint64_t interval)
{
    enum {
        CERTAIN = 32
    };
    if (interval <= 1 || size == 0 || size / interval >= CERTAIN)
        return size;
    /* 1 - exp(-x) without libm: a series for a small fraction of x, which is then doubled. */
    double x = (double)size / (double)interval;
    unsigned halvings = 0;
    for (; x > 0x1p-12; halvings++)
        x /= 2;
    double chance = x * (1 - x / 2 * (1 - x / 3));
    while (halvings--)
        chance *= 2 - chance;
    double weight = (double)size / chance + 0.5;
    if (weight < 0x1p63)
        return (uint64_t)weight;
    return size;
}

static struct sp_error *add_free(struct sp_translator *translator, uint32_t pid, uint32_t tid,
                                 uint64_t address)
{
    struct sp_record *record = sp_translator_add(translator, SP_RECORD_FREE, pid, tid);
    SP_TRY_ALLOC(record);
    record->free.address = address;
    return NULL;
}

/* If an address is handed out while its block is inside realloc, then realloc has freed it. */
static struct sp_error *settle_resizing(struct sp_translator *translator,
                                        struct sp_seen_process *process, uint64_t address)
{
    const struct sp_map_entry *entry = sp_map_find(&process->resizing, address);
    if (!entry)
        return NULL;
    uint32_t tid = entry->value;
    sp_map_remove(&process->resizing, address);
    return add_free(translator, process->pid, tid, address);
}

static struct sp_error *translate_release(struct sp_translator *translator,
                                          struct sp_seen_process *process,
                                          const struct sp_value_message *message)
{
    const struct sp_message *header = &message->header;
    if (header->kind == SP_MESSAGE_FREE)
        return add_free(translator, header->pid, header->tid, message->value);
    if (header->kind == SP_MESSAGE_RESIZING)
        return sp_map_set(&process->resizing, message->value, header->tid);
    const struct sp_map_entry *entry = sp_map_find(&process->resizing, message->value);
    if (!entry || entry->value != header->tid)
        return NULL;
    if (header->kind == SP_MESSAGE_RESIZED)
        return settle_resizing(translator, process, message->value);
    sp_map_remove(&process->resizing, message->value);
    return NULL;
}

static struct sp_error *add_sample(struct sp_translator *translator,
                                   struct sp_seen_process *process,
                                   const struct sp_sample_message *message, uint64_t weight)
{
    const struct sp_agent_options *options = &translator->options;
    struct sp_record *record =
        sp_translator_add(translator, SP_RECORD_SAMPLE, process->pid, message->header.tid);
    SP_TRY_ALLOC(record);
    struct sp_sample_record *sample = &record->sample;
    unsigned pc = sp_arch_pc(SP_ARCH_HOST);
    sample->cpu = message->cpu;
    sample->flags = (message->flags & SP_STACK_AT_TOP ? SP_SAMPLE_COPY_AT_TOP : 0) |
                    (message->flags & SP_STACK_FULL ? SP_SAMPLE_COPY_FULL : 0) |
                    (message->flags & SP_STACK_HAS_RED_ZONE ? SP_SAMPLE_HAS_RED_ZONE : 0);
    sample->red_zone = message->red_zone;
    unsigned last_register = SP_ARCH_HOST == SP_ARCH_AARCH64 ? SP_AARCH64_VG : pc;
    sample->register_mask = message->register_mask & ((UINT64_C(2) << last_register) - 1);
    memcpy(sample->registers, message->registers, (last_register + 1) * sizeof(uint64_t));
    sample->ip = sample->registers[pc];
    size_t size = message->header.size - sizeof *message, word = sizeof *message->words;
    size_t python_size = SP_MIN(message->python_size, SP_MIN(size, SP_MAX_PYTHON_FRAME_BYTES));
    size -= python_size;
    sample->python_frames = (struct sp_bytes){(const uint8_t *)message->words + size, python_size};
    if (python_size)
        sample->flags |= SP_SAMPLE_HAS_PYTHON_FRAMES;
    sample->user_chain = message->words;
    sample->user_chain_length =
        SP_MIN(message->chain_length, SP_MIN(size / word, SP_CHANNEL_LONGEST_CHAIN));
    sample->stack.data = (const uint8_t *)(message->words + sample->user_chain_length);
    sample->stack.size = SP_MIN(size - sample->user_chain_length * word, SP_MAX_STACK_BYTES);
    sample->weight = weight;
    if (message->header.kind == SP_MESSAGE_CPU_SAMPLE) {
        sample->event = options->cpu_event;
    } else {
        sample->event = options->heap_event;
        sample->heap_address = message->address;
        sample->heap_size = message->amount;
    }
    return NULL;
}

/* `next_maps` is the process's first list of mappings to be read after the sample, or NULL. It has
 * all that the sample needs, since a list is saved before anything is unloaded. Only the thread
 * that is doing the unloading needs that saved list instead. */
static struct sp_error *translate_sample(struct sp_translator *translator,
                                         struct sp_seen_process *process,
                                         struct sp_sample_message *sample,
                                         const struct sp_value_message *next_maps)
{
    const struct sp_agent_options *options = &translator->options;
    bool is_heap = sample->header.kind == SP_MESSAGE_HEAP_SAMPLE;
    if (!(is_heap ? options->heap_interval : options->timer_period_ns))
        return NULL;
    if (options->timer_period_ns) {
        bool looks_ahead = next_maps && !(sample->flags & SP_THREAD_UNLOADING);
        const char *maps = looks_ahead ? next_maps->text : sp_buffer_string(&process->last_maps);
        SP_TRY_ALLOC(maps);
        SP_TRY(
            sp_translate_thread_name(translator, process, sample->header.tid, sample->thread_name));
        SP_TRY(sp_apply_maps(translator, process, maps,
                             looks_ahead ? next_maps->header.time_ns : process->last_maps_ns));
    }
    if (is_heap) {
        SP_TRY(settle_resizing(translator, process, sample->address));
        return add_sample(translator, process, sample,
                          sp_heap_weight(sample->amount, options->heap_interval));
    }
    struct sp_seen_thread *thread = sp_seen_thread(translator, process, sample->header.tid);
    SP_TRY_ALLOC(thread);
    uint64_t weight;
    SP_TRY(sp_weigh_sample(translator, process, thread, sample, &weight));
    if (weight)
        return add_sample(translator, process, sample, weight);
    return NULL;
}

static struct sp_error *translate_python_code(struct sp_translator *translator,
                                              const struct sp_python_code_message *message)
{
    const struct sp_message *header = &message->header;
    size_t size = header->size - sizeof *message, names = message->name_size + message->file_size;
    if (names > size || size - names > SP_MAX_STRING_LENGTH) {
        translator->inbox.malformed++;
        return NULL;
    }
    struct sp_record *record =
        sp_translator_add(translator, SP_RECORD_PYTHON_CODE, header->pid, header->tid);
    SP_TRY_ALLOC(record);
    record->python_code = (struct sp_python_code_record){
        .id = message->id,
        .first_line = message->first_line,
        .name_width = message->name_width,
        .file_width = message->file_width,
        .name = {message->texts, message->name_size},
        .file = {message->texts + message->name_size, message->file_size},
        .line_table = {message->texts + names, size - names}};
    return NULL;
}

static struct sp_error *translate_maps(struct sp_translator *translator,
                                       struct sp_seen_process *process,
                                       const struct sp_value_message *maps)
{
    if (!translator->options.timer_period_ns || !process->threads.count)
        return NULL;
    process->last_maps.size = 0;
    process->last_maps_ns = maps->header.time_ns;
    sp_buffer_text(&process->last_maps, maps->text);
    return sp_apply_maps(translator, process, maps->text, maps->header.time_ns);
}

static struct sp_error *translate_exec(struct sp_translator *translator,
                                       const struct sp_exec_message *exec)
{
    if (exec->header.kind == SP_MESSAGE_EXEC)
        return sp_expect_program(translator, exec->pid, exec->header.pid, exec->path,
                                 exec->obstacle, exec->begin_ns);
    struct sp_seen_process *process = sp_map_pointer(&translator->processes, exec->pid);
    if (process)
        free(SP_TAKE(process->expected.path));
    return NULL;
}

static struct sp_error *translate(struct sp_translator *translator, struct sp_message *message,
                                  const struct sp_value_message *next_maps)
{
    struct sp_seen_process *process = sp_seen_process(translator, message->pid);
    const struct sp_value_message *value = (void *)message;
    SP_TRY_ALLOC(process);
    translator->message_counts[message->kind]++;
    if (message->kind <= SP_MESSAGE_EXIT)
        return sp_translate_task(translator, process, (void *)message);
    /* Other threads run on for a moment after exit, when the records say that they have ended. */
    if (process->has_exited && translator->options.timer_period_ns)
        return NULL;
    switch (message->kind) {
    case SP_MESSAGE_EXEC:
    case SP_MESSAGE_EXEC_FAILED:
        return translate_exec(translator, (void *)message);
    case SP_MESSAGE_MAPS:
        return translate_maps(translator, process, value);
    case SP_MESSAGE_CPU_SAMPLE:
    case SP_MESSAGE_HEAP_SAMPLE:
        return translate_sample(translator, process, (void *)message, next_maps);
    case SP_MESSAGE_FREE:
    case SP_MESSAGE_RESIZING:
    case SP_MESSAGE_RESIZED:
    case SP_MESSAGE_KEPT:
        return translate_release(translator, process, value);
    case SP_MESSAGE_PYTHON_CODE:
        return translate_python_code(translator, (void *)message);
    case SP_MESSAGE_OBSTACLE:
        return sp_report_obstacle(translator, process, value->value, value->text);
    case SP_MESSAGE_VFORK:
    case SP_MESSAGE_REAPED:
        return sp_translate_child(translator, (void *)message);
    case SP_MESSAGE_FOUND_CHILD:
        return sp_translate_found_child(translator, process, value);
    case SP_MESSAGE_REGION_BEGIN:
    case SP_MESSAGE_REGION_END:
    case SP_MESSAGE_PAUSE:
    case SP_MESSAGE_RESUME:
        return sp_translate_mark(translator, process, value);
    default:
        return sp_translate_clock(translator, process, value);
    }
}

/* For each message, the index of the next MAPS from the same program, or 0. */
static struct sp_error *link_maps(const struct sp_inbox *inbox, size_t *next)
{
    SP_AUTO_MAP struct sp_map latest = {0};
    for (size_t i = inbox->messages.count; i-- > 0;) {
        const struct sp_message *message = inbox->messages.items[i];
        struct sp_map_entry *entry = sp_map_insert(&latest, message->pid);
        SP_TRY_ALLOC(entry);
        next[i] = entry->value;
        if (message->kind == SP_MESSAGE_MAPS)
            entry->value = i;
        else if (message->kind == SP_MESSAGE_PROGRAM || message->kind == SP_MESSAGE_FORK)
            entry->value = 0;
    }
    return NULL;
}

static const struct sp_value_message *find_next_maps(const struct sp_inbox *inbox,
                                                     const size_t *next, size_t index)
{
    enum {
        MOST_OVERLAPPING = 64
    };
    uint64_t time_ns = inbox->messages.items[index]->time_ns;
    for (unsigned step = 0; step < MOST_OVERLAPPING && (index = next[index]); step++) {
        const struct sp_value_message *maps = (void *)inbox->messages.items[index];
        if (maps->value >= time_ns)
            return maps;
    }
    return NULL;
}

struct sp_error *sp_translate(struct sp_translator *translator, uint64_t before_ns)
{
    struct sp_inbox *inbox = &translator->inbox;
    sp_inbox_sort(inbox);
    SP_AUTO_FREE size_t *next = calloc(inbox->messages.count + 1, sizeof *next);
    SP_TRY_ALLOC(next);
    if (translator->options.timer_period_ns)
        SP_TRY(link_maps(inbox, next));
    while (translator->translated < inbox->messages.count) {
        size_t index = translator->translated;
        struct sp_message *message = inbox->messages.items[index];
        if (message->time_ns >= before_ns)
            break;
        translator->translated++;
        /* A writer that was held up may have missed its round. Nothing can depend on it yet. */
        translator->now_ns = SP_MAX(translator->now_ns, message->time_ns);
        SP_TRY(translate(translator, message, find_next_maps(inbox, next, index)));
    }
    translator->now_ns = SP_MAX(translator->now_ns, before_ns - 1);
    return NULL;
}

struct sp_error *sp_translator_begin_round(struct sp_translator *translator)
{
    size_t translated = translator->translated;
    if (!translator->is_paused)
        translator->resumed_ns = sp_resumed_before(translator, UINT64_MAX);
    translator->translated = 0;
    translator->records.count = 0;
    translator->pause_changes.count = 0;
    translator->was_paused = translator->is_paused;
    sp_arena_free(&translator->texts);
    return sp_inbox_discard(&translator->inbox, translated);
}

void sp_translator_free(struct sp_translator *translator)
{
    SP_MAP_FOR_EACH (entry, &translator->processes)
        sp_seen_process_destroy(entry->pointer);
    sp_map_free(&translator->processes);
    sp_map_free(&translator->notes);
    sp_map_free(&translator->outer_ids);
    sp_vector_free(&translator->records);
    sp_vector_free(&translator->pause_changes);
    sp_arena_free(&translator->texts);
    sp_inbox_free(&translator->inbox);
}
