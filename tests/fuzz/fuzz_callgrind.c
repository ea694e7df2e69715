#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sp_fuzz_read_text(&sp_callgrind_format, (struct sp_bytes){data, size});
    return 0;
}
