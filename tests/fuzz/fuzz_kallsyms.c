#include "formats/kallsyms/kallsyms.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SP_AUTO_KALLSYMS struct sp_kallsyms table = {0};
    sp_buffer_append(&table.text, data, size);
    sp_fuzz_must(sp_kallsyms_parse(&table));
    SP_FOR_EACH (symbol, &table.symbols) {
        sp_fuzz_touch_string(symbol->name);
        sp_fuzz_require(sp_kallsyms_find(&table, symbol->start) == symbol &&
                            sp_kallsyms_find(&table, symbol->start + symbol->size - 1) == symbol,
                        "a function is found at both of its ends");
    }
    return 0;
}
