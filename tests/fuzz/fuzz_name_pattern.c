#include "formats/base/name_pattern.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SP_AUTO_FREE char *pattern = strndup((const char *)data, size);
    regex_t regex;
    SP_AUTO(sp_error_destroy) struct sp_error *error = sp_compile_name_pattern(pattern, &regex);
    if (error)
        sp_fuzz_require(error->kind == SP_ERROR_USAGE, "a bad pattern is a usage error");
    else
        regfree(&regex);
    return 0;
}
