/* The header of a line table, and the paths of its files. */
#include "analyze/dwarf/line_table.h"
#include "formats/base/interner.h"
#include "formats/base/text.h"

void sp_line_table_destroy(struct sp_line_table *table)
{
    if (!table)
        return;
    sp_vector_free(&table->directories);
    sp_vector_free(&table->files);
    sp_vector_free(&table->rows);
    sp_vector_free(&table->sequences);
    free(table);
}

/* Before DWARF 5, both lists count from 1. */
static struct sp_error *read_plain_list(struct sp_cursor *header, bool of_files,
                                        sp_line_files *list)
{
    SP_TRY(sp_vector_push(list, (struct sp_line_file){0}));
    for (struct sp_line_file entry = {0}; *(entry.name = sp_cursor_string(header));) {
        if (of_files) {
            entry.directory = sp_read_uleb(header);
            sp_read_uleb(header);
            sp_read_uleb(header);
        }
        SP_TRY(sp_vector_push(list, entry));
    }
    return NULL;
}

static struct sp_error *read_described_list(const struct sp_unit *unit, struct sp_cursor *header,
                                            struct sp_dwarf_format format, sp_line_files *list)
{
    unsigned columns = sp_cursor_u8(header);
    const struct sp_cursor description = *header;
    for (unsigned i = 0; i < 2 * columns; i++)
        sp_read_uleb(header);
    uint64_t count = sp_read_uleb(header);
    if (count > sp_cursor_left(header))
        sp_cursor_fail(header);
    for (; count && !header->failed; count--) {
        struct sp_line_file entry = {0};
        struct sp_cursor column = description;
        for (unsigned i = 0; i < columns; i++) {
            uint64_t content = sp_read_uleb(&column);
            struct sp_dwarf_value value =
                sp_read_form(header, (uint32_t)sp_read_uleb(&column), format);
            if (content == DW_LNCT_path)
                entry.name = sp_unit_string(unit, value, unit->dwarf->sections.line);
            else if (content == DW_LNCT_directory_index)
                entry.directory = value.number;
        }
        SP_TRY(sp_vector_push(list, entry));
    }
    return NULL;
}

static struct sp_error *read_header(const struct sp_unit *unit, struct sp_line_table *table)
{
    struct sp_dwarf_format format = unit->format;
    struct sp_cursor section = sp_cursor_at(unit->dwarf->sections.line, unit->lines_offset);
    struct sp_cursor header = sp_read_unit_extent(&section, &format.offset_size);
    uint16_t version = sp_cursor_u16(&header);
    sp_cursor_take(&header, version >= 5 ? 2 : 0); /* the sizes of addresses and segments */
    uint64_t header_size = sp_cursor_integer(&header, format.offset_size);
    struct sp_cursor program = header;
    sp_cursor_take(&program, header_size);
    table->instruction_size = sp_cursor_u8(&header);
    sp_cursor_take(&header, version >= 4 ? 2 : 1); /* operations an instruction, and is_stmt */
    table->line_base = (int8_t)sp_cursor_u8(&header);
    table->line_range = sp_cursor_u8(&header);
    table->opcode_base = sp_cursor_u8(&header);
    table->operand_counts = sp_cursor_take(&header, (uint64_t)table->opcode_base - 1);
    if (version < 2 || version > 5 || !table->line_range ||
        !sp_dwarf_spend(unit->dwarf, sp_cursor_left(&header)))
        sp_cursor_fail(&header);
    if (version >= 5) {
        SP_TRY(read_described_list(unit, &header, format, &table->directories));
        SP_TRY(read_described_list(unit, &header, format, &table->files));
    } else {
        SP_TRY(read_plain_list(&header, false, &table->directories));
        SP_TRY(read_plain_list(&header, true, &table->files));
    }
    if (header.failed) {
        unit->dwarf->damaged = true;
        table->files.count = 0;
    } else {
        table->program = program;
    }
    return NULL;
}

struct sp_error *sp_unit_open_lines(struct sp_unit **opened)
{
    struct sp_unit *unit = *opened = (*opened)->skeleton ? (*opened)->skeleton : *opened;
    if (unit->lines)
        return NULL;
    /* The thousands of units in a dwz file share one table. Its paths depend on the directory. */
    uint64_t key = unit->has_lines ? unit->lines_offset : UINT64_MAX;
    if (unit->directory)
        key ^= sp_hash(unit->directory, strlen(unit->directory));
    struct sp_map_entry *entry = sp_map_insert(&unit->dwarf->line_tables, key);
    SP_TRY_ALLOC(entry);
    unit->lines = entry->pointer;
    if (unit->lines)
        return NULL;
    SP_TRY_ALLOC(entry->pointer = unit->lines = calloc(1, sizeof *unit->lines));
    return unit->has_lines ? read_header(unit, unit->lines) : NULL;
}

/* Such a directory is usually a link into /usr, so ".." does not lead back from it. */
static bool starts_in_merged_directory(const char *path)
{
    return sp_starts_with(path, "/bin/") || sp_starts_with(path, "/lib/") ||
           sp_starts_with(path, "/lib64/");
}

void sp_tidy_path(char *path)
{
    bool folds_parents = !starts_in_merged_directory(path);
    char *first = path + (*path == '/'), *out = first;
    size_t foldable = 0;
    for (const char *name = first; *(name += strspn(name, "/"));) {
        size_t length = strcspn(name, "/");
        bool is_parent = length == 2 && name[0] == '.' && name[1] == '.';
        if (is_parent && foldable && folds_parents) {
            foldable--;
            while (out > first && *--out != '/')
                continue;
        } else if (length != 1 || *name != '.') {
            foldable += !is_parent;
            if (out > first)
                *out++ = '/';
            out = (char *)memmove(out, name, length) + length;
        }
        name += length;
    }
    *out = '\0';
}

static void append_path(struct sp_buffer *path, const char *part)
{
    if (!part || !*part)
        return;
    if (*part == '/')
        path->size = 0;
    else if (path->size)
        sp_buffer_byte(path, '/');
    sp_buffer_text(path, part);
}

static struct sp_error *join_path(struct sp_unit *unit, struct sp_line_file *file)
{
    const sp_line_files *directories = &unit->lines->directories;
    const char *first = directories->count ? directories->items[0].name : NULL;
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    /* Since DWARF 5, directory 0 is the compilation directory. */
    append_path(&path, first && (!unit->directory || *first == '/') && !file->directory
                           ? first
                           : (unit->directory ? unit->directory : first));
    if (file->directory && file->directory < directories->count)
        append_path(&path, directories->items[file->directory].name);
    append_path(&path, file->name);
    char *text = sp_buffer_string(&path);
    SP_TRY_ALLOC(text);
    sp_tidy_path(text);
    SP_TRY_ALLOC(file->path = sp_arena_string(&unit->dwarf->arena, text));
    return NULL;
}

struct sp_error *sp_unit_file(struct sp_unit *unit, uint64_t number, const char **path)
{
    *path = NULL;
    SP_TRY(sp_unit_open_lines(&unit));
    if (number >= unit->lines->files.count)
        return NULL;
    struct sp_line_file *file = &unit->lines->files.items[number];
    if (!file->path && file->name && *file->name)
        SP_TRY(join_path(unit, file));
    *path = file->path;
    return NULL;
}
