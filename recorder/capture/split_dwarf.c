#include "recorder/capture/split_dwarf.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "formats/base/cursor.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/base/vector.h"
#include "recorder/capture/elf_probe.h"

enum {
    MOST_STRING_BYTES = 16 << 20,
    MOST_UNIT_BYTES = 64 << 20,
    MOST_DIRECTORIES = 256,
    UNIT_TYPE_SPLIT_COMPILE = 5,
};

/* 0 if there is none. Units of types may come first. */
static uint64_t unit_id(int fd)
{
    SP_AUTO_BUFFER struct sp_buffer units = {0};
    sp_elf_read_section(fd, ".debug_info.dwo", MOST_UNIT_BYTES, &units);
    for (struct sp_cursor cursor = sp_cursor_over(units.data, units.size); !cursor.failed;) {
        struct sp_cursor unit = sp_cursor_slice(&cursor, sp_cursor_u32(&cursor));
        if (sp_cursor_u16(&unit) == 5 && sp_cursor_u8(&unit) == UNIT_TYPE_SPLIT_COMPILE) {
            sp_cursor_take(&unit, 1 + sizeof(uint32_t)); /* address size, abbreviations */
            return sp_cursor_u64(&unit);
        }
    }
    return 0;
}

static struct sp_error *try_file(const char *directory, size_t directory_length, const char *name,
                                 struct sp_dwo_visitor *visitor)
{
    char path[PATH_MAX], key[32];
    snprintf(path, sizeof path, "%.*s/%s", (int)directory_length, directory, name);
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    uint64_t id = fd < 0 ? 0 : unit_id(fd);
    snprintf(key, sizeof key, "%016" PRIx64 ".dwo", id);
    return id ? visitor->visit(visitor, fd, key) : NULL;
}

struct sp_error *sp_each_dwo_file(int fd, const char *path, struct sp_dwo_visitor *visitor)
{
    SP_AUTO_BUFFER struct sp_buffer strings = {0};
    SP_AUTO_VECTOR SP_VECTOR(const char *) names = {0};
    SP_AUTO_VECTOR SP_VECTOR(const char *) directories = {0};
    sp_elf_read_section(fd, ".debug_str", MOST_STRING_BYTES, &strings);
    SP_TRY(sp_buffer_check(&strings));
    for (struct sp_cursor cursor = sp_cursor_over(strings.data, strings.size); !cursor.failed;) {
        const char *text = sp_cursor_string(&cursor);
        if (sp_ends_with(text, ".dwo"))
            SP_TRY(sp_vector_push(&names, text));
        else if (text[0] == '/' && directories.count < MOST_DIRECTORIES)
            SP_TRY(sp_vector_push(&directories, text));
    }
    SP_FOR_EACH (name, &names) {
        bool absolute = **name == '/';
        SP_TRY(try_file(path, absolute ? 0 : (size_t)(sp_base_name(path) - path), *name, visitor));
        for (size_t i = 0; !absolute && i < directories.count; i++)
            SP_TRY(try_file(directories.items[i], strlen(directories.items[i]), *name, visitor));
    }
    return NULL;
}
