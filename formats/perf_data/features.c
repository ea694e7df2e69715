#include "formats/perf_data/features.h"

enum {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OSRELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_CMDLINE = 11,
    FEATURE_EVENT_DESC = 12,
    FEATURE_SAMPLE_TIME = 21,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_CLOCK_DATA = 29,
    UPDATE_NAME = 2,
    MOST_ARGUMENTS = 1 << 16,
};

/* Leaves `*text` alone if the string is malformed. */
static struct sp_error *take_string(struct sp_perf_file *file, struct sp_cursor *content,
                                    const char **text)
{
    struct sp_cursor padded = sp_cursor_slice(content, sp_cursor_u32(content));
    size_t length = strnlen((const char *)padded.data, SP_MIN(padded.size, SP_MAX_STRING_LENGTH));
    if (!padded.failed)
        SP_TRY_ALLOC(*text = sp_arena_copy(&file->arena, padded.data, length));
    return NULL;
}

static struct sp_error *take_build_ids(struct sp_perf_file *file, struct sp_cursor *content)
{
    for (;;) {
        struct sp_cursor ahead = *content;
        struct sp_bytes record = {.size = sp_perf_take_header(&ahead).size};
        if (!record.size || !(record.data = sp_cursor_take(content, record.size)))
            return NULL;
        SP_TRY(sp_perf_build_ids_add(&file->build_ids, record));
    }
}

static struct sp_error *take_arguments(struct sp_perf_file *file, struct sp_cursor *content)
{
    uint32_t count = sp_cursor_u32(content);
    for (uint32_t i = 0; i < count && file->perf_arguments.count < MOST_ARGUMENTS; i++) {
        const char *argument = NULL;
        SP_TRY(take_string(file, content, &argument));
        if (!argument)
            break;
        SP_TRY(sp_vector_push(&file->perf_arguments, argument));
    }
    return NULL;
}

static struct sp_error *take_event_names(struct sp_perf_file *file, struct sp_cursor *content)
{
    uint32_t count = sp_cursor_u32(content), attr_size = sp_cursor_u32(content);
    if (count != file->events.count)
        return NULL;
    SP_FOR_EACH (event, &file->events) {
        sp_cursor_take(content, attr_size);
        uint64_t id_count = sp_cursor_u32(content);
        SP_TRY(take_string(file, content, &event->name));
        sp_cursor_take(content, id_count * sizeof(uint64_t));
    }
    return NULL;
}

static void take_clock_data(struct sp_perf_file *file, struct sp_cursor *content)
{
    uint32_t version = sp_cursor_u32(content);
    sp_cursor_take(content, sizeof(uint32_t)); /* the clock's ID, which the events have too */
    uint64_t unix_ns = sp_cursor_u64(content), clock_ns = sp_cursor_u64(content);
    if (version == 1 && !content->failed) {
        file->reference_unix_ns = unix_ns;
        file->reference_ns = clock_ns;
    }
}

struct sp_error *sp_perf_feature_take(struct sp_perf_file *file, uint64_t feature,
                                      struct sp_cursor content)
{
    switch (feature) {
    case FEATURE_BUILD_ID:
        return take_build_ids(file, &content);
    case FEATURE_HOSTNAME:
        return take_string(file, &content, &file->host);
    case FEATURE_OSRELEASE:
        return take_string(file, &content, &file->release);
    case FEATURE_ARCH:
        return take_string(file, &content, &file->arch_name);
    case FEATURE_CMDLINE:
        return take_arguments(file, &content);
    case FEATURE_EVENT_DESC:
        return take_event_names(file, &content);
    case FEATURE_SAMPLE_TIME:
        sp_cursor_take(&content, sizeof(uint64_t));
        file->last_sample_ns = sp_cursor_u64(&content);
        return NULL;
    case FEATURE_DIR_FORMAT:
        return sp_error_bad_data("it is part of a directory from perf record --threads, which "
                                 "cannot be read; record without that option");
    case FEATURE_CLOCK_DATA:
        take_clock_data(file, &content);
        return NULL;
    default:
        return NULL;
    }
}

struct sp_error *sp_perf_event_update_take(struct sp_perf_file *file, struct sp_cursor body)
{
    uint64_t what = sp_cursor_u64(&body);
    const struct sp_map_entry *entry = sp_map_find(&file->event_by_id, sp_cursor_u64(&body));
    const char *name = sp_cursor_string(&body);
    if (what == UPDATE_NAME && entry && *name && !file->events.items[entry->value].name)
        SP_TRY_ALLOC(file->events.items[entry->value].name = sp_arena_string(&file->arena, name));
    return NULL;
}
