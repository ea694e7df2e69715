#include "analyze/module/machine_code.h"

#include "analyze/dwarf/form.h"

/* x86-64. Stubs have 16 bytes, or 8 if they are no more than a jump and padding. */

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BND "\xf2"
#define JMP_THROUGH_MEMORY "\xff\x25"
#define MOV_TO_R11D "\x41\xbb"
#define PUSH_NUMBER "\x68"

static bool accept(struct sp_cursor *code, const char *bytes)
{
    size_t size = strlen(bytes);
    return sp_cursor_left(code) >= size && memcmp(code->data + code->offset, bytes, size) == 0 &&
           sp_cursor_take(code, size);
}

static uint64_t read_relative(struct sp_cursor *code, uint64_t code_address)
{
    int32_t distance = (int32_t)sp_cursor_u32(code);
    return code_address + code->offset + (uint64_t)distance;
}

static struct sp_stub_target decode_x86_64_at(const struct sp_elf_section *plt,
                                              struct sp_cursor *code)
{
    accept(code, ENDBR64);
    if (accept(code, PUSH_NUMBER))
        return (struct sp_stub_target){SP_STUB_RELOCATION, sp_cursor_u32(code)};
    if (accept(code, MOV_TO_R11D))
        sp_cursor_take(code, sizeof(uint32_t));
    accept(code, BND);
    if (accept(code, JMP_THROUGH_MEMORY))
        return (struct sp_stub_target){SP_STUB_SLOT, read_relative(code, plt->address)};
    return (struct sp_stub_target){0};
}

static struct sp_stub_target decode_x86_64(const struct sp_elf_section *plt, uint64_t offset)
{
    uint64_t start = offset / 8 * 8;
    struct sp_cursor code = sp_cursor_at(plt->stored, start);
    struct sp_stub_target target = decode_x86_64_at(plt, &code);
    if (target.kind == SP_STUB_SLOT && code.offset - start < 8 &&
        (accept(&code, "\x66\x90") || accept(&code, "\x90") || accept(&code, "\xcc")))
        return target;
    code = sp_cursor_at(plt->stored, offset / 16 * 16);
    return decode_x86_64_at(plt, &code);
}

static struct sp_error *find_x86_64(struct sp_bytes bytes, uint64_t start, bool fixed_addresses,
                                    sp_addresses *addresses)
{
    for (size_t i = 0; i < bytes.size; i++) {
        struct sp_cursor code = sp_cursor_at(bytes, i);
        uint8_t first = sp_cursor_u8(&code);
        uint64_t address = 0;
        if ((first & 0xfb) == 0x48 && sp_cursor_u8(&code) == 0x8d &&
            (sp_cursor_u8(&code) & 0xc7) == 0x05) /* lea address(%rip), register */
            address = read_relative(&code, start);
        else if (fixed_addresses && (first & 0xf8) == 0xb8) /* mov $address, register */
            address = sp_cursor_u32(&code);
        if (address && !code.failed)
            SP_TRY(sp_vector_push(addresses, address));
    }
    return NULL;
}

/* aarch64. A stub is "adrp x16; ldr x17", with a landing pad before and up to four more after. */

enum {
    INSTRUCTION = 4,
    LONGEST_STUB = 6 * INSTRUCTION,
    REGISTERS = 32,
};
#define BTI_C 0xd503245f
#define IS_ADRP(word) (((word)&0x9f000000) == 0x90000000)
#define IS_ADR(word) (((word)&0x9f000000) == 0x10000000)
#define IS_ADD_IMMEDIATE(word) (((word)&0xffc00000) == 0x91000000)
#define IS_LDR_IMMEDIATE(word) (((word)&0xffc00000) == 0xf9400000)

static uint32_t instruction_at(struct sp_bytes bytes, uint64_t offset)
{
    struct sp_cursor code = sp_cursor_at(bytes, offset);
    return sp_cursor_u32(&code);
}

/* Of adr and adrp. */
static uint64_t formed_address(uint32_t word, uint64_t pc)
{
    uint64_t distance = (word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3);
    distance -= (distance & 1 << 20) << 1;
    return IS_ADRP(word) ? (pc & ~UINT64_C(0xfff)) + (distance << 12) : pc + distance;
}

static uint64_t immediate(uint32_t word)
{
    return word >> 10 & 0xfff;
}

static struct sp_stub_target decode_aarch64(const struct sp_elf_section *plt, uint64_t offset)
{
    offset -= offset % INSTRUCTION;
    if (instruction_at(plt->stored, offset) == BTI_C)
        offset += INSTRUCTION;
    for (uint64_t back = 0; back < LONGEST_STUB && back <= offset; back += INSTRUCTION) {
        uint32_t word = instruction_at(plt->stored, offset - back);
        uint32_t next = instruction_at(plt->stored, offset - back + INSTRUCTION);
        if (IS_ADRP(word) && IS_LDR_IMMEDIATE(next))
            return (struct sp_stub_target){SP_STUB_SLOT,
                                           formed_address(word, plt->address + offset - back) +
                                               8 * immediate(next)};
    }
    return (struct sp_stub_target){0};
}

static struct sp_error *find_aarch64(struct sp_bytes bytes, uint64_t start, sp_addresses *addresses)
{
    uint64_t pages[REGISTERS] = {0};
    bool holds_page[REGISTERS] = {0};
    for (size_t offset = 0; offset < bytes.size; offset += INSTRUCTION) {
        uint32_t word = instruction_at(bytes, offset);
        unsigned target = word % REGISTERS, source = (word >> 5) % REGISTERS;
        if (IS_ADRP(word)) {
            pages[target] = formed_address(word, start + offset);
            holds_page[target] = true;
        } else if (IS_ADR(word)) {
            SP_TRY(sp_vector_push(addresses, formed_address(word, start + offset)));
        } else if (IS_ADD_IMMEDIATE(word) && holds_page[source]) {
            SP_TRY(sp_vector_push(addresses, pages[source] + immediate(word)));
        }
    }
    return NULL;
}

struct sp_stub_target sp_decode_stub(const struct sp_elf_file *file,
                                     const struct sp_elf_section *plt, uint64_t address)
{
    if (file->machine == EM_X86_64)
        return decode_x86_64(plt, address - plt->address);
    if (file->machine == EM_AARCH64)
        return decode_aarch64(plt, address - plt->address);
    return (struct sp_stub_target){0};
}

struct sp_error *sp_find_loaded_addresses(const struct sp_elf_file *file, uint64_t start,
                                          uint64_t end, sp_addresses *addresses)
{
    struct sp_bytes code = sp_elf_file_bytes_at(file, start);
    code.size = SP_MIN(code.size, end - start);
    if (file->machine == EM_X86_64)
        return find_x86_64(code, start, file->type == ET_EXEC, addresses);
    return file->machine == EM_AARCH64 ? find_aarch64(code, start, addresses) : NULL;
}
