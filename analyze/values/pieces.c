#include "analyze/values/pieces.h"

#include "formats/base/text.h"

enum {
    WORD = 8,
    /* The size of a piece that is the whole object. */
    WHOLE = 1 << 20,
};

struct translator {
    const struct sp_piece_context *context;
    struct sp_cursor cursor;
    struct sp_pieces *pieces;
    uint64_t object_offset;

    /* The piece that is being read. */
    struct sp_piece piece;
    Dwarf_Op operations[SP_MOST_PIECE_OPERATIONS];
    size_t operation_count, start;
    struct sp_bytes constant;
    bool is_unusable, is_typed;
};

static void begin_piece(struct translator *translator)
{
    translator->piece = (struct sp_piece){.in_register = SP_NO_REGISTER};
    translator->operation_count = 0;
    translator->start = translator->cursor.offset;
    translator->constant = (struct sp_bytes){0};
    translator->is_unusable = false;
    translator->is_typed = false;
}

static void emit(struct translator *translator, uint8_t atom, uint64_t number, uint64_t number2)
{
    if (translator->operation_count == SP_MOST_PIECE_OPERATIONS) {
        translator->is_unusable = true;
        return;
    }
    translator->operations[translator->operation_count++] =
        (Dwarf_Op){.atom = atom, .number = number, .number2 = number2};
}

static void emit_register(struct translator *translator, uint64_t number, int64_t offset)
{
    const struct sp_piece_context *context = translator->context;
    if (number == context->sp || number == (uint64_t)context->base_register)
        translator->piece.needs_frame = true;
    else
        translator->piece.reads_registers = true;
    emit(translator, DW_OP_bregx, number, (uint64_t)offset);
}

static void emit_frame_offset(struct translator *translator, int64_t offset)
{
    const struct sp_piece_context *context = translator->context;
    if (context->base_is_cfa) {
        emit(translator, DW_OP_call_frame_cfa, 0, 0);
        emit(translator, DW_OP_plus_uconst, (uint64_t)offset, 0);
    } else if (context->base_register != SP_NO_REGISTER) {
        emit_register(translator, (uint64_t)context->base_register, offset);
    } else {
        translator->is_unusable = true;
    }
}

static void name_register(struct translator *translator, uint64_t number)
{
    if (translator->operation_count || number >= SP_MAX_REGISTERS)
        translator->is_unusable = true;
    emit_register(translator, number, 0);
    translator->piece.is_value = true;
    translator->piece.in_register = (int)number;
}

static struct sp_bytes read_block(struct sp_cursor *cursor)
{
    struct sp_cursor block = sp_cursor_slice(cursor, sp_read_uleb(cursor));
    return (struct sp_bytes){block.data, block.size};
}

static void emit_entry_value(struct translator *translator)
{
    int number = sp_register_of_expression(read_block(&translator->cursor));
    if (number == SP_NO_REGISTER)
        translator->is_unusable = true;
    emit(translator, DW_OP_entry_value, (uint64_t)number, 0);
}

/* LLVM makes up types such as DW_ATE_unsigned_1, whose size in bytes is rounded. */
static bool has_whole_bytes(const struct sp_die *type, uint64_t size)
{
    const char *name = sp_die_string(type, SP_DIE_NAME);
    if (!name || !sp_starts_with(name, "DW_ATE_"))
        return true;
    return strtoull(strrchr(name, '_') + 1, NULL, 10) == 8 * size;
}

/* A conversion between integers keeps the low bits, and extends them. */
static void emit_conversion(struct translator *translator)
{
    struct sp_unit *unit = translator->context->owner->unit;
    uint64_t type_offset = sp_read_uleb(&translator->cursor);
    translator->is_typed = type_offset != 0;
    if (!type_offset)
        return;
    struct sp_die type;
    struct sp_dwarf_value size, encoding;
    if (!sp_die_read(unit, unit->offset + type_offset, &type) ||
        !sp_die_attribute(&type, DW_AT_byte_size, &size) || !size.number || size.number > WORD ||
        !has_whole_bytes(&type, size.number) ||
        !sp_die_attribute(&type, DW_AT_encoding, &encoding) || encoding.number < DW_ATE_signed ||
        encoding.number > DW_ATE_unsigned_char) {
        translator->is_unusable = true;
        return;
    }
    bool is_signed = encoding.number == DW_ATE_signed || encoding.number == DW_ATE_signed_char;
    uint64_t unused_bits = 64 - 8 * size.number;
    emit(translator, DW_OP_constu, unused_bits, 0);
    emit(translator, DW_OP_shl, 0, 0);
    emit(translator, DW_OP_constu, unused_bits, 0);
    emit(translator, is_signed ? DW_OP_shra : DW_OP_shr, 0, 0);
}

