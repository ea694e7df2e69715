/* What of a word can be an address in this machine's user space. */
#pragma once

#include <stdbool.h>

#include "formats/spool/arch.h"

enum {
    SP_LONGEST_CALL = 7
};

/* On aarch64, the bits above the address may hold a return address's signature. Our own stack lies
 * at the top of the address space, and so shows how wide addresses are. */
static inline uint64_t sp_code_pointer_mask(void)
{
#if defined(__aarch64__)
    return UINT64_MAX >> __builtin_clzll((uintptr_t)__builtin_frame_address(0));
#else
    return UINT64_MAX;
#endif
}

/* Whether these bytes, which lie just before an address, may end with a call instruction. */
static inline bool sp_ends_with_call(const uint8_t code[SP_LONGEST_CALL])
{
    const uint8_t *end = code + SP_LONGEST_CALL;
    if (SP_ARCH_HOST == SP_ARCH_AARCH64)
        return (end[-1] & 0xfc) == 0x94 || (end[-1] & 0xfe) == 0xd6;
    for (int length = 2; length <= SP_LONGEST_CALL; length++) {
        if (end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10)
            return true;
    }
    return end[-5] == 0xe8;
}
