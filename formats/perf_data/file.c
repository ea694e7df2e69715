#include "formats/perf_data/file.h"

#include <errno.h>
#include <sys/mman.h>

#include "formats/base/text.h"
#include "formats/perf_data/core_kinds.h"
#include "formats/perf_data/features.h"
#include "formats/perf_data/stream.h"

enum {
    PIPE_HEADER_SIZE = 16,
    FEATURE_WORDS = 4,
    SECTION_SIZE = 16,
    MOST_EVENT_IDS = 1 << 22,
    SAMPLE_BYTES_IN_ID = 256,
};

static struct sp_cursor take_section(const struct sp_perf_file *file, struct sp_cursor *table)
{
    struct sp_cursor whole = sp_cursor_over(file->bytes.data, file->bytes.size);
    sp_cursor_take(&whole, sp_cursor_u64(table));
    struct sp_cursor section = sp_cursor_slice(&whole, sp_cursor_u64(table));
    section.failed |= whole.failed || table->failed;
    return section;
}

static void mix_into_id(struct sp_perf_file *file, const void *data, size_t size)
{
    uint64_t words[3];
    memcpy(words, file->id, sizeof file->id);
    words[2] = sp_hash(data, size);
    words[0] = sp_hash(words, sizeof words);
    words[1] = sp_hash(words, sizeof words);
    memcpy(file->id, words, sizeof file->id);
}

static struct sp_error *add_event(struct sp_perf_file *file, struct sp_cursor attr,
                                  struct sp_cursor ids)
{
    if (attr.failed || ids.failed || attr.size < PERF_ATTR_SIZE_VER0)
        return sp_error_bad_data("the description of an event is cut short or malformed");
    if (file->events.count == SP_MAX_EVENTS)
        return sp_error_bad_data("it has more than %d events; record fewer", SP_MAX_EVENTS);
    if (file->event_by_id.count + ids.size / sizeof(uint64_t) > MOST_EVENT_IDS)
        return sp_error_bad_data("it has more than %d event IDs", MOST_EVENT_IDS);
    struct sp_perf_event event = {0};
    memcpy(&event.attr, attr.data, SP_MIN(attr.size, sizeof event.attr));
    SP_TRY(sp_vector_push(&file->events, event));
    mix_into_id(file, ids.data, ids.size);
    while (sp_cursor_left(&ids) >= sizeof(uint64_t))
        SP_TRY(sp_map_set(&file->event_by_id, sp_cursor_u64(&ids), file->events.count - 1));
    return NULL;
}

static struct sp_error *take_features(struct sp_perf_file *file, struct sp_cursor bitmap,
                                      struct sp_cursor table)
{
    for (unsigned word = 0; word < FEATURE_WORDS; word++) {
        for (uint64_t left = sp_cursor_u64(&bitmap); left; left &= left - 1) {
            struct sp_cursor content = take_section(file, &table);
            file->is_unfinished |= content.failed;
            SP_TRY(sp_perf_feature_take(file, word * 64 + __builtin_ctzll(left), content));
        }
    }
    return NULL;
}

static struct sp_error *read_file_header(struct sp_perf_file *file, struct sp_cursor header)
{
    uint64_t entry_size = sp_cursor_u64(&header);
    struct sp_cursor entries = take_section(file, &header);
    struct sp_cursor rest = sp_cursor_over(file->bytes.data, file->bytes.size);
    sp_cursor_take(&rest, sp_cursor_u64(&header));
    uint64_t data_size = sp_cursor_u64(&header);
    sp_cursor_take(&header, SECTION_SIZE); /* event types, no longer written */
    if (header.failed || entries.failed || rest.failed)
        return sp_error_bad_data("its header is cut short or malformed");
    while (sp_cursor_left(&entries)) {
        struct sp_cursor attr = sp_cursor_slice(&entries, entry_size - SECTION_SIZE);
        SP_TRY(add_event(file, attr, take_section(file, &entries)));
    }

    /* perf fills in the size, and writes the features, as it ends. */
    file->is_unfinished = !data_size || data_size > sp_cursor_left(&rest);
    file->data.size = file->is_unfinished ? sp_cursor_left(&rest) : data_size;
    file->data.data = sp_cursor_take(&rest, file->data.size);
    return file->is_unfinished ? NULL : take_features(file, header, rest);
}

