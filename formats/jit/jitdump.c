#include "formats/base/cursor.h"
#include "formats/base/map.h"
#include "formats/jit/layout.h"
#include "formats/jit/symbols.h"

#define V8_HEADER_PADDING 0xdeadbeef

enum {
    FLAG_CYCLE_TIMES = 1, /* its times are on no clock that we record */
    V8_LINE_SHIFT = 0x40,
};

struct parser {
    sp_jit_symbols *symbols;
    struct sp_map by_code_index;
    /* These records precede the load that they describe. */
    struct sp_bytes lines, eh_frame;
    uint64_t lines_address;
};

static void parse_lines(struct parser *parser, struct sp_cursor *record)
{
    parser->lines_address = sp_cursor_u64(record);
    sp_cursor_take(record, sizeof(uint64_t)); /* their number */
    parser->lines = (struct sp_bytes){record->data + record->offset, sp_cursor_left(record)};
}

/* The data ends with an .eh_frame_hdr, which is of no use for a single function. */
static void parse_unwinding(struct parser *parser, struct sp_cursor *record)
{
    uint64_t size = sp_cursor_u64(record), header_size = sp_cursor_u64(record);
    sp_cursor_take(record, sizeof(uint64_t)); /* how much of it is mapped */
    const uint8_t *data = sp_cursor_take(record, size);
    bool usable = data && header_size < size;
    parser->eh_frame = (struct sp_bytes){data, usable ? size - header_size : 0};
}

static struct sp_error *add(struct parser *parser, const struct sp_cursor *record,
                            uint64_t code_index, struct sp_jit_symbol symbol)
{
    if (record->failed || !sp_jit_symbol_is_sound(&symbol))
        return NULL;
    SP_TRY(sp_map_set(&parser->by_code_index, code_index, parser->symbols->count));
    return sp_vector_push(parser->symbols, symbol);
}

static struct sp_error *parse_load(struct parser *parser, struct sp_cursor *record,
                                   uint64_t time_ns)
{
    struct sp_jit_symbol symbol = {.time_ns = time_ns, .eh_frame = parser->eh_frame};
    sp_cursor_take(record, 2 * sizeof(uint64_t)); /* pid and tid, and the address again */
    symbol.start = symbol.lines_origin = sp_cursor_u64(record);
    symbol.size = sp_cursor_u64(record);
    uint64_t code_index = sp_cursor_u64(record);
    symbol.name = sp_cursor_string(record);
    if (parser->lines_address == symbol.start)
        symbol.lines = parser->lines;
    parser->lines = parser->eh_frame = (struct sp_bytes){0};
    if (strlen(symbol.name) > SP_MAX_JIT_NAME_LENGTH)
        return NULL;
    return add(parser, record, code_index, symbol);
}

static struct sp_error *parse_move(struct parser *parser, struct sp_cursor *record,
                                   uint64_t time_ns)
{
    sp_cursor_take(record, 3 * sizeof(uint64_t)); /* pid and tid, the new and the old address */
    uint64_t start = sp_cursor_u64(record);
    sp_cursor_take(record, sizeof(uint64_t)); /* the size, which stays */
    uint64_t code_index = sp_cursor_u64(record);
    const struct sp_map_entry *known = sp_map_find(&parser->by_code_index, code_index);
    if (!known)
        return NULL;
    struct sp_jit_symbol symbol = parser->symbols->items[known->value];
    symbol.start = start;
    symbol.time_ns = time_ns;
    return add(parser, record, code_index, symbol);
}

/* V8 adds the size of an ELF header to the address of each line, to suit perf. Where it does, no
 * function has a line in its first bytes. */
static void undo_line_shift(sp_jit_symbols *symbols, size_t first)
{
    for (size_t i = first; i < symbols->count; i++) {
        const struct sp_jit_symbol *symbol = &symbols->items[i];
        struct sp_cursor lines = sp_cursor_over(symbol->lines.data, symbol->lines.size);
        if (sp_cursor_u64(&lines) - symbol->lines_origin < V8_LINE_SHIFT && !lines.failed)
            return;
    }
    for (size_t i = first; i < symbols->count; i++)
        symbols->items[i].lines_origin += V8_LINE_SHIFT;
}

/* For interpreted (~) and baseline (^) code, V8 gives offsets in the bytecode as addresses. */
static void drop_bytecode_lines(sp_jit_symbols *symbols, size_t first)
{
    for (size_t i = first; i < symbols->count; i++) {
        const char *colon = strchr(symbols->items[i].name, ':');
        if (colon && (colon[1] == '~' || colon[1] == '^'))
            symbols->items[i].lines = (struct sp_bytes){0};
    }
}

static struct sp_error *parse_records(struct parser *parser, struct sp_cursor *cursor, bool timed)
{
    for (;;) {
        uint32_t type = sp_cursor_u32(cursor), size = sp_cursor_u32(cursor);
        uint64_t stamp = sp_cursor_u64(cursor), time_ns = timed ? stamp : 0;
        struct sp_cursor record = sp_cursor_slice(cursor, (uint64_t)size - SP_JITDUMP_PREFIX_SIZE);
        if (cursor->failed)
            return NULL;
        if (type == SP_JITDUMP_LOAD)
            SP_TRY(parse_load(parser, &record, time_ns));
        else if (type == SP_JITDUMP_MOVE)
            SP_TRY(parse_move(parser, &record, time_ns));
        else if (type == SP_JITDUMP_LINES)
            parse_lines(parser, &record);
        else if (type == SP_JITDUMP_UNWINDING)
            parse_unwinding(parser, &record);
    }
}

struct sp_error *sp_jitdump_parse(struct sp_bytes dump, sp_jit_symbols *symbols)
{
    struct sp_cursor cursor = sp_cursor_over(dump.data, dump.size);
    uint32_t magic = sp_cursor_u32(&cursor);
    sp_cursor_take(&cursor, sizeof(uint32_t)); /* the version */
    uint32_t header_size = sp_cursor_u32(&cursor);
    sp_cursor_take(&cursor, sizeof(uint32_t)); /* the machine */
    uint32_t padding = sp_cursor_u32(&cursor);
    sp_cursor_take(&cursor, sizeof(uint32_t) + sizeof(uint64_t)); /* the pid and the time */
    uint64_t flags = sp_cursor_u64(&cursor);
    sp_cursor_take(&cursor, (uint64_t)header_size - SP_JITDUMP_HEADER_SIZE);
    if (magic != SP_JITDUMP_MAGIC)
        return NULL;

    size_t first = symbols->count;
    struct parser parser = {.symbols = symbols};
    struct sp_error *error = parse_records(&parser, &cursor, !(flags & FLAG_CYCLE_TIMES));
    sp_map_free(&parser.by_code_index);
    if (padding == V8_HEADER_PADDING) {
        undo_line_shift(symbols, first);
        drop_bytecode_lines(symbols, first);
    }
    return error;
}
