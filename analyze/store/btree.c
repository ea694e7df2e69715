#include "analyze/store/btree.h"

#include <assert.h>
#include <endian.h>
#include <stdio.h>

enum {
    PAGE_SIZE = SP_STAGED_PAGE_SIZE,
    PAGE_NUMBER_SIZE = 4,
    CELL_POINTER_SIZE = 2,
    LONGEST_VARINT = 9,
    LEAF_HEADER_SIZE = 8,
    INTERIOR_HEADER_SIZE = 12,
    MOST_LEVELS = 6, /* a page has hundreds of children, and a file has 2^32 pages */
    MOST_ENTRY_VALUES = 3,
    LONGEST_ENTRY = 2 + MOST_ENTRY_VALUES * (1 + sizeof(int64_t)),
    /* How much of a record stays in its leaf. */
    MOST_LOCAL = PAGE_SIZE - 35,
    LEAST_LOCAL = (PAGE_SIZE - 12) * 32 / 255 - 23,
    OVERFLOW_CAPACITY = PAGE_SIZE - PAGE_NUMBER_SIZE,
};

enum page_type {
    INDEX_INTERIOR = 2,
    TABLE_INTERIOR = 5,
    INDEX_LEAF = 10,
    TABLE_LEAF = 13,
};

enum serial_type {
    SERIAL_NULL = 0,
    SERIAL_48_BITS = 5,
    SERIAL_64_BITS = 6,
    SERIAL_ZERO = 8,
    SERIAL_ONE = 9,
    SERIAL_BLOB = 12, /* plus twice its size */
};

/* Cells fill it from the end, and their pointers from the start. */
struct page {
    uint8_t bytes[PAGE_SIZE];
    size_t cell_count, cells_size, last_cell_size;
};

struct sp_btree {
    struct sp_connection *connection;
    bool is_index;
    int64_t last_id;
    struct sp_buffer record;
    size_t top_level;
    struct page levels[MOST_LEVELS]; /* the page being filled at each; the leaf is first */
};

struct sp_error *sp_btree_create(struct sp_connection *connection, bool is_index,
                                 struct sp_btree **tree)
{
    SP_TRY_ALLOC(*tree = calloc(1, sizeof **tree));
    (*tree)->connection = connection;
    (*tree)->is_index = is_index;
    return NULL;
}

void sp_btree_destroy(struct sp_btree *tree)
{
    if (tree)
        sp_buffer_free(&tree->record);
    free(tree);
}

static void put_16(uint8_t *out, size_t value)
{
    uint16_t big_endian = htobe16((uint16_t)value);
    memcpy(out, &big_endian, sizeof big_endian);
}

static void put_32(uint8_t *out, uint32_t value)
{
    uint32_t big_endian = htobe32(value);
    memcpy(out, &big_endian, sizeof big_endian);
}

static size_t varint_size(uint64_t value)
{
    size_t size = 1;
    while (size < LONGEST_VARINT && value >> (7 * size))
        size++;
    return size;
}

/* Seven bits a byte, the highest first, except that a ninth byte has eight. */
static uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    size_t size = varint_size(value);
    unsigned last_bits = size == LONGEST_VARINT ? 8 : 7;
    out[size - 1] = (uint8_t)(value & ((1u << last_bits) - 1));
    value >>= last_bits;
    for (size_t i = size - 1; i > 0; i--) {
        out[i - 1] = (uint8_t)(value | 0x80);
        value >>= 7;
    }
    return out + size;
}

/* Returns the end of the value. There must be room for eight bytes. */
static inline uint8_t *put_integer(uint8_t *out, int64_t value, uint8_t *type)
{
    static const struct {
        uint8_t type, size;
    } by_bytes_needed[] = {[1] = {1, 1},
                           {2, 2},
                           {3, 3},
                           {4, 4},
                           {SERIAL_48_BITS, 6},
                           {SERIAL_48_BITS, 6},
                           {SERIAL_64_BITS, 8},
                           {SERIAL_64_BITS, 8}};
    if (value == 0 || value == 1) {
        *type = value == 0 ? SERIAL_ZERO : SERIAL_ONE;
        return out;
    }
    int bytes_needed = 8 - __builtin_clrsbll(value) / 8;
    *type = by_bytes_needed[bytes_needed].type;
    size_t size = by_bytes_needed[bytes_needed].size;
    uint64_t big_endian = htobe64((uint64_t)value << (64 - 8 * size));
    memcpy(out, &big_endian, sizeof big_endian);
    return out + size;
}