static uint64_t read_constant(struct sp_cursor *cursor, uint8_t atom)
{
    /* clang-format off */
    switch (atom) {
    case DW_OP_const1u: return sp_cursor_u8(cursor);
    case DW_OP_const1s: return (uint64_t)(int8_t)sp_cursor_u8(cursor);
    case DW_OP_const2u: return sp_cursor_u16(cursor);
    case DW_OP_const2s: return (uint64_t)(int16_t)sp_cursor_u16(cursor);
    case DW_OP_const4u: return sp_cursor_u32(cursor);
    case DW_OP_const4s: return (uint64_t)(int32_t)sp_cursor_u32(cursor);
    case DW_OP_constu:  return sp_read_uleb(cursor);
    case DW_OP_consts:  return (uint64_t)sp_read_sleb(cursor);
    default:            return sp_cursor_u64(cursor);
    }
    /* clang-format on */
}

/* Whether a shift to the right would undo one to the left, as in extending a sign. */
static bool is_extending(const struct translator *translator)
{
    if (translator->operation_count < 3)
        return false;
    const Dwarf_Op *last = &translator->operations[translator->operation_count - 3];
    return last[0].atom == DW_OP_constu && last[1].atom == DW_OP_shl &&
           last[2].atom == DW_OP_constu && last[0].number == last[2].number;
}

/* Both gcc and LLVM describe 32-bit arithmetic on whole registers, whose upper half may hold
 * anything. So there is no division, comparison or other shift to the right here.
 *
 * An operation that is not here may have operands, so it fails the cursor. */
static void translate_operation(struct translator *translator, uint8_t atom)
{
    struct sp_cursor *cursor = &translator->cursor;
    const struct sp_unit *unit = translator->context->owner->unit;
    uint64_t number;
    switch (atom) {
    case DW_OP_reg0 ... DW_OP_reg31:
        name_register(translator, atom - DW_OP_reg0);
        break;
    case DW_OP_regx:
        name_register(translator, sp_read_uleb(cursor));
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        emit_register(translator, atom - DW_OP_breg0, sp_read_sleb(cursor));
        break;
    case DW_OP_bregx:
        number = sp_read_uleb(cursor);
        emit_register(translator, number, sp_read_sleb(cursor));
        break;
    case DW_OP_fbreg:
        emit_frame_offset(translator, sp_read_sleb(cursor));
        break;
    case DW_OP_const1u ... DW_OP_consts:
        emit(translator, DW_OP_constu, read_constant(cursor, atom), 0);
        break;
    case DW_OP_addr:
        emit(translator, DW_OP_addr, sp_cursor_integer(cursor, unit->format.address_size), 0);
        break;
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        emit(translator, DW_OP_addr, sp_unit_indexed_address(unit, sp_read_uleb(cursor)), 0);
        break;
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        emit_entry_value(translator);
        break;
    case DW_OP_plus_uconst:
        emit(translator, atom, sp_read_uleb(cursor), 0);
        break;
    case DW_OP_pick:
        emit(translator, atom, sp_cursor_u8(cursor), 0);
        break;
    case DW_OP_deref_size:
        translator->piece.reads_memory = true;
        emit(translator, atom, sp_cursor_u8(cursor), 0);
        break;
    case DW_OP_deref:
        translator->piece.reads_memory = true;
        emit(translator, atom, 0, 0);
        break;
    case DW_OP_shr:
    case DW_OP_shra:
        if (!is_extending(translator))
            translator->is_unusable = true;
        emit(translator, atom, 0, 0);
        break;
    case DW_OP_lit0 ... DW_OP_lit31:
        emit(translator, DW_OP_constu, atom - DW_OP_lit0, 0);
        break;
    case DW_OP_dup ... DW_OP_over:
    case DW_OP_swap:
    case DW_OP_rot:
    case DW_OP_and:
    case DW_OP_minus:
    case DW_OP_mul ... DW_OP_plus:
    case DW_OP_shl:
    case DW_OP_xor:
    case DW_OP_nop:
    case DW_OP_call_frame_cfa:
        emit(translator, atom, 0, 0);
        break;
    case DW_OP_implicit_value:
        translator->constant = read_block(cursor);
        break;
    default:
        sp_cursor_fail(cursor);
    }
}

static void read_operation(struct translator *translator, uint8_t atom)
{
    /* Nothing may follow what ends a piece. */
    if (translator->piece.is_value || translator->constant.size)
        translator->is_unusable = true;
    if (atom == DW_OP_stack_value) {
        emit(translator, DW_OP_nop, 0, 0);
        translator->piece.is_value = true;
    } else if (atom == DW_OP_convert || atom == DW_OP_GNU_convert) {
        emit_conversion(translator);
    } else {
        /* The evaluator's arithmetic has no types. */
        if (translator->is_typed)
            translator->is_unusable = true;
        translate_operation(translator, atom);
    }
}

