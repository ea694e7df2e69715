#include "formats/perf_data/file.h"

enum {
    MISC_BUILD_ID_SIZE = 1 << 15,
    ID_ROOM = 20,
};

/* Before perf 5.10 the size was not stored, and the shorter kinds were padded with zeros. */
static size_t size_without_padding(const uint8_t *id)
{
    static const uint8_t zeros[ID_ROOM];
    static const size_t sizes[] = {0, 8, 16};
    for (size_t i = 0; i < SP_COUNT_OF(sizes); i++)
        if (memcmp(id + sizes[i], zeros, ID_ROOM - sizes[i]) == 0)
            return sizes[i];
    return ID_ROOM;
}

struct sp_error *sp_perf_build_ids_add(struct sp_perf_build_ids *table, struct sp_bytes record)
{
    struct sp_cursor cursor = sp_cursor_over(record.data, record.size);
    uint16_t misc = sp_perf_take_header(&cursor).misc;
    sp_cursor_take(&cursor, sizeof(uint32_t));
    struct sp_bytes id = {.data = sp_cursor_take(&cursor, ID_ROOM)};
    uint8_t size = (uint8_t)sp_cursor_u32(&cursor);
    const char *path = sp_cursor_string(&cursor);
    bool of_guest = (misc & PERF_RECORD_MISC_CPUMODE_MASK) > PERF_RECORD_MISC_USER;
    if (cursor.failed || of_guest)
        return NULL;
    id.size = misc & MISC_BUILD_ID_SIZE ? SP_MIN(size, ID_ROOM) : size_without_padding(id.data);

    uint32_t number;
    SP_TRY(sp_vector_reserve(&table->ids, 1));
    SP_TRY(sp_intern_string(&table->paths, path, &number));
    if (number == table->ids.count)
        return sp_vector_push(&table->ids, id);
    /* Containers have different files at one path, and the table does not say whose is which. */
    struct sp_bytes *known = &table->ids.items[number];
    if (known->size != id.size || memcmp(known->data, id.data, id.size) != 0)
        known->size = 0;
    return NULL;
}

struct sp_bytes sp_perf_build_ids_find(const struct sp_perf_build_ids *table, const char *path)
{
    uint32_t number;
    return sp_interner_find(&table->paths, path, strlen(path), &number) ? table->ids.items[number]
                                                                        : (struct sp_bytes){0};
}

void sp_perf_build_ids_free(struct sp_perf_build_ids *table)
{
    sp_interner_free(&table->paths);
    sp_vector_free(&table->ids);
}
