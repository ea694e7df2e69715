#include "analyze/ingest/named_frame_table.h"

#include "analyze/symbolize/demangle.h"
#include "formats/base/cursor.h"

void sp_named_frame_table_free(struct sp_named_frame_table *table)
{
    sp_map_free(&table->by_id);
    sp_arena_free(&table->storage);
    *table = (struct sp_named_frame_table){0};
}

/* Empty text leaves `*kept` as it is. */
static struct sp_error *keep(struct sp_named_frame_table *table, const char *text,
                             const char **kept)
{
    if (text && *text)
        SP_TRY_ALLOC(*kept = sp_arena_string(&table->storage, text));
    return NULL;
}

static enum sp_frame_kind kind_of(uint32_t flags)
{
    if (flags & SP_NAMED_FRAME_KERNEL)
        return SP_FRAME_KERNEL;
    if (flags & SP_NAMED_FRAME_JIT)
        return SP_FRAME_JIT;
    return SP_FRAME_USER;
}

struct sp_error *sp_named_frame_table_add(struct sp_named_frame_table *table,
                                          const struct sp_named_frame_record *record)
{
    if (sp_map_find(&table->by_id, record->id))
        return NULL;
    if (table->by_id.count >= SP_MAX_NAMED_FRAMES)
        return sp_error_bad_data("there are more distinct frames than the limit of %d",
                                 SP_MAX_NAMED_FRAMES);
    struct sp_stated_frame *frame = sp_arena_allocate(&table->storage, sizeof *frame);
    SP_TRY_ALLOC(frame);
    struct sp_frame_names *names = &frame->names;
    frame->kind = kind_of(record->flags);
    names->line = record->line;
    SP_TRY(keep(table, record->module, &frame->module));
    SP_TRY(keep(table, record->function, &names->function));
    SP_TRY(keep(table, record->function_file, &names->function_file));
    SP_TRY(keep(table, record->file, &names->file));
    names->unnamed = !names->function || record->flags & SP_NAMED_FRAME_UNNAMED;
    if (!names->function) {
        names->function = "[unknown]";
    } else if (record->flags & SP_NAMED_FRAME_SYMBOL) {
        struct sp_function_name name = {0};
        names->symbol = names->function;
        SP_TRY(sp_demangle(names->symbol, &table->storage, &name));
        names->function = name.function;
        names->signature = name.signature;
    }
    return sp_map_set_pointer(&table->by_id, record->id, frame);
}

struct sp_error *sp_named_frame_table_stack(const struct sp_named_frame_table *table,
                                            const struct sp_named_sample_record *sample,
                                            struct sp_arena *arena,
                                            const struct sp_stated_stack **stack)
{
    size_t depth = 0;
    struct sp_cursor ids = sp_cursor_at(sample->frames, 0);
    for (; sp_cursor_left(&ids); depth++)
        sp_cursor_varint(&ids);
    SP_TRY(sp_cursor_check(&ids, "a stack of named frames"));
    if (depth > SP_MAX_NAMED_DEPTH)
        return sp_error_bad_data("a stack has more frames than the limit of %d",
                                 SP_MAX_NAMED_DEPTH);

    struct sp_stated_stack *new = sp_arena_allocate(arena, sizeof *new + depth * sizeof(void *));
    SP_TRY_ALLOC(new);
    new->lacks_callers = sample->flags &SP_NAMED_SAMPLE_LACKS_CALLERS;
    new->depth = depth;
    ids = sp_cursor_at(sample->frames, 0);
    for (size_t i = 0; i < depth; i++)
        new->frames[i] = sp_map_pointer(&table->by_id, sp_cursor_varint(&ids));
    *stack = new;
    return NULL;
}
