/* The input is a .gopclntab section. Addresses all over its code are looked up and named. */
#include "analyze/module/go_table.h"
#include "analyze/symbolize/demangle.h"
#include "tests/fuzz/sections.h"
#include "tests/fuzz/support.h"

static void look_up(const struct sp_go_table *table, uint64_t address, struct sp_arena *strings)
{
    struct sp_go_place place;
    if (!sp_go_table_find(table, address, &place))
        return;
    sp_fuzz_require(place.line > 0, "a place has a line");
    if (place.file)
        sp_fuzz_touch_string(place.file);
    struct sp_function_name name = {0};
    sp_fuzz_must(sp_name_as_go_does(place.function, strings, &name));
    sp_fuzz_touch_string(name.function);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {".gopclntab"};
    SP_AUTO(sp_fuzz_binary_destroy)
    struct sp_elf_file *binary =
        sp_fuzz_binary_create((struct sp_bytes){data, size}, names, SP_COUNT_OF(names));
    SP_AUTO_ARENA struct sp_arena strings = {0};
    struct sp_go_table table;
    if (!sp_go_table_open(binary, &table))
        return 0;
    for (uint64_t offset = 0; offset < SP_FUZZ_CODE_SIZE; offset += 13)
        look_up(&table, table.text_start + offset, &strings);
    look_up(&table, table.text_start - 1, &strings);
    look_up(&table, table.text_start + UINT32_MAX - 1, &strings);
    return 0;
}
