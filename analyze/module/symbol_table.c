#include "analyze/module/symbol_table.h"

#include "analyze/dwarf/form.h"
#include "analyze/module/module_files.h"
#include "formats/base/text.h"

enum {
    VERSION_IS_HIDDEN = 0x8000,
    MOST_UNDERSCORES = 7,
};

struct sp_raw_symbols sp_raw_symbols_of(const struct sp_elf_file *file,
                                        const struct sp_elf_section *section)
{
    struct sp_raw_symbols symbols = {.entries = section->stored, .is_64_bit = file->is_64_bit};
    if (section->link < file->sections.count)
        symbols.names = file->sections.items[section->link].stored;
    /* With a NUL at the end, no name has to be measured. */
    while (symbols.names.size && symbols.names.data[symbols.names.size - 1])
        symbols.names.size--;
    return symbols;
}

bool sp_raw_symbol(const struct sp_raw_symbols *symbols, uint64_t index, Elf64_Sym *entry,
                   const char **name)
{
    Elf32_Sym narrow;
    if (symbols->is_64_bit && index < symbols->entries.size / sizeof *entry) {
        memcpy(entry, symbols->entries.data + index * sizeof *entry, sizeof *entry);
    } else if (!symbols->is_64_bit && index < symbols->entries.size / sizeof narrow) {
        memcpy(&narrow, symbols->entries.data + index * sizeof narrow, sizeof narrow);
        *entry = (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                             narrow.st_shndx, narrow.st_value, narrow.st_size};
    } else {
        return false;
    }
    *name = entry->st_name < symbols->names.size
                ? (const char *)symbols->names.data + entry->st_name
                : "";
    return true;
}

/* Assemblers leave labels that name no function: "$x" on aarch64, ".L3", and nasm's local ones,
 * such as "blend.loop". */
static bool names_code(const Elf64_Sym *entry, const char *name, const struct sp_elf_section *home)
{
    unsigned type = ELF64_ST_TYPE(entry->st_info);
    if (!entry->st_name || !home || !(home->flags & SHF_EXECINSTR))
        return false;
    bool is_local_label = ELF64_ST_BIND(entry->st_info) == STB_LOCAL && strchr(name, '.');
    if (type == STT_NOTYPE)
        return *name && *name != '$' && *name != '.' && !is_local_label &&
               entry->st_value - home->address < home->size;
    return type == STT_FUNC || type == STT_GNU_IFUNC;
}

static const struct sp_elf_section *home_of(const struct sp_elf_file *file, const Elf64_Sym *entry,
                                            const struct sp_elf_section *all_code)
{
    if (entry->st_shndx == SHN_UNDEF || entry->st_shndx >= SHN_LORESERVE)
        return NULL;
    if (file->sections_are_inferred)
        return all_code;
    return entry->st_shndx < file->sections.count ? &file->sections.items[entry->st_shndx] : NULL;
}

static struct sp_error *add_symbols(struct sp_symbol_table *table, const struct sp_elf_file *file,
                                    uint32_t section_type)
{
    const struct sp_elf_section *section = sp_elf_file_section_of_type(file, section_type);
    const struct sp_elf_section *versions =
        section_type == SHT_DYNSYM ? sp_elf_file_section_of_type(file, SHT_GNU_versym) : NULL;
    if (!section)
        return NULL;
    const struct sp_raw_symbols raw = sp_raw_symbols_of(file, section);
    struct sp_cursor version = sp_cursor_at(versions ? versions->stored : (struct sp_bytes){0}, 0);
    struct sp_elf_section all_code = {.flags = SHF_EXECINSTR};
    sp_elf_file_code_extent(file, &all_code.address, &all_code.size);
    all_code.size -= all_code.address;
    uint32_t source_file = 0;
    Elf64_Sym entry;
    const char *name;
    for (uint32_t i = 0; sp_raw_symbol(&raw, i, &entry, &name); i++) {
        const struct sp_elf_section *home = home_of(file, &entry, &all_code);
        struct sp_symbol symbol = {
            .name = name,
            .address = entry.st_value,
            .type = ELF64_ST_TYPE(entry.st_info),
            .binding = ELF64_ST_BIND(entry.st_info),
            .has_size = entry.st_size != 0,
            .is_old_version = sp_cursor_u16(&version) & VERSION_IS_HIDDEN,
        };
        /* Hidden globals become local too: under a nameless file, or keeping their visibility. */
        if (symbol.type == STT_FILE)
            source_file = *name ? i : 0;
        if (!names_code(&entry, name, home))
            continue;
        if (symbol.binding == STB_LOCAL && ELF64_ST_VISIBILITY(entry.st_other) == STV_DEFAULT)
            symbol.source_file = source_file;
        uint64_t end = entry.st_value + entry.st_size;
        symbol.end = symbol.has_size ? end : home->address + home->size;
        SP_TRY(sp_spans_add(&table->by_address, symbol.address, end, table->symbols.count));
        SP_TRY(sp_vector_push(&table->symbols, symbol));
    }
    return NULL;
}

