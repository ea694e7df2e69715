#include "analyze/disassemble/instruction.h"

#include <assert.h>
#include <stdio.h>

#include "analyze/disassemble/aarch64.h"
#include "analyze/disassemble/x86_64.h"

struct sp_instruction_printer {
    enum sp_arch arch;
    size_t capstone; /* for aarch64 */
};

static bool read_word(struct sp_bytes code, uint32_t *word)
{
    if (code.size < sizeof *word)
        return false;
    memcpy(word, code.data, sizeof *word);
    return true;
}

struct sp_instruction sp_instruction_decode(enum sp_arch arch, struct sp_bytes code,
                                            uint64_t address)
{
    assert(code.size);
    if (arch == SP_ARCH_X86_64) {
        struct sp_x86_64_instruction details;
        return sp_x86_64_decode(code, address, &details);
    }
    uint32_t word;
    if (arch == SP_ARCH_AARCH64 && read_word(code, &word))
        return sp_aarch64_decode(word, address);
    return (struct sp_instruction){.kind = SP_INSTRUCTION_INVALID, .length = 1};
}

struct sp_error *sp_instruction_printer_create(enum sp_arch arch,
                                               struct sp_instruction_printer **out)
{
    if (!sp_arch_name(arch))
        return sp_error_new("only x86-64 and aarch64 code can be disassembled, and this is for ELF "
                            "machine %u",
                            (unsigned)arch);
    SP_AUTO_FREE struct sp_instruction_printer *printer = calloc(1, sizeof *printer);
    SP_TRY_ALLOC(printer);
    printer->arch = arch;
    if (arch == SP_ARCH_AARCH64)
        SP_TRY(sp_aarch64_printer_open(&printer->capstone));
    *out = SP_TAKE(printer);
    return NULL;
}

void sp_instruction_printer_destroy(struct sp_instruction_printer *printer)
{
    if (printer && printer->arch == SP_ARCH_AARCH64)
        sp_aarch64_printer_close(printer->capstone);
    free(printer);
}

void sp_instruction_print(struct sp_instruction_printer *printer, struct sp_bytes code,
                          uint64_t address, char text[SP_INSTRUCTION_TEXT_SIZE])
{
    uint32_t word;
    if (printer->arch == SP_ARCH_X86_64)
        sp_x86_64_print(code, address, text);
    else if (read_word(code, &word))
        sp_aarch64_print(printer->capstone, word, address, text);
    else
        snprintf(text, SP_INSTRUCTION_TEXT_SIZE, "(bad)");
}