static size_t header_size(size_t level)
{
    return level == 0 ? LEAF_HEADER_SIZE : INTERIOR_HEADER_SIZE;
}

static enum page_type type_of(const struct sp_btree *tree, size_t level)
{
    if (tree->is_index)
        return level == 0 ? INDEX_LEAF : INDEX_INTERIOR;
    return level == 0 ? TABLE_LEAF : TABLE_INTERIOR;
}

/* An interior page has one child more than it has cells: `last_child`. */
static void complete_page(struct sp_btree *tree, size_t level, uint32_t last_child)
{
    struct page *page = &tree->levels[level];
    size_t pointers_end = header_size(level) + page->cell_count * CELL_POINTER_SIZE;
    memset(page->bytes + pointers_end, 0, PAGE_SIZE - page->cells_size - pointers_end);
    page->bytes[0] = type_of(tree, level);
    put_16(page->bytes + 3, page->cell_count);
    put_16(page->bytes + 5, PAGE_SIZE - page->cells_size);
    if (level > 0)
        put_32(page->bytes + 8, last_child);
    page->cell_count = 0;
    page->cells_size = 0;
}

static bool has_room(const struct sp_btree *tree, size_t level, size_t cell_size)
{
    const struct page *page = &tree->levels[level];
    size_t pointers_size = (page->cell_count + 1) * CELL_POINTER_SIZE;
    return header_size(level) + pointers_size + page->cells_size + cell_size <= PAGE_SIZE;
}

/* The caller fills the cell in. */
static uint8_t *place_cell(struct sp_btree *tree, size_t level, size_t size)
{
    struct page *page = &tree->levels[level];
    page->cells_size += size;
    page->last_cell_size = size;
    size_t offset = PAGE_SIZE - page->cells_size;
    put_16(page->bytes + header_size(level) + page->cell_count * CELL_POINTER_SIZE, offset);
    page->cell_count++;
    return page->bytes + offset;
}

/* Writes a full page, and gives its parent a cell for it: its number, and the key that divides it
 * from the next. A table's leaf lends its last id for that. Any other page gives up its last cell.
 */
static struct sp_error *start_next_page(struct sp_btree *tree, size_t level)
{
    assert(level + 1 < MOST_LEVELS);
    struct page *page = &tree->levels[level];
    uint8_t cell[PAGE_NUMBER_SIZE + LONGEST_ENTRY];
    uint8_t *key = cell + PAGE_NUMBER_SIZE;
    size_t key_size;
    uint32_t last_child = 0;
    if (level == 0 && !tree->is_index) {
        key_size = (size_t)(put_varint(key, (uint64_t)tree->last_id) - key);
    } else {
        const uint8_t *last_cell = page->bytes + PAGE_SIZE - page->cells_size;
        size_t child_size = level == 0 ? 0 : PAGE_NUMBER_SIZE;
        key_size = page->last_cell_size - child_size;
        memcpy(&last_child, last_cell, child_size);
        memcpy(key, last_cell + child_size, key_size);
        page->cells_size -= page->last_cell_size;
        page->cell_count--;
    }
    complete_page(tree, level, be32toh(last_child));
    uint32_t number;
    SP_TRY(sp_connection_add_page(tree->connection, page->bytes, &number));
    put_32(cell, number);

    size_t size = PAGE_NUMBER_SIZE + key_size;
    if (!has_room(tree, level + 1, size))
        SP_TRY(start_next_page(tree, level + 1));
    memcpy(place_cell(tree, level + 1, size), cell, size);
    tree->top_level = SP_MAX(tree->top_level, level + 1);
    return NULL;
}

static size_t local_size_of(size_t record_size)
{
    if (record_size <= MOST_LOCAL)
        return record_size;
    size_t size = LEAST_LOCAL + (record_size - LEAST_LOCAL) % OVERFLOW_CAPACITY;
    return size <= MOST_LOCAL ? size : LEAST_LOCAL;
}

/* Each page names the next, so the last is written first. */
static struct sp_error *write_overflow(struct sp_btree *tree, const uint8_t *data, size_t size,
                                       uint32_t *first_page)
{
    *first_page = 0;
    while (size) {
        size_t start = (size - 1) / OVERFLOW_CAPACITY * OVERFLOW_CAPACITY;
        uint8_t page[PAGE_SIZE] = {0};
        put_32(page, *first_page);
        memcpy(page + PAGE_NUMBER_SIZE, data + start, size - start);
        SP_TRY(sp_connection_add_page(tree->connection, page, first_page));
        size = start;
    }
    return NULL;
}

