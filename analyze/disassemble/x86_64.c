#include "analyze/disassemble/x86_64.h"

#include <stdio.h>

static enum sp_instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
        return SP_INSTRUCTION_TRAP;
    case ZYDIS_MNEMONIC_XABORT: /* Zydis counts these as branches, but control goes on */
    case ZYDIS_MNEMONIC_XEND:
        return SP_INSTRUCTION_PLAIN;
    default:
        break;
    }
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_CALL:
        return SP_INSTRUCTION_CALL;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return SP_INSTRUCTION_JUMP;
    case ZYDIS_CATEGORY_COND_BR:
        return SP_INSTRUCTION_CONDITIONAL_JUMP;
    case ZYDIS_CATEGORY_RET:
        return SP_INSTRUCTION_RETURN;
    default:
        return SP_INSTRUCTION_PLAIN;
    }
}

struct sp_instruction sp_x86_64_decode(struct sp_bytes code, uint64_t address,
                                       struct sp_x86_64_instruction *details)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &details->decoded,
                                           details->operands)))
        return (struct sp_instruction){.kind = SP_INSTRUCTION_INVALID, .length = 1};

    struct sp_instruction instruction = {.kind = kind_of(&details->decoded),
                                         .length = details->decoded.length};
    instruction.is_padding = details->decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
                             details->decoded.mnemonic == ZYDIS_MNEMONIC_INT3;
    uint64_t next = address + instruction.length;
    for (unsigned i = 0; i < details->decoded.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &details->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative) {
            instruction.has_target = true;
            instruction.target = next + operand->imm.value.u;
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                   operand->mem.base == ZYDIS_REGISTER_RIP) {
            instruction.has_reference = true;
            instruction.reference = next + (uint64_t)operand->mem.disp.value;
        }
    }
    return instruction;
}

static void append(char text[SP_INSTRUCTION_TEXT_SIZE], const char *more)
{
    size_t length = strlen(text);
    snprintf(text + length, SP_INSTRUCTION_TEXT_SIZE - length, "%s", more);
}

static char size_suffix(const ZydisDecodedOperand *operand)
{
    switch (operand->size) {
    case 8:
        return 'b';
    case 16:
        return 'w';
    case 32:
        return 'l';
    default:
        return 'q';
    }
}

/* jz is je, and so on. Returns false if `name` has no such condition. */
static bool append_conditional(char text[SP_INSTRUCTION_TEXT_SIZE], const char *name)
{
    static const char *const stems[] = {"j", "set", "cmov"};
    static const char *const conditions[][2] = {{"z", "e"},   {"nz", "ne"}, {"nb", "ae"},
                                                {"nbe", "a"}, {"nl", "ge"}, {"nle", "g"}};
    for (size_t i = 0; i < SP_COUNT_OF(stems); i++) {
        size_t length = strlen(stems[i]);
        for (size_t j = 0; j < SP_COUNT_OF(conditions); j++) {
            if (strncmp(name, stems[i], length) == 0 &&
                strcmp(name + length, conditions[j][0]) == 0) {
                append(text, stems[i]);
                append(text, conditions[j][1]);
                return true;
            }
        }
    }
    return false;
}

/* A size suffix is needed where no register tells the size of a memory operand. */
static bool needs_suffix(const struct sp_x86_64_instruction *details)
{
    const ZydisDecodedInstruction *decoded = &details->decoded;
    if (!decoded->operand_count_visible || details->operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY)
        return false;
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_SHIFT:
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_WIDENOP:
        return true;
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_BITBYTE:
    case ZYDIS_CATEGORY_DATAXFER:
        return decoded->operand_count_visible == 1 ||
               details->operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    default:
        return false;
    }
}

