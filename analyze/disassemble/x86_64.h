/* x86-64 instructions, decoded and printed by Zydis. */
#pragma once

#include <Zydis/Zydis.h>

#include "analyze/disassemble/instruction.h"

struct sp_x86_64_instruction {
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]; /* the implicit ones too */
};

/* `*details` is valid unless the result is SP_INSTRUCTION_INVALID. */
struct sp_instruction sp_x86_64_decode(struct sp_bytes code, uint64_t address,
                                       struct sp_x86_64_instruction *details);

/* The DWARF number of the general register that this is, or is a part of. */
bool sp_x86_64_register_number(ZydisRegister part, unsigned *number);

void sp_x86_64_print(struct sp_bytes code, uint64_t address, char text[SP_INSTRUCTION_TEXT_SIZE]);
