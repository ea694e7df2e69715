/* Stands in for libFuzzer: runs the target on each file that is named. */
#include <stdio.h>

#include "formats/base/file.h"
#include "tests/fuzz/support.h"

int main(int argc, char **argv)
{
    sp_fuzz_require(argc > 1, "there is a corpus");
    for (int i = 1; i < argc; i++) {
        SP_AUTO_BUFFER struct sp_buffer file = {0};
        fprintf(stderr, "%s\n", argv[i]);
        sp_fuzz_must(sp_read_file(argv[i], SIZE_MAX / 2, &file));
        /* Of the exact size, so that the sanitizers see a read past the end. */
        SP_AUTO_FREE uint8_t *input = malloc(SP_MAX(file.size, 1));
        if (!input)
            return 1;
        if (file.size)
            memcpy(input, file.data, file.size);
        LLVMFuzzerTestOneInput(input, file.size);
    }
    return 0;
}