static struct sp_error *read_header(struct sp_perf_file *file)
{
    struct sp_cursor header = sp_cursor_over(file->bytes.data, file->bytes.size);
    const uint8_t *magic = sp_cursor_take(&header, 8);
    if (magic && memcmp(magic, "2ELIFREP", 8) == 0)
        return sp_error_bad_data("it is from a big-endian machine, which is not supported");
    if (!magic || memcmp(magic, "PERFILE2", 8) != 0)
        return sp_error_bad_data("its format is older than perf 3.4's; record with a newer perf");
    if (sp_cursor_u64(&header) != PIPE_HEADER_SIZE)
        return read_file_header(file, header);
    file->data.size = sp_cursor_left(&header);
    file->data.data = sp_cursor_take(&header, file->data.size);
    return NULL;
}

static struct sp_error *take_attr_record(struct sp_perf_file *file, struct sp_cursor body)
{
    struct sp_cursor ahead = body;
    sp_cursor_take(&ahead, offsetof(struct perf_event_attr, size));
    struct sp_cursor attr = sp_cursor_slice(&body, sp_cursor_u32(&ahead));
    return add_event(file, attr, sp_cursor_slice(&body, sp_cursor_left(&body)));
}

static struct sp_error *take_kernel_map(struct sp_perf_file *file, const struct sp_map_record *map)
{
    if (!sp_starts_with(map->path, "[kernel.kallsyms]")) {
        file->kernel.has_modules = true;
        return NULL;
    }
    if (file->kernel.size)
        return NULL;
    file->kernel.start = map->start;
    file->kernel.size = map->size;
    file->kernel.anchor_address = map->offset;
    file->kernel.anchor_is_stext = sp_ends_with(map->path, "_stext");
    struct sp_bytes id = map->file.build_id;
    SP_TRY_ALLOC(file->kernel.build_id.data =
                     sp_arena_copy(&file->arena, id.size ? id.data : (const void *)"", id.size));
    file->kernel.build_id.size = id.size;
    return NULL;
}

