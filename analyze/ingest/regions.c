#include "analyze/ingest/regions.h"

enum {
    MAX_DEPTH = 256,
    MAX_TEXT = 1024, /* of a name, and of the part of a path before it */
    MAX_OPEN = 1 << 17,
};

/* One thread's. Each row's path and name are one allocation. */
struct nest {
    SP_VECTOR(struct sp_region_row) rows; /* outermost first */
    uint64_t too_deep;
};

static void destroy_nest(struct nest *nest)
{
    if (!nest)
        return;
    SP_FOR_EACH (row, &nest->rows)
        free((char *)row->path);
    sp_vector_free(&nest->rows);
    free(nest);
}

void sp_regions_free(struct sp_open_regions *regions)
{
    SP_MAP_FOR_EACH (entry, &regions->by_thread)
        destroy_nest(entry->pointer);
    sp_map_free(&regions->by_thread);
    regions->count = 0;
}

static struct sp_error *nest_of(struct sp_open_regions *regions, int64_t thread_id,
                                struct nest **nest)
{
    struct sp_map_entry *entry = sp_map_insert(&regions->by_thread, (uint64_t)thread_id);
    SP_TRY_ALLOC(entry);
    if (!entry->pointer)
        SP_TRY_ALLOC(entry->pointer = calloc(1, sizeof **nest));
    *nest = entry->pointer;
    return NULL;
}

static struct sp_region_row *innermost(const struct nest *nest)
{
    return nest && nest->rows.count ? &nest->rows.items[nest->rows.count - 1] : NULL;
}

int64_t sp_innermost_region(const struct sp_open_regions *regions, const struct sp_thread *thread)
{
    const struct sp_region_row *row =
        innermost(sp_map_pointer(&regions->by_thread, (uint64_t)thread->id));
    return row ? row->region_id : SP_NULL;
}

static struct sp_error *warn(const struct sp_open_regions *regions, const char *subject,
                             const char *advice)
{
    const struct sp_note_record note = {SP_SEVERITY_WARNING, "unbalanced_regions", subject, advice,
                                        0};
    return sp_write_note(regions->writer, &note);
}

static struct sp_error *open_region(struct sp_open_regions *regions, struct nest *nest,
                                    struct sp_region_row row)
{
    if (++regions->count > MAX_OPEN)
        return sp_error_bad_data("more regions are open than the limit of %d", MAX_OPEN);
    size_t path_size = strlen(row.path) + 1, name_size = strlen(row.name) + 1;
    SP_AUTO_FREE char *texts = malloc(path_size + name_size);
    SP_TRY_ALLOC(texts);
    row.name = memcpy(texts + path_size, row.name, name_size);
    row.path = memcpy(texts, row.path, path_size);
    SP_TRY(sp_vector_push(&nest->rows, row));
    texts = NULL;
    return NULL;
}

static struct sp_error *begin(struct sp_open_regions *regions, struct nest *nest,
                              const struct sp_thread *thread, const struct sp_record *record)
{
    if (nest->rows.count >= MAX_DEPTH) {
        nest->too_deep++;
        return warn(regions, "sp_region_begin",
                    "Regions nested more than 256 deep were ignored. Look for a missing "
                    "sp_region_end.");
    }
    const struct sp_region_row *parent = innermost(nest);
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    if (parent)
        sp_buffer_printf(&path, "%.*s/", MAX_TEXT, parent->path);
    size_t name_offset = path.size;
    sp_buffer_append(&path, record->region.name, strnlen(record->region.name, MAX_TEXT));
    const char *text = sp_buffer_string(&path);
    SP_TRY_ALLOC(text);
    const struct sp_run_writer *writer = regions->writer;
    const struct sp_region_row row = {.region_id = ++writer->last_ids->region,
                                      .parent_region_id = parent ? parent->region_id : SP_NULL,
                                      .run_id = writer->run_id,
                                      .thread_id = thread->id,
                                      .name = text + name_offset,
                                      .path = text,
                                      .depth = (int64_t)nest->rows.count,
                                      .start_ns = sp_run_time(writer, record->time_ns),
                                      .end_ns = SP_NULL};
    return open_region(regions, nest, row);
}

static struct sp_error *close_innermost(struct sp_open_regions *regions, struct nest *nest,
                                        uint64_t time_ns)
{
    struct sp_region_row *row = &nest->rows.items[--nest->rows.count];
    SP_AUTO_FREE char *texts = (char *)row->path;
    regions->count--;
    row->end_ns = SP_MAX(sp_run_time(regions->writer, time_ns), row->start_ns);
    return sp_write_row(regions->writer, row);
}

struct sp_error *sp_regions_take_mark(struct sp_open_regions *regions,
                                      const struct sp_thread *thread,
                                      const struct sp_record *record)
{
    struct nest *nest;
    SP_TRY(nest_of(regions, thread->id, &nest));
    if (record->type == SP_RECORD_REGION_BEGIN)
        return begin(regions, nest, thread, record);
    if (nest->too_deep) {
        nest->too_deep--;
        return NULL;
    }
    if (nest->rows.count)
        return close_innermost(regions, nest, record->time_ns);
    return warn(regions, "sp_region_end",
                "It was called with no region open, and was ignored. Pair each call with an "
                "sp_region_begin in the same thread.");
}

struct sp_error *sp_regions_end_thread(struct sp_open_regions *regions,
                                       const struct sp_thread *thread, uint64_t time_ns)
{
    struct nest *nest = sp_map_pointer(&regions->by_thread, (uint64_t)thread->id);
    if (!nest)
        return NULL;
    while (nest->rows.count) {
        SP_TRY(warn(regions, innermost(nest)->name,
                    "This region was still open when its thread ended, and ends there. Call "
                    "sp_region_end on every path."));
        SP_TRY(close_innermost(regions, nest, time_ns));
    }
    sp_map_remove(&regions->by_thread, (uint64_t)thread->id);
    destroy_nest(nest);
    return NULL;
}

struct sp_error *sp_regions_interrupt(struct sp_open_regions *regions, uint64_t time_ns)
{
    SP_MAP_FOR_EACH (entry, &regions->by_thread) {
        struct nest *nest = entry->pointer;
        while (nest->rows.count)
            SP_TRY(close_innermost(regions, nest, time_ns));
    }
    return NULL;
}

struct sp_error *sp_regions_restore(struct sp_open_regions *regions,
                                    const struct sp_region_row *row)
{
    struct nest *nest;
    SP_TRY(nest_of(regions, row->thread_id, &nest));
    return open_region(regions, nest, *row);
}

struct sp_error *sp_regions_write_open(const struct sp_open_regions *regions)
{
    SP_MAP_FOR_EACH (entry, &regions->by_thread) {
        const struct nest *nest = entry->pointer;
        SP_FOR_EACH (row, &nest->rows)
            SP_TRY(sp_write_row(regions->writer, row));
    }
    return NULL;
}