struct sp_error *sp_symbol_table_create(const struct sp_module *module,
                                        struct sp_symbol_table **created)
{
    SP_AUTO(sp_symbol_table_destroy) struct sp_symbol_table *table = calloc(1, sizeof *table);
    SP_AUTO(sp_elf_file_destroy) struct sp_elf_file *mini = NULL;
    SP_TRY_ALLOC(table);
    const struct sp_elf_file *full = sp_module_file_with(module, ".symtab");
    /* What stripping spared is no match for the debug file's table. */
    if (sp_elf_file_section(module->debug, ".symtab"))
        full = module->debug;
    if (!full)
        SP_TRY(sp_open_minidebuginfo(module->binary, &table->copies, &mini));
    SP_TRY(add_symbols(table, module->binary, SHT_DYNSYM));
    SP_TRY(add_symbols(table, full ? full : mini, SHT_SYMTAB));
    SP_TRY(sp_spans_sort(&table->by_address));
    *created = SP_TAKE(table);
    return NULL;
}

void sp_symbol_table_destroy(struct sp_symbol_table *table)
{
    if (!table)
        return;
    sp_vector_free(&table->symbols);
    sp_vector_free(&table->by_address);
    sp_section_copies_free(&table->copies);
    free(table);
}

unsigned sp_symbol_publicity(const struct sp_symbol *symbol)
{
    const char *name = symbol->name, *version = strchr(name, '@');
    size_t underscores = sp_starts_with(name, "_Z") ? 0 : strspn(name, "_");
    unsigned publicity = symbol->type != STT_NOTYPE;
    publicity = publicity << 1 | (symbol->binding != STB_LOCAL);
    publicity = publicity << 1 | !(symbol->is_old_version || (version && version[1] != '@'));
    return publicity << 3 | (MOST_UNDERSCORES - SP_MIN(underscores, MOST_UNDERSCORES));
}

bool sp_symbol_is_preferred(const struct sp_symbol *symbol, const struct sp_symbol *other)
{
    int order = SP_COMPARE(sp_symbol_publicity(symbol), sp_symbol_publicity(other));
    /* Code that serves as both is a memmove, and as a memcpy would surprise memmove's callers. */
    if (!order)
        order = !!strstr(symbol->name, "memmove") - !!strstr(other->name, "memmove");
    if (!order)
        order = (symbol->binding != STB_WEAK) - (other->binding != STB_WEAK);
    if (!order)
        order = SP_COMPARE(strcspn(other->name, "@"), strcspn(symbol->name, "@"));
    return order ? order > 0 : strcmp(symbol->name, other->name) < 0;
}

/* Among those that start at `start` and end at or after `least_end`. */
static const struct sp_symbol *best_alias(const struct sp_symbol_table *table, size_t count,
                                          uint64_t start, uint64_t least_end, bool only_ifuncs)
{
    const struct sp_symbol *best = NULL;
    for (size_t i = count; i-- && table->by_address.items[i].start == start;) {
        const struct sp_span *span = &table->by_address.items[i];
        const struct sp_symbol *symbol = &table->symbols.items[span->value];
        if (span->end >= least_end && *symbol->name &&
            (!only_ifuncs || symbol->type == STT_GNU_IFUNC) &&
            (!best || sp_symbol_is_preferred(symbol, best)))
            best = symbol;
    }
    return best;
}

const struct sp_symbol *sp_symbol_table_at(const struct sp_symbol_table *table, uint64_t address,
                                           bool only_ifuncs)
{
    return best_alias(table, sp_spans_count_up_to(&table->by_address, address), address, 0,
                      only_ifuncs);
}

const struct sp_symbol *sp_symbol_table_find(const struct sp_symbol_table *table, uint64_t address)
{
    const sp_spans *spans = &table->by_address;
    const struct sp_span *span = sp_spans_nearest(spans, address);
    if (span) {
        size_t count = (size_t)(span - spans->items) + 1;
        return best_alias(table, count, span->start, address + 1, false);
    }
    size_t count = sp_spans_count_up_to(spans, address);
    span = count ? &spans->items[count - 1] : NULL;
    if (!span || span->reach > span->start)
        return NULL;
    const struct sp_symbol *label = best_alias(table, count, span->start, 0, false);
    return label && address < label->end ? label : NULL;
}
