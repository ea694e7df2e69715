/* One machine instruction of x86-64 or aarch64: how long it is, where it sends control, which
 * address it names, and how it is written.
 *
 * Decoding keeps no state and allocates nothing, so any thread may do it. Text comes from a
 * printer, which belongs to one thread. */
#pragma once

#include "formats/base/error.h"
#include "formats/spool/record.h"

enum {
    SP_LONGEST_INSTRUCTION = 15,
    SP_INSTRUCTION_TEXT_SIZE = 160,
};

enum sp_instruction_kind {
    SP_INSTRUCTION_PLAIN,
    SP_INSTRUCTION_CALL,
    SP_INSTRUCTION_JUMP,
    SP_INSTRUCTION_CONDITIONAL_JUMP,
    SP_INSTRUCTION_RETURN,
    SP_INSTRUCTION_TRAP,    /* control does not go on: ud2, hlt, int3, brk, udf */
    SP_INSTRUCTION_INVALID, /* the bytes are no instruction, or are cut short */
};

struct sp_instruction {
    enum sp_instruction_kind kind;
    unsigned length; /* at least 1, so that a listing can go on after invalid bytes */
    bool is_padding; /* what assemblers and linkers put between functions */
    /* A direct call or jump goes to `target`. */
    bool has_target;
    uint64_t target;
    /* An operand relative to the PC names `reference`: n(%rip), adr, adrp or a literal load. */
    bool has_reference;
    uint64_t reference;
};

/* Decodes the instruction at the start of `code`, which lies at `address` and is not empty. Every
 * byte of any other architecture is invalid. */
struct sp_instruction sp_instruction_decode(enum sp_arch arch, struct sp_bytes code,
                                            uint64_t address);

struct sp_instruction_printer;

/* Fails for an architecture other than the two, and for aarch64 if Capstone is not installed. */
SP_MUST_CHECK struct sp_error *sp_instruction_printer_create(enum sp_arch arch,
                                                             struct sp_instruction_printer **out);
void sp_instruction_printer_destroy(struct sp_instruction_printer *printer);
SP_DEFINE_AUTO(struct sp_instruction_printer, sp_instruction_printer_destroy)

/* Writes the mnemonic, a space and the operands, as objdump does: in AT&T syntax for x86-64. A
 * direct target is the last operand, written 0xADDRESS. What has no name is "(bad)" on x86-64, and
 * ".inst 0xWORD" on aarch64. */
void sp_instruction_print(struct sp_instruction_printer *printer, struct sp_bytes code,
                          uint64_t address, char text[SP_INSTRUCTION_TEXT_SIZE]);
