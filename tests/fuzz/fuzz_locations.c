/* The input is the DWARF sections of a binary. Every parameter's type is taken apart, and its
 * location is read and evaluated all over the code. This is far quicker than the target `values`.
 */
#include "analyze/dwarf/locations.h"
#include "analyze/module/debug_parts.h"
#include "analyze/module/module_files.h"
#include "analyze/values/fields.h"
#include "analyze/values/pieces.h"
#include "tests/fuzz/sections.h"
#include "tests/fuzz/support.h"

enum {
    ADDRESS_STEP = 29,
    STACK_ADDRESS = 0x7000000,
};

/* tests/fuzz/run makes seeds in this order. */
static const char *const section_names[] = {".debug_info",       ".debug_abbrev", ".debug_loc",
                                            ".debug_loclists",   ".debug_addr",   ".debug_str",
                                            ".debug_str_offsets"};

static void evaluate(const struct sp_piece *piece)
{
    static const uint64_t stack[] = {STACK_ADDRESS + 8, 1, UINT64_MAX, STACK_ADDRESS};
    struct sp_machine machine = {.stack = {STACK_ADDRESS, {(const uint8_t *)stack, sizeof stack}}};
    machine.registers.known = SP_REGISTER_BIT(SP_X86_64_PC) - 1;
    for (size_t i = 0; i < SP_X86_64_PC; i++)
        machine.registers.values[i] = STACK_ADDRESS + 8 * (i % SP_COUNT_OF(stack));
    sp_fuzz_require(piece->expression.count <= SP_MOST_PIECE_OPERATIONS, "a piece fits the reader");
    sp_fuzz_require(piece->in_register < SP_MAX_REGISTERS, "a piece is in a register that exists");
    uint64_t cfa = STACK_ADDRESS + sizeof stack, result;
    bool is_value;
    sp_expression_evaluate(piece->expression, &machine, &cfa, &result, &is_value);
}

static void read_parameter(const struct sp_die *parameter)
{
    SP_AUTO_ARENA struct sp_arena arena = {0};
    struct sp_argument_fields fields;
    sp_fuzz_must(sp_fields_of(parameter, "parameter", &arena, &fields));
    for (size_t i = 0; i < fields.count; i++) {
        sp_fuzz_touch_string(fields.items[i].name);
        sp_fuzz_touch_string(fields.items[i].type);
    }

    const struct sp_piece_context context = {
        .owner = parameter, .arena = &arena, .sp = SP_X86_64_SP, .base_is_cfa = true};
    struct sp_pieces pieces;
    struct sp_dwarf_value constant;
    if (sp_die_attribute(parameter, DW_AT_const_value, &constant))
        sp_fuzz_must(sp_pieces_of_constant(&context, constant, &pieces));
    for (uint64_t offset = 0; offset < SP_FUZZ_CODE_SIZE; offset += ADDRESS_STEP) {
        struct sp_dwarf_location location =
            sp_die_location(parameter, DW_AT_location, SP_FUZZ_CODE_START + offset);
        sp_fuzz_must(sp_pieces_of_expression(&context, location.expression, &pieces));
        for (size_t i = 0; i < pieces.count; i++)
            evaluate(&pieces.items[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SP_AUTO(sp_fuzz_binary_destroy)
    struct sp_elf_file *binary = sp_fuzz_binary_create((struct sp_bytes){data, size}, section_names,
                                                       SP_COUNT_OF(section_names));
    const struct sp_module module = sp_fuzz_module_of(binary);
    SP_AUTO(sp_debug_info_destroy) struct sp_debug_info *info = NULL;
    sp_fuzz_must(sp_debug_info_open(&module, &info));
    if (!info)
        return 0;
    sp_fuzz_must(sp_debug_info_read_locations(info));
    SP_FOR_EACH (unit, &info->dwarf->units) {
        struct sp_die root, die;
        sp_fuzz_must(sp_unit_load(unit));
        if (!sp_die_read(unit, unit->root_offset, &root))
            continue;
        for (struct sp_die_walk walk = sp_die_walk_below(&root);
             sp_die_walk_next(&walk, SP_DIE_ANY, &die);) {
            if (die.tag == DW_TAG_formal_parameter)
                read_parameter(&die);
        }
    }
    return 0;
}
