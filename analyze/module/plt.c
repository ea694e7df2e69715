#include "analyze/module/plt.h"

#include "analyze/module/machine_code.h"
#include "analyze/module/module_files.h"

void sp_plt_free(struct sp_plt *plt)
{
    sp_map_free(&plt->targets);
    sp_map_free(&plt->addresses);
}

static bool read_relocation(const struct sp_elf_section *section, uint64_t index, Elf64_Rela *entry)
{
    if (!section || index >= section->stored.size / sizeof *entry)
        return false;
    memcpy(entry, section->stored.data + index * sizeof *entry, sizeof *entry);
    return true;
}

static const char *relocation_target(const struct sp_raw_symbols *imports,
                                     const struct sp_symbol_table *symbols, const Elf64_Rela *entry)
{
    const struct sp_symbol *resolver;
    Elf64_Sym import;
    const char *name;
    switch (ELF64_R_TYPE(entry->r_info)) {
    case R_X86_64_JUMP_SLOT:
    case R_X86_64_GLOB_DAT:
    case R_AARCH64_JUMP_SLOT:
    case R_AARCH64_GLOB_DAT:
        return sp_raw_symbol(imports, ELF64_R_SYM(entry->r_info), &import, &name) && *name ? name
                                                                                           : NULL;
    case R_X86_64_IRELATIVE:
    case R_AARCH64_IRELATIVE:
        resolver = sp_symbol_table_at(symbols, (uint64_t)entry->r_addend, true);
        if (!resolver)
            resolver = sp_symbol_table_at(symbols, (uint64_t)entry->r_addend, false);
        return resolver ? resolver->name : NULL;
    default:
        return NULL;
    }
}

static bool is_in_section(const struct sp_elf_section *section, uint64_t address)
{
    return section && address - section->address < section->size;
}

static bool is_relative(const Elf64_Rela *entry)
{
    return ELF64_R_TYPE(entry->r_info) == R_X86_64_RELATIVE ||
           ELF64_R_TYPE(entry->r_info) == R_AARCH64_RELATIVE;
}

static struct sp_error *read_targets(struct sp_plt *plt, const struct sp_elf_file *binary,
                                     const struct sp_symbol_table *symbols)
{
    const struct sp_elf_section *dynsym = sp_elf_file_section_of_type(binary, SHT_DYNSYM);
    const struct sp_raw_symbols imports =
        dynsym ? sp_raw_symbols_of(binary, dynsym) : (struct sp_raw_symbols){0};
    const struct sp_elf_section *got = sp_elf_file_section(binary, ".got");
    plt->has_targets = true;
    SP_FOR_EACH (section, &binary->sections) {
        Elf64_Rela entry;
        if (section->type != SHT_RELA || !(section->flags & SHF_ALLOC))
            continue;
        for (uint64_t i = 0; read_relocation(section, i, &entry); i++) {
            const char *target = relocation_target(&imports, symbols, &entry);
            if (target)
                SP_TRY(sp_map_set_pointer(&plt->targets, entry.r_offset, (void *)target));
            else if (is_relative(&entry) && is_in_section(got, entry.r_offset))
                SP_TRY(sp_map_set(&plt->addresses, entry.r_offset, (uint64_t)entry.r_addend));
        }
    }
    return NULL;
}

struct sp_error *sp_plt_target(struct sp_plt *plt, const struct sp_module *module,
                               const struct sp_symbol_table *symbols, uint64_t address,
                               const char **target)
{
    *target = NULL;
    const struct sp_elf_section *section = sp_module_plt_at(module, address);
    if (!section || !module->binary->is_64_bit)
        return NULL;
    if (!plt->has_targets)
        SP_TRY(read_targets(plt, module->binary, symbols));
    struct sp_stub_target stub = sp_decode_stub(module->binary, section, address);
    Elf64_Rela entry;
    if (stub.kind == SP_STUB_SLOT)
        *target = sp_map_pointer(&plt->targets, stub.value);
    else if (stub.kind == SP_STUB_RELOCATION &&
             read_relocation(sp_elf_file_section(module->binary, ".rela.plt"), stub.value, &entry))
        *target = sp_map_pointer(&plt->targets, entry.r_offset);
    return NULL;
}

struct sp_error *sp_plt_slot(struct sp_plt *plt, const struct sp_module *module,
                             const struct sp_symbol_table *symbols, uint64_t slot,
                             const char **name, uint64_t *address)
{
    *name = NULL;
    *address = 0;
    /* Any other pointer may change while the program runs. */
    if (!is_in_section(sp_elf_file_section(module->binary, ".got"), slot) &&
        !is_in_section(sp_elf_file_section(module->binary, ".got.plt"), slot))
        return NULL;
    if (!plt->has_targets)
        SP_TRY(read_targets(plt, module->binary, symbols));
    *name = sp_map_pointer(&plt->targets, slot);
    const struct sp_map_entry *relocated = sp_map_find(&plt->addresses, slot);
    if (relocated)
        *address = relocated->value;
    else if (!*name)
        sp_module_read(module, slot, address, sizeof *address);
    return NULL;
}