static struct sp_error *add_piece(struct sp_pieces *pieces, struct sp_arena *arena,
                                  struct sp_piece piece)
{
    if (pieces->count == SP_MOST_PIECES)
        return NULL;
    if (piece.is_value)
        piece.size = SP_MIN(piece.size, WORD);
    size_t size = piece.expression.count * sizeof *piece.expression.operations;
    SP_TRY_ALLOC(piece.expression.operations =
                     sp_arena_copy(arena, piece.expression.operations, size));
    pieces->items[pieces->count++] = piece;
    return NULL;
}

static struct sp_error *add_number(struct sp_pieces *pieces, struct sp_arena *arena,
                                   uint64_t offset, uint64_t size, uint64_t number)
{
    const Dwarf_Op operation = {.atom = DW_OP_constu, .number = number};
    const struct sp_piece piece = {.offset = offset,
                                   .size = size,
                                   .expression = {&operation, 1},
                                   .is_value = true,
                                   .in_register = SP_NO_REGISTER};
    return add_piece(pieces, arena, piece);
}

static struct sp_error *add_bytes(struct sp_pieces *pieces, struct sp_arena *arena, uint64_t offset,
                                  struct sp_bytes bytes)
{
    struct sp_cursor cursor = sp_cursor_at(bytes, 0);
    while (sp_cursor_left(&cursor) && pieces->count < SP_MOST_PIECES) {
        uint64_t start = offset + cursor.offset;
        size_t size = SP_MIN(sp_cursor_left(&cursor), WORD);
        SP_TRY(add_number(pieces, arena, start, size, sp_cursor_integer(&cursor, size)));
    }
    return NULL;
}

static struct sp_error *end_piece(struct translator *translator, uint64_t size)
{
    struct sp_arena *arena = translator->context->arena;
    struct sp_piece piece = translator->piece;
    piece.offset = translator->object_offset;
    piece.size = size;
    piece.expression = (struct sp_expression){translator->operations, translator->operation_count};
    translator->object_offset += size;
    if (translator->is_unusable || translator->cursor.failed)
        return NULL;
    if (translator->constant.size) {
        translator->constant.size = SP_MIN(translator->constant.size, size);
        return add_bytes(translator->pieces, arena, piece.offset, translator->constant);
    }
    return piece.expression.count ? add_piece(translator->pieces, arena, piece) : NULL;
}

struct sp_error *sp_pieces_of_expression(const struct sp_piece_context *context,
                                         struct sp_bytes expression, struct sp_pieces *pieces)
{
    struct translator translator = {
        .context = context, .cursor = sp_cursor_at(expression, 0), .pieces = pieces};
    struct sp_cursor *cursor = &translator.cursor;
    pieces->count = 0;
    begin_piece(&translator);
    while (sp_cursor_left(cursor)) {
        uint8_t atom = sp_cursor_u8(cursor);
        if (atom != DW_OP_piece) {
            read_operation(&translator, atom);
            continue;
        }
        uint64_t size = sp_read_uleb(cursor);
        SP_TRY(end_piece(&translator, SP_MIN(size, WHOLE)));
        begin_piece(&translator);
    }
    return translator.start == 0 ? end_piece(&translator, WHOLE) : NULL;
}

struct sp_error *sp_pieces_of_constant(const struct sp_piece_context *context,
                                       struct sp_dwarf_value constant, struct sp_pieces *pieces)
{
    struct sp_bytes bytes;
    pieces->count = 0;
    if (sp_die_block(context->owner, constant, &bytes))
        return add_bytes(pieces, context->arena, 0, bytes);
    switch (constant.form) {
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_data4:
    case DW_FORM_data8:
    case DW_FORM_sdata:
    case DW_FORM_udata:
    case DW_FORM_implicit_const:
        return add_number(pieces, context->arena, 0, WORD, constant.number);
    default:
        return NULL;
    }
}

const struct sp_piece *sp_piece_holding(const struct sp_pieces *pieces, uint64_t offset,
                                        uint64_t size)
{
    for (size_t i = 0; i < pieces->count; i++) {
        const struct sp_piece *piece = &pieces->items[i];
        if (piece->offset <= offset && offset + size <= piece->offset + piece->size)
            return piece;
    }
    return NULL;
}

int sp_register_of_expression(struct sp_bytes expression)
{
    struct sp_cursor cursor = sp_cursor_at(expression, 0);
    uint8_t atom = sp_cursor_u8(&cursor);
    uint64_t number = SP_MAX_REGISTERS;
    if (atom == DW_OP_regx)
        number = sp_read_uleb(&cursor);
    else if (atom >= DW_OP_reg0 && atom <= DW_OP_reg31)
        number = atom - DW_OP_reg0;
    if (cursor.failed || sp_cursor_left(&cursor) || number >= SP_MAX_REGISTERS)
        return SP_NO_REGISTER;
    return (int)number;
}
