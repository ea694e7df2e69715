/* Loads frames and stacks, and applies the filters that look at them. */
#include "analyze/query/row.h"

enum {
    WIDEST_FRAME_CODE = 18
};

static struct sp_error *read_frame(struct sp_row *row, struct sp_profile *profile)
{
    struct sp_profile_frame frame = {.id = sp_row_id(row, profile->frames.count)};
    frame.function_id = sp_row_id(row, profile->functions.count);
    frame.outer_function_id = sp_row_id(row, profile->functions.count);
    frame.module_id = sp_row_reference(row, profile->modules.count);
    frame.file_id = sp_row_reference(row, profile->files.count);
    frame.line = (uint32_t)sp_row_integer(row, 0);
    frame.kind = sp_row_reference(row, SP_PROFILE_JIT + 1);
    frame.inlined = sp_row_amount(row);
    frame.symbol = sp_row_optional_text(row);
    frame.has_address = !sp_row_next_is_null(row);
    frame.address = (uint64_t)sqlite3_column_int64(row->statement, row->column);
    profile->frames.items[frame.id] = frame;
    return NULL;
}

/* The frame that these digits stand for (see _stacks in schema/tables.sql), or NULL. */
static const struct sp_profile_frame *decode_frame(const struct sp_profile *profile,
                                                   const uint8_t *digits, size_t width)
{
    uint64_t code = 0;
    for (size_t i = 0; i < width; i++) {
        if (digits[i] < '0' || digits[i] > '9')
            return NULL;
        code = code * 10 + (digits[i] - '0');
    }
    bool exists = code / 2 < profile->frames.count && profile->frames.items[code / 2].id;
    return exists ? &profile->frames.items[code / 2] : NULL;
}

bool sp_selection_focuses_on(const struct sp_selection *selection, uint32_t function_id)
{
    return selection->focused_functions.count && selection->focused_functions.items[function_id];
}

static uint8_t marks_of(const struct sp_selection *selection, const struct sp_profile_frame *frame,
                        bool is_leaf)
{
    bool in_focus = !selection->focused_functions.count ||
                    selection->focused_functions.items[frame->function_id];
    bool unnamed = is_leaf && selection->profile.functions.items[frame->function_id].unnamed;
    return (in_focus ? SP_STACK_IN_FOCUS : 0) | (unnamed ? SP_STACK_UNNAMED : 0);
}

static bool is_shown(const struct sp_selection *selection, const struct sp_profile_frame *frame,
                     bool is_root)
{
    if (selection->hidden_modules.count && selection->hidden_modules.items[frame->module_id])
        return false;
    return !selection->filter->no_inlines || !frame->inlined || is_root;
}

static struct sp_error *read_stack(struct sp_row *row, struct sp_profile *profile)
{
    struct sp_selection *selection = row->selection;
    uint32_t id = sp_row_id(row, profile->stacks.count);
    size_t width = sp_row_id(row, WIDEST_FRAME_CODE + 1);
    const uint8_t *codes = sqlite3_column_blob(row->statement, row->column);
    size_t size = (size_t)sqlite3_column_bytes(row->statement, row->column);
    if (row->damaged || !codes || size % width)
        return sp_database_damaged(selection->database, "a stack is malformed");

    uint32_t *frame_ids =
        sp_arena_allocate(&selection->stack_storage, size / width * sizeof *frame_ids);
    SP_TRY_ALLOC(frame_ids);
    uint32_t depth = 0;
    for (size_t offset = 0; offset < size; offset += width) {
        const struct sp_profile_frame *frame = decode_frame(profile, codes + offset, width);
        if (!frame)
            return sp_database_damaged(selection->database, "a stack names a missing frame");
        selection->stack_marks.items[id] |= marks_of(selection, frame, offset == 0);
        if (is_shown(selection, frame, offset + width == size))
            frame_ids[depth++] = frame->id;
    }
    if (!depth)
        frame_ids[depth++] = (uint32_t)profile->frames.count - 1;
    profile->stacks.items[id] = (struct sp_profile_stack){frame_ids, depth};
    return NULL;
}

/* It comes last, where read_stack finds it. */
static struct sp_error *add_hidden_frame(struct sp_selection *selection)
{
    struct sp_profile_frame frame = {.id = (uint32_t)selection->profile.frames.count,
                                     .function_id = selection->hidden_function_id,
                                     .outer_function_id = selection->hidden_function_id};
    return sp_vector_push(&selection->profile.frames, frame);
}

struct sp_error *sp_selection_load_stacks(struct sp_selection *selection)
{
    struct sp_profile *profile = &selection->profile;
    if (selection->has_stacks)
        return NULL;
    SP_TRY(sp_read_table(selection, &profile->frames, "_frames",
                         "SELECT frame_id, function_id, outer_function_id, module_id, file_id, "
                         "line, kind, inlined, symbol, address "
                         "FROM _frames LEFT JOIN _symbols USING (symbol_id)",
                         read_frame));
    if (selection->hidden_function_id)
        SP_TRY(add_hidden_frame(selection));
    size_t size;
    SP_TRY(sp_table_size(selection, "_stacks", &size));
    SP_TRY(sp_vector_resize(&profile->stacks, size));
    SP_TRY(sp_vector_resize(&selection->stack_marks, size));
    SP_TRY(sp_read_rows(selection, "SELECT stack_id, width, frames FROM _stacks", read_stack));
    selection->has_stacks = true;
    return NULL;
}