static struct sp_error *take_early_kernel_record(struct sp_perf_file *file, uint16_t misc,
                                                 struct sp_bytes bytes)
{
    static const struct sp_perf_layout without_trailer;
    struct sp_record record;
    SP_AUTO(sp_error_destroy)
    struct sp_error *malformed = sp_perf_record_parse(&without_trailer, bytes, &record);
    if (malformed)
        return NULL;
    if (record.type == SP_RECORD_EXEC && !*file->first_program) {
        SP_TRY_ALLOC(file->first_program = sp_arena_string(&file->arena, record.task.name));
    } else if (record.type == SP_RECORD_MAP &&
               (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL) {
        return take_kernel_map(file, &record.map);
    }
    return NULL;
}

struct progress {
    bool has_sample;
    unsigned later_rounds;
};

static struct sp_error *take_early_record(struct sp_perf_file *file, struct sp_bytes bytes,
                                          struct progress *progress)
{
    struct sp_cursor body = sp_cursor_over(bytes.data, bytes.size);
    struct perf_event_header header = sp_perf_take_header(&body);
    switch (header.type) {
    case PERF_RECORD_SAMPLE:
        if (!progress->has_sample)
            mix_into_id(file, bytes.data, SP_MIN(bytes.size, SAMPLE_BYTES_IN_ID));
        progress->has_sample = true;
        return NULL;
    case SP_PERF_RECORD_FINISHED_ROUND:
        progress->later_rounds += progress->has_sample;
        return NULL;
    case SP_PERF_RECORD_ATTR:
        return take_attr_record(file, body);
    case SP_PERF_RECORD_FEATURE: {
        uint64_t feature = sp_cursor_u64(&body);
        return sp_perf_feature_take(file, feature, sp_cursor_slice(&body, sp_cursor_left(&body)));
    }
    case SP_PERF_RECORD_THREAD_MAP:
        sp_cursor_take(&body, sizeof(uint64_t)); /* their number */
        file->is_by_cpu = sp_cursor_u32(&body) == UINT32_MAX;
        return NULL;
    case SP_PERF_RECORD_EVENT_UPDATE:
        return sp_perf_event_update_take(file, body);
    case SP_PERF_RECORD_BUILD_ID:
        return sp_perf_build_ids_add(&file->build_ids, bytes);
    default:
        return take_early_kernel_record(file, header.misc, bytes);
    }
}

/* The command's exec may be in a ring that perf wrote after the first sample's. */
static bool has_read_enough(const struct sp_perf_file *file, struct progress progress)
{
    bool expects_exec = file->events.count && file->events.items[0].attr.enable_on_exec;
    return progress.has_sample &&
           (!expects_exec || *file->first_program || progress.later_rounds >= 2);
}

/* What comes before the first sample describes the recording too, and in pipe mode only that. */
static struct sp_error *read_early_records(struct sp_perf_file *file)
{
    SP_AUTO(sp_perf_stream_destroy) struct sp_perf_stream *stream = NULL;
    SP_TRY(sp_perf_stream_create(file->data, &stream));
    for (struct progress progress = {0}; !has_read_enough(file, progress);) {
        struct sp_perf_raw_record record;
        SP_TRY(sp_perf_stream_next(stream, &record));
        if (!record.bytes.data)
            break;
        SP_TRY(take_early_record(file, record.bytes, &progress));
        sp_perf_stream_release(stream, &record);
    }
    return NULL;
}

/* A killed perf leaves no name of it, but the registers that it asked for tell. */
static enum sp_arch arch_of(const struct sp_perf_file *file)
{
    if (strcmp(file->arch_name, "x86_64") == 0)
        return SP_ARCH_X86_64;
    if (strcmp(file->arch_name, "aarch64") == 0 || strcmp(file->arch_name, "arm64") == 0)
        return SP_ARCH_AARCH64;
    if (*file->arch_name)
        return SP_ARCH_UNKNOWN;
    const uint64_t x86_flags_cs_ss = 0xe00;
    SP_FOR_EACH (event, &file->events) {
        uint64_t mask = event->attr.sample_regs_user;
        if ((mask & ~x86_flags_cs_ss) == sp_perf_register_mask(SP_ARCH_X86_64))
            return SP_ARCH_X86_64;
        if ((mask & ~SP_PERF_AARCH64_VG) == sp_perf_register_mask(SP_ARCH_AARCH64))
            return SP_ARCH_AARCH64;
        if (mask)
            return SP_ARCH_UNKNOWN;
    }
    return SP_ARCH_HOST;
}

static struct sp_error *describe(struct sp_perf_file *file)
{
    file->host = file->release = file->arch_name = file->first_program = "";
    SP_TRY(read_header(file));
    SP_TRY(read_early_records(file));
    if (!file->events.count)
        return sp_error_bad_data("it ends before it describes any event");
    file->arch = arch_of(file);
    SP_FOR_EACH (event, &file->events)
        event->layout =
            sp_perf_layout_of(&event->attr, file->arch, (uint32_t)(event - file->events.items));
    SP_TRY(sp_perf_join_core_kinds(file));
    if (!file->kernel.build_id.size)
        file->kernel.build_id = sp_perf_build_ids_find(&file->build_ids, "[kernel.kallsyms]");
    return NULL;
}

struct sp_error *sp_perf_file_open(int fd, uint64_t size, struct sp_perf_file **file)
{
    SP_AUTO(sp_perf_file_destroy) struct sp_perf_file *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return sp_error_os(errno, "mmap");
    new->bytes = (struct sp_bytes){mapping, size};
    SP_TRY(describe(new));
    *file = SP_TAKE(new);
    return NULL;
}

void sp_perf_file_destroy(struct sp_perf_file *file)
{
    if (!file)
        return;
    if (file->bytes.data)
        munmap((void *)file->bytes.data, file->bytes.size);
    sp_vector_free(&file->events);
    sp_vector_free(&file->perf_arguments);
    sp_map_free(&file->event_by_id);
    sp_perf_build_ids_free(&file->build_ids);
    sp_arena_free(&file->arena);
    free(file);
}

const struct sp_perf_event *sp_perf_file_event_of(const struct sp_perf_file *file,
                                                  struct sp_bytes record)
{
    const struct sp_perf_event *first = file->events.items;
    if (file->events.count == 1)
        return first;
    /* perf puts the ID in one place for all events, and 0 in the records that it makes up. */
    uint64_t id = sp_perf_record_id(&first->layout, record);
    const struct sp_map_entry *entry = sp_map_find(&file->event_by_id, id);
    if (entry)
        return &first[entry->value];
    return id && sp_perf_header_of(record).type == PERF_RECORD_SAMPLE ? NULL : first;
}
