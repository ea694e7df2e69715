#include "formats/jit/names.h"
#include "formats/jit/symbols.h"
#include "recorder/capture/jit_filter.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SP_AUTO_BUFFER struct sp_buffer kept = {0};
    const struct sp_jit_filter filter = {SP_FILE_PERF_MAP, .scrub = size % 2};
    size_t used = sp_jit_filter_apply(filter, 0, (struct sp_bytes){data, size}, &kept);
    sp_fuzz_require(used <= size || used == SIZE_MAX, "the filter stays within its input");

    SP_AUTO_FREE char *text = malloc(SP_MAX(size, 1));
    SP_AUTO_VECTOR sp_jit_symbols symbols = {0};
    if (!text)
        return 0;
    memcpy(text, data, size);
    sp_fuzz_must(sp_perf_map_parse(text, size, &symbols));
    SP_FOR_EACH (symbol, &symbols) {
        sp_fuzz_require(sp_jit_symbol_is_sound(symbol), "a symbol is sound");
        SP_AUTO_BUFFER struct sp_buffer function = {0};
        struct sp_bytes script = sp_jit_script_in(symbol->name).path;
        sp_fuzz_touch_string(symbol->name);
        sp_fuzz_touch(script.data, script.size);
        sp_jit_append_function(&function, symbol->name);
    }
    return 0;
}
