#include "analyze/ingest/python_code_table.h"

#include "analyze/symbolize/python_code.h"

struct python_code {
    const char *name, *file;
    uint32_t first_line;
    struct sp_bytes line_table;
    struct sp_map location_by_instruction;
};

void sp_python_code_table_free(struct sp_python_code_table *table)
{
    SP_MAP_FOR_EACH (entry, &table->by_id)
        sp_map_free(&((struct python_code *)entry->pointer)->location_by_instruction);
    sp_map_free(&table->by_id);
    sp_arena_free(&table->storage);
    *table = (struct sp_python_code_table){0};
}

/* NULL if it is empty. */
static struct sp_error *keep_string(struct sp_python_code_table *table, struct sp_bytes characters,
                                    uint32_t width, const char **kept)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_python_append_text(&text, characters, width);
    SP_TRY_ALLOC(sp_buffer_string(&text));
    *kept = NULL;
    if (text.size)
        SP_TRY_ALLOC(*kept = sp_arena_string(&table->storage, sp_buffer_string(&text)));
    return NULL;
}

struct sp_error *sp_python_code_table_add(struct sp_python_code_table *table,
                                          const struct sp_python_code_record *record)
{
    if (record->name.size > SP_MAX_STRING_LENGTH || record->file.size > SP_MAX_STRING_LENGTH ||
        record->line_table.size > SP_MAX_STRING_LENGTH)
        return sp_error_bad_data("a part of a Python code object is longer than the limit of %d "
                                 "bytes",
                                 SP_MAX_STRING_LENGTH);
    if (record->id == SP_PYTHON_ENTRY || sp_map_find(&table->by_id, record->id))
        return NULL;
    struct python_code *code = sp_arena_allocate(&table->storage, sizeof *code);
    SP_TRY_ALLOC(code);
    *code = (struct python_code){.first_line = record->first_line,
                                 .line_table.size = record->line_table.size};
    SP_TRY(keep_string(table, record->name, record->name_width, &code->name));
    SP_TRY(keep_string(table, record->file, record->file_width, &code->file));
    SP_TRY_ALLOC(code->line_table.data = sp_arena_copy(&table->storage, record->line_table.data,
                                                       record->line_table.size));
    return sp_map_set_pointer(&table->by_id, record->id, code);
}

struct sp_error *sp_python_location_slot(struct sp_python_code_table *table,
                                         struct sp_python_frame frame, uint64_t **location_id)
{
    struct python_code *code = sp_map_pointer(&table->by_id, frame.code);
    *location_id = NULL;
    if (!code)
        return NULL;
    struct sp_map_entry *entry = sp_map_insert(&code->location_by_instruction, frame.place);
    SP_TRY_ALLOC(entry);
    *location_id = &entry->value;
    return NULL;
}

struct sp_frame_names sp_python_frame_names(const struct sp_python_code_table *table,
                                            struct sp_python_frame frame)
{
    const struct python_code *code = sp_map_pointer(&table->by_id, frame.code);
    return (struct sp_frame_names){
        .function = code->name ? code->name : SP_UNKNOWN_PYTHON_FUNCTION,
        .file = code->file,
        .function_file = code->file,
        .function_line = code->first_line,
        .line = sp_python_line(code->line_table, code->first_line, frame.place),
        .unnamed = !code->name};
}
