#include "analyze/library/file_table.h"

static void append_field(struct sp_buffer *key, const char *text)
{
    if (text)
        sp_buffer_text(key, text);
    sp_buffer_byte(key, 0);
}

/* Empty text becomes NULL. */
static struct sp_error *keep_field(struct sp_arena *arena, const char *text, const char **kept)
{
    *kept = NULL;
    if (text && *text)
        SP_TRY_ALLOC(*kept = sp_arena_string(arena, text));
    return NULL;
}

struct sp_error *sp_code_file_table_add(struct sp_code_file_table *table,
                                        const struct sp_code_file *file, uint32_t *number)
{
    struct sp_buffer *key = &table->key;
    key->size = 0;
    append_field(key, file->path);
    append_field(key, file->build_id);
    sp_buffer_varint(key, file->size);
    sp_buffer_varint(key, file->mtime_ns);
    SP_TRY(sp_buffer_check(key));
    if (sp_interner_find(&table->keys, key->data, key->size, number))
        return NULL;

    struct sp_code_file *copy = sp_arena_copy(&table->copies, file, sizeof *file);
    SP_TRY_ALLOC(copy);
    SP_TRY(keep_field(&table->copies, file->path, &copy->path));
    SP_TRY(keep_field(&table->copies, file->build_id, &copy->build_id));
    /* The room comes first, so that no key is left without its file. */
    SP_TRY(sp_vector_reserve(&table->files, 1));
    SP_TRY(sp_intern(&table->keys, key->data, key->size, number));
    return sp_vector_push(&table->files, copy);
}

void sp_code_file_table_free(struct sp_code_file_table *table)
{
    sp_vector_free(&table->files);
    sp_interner_free(&table->keys);
    sp_buffer_free(&table->key);
    sp_arena_free(&table->copies);
}
