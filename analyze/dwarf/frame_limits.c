#include "analyze/dwarf/frame_limits.h"

#include <limits.h>

enum {
    PRIMARY_MASK = 0xc0,
    /* Entries do not overlap and CIEs are short, so a real section is read less than this often. */
    MOST_READINGS = 8,
};

/* A letter an operand: r a register, n another LEB128 number, b a block, a an address, or a size.
 * libdw stops at an instruction that is not here. */
static const char operands[DW_CFA_advance_loc][4] = {
    [DW_CFA_nop] = "0",
    [DW_CFA_set_loc] = "a",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_register] = "rn",
    [DW_CFA_remember_state] = "0",
    [DW_CFA_restore_state] = "0",
    [DW_CFA_def_cfa] = "nn",
    [DW_CFA_def_cfa_register] = "n",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "b",
    [DW_CFA_expression] = "rb",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_def_cfa_sf] = "nn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_val_expression] = "rb",
    [DW_CFA_MIPS_advance_loc8] = "8",
    [DW_CFA_GNU_window_save] = "0",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "rn",
};

struct check {
    const struct sp_frames *frames;
    const struct sp_frame_section *section;
    struct sp_frame_common common;
    uint64_t checked_common;
    uint8_t *seen; /* a bit for each offset of the section */
    int64_t bytes_allowed;
};

static void read_operand(const struct check *check, char kind, struct sp_cursor *cursor)
{
    if (kind == 'a')
        sp_frames_skip_address(check->frames, &check->common, cursor);
    else if (kind == 'b')
        sp_cursor_take(cursor, sp_read_uleb(cursor));
    else if (kind <= '8')
        sp_cursor_take(cursor, (uint64_t)(kind - '0'));
    else if (sp_read_uleb(cursor) > SP_MAX_CFI_REGISTER && kind == 'r')
        sp_cursor_fail(cursor);
}

/* A malformed operand is refused too, because libdw makes some number of it. */
static bool instructions_are_within(const struct check *check, struct sp_cursor cursor)
{
    for (size_t states = 0; sp_cursor_left(&cursor);) {
        uint8_t opcode = sp_cursor_u8(&cursor);
        if (opcode & PRIMARY_MASK) {
            if ((opcode & PRIMARY_MASK) == DW_CFA_offset)
                sp_read_uleb(&cursor);
            continue;
        }
        if (!*operands[opcode])
            break;
        states += opcode == DW_CFA_remember_state;
        states -= opcode == DW_CFA_restore_state && states;
        if (states > SP_MAX_CFI_STATES)
            return false;
        for (const char *kind = operands[opcode]; *kind; kind++)
            read_operand(check, *kind, &cursor);
    }
    return !cursor.failed;
}

static bool was_seen(const struct check *check, uint64_t offset)
{
    return check->seen[offset / CHAR_BIT] >> offset % CHAR_BIT & 1;
}

static bool entry_is_within(struct check *check, struct sp_cursor *cursor)
{
    const struct sp_frame_common *common = &check->common;
    const uint64_t start = cursor->offset, last_common = common->offset;
    check->seen[start / CHAR_BIT] |= 1U << start % CHAR_BIT;
    struct sp_frame_entry entry =
        sp_frames_read_entry(check->frames, check->section, cursor, &check->common);
    check->bytes_allowed -= (int64_t)(cursor->offset - start);
    if (common->offset != last_common)
        check->bytes_allowed -= (int64_t)common->size;
    if (check->bytes_allowed < 0)
        return false;
    if (entry.instructions.failed)
        return true;
    if (common->offset != check->checked_common &&
        (common->is_unknown || !instructions_are_within(check, common->instructions)))
        return false;
    check->checked_common = common->offset;
    return instructions_are_within(check, entry.instructions);
}

static bool is_at_terminator(struct sp_cursor cursor)
{
    return !sp_cursor_u32(&cursor);
}

/* libdw reads either the entries in turn or those that the table names, by the order of sections.
 */
static bool section_is_within(struct check *check)
{
    const struct sp_bytes bytes = check->section->bytes;
    for (struct sp_cursor all = sp_cursor_at(bytes, 0); !is_at_terminator(all);)
        if (!entry_is_within(check, &all))
            return false;
    if (check->section != &check->frames->eh_frame)
        return true;
    const struct sp_frame_table table = sp_frames_table(check->frames);
    for (size_t i = 0; i < table.count; i++) {
        uint64_t offset = sp_frames_table_row(check->frames, &table, i).entry_offset;
        if (offset >= bytes.size || was_seen(check, offset))
            continue;
        struct sp_cursor cursor = sp_cursor_at(bytes, offset);
        if (!entry_is_within(check, &cursor))
            return false;
    }
    return !table.is_unknown;
}

struct sp_error *sp_frames_check_limits(const struct sp_frames *frames,
                                        const struct sp_frame_section *section, bool *within)
{
    SP_AUTO_FREE uint8_t *seen = calloc(section->bytes.size / CHAR_BIT + 1, 1);
    SP_TRY_ALLOC(seen);
    *within = section_is_within(
        &(struct check){.frames = frames,
                        .section = section,
                        .checked_common = UINT64_MAX,
                        .seen = seen,
                        .bytes_allowed = MOST_READINGS * (int64_t)section->bytes.size});
    return NULL;
}
