/* Files that have only what the loader needs: those of sstrip, and images rebuilt from memory. */
#include "analyze/elf/file.h"
#include "formats/base/cursor.h"

/* What an entry of the dynamic segment points to, up to the end of its segment. */
static struct sp_bytes table_with_tag(const struct sp_elf_file *file, uint64_t wanted)
{
    const struct sp_elf_segment *dynamic = sp_elf_file_segment(file, PT_DYNAMIC);
    struct sp_cursor entries = sp_cursor_at(dynamic ? dynamic->stored : (struct sp_bytes){0}, 0);
    size_t word = file->is_64_bit ? 8 : 4;
    for (uint64_t tag; (tag = sp_cursor_integer(&entries, word)) != DT_NULL;) {
        uint64_t address = sp_cursor_integer(&entries, word);
        if (tag == wanted && !entries.failed)
            return sp_elf_file_bytes_at(file, address);
    }
    return (struct sp_bytes){0};
}

/* Only a hash table knows. In GNU's, the last symbol ends the chain that starts latest. */
static uint64_t count_symbols(const struct sp_elf_file *file)
{
    struct sp_cursor table = sp_cursor_at(table_with_tag(file, DT_HASH), sizeof(uint32_t));
    if (!table.failed)
        return sp_cursor_u32(&table);
    table = sp_cursor_at(table_with_tag(file, DT_GNU_HASH), 0);
    uint64_t buckets = sp_cursor_u32(&table), first_hashed = sp_cursor_u32(&table), last = 0;
    uint64_t filter_size = (uint64_t)sp_cursor_u32(&table) * (file->is_64_bit ? 8 : 4);
    sp_cursor_take(&table, sizeof(uint32_t) + filter_size);
    for (; buckets && !table.failed; buckets--) {
        uint64_t start = sp_cursor_u32(&table);
        last = SP_MAX(last, start);
    }
    sp_cursor_take(&table, (last - first_hashed) * sizeof(uint32_t));
    while (!table.failed && !(sp_cursor_u32(&table) & 1))
        last++;
    return table.failed ? 0 : last + 1;
}

struct sp_error *sp_elf_file_infer_sections(struct sp_elf_file *file)
{
    struct sp_bytes symbols = table_with_tag(file, DT_SYMTAB);
    uint64_t size = count_symbols(file) * (file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
    symbols.size = SP_MIN(symbols.size, size);
    const struct sp_elf_section sections[] = {
        {.name = ".dynstr", .type = SHT_STRTAB, .stored = table_with_tag(file, DT_STRTAB)},
        {.name = ".dynsym",
         .type = SHT_DYNSYM,
         .link = (uint32_t)file->sections.count,
         .stored = symbols},
        {.name = ".gnu.version", .type = SHT_GNU_versym, .stored = table_with_tag(file, DT_VERSYM)},
    };
    file->sections_are_inferred = true;
    for (size_t i = 0; i < SP_COUNT_OF(sections); i++)
        SP_TRY(sp_vector_push(&file->sections, sections[i]));
    return NULL;
}
