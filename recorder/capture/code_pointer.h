/* What of a word can be an address in this machine's user space. */
#pragma once

#include <stdint.h>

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
