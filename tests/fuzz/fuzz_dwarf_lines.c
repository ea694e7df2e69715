/* The input is a line table, and then the two sections of strings that it may refer to. */
#include "analyze/dwarf/lines.h"
#include "analyze/module/debug_parts.h"
#include "tests/fuzz/sections.h"
#include "tests/fuzz/support.h"

enum {
    FILES_ASKED_FOR = 16
};

static void read_table(const struct sp_dwarf_sections *sections, const char *directory)
{
    SP_AUTO(sp_dwarf_destroy) struct sp_dwarf *dwarf = NULL;
    sp_fuzz_must(sp_dwarf_create(sections, &dwarf));
    dwarf->code_start = SP_FUZZ_CODE_START;
    dwarf->code_end = SP_FUZZ_CODE_START + SP_FUZZ_CODE_SIZE;
    struct sp_unit unit = {.dwarf = dwarf,
                           .format = {.version = 5, .address_size = 8, .offset_size = 4},
                           .directory = directory,
                           .has_lines = true};
    const char *path;
    for (uint64_t address = dwarf->code_start - 1; address <= dwarf->code_end; address += 9) {
        uint32_t line;
        sp_fuzz_must(sp_unit_line(&unit, address, &path, &line));
        sp_fuzz_require(address >= dwarf->code_start || !line, "discarded code has no lines");
        if (path)
            sp_fuzz_touch_string(path);
    }
    for (uint64_t number = 0; number < FILES_ASKED_FOR; number++) {
        sp_fuzz_must(sp_unit_file(&unit, number, &path));
        if (path)
            sp_fuzz_touch_string(path);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {".debug_line", ".debug_line_str", ".debug_str"};
    SP_AUTO(sp_fuzz_binary_destroy)
    struct sp_elf_file *binary =
        sp_fuzz_binary_create((struct sp_bytes){data, size}, names, SP_COUNT_OF(names));
    SP_AUTO_SECTION_COPIES struct sp_section_copies copies = {0};
    struct sp_dwarf_sections sections;
    sp_fuzz_must(sp_read_dwarf_sections(binary, "", &copies, &sections));
    read_table(&sections, "/build/../source");
    read_table(&sections, NULL);
    return 0;
}
