/* Rebuilds the catalog from a database that is being added to, trusting none of its ids. */
#include "analyze/store/catalog.h"

enum {
    WIDEST = 10
};

struct recall {
    struct sp_catalog *catalog;
    uint32_t inlined_frames; /* read since the last one that is not inlined */
    SP_VECTOR(uint32_t) locations;
};

static bool is_id(int64_t id, size_t count)
{
    return id >= 1 && (uint64_t)id <= count;
}

static bool is_optional_id(int64_t id, size_t count)
{
    return id == SP_NULL || is_id(id, count);
}

static struct sp_error *recall_text(struct recall *recall, enum sp_table table,
                                    struct sp_interner *texts, int64_t stored_id, const char *text)
{
    uint32_t id;
    bool is_new;
    SP_TRY(sp_catalog_intern_text(recall->catalog, texts, text, &id, &is_new));
    return id == stored_id ? NULL : sp_store_damage(table);
}

static struct sp_error *recall_module(void *context, const void *row)
{
    struct recall *recall = context;
    const struct sp_module_row *module = row;
    return recall_text(recall, SP_TABLE_MODULES, &recall->catalog->modules, module->module_id,
                       module->identity);
}

static struct sp_error *recall_file(void *context, const void *row)
{
    struct recall *recall = context;
    const struct sp_name_row *file = row;
    return recall_text(recall, SP_TABLE_FILES, &recall->catalog->files, file->id, file->name);
}

static struct sp_error *recall_symbol(void *context, const void *row)
{
    struct recall *recall = context;
    const struct sp_name_row *symbol = row;
    return recall_text(recall, SP_TABLE_SYMBOLS, &recall->catalog->symbols, symbol->id,
                       symbol->name);
}

static struct sp_error *recall_function(void *context, const void *row)
{
    struct sp_catalog *catalog = ((struct recall *)context)->catalog;
    const struct sp_function_row *function = row;
    uint32_t id;
    bool is_new;
    SP_TRY(sp_catalog_intern_function(catalog, function, &id, &is_new));
    return id == function->function_id &&
                   is_optional_id(function->module_id, catalog->modules.keys.count)
               ? NULL
               : sp_store_damage(SP_TABLE_FUNCTIONS);
}

/* SP_NULL narrows to 0, which is how the catalog says none. */
static struct sp_error *recall_frame(void *context, const void *row)
{
    struct recall *recall = context;
    struct sp_catalog *catalog = recall->catalog;
    const struct sp_frame_row *frame = row;
    const struct sp_location location = {(uint32_t)frame->module_id, (uint32_t)frame->kind,
                                         frame->module_id == SP_NULL ? 0 : (uint64_t)frame->address,
                                         (uint64_t)frame->variant};
    uint32_t id;
    bool is_new;
    SP_TRY(sp_catalog_location(catalog, &location, &id, &is_new));
    SP_TRY(sp_vector_push(&catalog->frames, (struct sp_catalog_frame){(uint32_t)frame->function_id,
                                                                      (uint32_t)frame->file_id,
                                                                      (uint32_t)frame->line, id}));
    if ((uint64_t)frame->frame_id != catalog->frames.count ||
        !is_id(frame->function_id, catalog->functions.keys.count) ||
        !is_optional_id(frame->module_id, catalog->modules.keys.count) ||
        is_new != !recall->inlined_frames || id != catalog->spans.count)
        return sp_store_damage(SP_TABLE_FRAMES);
    catalog->spans.items[id - 1] = (struct sp_frame_span){
        (uint32_t)frame->frame_id - recall->inlined_frames, recall->inlined_frames + 1};
    recall->inlined_frames = frame->inlined ? recall->inlined_frames + 1 : 0;
    return NULL;
}

static struct sp_error *recall_stack(void *context, const void *row)
{
    struct recall *recall = context;
    struct sp_catalog *catalog = recall->catalog;
    const struct sp_stack_row *stack = row;
    size_t size = stack->frames ? strlen(stack->frames) : 0, width = (size_t)stack->width;
    if (!is_id(stack->width, WIDEST) || size % width)
        return sp_store_damage(SP_TABLE_STACKS);
    recall->locations.count = 0;
    for (size_t at = 0; at < size; at += width) {
        int64_t number = 0;
        for (size_t digit = 0; digit < width; digit++)
            number = number * 10 + stack->frames[at + digit] - '0';
        if (!is_id(number / 2, catalog->frames.count))
            return sp_store_damage(SP_TABLE_STACKS);
        uint32_t location_id = catalog->frames.items[number / 2 - 1].location_id;
        if (catalog->spans.items[location_id - 1].first_id == number / 2)
            SP_TRY(sp_vector_push(&recall->locations, location_id));
    }
    uint32_t id = 0;
    if (recall->locations.count)
        SP_TRY(sp_catalog_stack(catalog, recall->locations.items, recall->locations.count, &id));
    return id && id == stack->stack_id ? NULL : sp_store_damage(SP_TABLE_STACKS);
}

struct sp_error *sp_catalog_recall(struct sp_catalog *catalog)
{
    static const struct {
        enum sp_table table;
        sp_recall_visitor *visit;
    } steps[] = {{SP_TABLE_MODULES, recall_module}, {SP_TABLE_FILES, recall_file},
                 {SP_TABLE_SYMBOLS, recall_symbol}, {SP_TABLE_FUNCTIONS, recall_function},
                 {SP_TABLE_FRAMES, recall_frame},   {SP_TABLE_STACKS, recall_stack}};
    struct recall recall = {.catalog = catalog};
    struct sp_error *error = NULL;
    for (size_t i = 0; i < SP_COUNT_OF(steps) && !error; i++)
        error = sp_store_recall(catalog->store, steps[i].table, 0, steps[i].visit, &recall);
    sp_vector_free(&recall.locations);
    catalog->stored_stacks = catalog->stacks.keys.count;
    return error;
}