/* A record is its header's size, a type for each column, and then their values. Only the last
 * column may be a blob, and none may be text. */
static struct sp_error *encode_record(struct sp_buffer *record,
                                      const struct sp_table_definition *table, const void *row)
{
    const struct sp_column_definition *last = &table->columns[table->column_count - 1];
    size_t integer_count = table->column_count;
    size_t header = 1 + integer_count;
    struct sp_bytes blob = {0};
    if (last->type == SP_COLUMN_BLOB) {
        blob = *sp_blob_in(row, last);
        integer_count--;
        header = 1 + integer_count + varint_size(SERIAL_BLOB + 2 * blob.size);
    }
    record->size = 0;
    uint8_t *start = sp_buffer_room(record, header + integer_count * sizeof(int64_t) + blob.size);
    SP_TRY_ALLOC(start);
    start[0] = (uint8_t)header;
    uint8_t *types = start + 1;
    uint8_t *out = start + header;
    types[0] = SERIAL_NULL; /* the id is in the cell */
    for (size_t i = 1; i < integer_count; i++) {
        assert(table->columns[i].type == SP_COLUMN_INTEGER);
        int64_t value = *sp_integer_in(row, &table->columns[i]);
        if (value == SP_NULL)
            types[i] = SERIAL_NULL;
        else
            out = put_integer(out, value, &types[i]);
    }
    record->size = (size_t)(out - start);
    if (last->type == SP_COLUMN_BLOB) {
        put_varint(&types[integer_count], SERIAL_BLOB + 2 * blob.size);
        sp_buffer_append(record, blob.data, blob.size);
    }
    return sp_buffer_check(record);
}

struct sp_error *sp_btree_add_row(struct sp_btree *tree, const struct sp_table_definition *table,
                                  const void *row)
{
    int64_t id = *sp_integer_in(row, &table->columns[0]);
    assert(!tree->is_index && id > tree->last_id);
    const struct sp_buffer *record = &tree->record;
    SP_TRY(encode_record(&tree->record, table, row));

    size_t local_size = local_size_of(record->size);
    size_t cell_size = varint_size(record->size) + varint_size((uint64_t)id) + local_size;
    uint32_t overflow_page = 0;
    if (local_size < record->size) {
        SP_TRY(write_overflow(tree, record->data + local_size, record->size - local_size,
                              &overflow_page));
        cell_size += PAGE_NUMBER_SIZE;
    }
    if (!has_room(tree, 0, cell_size))
        SP_TRY(start_next_page(tree, 0));
    uint8_t *out = place_cell(tree, 0, cell_size);
    out = put_varint(out, record->size);
    out = put_varint(out, (uint64_t)id);
    memcpy(out, record->data, local_size);
    if (overflow_page)
        put_32(out + local_size, overflow_page);
    tree->last_id = id;
    return NULL;
}

struct sp_error *sp_btree_add_entry(struct sp_btree *tree, const int64_t *values, size_t count)
{
    assert(tree->is_index && count <= MOST_ENTRY_VALUES);
    /* The record's size and that of its header each fit a byte. */
    uint8_t cell[LONGEST_ENTRY];
    uint8_t *types = cell + 2;
    uint8_t *out = types + count;
    for (size_t i = 0; i < count; i++)
        out = put_integer(out, values[i], &types[i]);
    size_t size = (size_t)(out - cell);
    cell[0] = (uint8_t)(size - 1);
    cell[1] = (uint8_t)(count + 1);
    if (!has_room(tree, 0, size))
        SP_TRY(start_next_page(tree, 0));
    memcpy(place_cell(tree, 0, size), cell, size);
    return NULL;
}

struct sp_error *sp_btree_finish(struct sp_btree *tree, const char *name)
{
    char sql[128];
    snprintf(sql, sizeof sql, "SELECT rootpage FROM sqlite_master WHERE name = '%s'", name);
    int64_t root;
    SP_TRY(sp_connection_run(tree->connection, sql, 0, &root));
    assert(root > 1);

    uint32_t last_child = 0;
    for (size_t level = 0; level < tree->top_level; level++) {
        complete_page(tree, level, last_child);
        SP_TRY(sp_connection_add_page(tree->connection, tree->levels[level].bytes, &last_child));
    }
    complete_page(tree, tree->top_level, last_child);
    return sp_connection_replace_page(tree->connection, tree->levels[tree->top_level].bytes,
                                      (uint32_t)root);
}
