/* The input is machine code. We divide it into routines and look for frames all through it, for
 * both architectures. */
#include "analyze/disassemble/routines.h"
#include "tests/fuzz/support.h"

enum {
    CODE_START = 0x1000,
    PLACES = 16,
};

static void try_architecture(enum sp_arch arch, struct sp_bytes code)
{
    const struct sp_text text = {arch, CODE_START, code};
    const uint64_t end = CODE_START + code.size;
    SP_AUTO(sp_routines_destroy) struct sp_routines *routines = NULL;
    sp_fuzz_must(sp_routines_create(&text, CODE_START, end, &routines));
    for (uint64_t address = CODE_START; address < end; address += code.size / PLACES + 1) {
        struct sp_routine routine;
        struct sp_found_frame frame;
        sp_fuzz_must(sp_routines_find(routines, address, &routine));
        sp_fuzz_require(!routine.end || (routine.start <= address && address < routine.end),
                        "a routine holds the address that it is found for");
        sp_fuzz_must(sp_find_frame(&text, routine, address, true, &frame));
        sp_fuzz_must(sp_find_frame(&text, routine, address + 1, false, &frame));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_architecture(SP_ARCH_X86_64, (struct sp_bytes){data, size});
    try_architecture(SP_ARCH_AARCH64, (struct sp_bytes){data, size});
    return 0;
}
