#include "analyze/symbolize/python_code.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct sp_bytes bytes = {data, size};
    for (uint32_t width = 0; width <= 4; width++) {
        SP_AUTO_BUFFER struct sp_buffer text = {0};
        sp_python_append_text(&text, bytes, width);
        sp_fuzz_require(sp_buffer_string(&text) && strlen(sp_buffer_string(&text)) == text.size,
                        "a name has no NUL");
    }
    for (uint64_t instruction = 0; instruction <= 8 * size; instruction += instruction / 4 + 1)
        sp_fuzz_require(sp_python_line(bytes, 1, instruction) <= INT32_MAX, "a line fits an int");
    sp_fuzz_require(sp_python_line(bytes, 1, 8 * size) == 0, "no line lies past the table");
    return 0;
}
