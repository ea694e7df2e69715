#include "formats/perf_data/file.h"

enum {
    MISC_BUILD_ID_SIZE = 1 << 15,
    MISC_MMAP_BUILD_ID = 1 << 14,
    ID_ROOM = 20,
    MD5_SIZE = 16,
    MMAP2_IDENTITY_OFFSET = 32,
    DEVICE_MAJOR_LIMIT = 1 << 12,
    DEVICE_MINOR_LIMIT = 1 << 20,
    ATTR_FLAG_BUILD_ID = 34, /* newer than some kernel headers that we build with */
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

static bool asks_for_build_ids(const struct perf_event_attr *attr)
{
    uint64_t flags;
    memcpy(&flags, (const uint8_t *)&attr->read_format + sizeof attr->read_format, sizeof flags);
    return flags >> ATTR_FLAG_BUILD_ID & 1;
}

bool sp_perf_map_has_leaked_flag(const struct sp_perf_event *event, struct sp_bytes record,
                                 uint64_t *inode)
{
    struct sp_cursor body = sp_cursor_over(record.data, record.size);
    struct perf_event_header header = sp_perf_take_header(&body);
    if (header.type != PERF_RECORD_MMAP2 || !(header.misc & MISC_MMAP_BUILD_ID) ||
        asks_for_build_ids(&event->attr))
        return false;
    sp_cursor_take(&body, MMAP2_IDENTITY_OFFSET);
    uint32_t major = sp_cursor_u32(&body);
    uint32_t minor = sp_cursor_u32(&body);
    *inode = sp_cursor_u64(&body);
    /* perf itself adds true IDs that no event asked for. There the major number is the ID's size,
     * and the minor its first bytes. No file system is on the majors 16 and 20. */
    return major != ID_ROOM && major != MD5_SIZE && major < DEVICE_MAJOR_LIMIT &&
           minor < DEVICE_MINOR_LIMIT;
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
