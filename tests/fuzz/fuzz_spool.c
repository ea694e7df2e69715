#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SP_AUTO_BUFFER struct sp_buffer spool = {0};
    sp_fuzz_repair_spool((struct sp_bytes){data, size}, &spool);
    sp_fuzz_read_source((struct sp_bytes){spool.data, spool.size});
    return 0;
}
