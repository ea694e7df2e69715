/* aarch64 instructions. Each is one word with fixed fields, so control flow is read from the bits,
 * which also covers the extensions that Capstone does not know. Capstone gives the text. */
#pragma once

#include "analyze/disassemble/instruction.h"

enum {
    SP_AARCH64_INSTRUCTION_SIZE = 4
};

/* `count` bits of `word`, from bit `first` up. */
static inline uint32_t sp_bit_field(uint32_t word, unsigned first, unsigned count)
{
    return word >> first & ((UINT32_C(1) << count) - 1);
}

static inline int64_t sp_signed_bit_field(uint32_t word, unsigned first, unsigned count)
{
    int64_t field = sp_bit_field(word, first, count), sign = INT64_C(1) << (count - 1);
    return (field ^ sign) - sign;
}

struct sp_instruction sp_aarch64_decode(uint32_t word, uint64_t address);

/* Loads Capstone, and gives its handle. */
SP_MUST_CHECK struct sp_error *sp_aarch64_printer_open(size_t *handle);
void sp_aarch64_printer_close(size_t handle);
void sp_aarch64_print(size_t handle, uint32_t word, uint64_t address,
                      char text[SP_INSTRUCTION_TEXT_SIZE]);
