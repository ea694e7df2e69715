#include "analyze/dwarf/frame_limits.h"
#include "tests/unit/support/check.h"

#define BYTES(text) ((struct sp_bytes){(const uint8_t *)(text), sizeof(text) - 1})
#define NOTHING BYTES("")
#define HUGE_REGISTER BYTES("\x07\xab\x90\xff\x1f")

static void append_u32(struct sp_buffer *section, size_t value)
{
    sp_buffer_append(section, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static void append_entry(struct sp_buffer *section, size_t link, struct sp_bytes fields,
                         struct sp_bytes instructions)
{
    append_u32(section, sizeof(uint32_t) + fields.size + instructions.size);
    append_u32(section, link);
    sp_buffer_append(section, fields.data, fields.size);
    sp_buffer_append(section, instructions.data, instructions.size);
}

/* As gcc writes .eh_frame: "zR", with addresses of four bytes. */
static void append_function(struct sp_buffer *section, struct sp_bytes common, struct sp_bytes own)
{
    const size_t start = section->size;
    append_entry(section, 0, BYTES("\1zR\0\1\x78\x10\1\x1b"), common);
    append_entry(section, section->size + 4 - start, BYTES("\0\x10\0\0\x20\0\0\0\0"), own);
}

static bool is_within(const struct sp_buffer *section, struct sp_bytes header)
{
    const struct sp_frames frames = {.eh_frame_hdr = {.bytes = header},
                                     .eh_frame = {.bytes = {section->data, section->size}},
                                     .address_size = 8};
    bool within = false;
    REQUIRE_OK(sp_frames_check_limits(&frames, &frames.eh_frame, &within));
    return within;
}

static void expect_in_either_entry(struct sp_bytes instructions, bool within)
{
    SP_AUTO_BUFFER struct sp_buffer in_common = {0};
    SP_AUTO_BUFFER struct sp_buffer in_own = {0};
    append_function(&in_common, instructions, NOTHING);
    append_function(&in_own, NOTHING, instructions);
    assert_int_equal(is_within(&in_common, NOTHING), within);
    assert_int_equal(is_within(&in_own, NOTHING), within);
}

static void limits_each_instruction_that_names_a_register(void **state)
{
    static const uint8_t opcodes[] = {DW_CFA_offset_extended,
                                      DW_CFA_restore_extended,
                                      DW_CFA_undefined,
                                      DW_CFA_same_value,
                                      DW_CFA_register,
                                      DW_CFA_expression,
                                      DW_CFA_val_offset,
                                      DW_CFA_val_offset_sf,
                                      DW_CFA_offset_extended_sf,
                                      DW_CFA_val_expression,
                                      DW_CFA_GNU_negative_offset_extended};
    (void)state;
    for (size_t i = 0; i < SP_COUNT_OF(opcodes); i++) {
        const uint8_t highest[] = {opcodes[i], 0xff, 1, 0}, too_high[] = {opcodes[i], 0x80, 2, 0};
        expect_in_either_entry((struct sp_bytes){highest, sizeof highest}, true);
        expect_in_either_entry((struct sp_bytes){too_high, sizeof too_high}, false);
    }
    expect_in_either_entry(BYTES("\x07\xff\xff\xff"), false);
}

static void takes_no_operand_for_an_instruction(void **state)
{
    (void)state;
    expect_in_either_entry(BYTES("\x0f\3\x07\x80\x7f"), true); /* an expression */
    expect_in_either_entry(BYTES("\x04\x07\x80\x7f\0"), true); /* an advance */
    expect_in_either_entry(BYTES("\x01\0\x07\x80\x7f"), true); /* an address */
    expect_in_either_entry(BYTES("\x86\x07\x90\x7f"), true);   /* two offsets */
    expect_in_either_entry(BYTES("\x0f\1\0\x07\x80\x7f"), false);
    expect_in_either_entry(BYTES("\x01\0\0\0\0\x07\x80\x7f"), false);
}

static void limits_the_states_that_are_remembered_at_once(void **state)
{
    uint8_t instructions[4 * SP_MAX_CFI_STATES];
    (void)state;
    memset(instructions, DW_CFA_remember_state, sizeof instructions);
    expect_in_either_entry((struct sp_bytes){instructions, SP_MAX_CFI_STATES}, true);
    expect_in_either_entry((struct sp_bytes){instructions, SP_MAX_CFI_STATES + 1}, false);
    for (size_t i = 1; i < sizeof instructions; i += 2)
        instructions[i] = DW_CFA_restore_state;
    expect_in_either_entry((struct sp_bytes){instructions, sizeof instructions}, true);
}

static void checks_an_entry_that_only_the_table_reaches(void **state)
{
    SP_AUTO_BUFFER struct sp_buffer section = {0};
    SP_AUTO_BUFFER struct sp_buffer header = {0};
    (void)state;
    append_u32(&section, 0);
    append_function(&section, NOTHING, HUGE_REGISTER);
    assert_true(is_within(&section, NOTHING));

    sp_buffer_append(&header, "\1\x03\x03\x3b", 4);
    append_u32(&header, 0);
    append_u32(&header, 1);
    append_u32(&header, 0x1000);
    append_u32(&header, 4 + 17); /* past the terminator and the CIE */
    assert_false(is_within(&section, (struct sp_bytes){header.data, header.size}));
}

static void checks_debug_frame(void **state)
{
    (void)state;
    for (int huge = 0; huge < 2; huge++) {
        SP_AUTO_BUFFER struct sp_buffer section = {0};
        append_entry(&section, UINT32_MAX, BYTES("\3S\0\1\x78\x10"), NOTHING);
        append_entry(&section, 0, BYTES("\x07\x80\x7f\0\0\0\0\0\x20\0\0\0\0\0\0\0"),
                     huge ? HUGE_REGISTER : NOTHING);
        const struct sp_frames frames = {.debug_frame = {.bytes = {section.data, section.size}},
                                         .address_size = 8};
        bool within = huge;
        REQUIRE_OK(sp_frames_check_limits(&frames, &frames.debug_frame, &within));
        assert_int_equal(within, !huge);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(limits_each_instruction_that_names_a_register),
        cmocka_unit_test(takes_no_operand_for_an_instruction),
        cmocka_unit_test(limits_the_states_that_are_remembered_at_once),
        cmocka_unit_test(checks_an_entry_that_only_the_table_reaches),
        cmocka_unit_test(checks_debug_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