/* Zydis keeps Intel's mnemonics in AT&T syntax. People know objdump's. */
static void append_mnemonic(char text[SP_INSTRUCTION_TEXT_SIZE],
                            const struct sp_x86_64_instruction *details, const char *by_zydis)
{
    static const char *const renamed[][2] = {{"cbw", "cbtw"}, {"cwde", "cwtl"}, {"cdqe", "cltq"},
                                             {"cwd", "cwtd"}, {"cdq", "cltd"},  {"cqo", "cqto"}};
    const ZydisDecodedOperand *operands = details->operands;
    ZydisMnemonic mnemonic = details->decoded.mnemonic;
    const char *name = ZydisMnemonicGetString(mnemonic);
    if (mnemonic == ZYDIS_MNEMONIC_MOVZX || mnemonic == ZYDIS_MNEMONIC_MOVSX ||
        mnemonic == ZYDIS_MNEMONIC_MOVSXD) {
        append(text, mnemonic == ZYDIS_MNEMONIC_MOVZX ? "movz" : "movs");
        append(text, (char[]){size_suffix(&operands[1]), size_suffix(&operands[0]), 0});
        return;
    }
    if (mnemonic == ZYDIS_MNEMONIC_MOV && details->decoded.raw.imm[0].size == 64) {
        append(text, "movabs");
        return;
    }
    for (size_t i = 0; i < SP_COUNT_OF(renamed); i++) {
        if (strcmp(name, renamed[i][0]) == 0) {
            append(text, renamed[i][1]);
            return;
        }
    }
    if (append_conditional(text, name))
        return;
    if (details->decoded.meta.category == ZYDIS_CATEGORY_X87_ALU) {
        append(text, by_zydis);
        return;
    }
    append(text, name);
    if (needs_suffix(details))
        append(text, (char[]){size_suffix(&operands[0]), 0});
}

static void set_up_formatter(ZydisFormatter *formatter)
{
    static const struct {
        ZydisFormatterProperty property;
        ZyanUPointer value;
    } settings[] = {
        {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_RELATIVE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    ZydisFormatterInit(formatter, ZYDIS_FORMATTER_STYLE_ATT);
    for (size_t i = 0; i < SP_COUNT_OF(settings); i++)
        ZydisFormatterSetProperty(formatter, settings[i].property, settings[i].value);
}

void sp_x86_64_print(struct sp_bytes code, uint64_t address, char text[SP_INSTRUCTION_TEXT_SIZE])
{
    struct sp_x86_64_instruction details;
    struct sp_instruction instruction = sp_x86_64_decode(code, address, &details);
    ZydisFormatter formatter;
    ZydisFormatterTokenConst *token;
    char tokens[4 * SP_INSTRUCTION_TEXT_SIZE];
    set_up_formatter(&formatter);
    text[0] = 0;
    /* The register field of a long nop means nothing. */
    if (instruction.kind == SP_INSTRUCTION_PLAIN &&
        details.decoded.meta.category == ZYDIS_CATEGORY_WIDENOP)
        details.decoded.operand_count_visible = 1;
    if (instruction.kind == SP_INSTRUCTION_INVALID ||
        ZYAN_FAILED(ZydisFormatterTokenizeInstruction(
            &formatter, &details.decoded, details.operands, details.decoded.operand_count_visible,
            tokens, sizeof tokens, address, &token, NULL))) {
        append(text, "(bad)");
        return;
    }

    bool indirect = !instruction.has_target && (instruction.kind == SP_INSTRUCTION_CALL ||
                                                instruction.kind == SP_INSTRUCTION_JUMP);
    bool in_operands = false;
    ZydisTokenType previous = ZYDIS_TOKEN_INVALID;
    do {
        ZydisTokenType type;
        ZyanConstCharPointer value;
        ZydisFormatterTokenGetValue(token, &type, &value);
        if (type == ZYDIS_TOKEN_MNEMONIC) {
            append_mnemonic(text, &details, value);
            in_operands = true;
        } else if (type == ZYDIS_TOKEN_WHITESPACE && previous == ZYDIS_TOKEN_MNEMONIC) {
            append(text, indirect ? " *" : " ");
        } else if (type != ZYDIS_TOKEN_WHITESPACE || !in_operands) {
            append(text, value);
        }
        previous = type;
    } while (ZYAN_SUCCESS(ZydisFormatterTokenNext(&token)));
}

bool sp_x86_64_register_number(ZydisRegister part, unsigned *number)
{
    static const uint8_t by_encoding[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return false;
    *number = by_encoding[whole - ZYDIS_REGISTER_RAX];
    return true;
}
