#include "analyze/store/catalog.h"

#include "formats/base/text.h"

void sp_catalog_free(struct sp_catalog *catalog)
{
    sp_interner_free(&catalog->modules);
    sp_interner_free(&catalog->files);
    sp_interner_free(&catalog->symbols);
    sp_interner_free(&catalog->functions);
    sp_interner_free(&catalog->locations);
    sp_interner_free(&catalog->stacks);
    sp_vector_free(&catalog->function_facts);
    sp_vector_free(&catalog->frames);
    sp_vector_free(&catalog->spans);
    sp_buffer_free(&catalog->key);
}

static struct sp_error *intern(struct sp_interner *interner, const void *key, size_t size,
                               uint32_t *id, bool *is_new)
{
    size_t known = interner->keys.count;
    SP_TRY(sp_intern(interner, key, size, id));
    *is_new = (*id)++ == known;
    return NULL;
}

/* Keys hold text as the database does, so that what is read back matches. */
static void append_key_text(struct sp_buffer *key, const char *text)
{
    if (text && sp_is_utf8(text))
        sp_buffer_text(key, text);
    else if (text)
        sp_append_utf8(key, text);
    sp_buffer_byte(key, text ? 0 : 0xff);
}

struct sp_error *sp_catalog_intern_text(struct sp_catalog *catalog, struct sp_interner *texts,
                                        const char *text, uint32_t *id, bool *is_new)
{
    catalog->key.size = 0;
    append_key_text(&catalog->key, text);
    SP_TRY(sp_buffer_check(&catalog->key));
    return intern(texts, catalog->key.data, catalog->key.size, id, is_new);
}

struct sp_error *sp_catalog_intern_function(struct sp_catalog *catalog,
                                            const struct sp_function_row *function, uint32_t *id,
                                            bool *is_new)
{
    const int64_t numbers[] = {function->module_id, function->file_id, function->line,
                               function->place};
    catalog->key.size = 0;
    sp_buffer_append(&catalog->key, numbers, sizeof numbers);
    append_key_text(&catalog->key, function->function);
    append_key_text(&catalog->key, function->signature);
    SP_TRY(sp_buffer_check(&catalog->key));
    SP_TRY(intern(&catalog->functions, catalog->key.data, catalog->key.size, id, is_new));
    struct sp_catalog_function facts = {(uint32_t)function->module_id, function->unnamed};
    return *is_new ? sp_vector_push(&catalog->function_facts, facts) : NULL;
}

struct sp_error *sp_catalog_module(struct sp_catalog *catalog, struct sp_module_row module,
                                   uint32_t *id)
{
    bool is_new;
    SP_TRY(sp_catalog_intern_text(catalog, &catalog->modules, module.identity, id, &is_new));
    module.module_id = *id;
    return sp_store_add(catalog->store, SP_TABLE_MODULES, &module);
}

struct sp_error *sp_catalog_location(struct sp_catalog *catalog, const struct sp_location *location,
                                     uint32_t *id, bool *is_new)
{
    SP_TRY(intern(&catalog->locations, location, sizeof *location, id, is_new));
    return *is_new ? sp_vector_push(&catalog->spans, (struct sp_frame_span){0}) : NULL;
}

struct sp_error *sp_catalog_stack(struct sp_catalog *catalog, const uint32_t *location_ids,
                                  size_t count, uint32_t *id)
{
    bool is_new;
    return intern(&catalog->stacks, location_ids, count * sizeof *location_ids, id, &is_new);
}

static struct sp_error *store_text(struct sp_catalog *catalog, enum sp_table table,
                                   const char *text, uint32_t *id)
{
    bool is_new = false;
    *id = 0;
    if (text && *text)
        SP_TRY(sp_catalog_intern_text(catalog,
                                      table == SP_TABLE_FILES ? &catalog->files : &catalog->symbols,
                                      text, id, &is_new));
    return is_new ? sp_store_add(catalog->store, table, &(struct sp_name_row){*id, text}) : NULL;
}

static struct sp_error *store_function(struct sp_catalog *catalog, uint32_t module_id,
                                       const struct sp_frame_names *names, uint32_t *id)
{
    uint32_t file_id;
    bool is_new;
    SP_TRY(store_text(catalog, SP_TABLE_FILES, names->function_file, &file_id));
    struct sp_function_row row = {.function = names->function,
                                  .signature = names->signature,
                                  .module_id = sp_null_if_zero(module_id),
                                  .file_id = sp_null_if_zero(file_id),
                                  .line = sp_null_if_zero(names->function_line),
                                  .place = (int64_t)(names->place & INT64_MAX),
                                  .unnamed = names->unnamed};
    SP_TRY(sp_catalog_intern_function(catalog, &row, id, &is_new));
    row.function_id = *id;
    return is_new ? sp_store_add(catalog->store, SP_TABLE_FUNCTIONS, &row) : NULL;
}

struct sp_error *sp_catalog_name(struct sp_catalog *catalog, uint32_t location_id,
                                 const struct sp_frame_names *frames, size_t count)
{
    return sp_catalog_name_as(catalog, location_id, sp_catalog_location_of(catalog, location_id),
                              frames, count);
}

struct sp_error *sp_catalog_name_as(struct sp_catalog *catalog, uint32_t location_id,
                                    const struct sp_location *stored,
                                    const struct sp_frame_names *frames, size_t count)
{
    uint32_t outer_function_id, symbol_id;
    SP_TRY(store_function(catalog, stored->module_id, &frames[count - 1], &outer_function_id));
    catalog->spans.items[location_id - 1] =
        (struct sp_frame_span){(uint32_t)catalog->frames.count + 1, (uint32_t)count};
    for (size_t i = 0; i < count; i++) {
        struct sp_catalog_frame frame = {outer_function_id, 0, frames[i].line, location_id};
        bool inlined = i + 1 < count;
        if (inlined)
            SP_TRY(store_function(catalog, stored->module_id, &frames[i], &frame.function_id));
        SP_TRY(store_text(catalog, SP_TABLE_FILES, frames[i].file, &frame.file_id));
        SP_TRY(store_text(catalog, SP_TABLE_SYMBOLS, frames[i].symbol, &symbol_id));
        SP_TRY(sp_vector_push(&catalog->frames, frame));
        const struct sp_frame_row row = {
            .frame_id = (int64_t)catalog->frames.count,
            .function_id = frame.function_id,
            .outer_function_id = outer_function_id,
            .symbol_id = sp_null_if_zero(symbol_id),
            .file_id = sp_null_if_zero(frame.file_id),
            .line = sp_null_if_zero(frame.line),
            .inlined = inlined,
            .module_id = sp_null_if_zero(stored->module_id),
            .address = stored->module_id ? (int64_t)stored->address : SP_NULL,
            .kind = stored->kind,
            .variant = (int64_t)stored->variant,
        };
        SP_TRY(sp_store_add(catalog->store, SP_TABLE_FRAMES, &row));
    }
    return NULL;
}
