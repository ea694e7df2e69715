/* The input is the DWARF sections of a binary, and then those of a second file, which serves both
 * as its .dwp and as its dwz file. The functions and inlined calls all over its code are named. */
#include "analyze/dwarf/lines.h"
#include "analyze/module/debug_parts.h"
#include "analyze/module/module_files.h"
#include "analyze/symbolize/dwarf_names.h"
#include "tests/fuzz/sections.h"
#include "tests/fuzz/support.h"

/* tests/fuzz/run makes seeds in this order. */
static const char *const section_names[] = {
    ".debug_info",     ".debug_abbrev",          ".debug_str",          ".debug_str_offsets",
    ".debug_line",     ".debug_line_str",        ".debug_addr",         ".debug_ranges",
    ".debug_rnglists", ".debug_aranges",         ".debug_info.dwo",     ".debug_abbrev.dwo",
    ".debug_str.dwo",  ".debug_str_offsets.dwo", ".debug_rnglists.dwo", ".debug_cu_index",
};

static void add_second_file(struct sp_debug_info *info, const struct sp_elf_file *binary)
{
    const struct sp_elf_section *index = sp_elf_file_section(binary, ".debug_cu_index");
    info->package_sought = true;
    if (index)
        info->package_index = index->stored;
    sp_fuzz_must(sp_read_dwarf_sections(binary, ".dwo", &info->copies, &info->package));
    sp_fuzz_must(sp_debug_info_add_dwarf(info, &info->package, &info->dwarf->supplement));
}

static void name_entry(struct sp_dwarf_names *names, struct sp_unit *unit, uint64_t offset)
{
    struct sp_die die;
    const struct sp_dwarf_name *named;
    const char *call_file;
    if (!sp_die_read(unit, offset, &die))
        return;
    sp_fuzz_must(sp_name_die(names, &die, &named));
    sp_fuzz_must(sp_unit_file(unit, sp_die_number(&die, SP_DIE_CALL_FILE), &call_file));
    const char *texts[] = {named->name.function, named->name.signature, named->name.file,
                           named->symbol, call_file};
    for (size_t i = 0; i < SP_COUNT_OF(texts); i++) {
        if (texts[i])
            sp_fuzz_touch_string(texts[i]);
    }
}

static void name_address(struct sp_dwarf_names *names, uint64_t address)
{
    struct sp_code_place place;
    sp_fuzz_must(sp_code_index_find(names->code, address, &place));
    if (!place.function)
        return;
    name_entry(names, place.unit, place.function->offset);
    for (uint32_t number = place.innermost_call; number;) {
        sp_fuzz_require(number <= place.function->calls.count, "a call is one of its function's");
        const struct sp_inlined_call *call = &place.function->calls.items[number - 1];
        sp_fuzz_require(call->caller < number, "callers come first, so that a chain ends");
        name_entry(names, place.unit, call->offset);
        number = call->caller;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SP_AUTO(sp_fuzz_binary_destroy)
    struct sp_elf_file *binary = sp_fuzz_binary_create((struct sp_bytes){data, size}, section_names,
                                                       SP_COUNT_OF(section_names));
    const struct sp_module module = sp_fuzz_module_of(binary);
    SP_AUTO(sp_debug_info_destroy) struct sp_debug_info *info = NULL;
    sp_fuzz_must(sp_debug_info_open(&module, &info));
    if (!info)
        return 0;
    add_second_file(info, binary);

    SP_AUTO_ARENA struct sp_arena strings = {0};
    SP_AUTO(sp_symbol_table_destroy) struct sp_symbol_table *table = NULL;
    sp_fuzz_must(sp_symbol_table_create(&module, &table));
    struct sp_symbol_names symbols = {.module = &module, .table = table, .strings = &strings};
    struct sp_code_index code = {.info = info};
    struct sp_dwarf_names names = {.symbols = &symbols, .code = &code};
    for (uint64_t offset = 0; offset < SP_FUZZ_CODE_SIZE; offset += 5)
        name_address(&names, SP_FUZZ_CODE_START + offset);
    sp_dwarf_names_free(&names);
    sp_code_index_free(&code);
    sp_symbol_names_free(&symbols);
    return 0;
}
