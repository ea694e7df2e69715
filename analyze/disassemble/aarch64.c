#include "analyze/disassemble/aarch64.h"

#include <capstone.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

static struct sp_instruction direct(enum sp_instruction_kind kind, uint64_t address, int64_t words)
{
    return (struct sp_instruction){
        .kind = kind,
        .length = SP_AARCH64_INSTRUCTION_SIZE,
        .has_target = true,
        .target = address + (uint64_t)(words * SP_AARCH64_INSTRUCTION_SIZE),
    };
}

/* br, blr and ret, and their authenticating forms. */
static enum sp_instruction_kind kind_of_register_branch(uint32_t word)
{
    switch (sp_bit_field(word, 21, 3)) {
    case 0:
        return SP_INSTRUCTION_JUMP;
    case 1:
        return SP_INSTRUCTION_CALL;
    default:
        return SP_INSTRUCTION_RETURN;
    }
}

struct sp_instruction sp_aarch64_decode(uint32_t word, uint64_t address)
{
    if ((word & 0xfc000000) == 0x14000000) /* b */
        return direct(SP_INSTRUCTION_JUMP, address, sp_signed_bit_field(word, 0, 26));
    if ((word & 0xfc000000) == 0x94000000) /* bl */
        return direct(SP_INSTRUCTION_CALL, address, sp_signed_bit_field(word, 0, 26));
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz */
        return direct(SP_INSTRUCTION_CONDITIONAL_JUMP, address, sp_signed_bit_field(word, 5, 19));
    if ((word & 0x7e000000) == 0x36000000) /* tbz */
        return direct(SP_INSTRUCTION_CONDITIONAL_JUMP, address, sp_signed_bit_field(word, 5, 14));

    struct sp_instruction instruction = {.length = SP_AARCH64_INSTRUCTION_SIZE};
    instruction.is_padding = word == 0 || word == 0xd503201f; /* nop */
    int64_t wide_offset = sp_signed_bit_field(word, 5, 19) * 4;
    if ((word & 0xfe000000) == 0xd6000000) {
        instruction.kind = kind_of_register_branch(word);
    } else if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000 ||
               (word & 0xffe0001f) == 0xd4400000) { /* udf, brk, hlt */
        instruction.kind = SP_INSTRUCTION_TRAP;
    } else if ((word & 0x9f000000) == 0x10000000) { /* adr */
        instruction.has_reference = true;
        instruction.reference = address + (uint64_t)wide_offset + sp_bit_field(word, 29, 2);
    } else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
        const uint64_t page = 4096;
        uint64_t pages = (uint64_t)wide_offset + sp_bit_field(word, 29, 2);
        instruction.has_reference = true;
        instruction.reference = address - address % page + pages * page;
    } else if ((word & 0x3b000000) == 0x18000000) { /* a literal load */
        instruction.has_reference = true;
        instruction.reference = address + (uint64_t)wide_offset;
    }
    return instruction;
}

/* Capstone has 77,000 relocations, which every start of sp-analyze would pay for if it were linked.
 */
#define SPELLED(number) #number
#define LIBRARY_OF(major) "libcapstone.so." SPELLED(major)
#define LIBRARY LIBRARY_OF(CS_API_MAJOR)

static struct {
    __typeof__(cs_open) *open;
    __typeof__(cs_close) *close;
    __typeof__(cs_disasm_iter) *disassemble;
} capstone;

static void load_capstone(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    capstone.open = dlsym(library, "cs_open");
    capstone.close = dlsym(library, "cs_close");
    capstone.disassemble = dlsym(library, "cs_disasm_iter");
}

struct sp_error *sp_aarch64_printer_open(size_t *handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_capstone);
    if (!capstone.open || !capstone.close || !capstone.disassemble)
        return sp_error_new("cannot load %s, which prints aarch64 instructions; install Capstone",
                            LIBRARY);
    cs_err failure = capstone.open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, handle);
    if (failure == CS_ERR_MEM)
        return sp_error_no_memory();
    return failure ? sp_error_new("%s was built without aarch64", LIBRARY) : NULL;
}

void sp_aarch64_printer_close(size_t handle)
{
    capstone.close(&handle);
}

/* What compilers put in nearly every function, and Capstone 4 prints as a numbered hint or not at
 * all. */
static const char *newer_name(uint32_t word)
{
    static const struct {
        uint32_t word;
        const char *name;
    } names[] = {
        {0xd503233f, "paciasp"}, {0xd503237f, "pacibsp"}, {0xd50323bf, "autiasp"},
        {0xd50323ff, "autibsp"}, {0xd65f0bff, "retaa"},   {0xd65f0fff, "retab"},
        {0xd50320ff, "xpaclri"}, {0xd503241f, "bti"},     {0xd503245f, "bti c"},
        {0xd503249f, "bti j"},   {0xd50324df, "bti jc"},
    };
    for (size_t i = 0; i < SP_COUNT_OF(names); i++)
        if (names[i].word == word)
            return names[i].name;
    return NULL;
}

void sp_aarch64_print(size_t handle, uint32_t word, uint64_t address,
                      char text[SP_INSTRUCTION_TEXT_SIZE])
{
    const char *name = newer_name(word);
    if (name) {
        snprintf(text, SP_INSTRUCTION_TEXT_SIZE, "%s", name);
        return;
    }
    cs_insn decoded = {0};
    const uint8_t *code = (const uint8_t *)&word;
    size_t size = sizeof word;
    uint64_t next = address;
    if (!capstone.disassemble(handle, &code, &size, &next, &decoded)) {
        snprintf(text, SP_INSTRUCTION_TEXT_SIZE, ".inst 0x%08" PRIx32, word);
        return;
    }
    /* Capstone writes an address as it does a constant: #0x1234. */
    struct sp_instruction instruction = sp_aarch64_decode(word, address);
    char *last_constant = strrchr(decoded.op_str, '#');
    if (last_constant && (instruction.has_target || instruction.has_reference))
        memmove(last_constant, last_constant + 1, strlen(last_constant));
    snprintf(text, SP_INSTRUCTION_TEXT_SIZE, "%.30s%s%.120s", decoded.mnemonic,
             decoded.op_str[0] ? " " : "", decoded.op_str);
}
