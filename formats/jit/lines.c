/* The line entries of a jitdump. The V8 of Node 20 writes each script's name after it has freed it:
 * the length is right, but the allocator has overwritten the start, partly with NULs. */
#include "formats/base/cursor.h"
#include "formats/base/text.h"
#include "formats/jit/names.h"
#include "formats/jit/symbols.h"

enum {
    OVERWRITTEN_BYTES = 16
};

struct line_entry {
    uint64_t offset; /* in the code */
    uint32_t line;
    struct sp_bytes file;
};

static bool starts_entry(const struct sp_jit_symbol *symbol, struct sp_cursor cursor)
{
    return sp_cursor_u64(&cursor) - symbol->lines_origin <= symbol->size && !cursor.failed;
}

/* A name ends where the next entry or the padding starts. "\xff" repeats the previous one. */
static bool next_line(const struct sp_jit_symbol *symbol, struct sp_cursor *cursor,
                      struct line_entry *entry)
{
    entry->offset = sp_cursor_u64(cursor) - symbol->lines_origin;
    entry->line = sp_cursor_u32(cursor);
    sp_cursor_take(cursor, sizeof(uint32_t)); /* the column or discriminator */
    const char *name = sp_cursor_string(cursor), *end = name + strlen(name);
    if (cursor->failed)
        return false;
    while (sp_cursor_left(cursor) && !starts_entry(symbol, *cursor)) {
        const char *more = sp_cursor_string(cursor);
        end = *more ? more + strlen(more) : end;
    }
    if (strcmp(name, "\xff") != 0)
        entry->file = (struct sp_bytes){(const uint8_t *)name, (size_t)(end - name)};
    return true;
}

static bool is_intact(struct sp_bytes file)
{
    for (size_t i = 0; i < file.size; i++) {
        if (file.data[i] < ' ')
            return false;
    }
    return file.size && sp_is_utf8((const char *)file.data);
}

static bool is_remnant_of(struct sp_bytes file, struct sp_bytes script)
{
    if (file.size <= OVERWRITTEN_BYTES)
        return script.size && script.size <= OVERWRITTEN_BYTES;
    return file.size == script.size &&
           memcmp(file.data + OVERWRITTEN_BYTES, script.data + OVERWRITTEN_BYTES,
                  file.size - OVERWRITTEN_BYTES) == 0;
}

void sp_jit_symbol_line(const struct sp_jit_symbol *symbol, uint64_t address, const char **file,
                        uint32_t *line)
{
    struct sp_cursor cursor = sp_cursor_over(symbol->lines.data, symbol->lines.size);
    struct line_entry entry = {0}, best = {0};
    while (next_line(symbol, &cursor, &entry)) {
        if (entry.offset <= address - symbol->start && entry.offset >= best.offset)
            best = entry;
    }
    bool intact = is_intact(best.file);
    bool known = best.line && best.line <= INT32_MAX &&
                 (intact || is_remnant_of(best.file, sp_jit_script_in(symbol->name).path));
    *file = known && intact ? (const char *)best.file.data : NULL;
    *line = known ? best.line : 0;
}
