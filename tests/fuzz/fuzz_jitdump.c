#include "formats/jit/symbols.h"
#include "recorder/capture/jit_filter.h"
#include "tests/fuzz/support.h"

static void read_dump(struct sp_bytes dump)
{
    SP_AUTO_VECTOR sp_jit_symbols symbols = {0};
    sp_fuzz_must(sp_jitdump_parse(dump, &symbols));
    SP_FOR_EACH (symbol, &symbols) {
        sp_fuzz_require(sp_jit_symbol_is_sound(symbol), "a symbol is sound");
        sp_fuzz_touch_string(symbol->name);
        sp_fuzz_touch(symbol->eh_frame.data, symbol->eh_frame.size);
        const char *file;
        uint32_t line;
        sp_jit_symbol_line(symbol, symbol->start + symbol->size / 2, &file, &line);
        if (file)
            sp_fuzz_touch_string(file);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SP_AUTO_BUFFER struct sp_buffer kept = {0};
    const struct sp_jit_filter filter = {SP_FILE_JITDUMP, .scrub = size % 2};
    size_t used = sp_jit_filter_apply(filter, 0, (struct sp_bytes){data, size}, &kept);
    sp_fuzz_require(used <= size || used == SIZE_MAX, "the filter stays within its input");
    read_dump((struct sp_bytes){data, size});
    read_dump((struct sp_bytes){kept.data, kept.size});
    return 0;
}
