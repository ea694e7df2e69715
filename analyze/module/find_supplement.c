/* Finds the file into which dwz moved what several binaries share. */
#include <limits.h>

#include "analyze/module/debug_parts.h"
#include "analyze/module/module_files.h"
#include "formats/base/text.h"

struct supplement_finder {
    struct sp_finder finder;
    struct sp_bytes id;
};

/* GNU's link is a name and a build ID. DWARF 5 has a header, and a checksum in both files. */
static const char *read_supplement_link(const struct sp_elf_file *file, struct sp_bytes *id)
{
    const struct sp_elf_section *gnu = sp_elf_file_section(file, ".gnu_debugaltlink");
    const struct sp_elf_section *link = gnu ? gnu : sp_elf_file_section(file, ".debug_sup");
    *id = (struct sp_bytes){0};
    if (!link)
        return NULL;
    struct sp_cursor cursor = sp_cursor_at(link->stored, gnu ? 0 : 3);
    const char *name = sp_cursor_string(&cursor);
    uint64_t size = gnu ? sp_cursor_left(&cursor) : sp_read_uleb(&cursor);
    const uint8_t *bytes = sp_cursor_take(&cursor, size);
    if (cursor.failed || !size || size > SP_MAX_BUILD_ID_SIZE)
        return NULL;
    *id = (struct sp_bytes){bytes, size};
    return name;
}

static unsigned grade_supplement(struct sp_finder *finder, const struct sp_elf_file *file,
                                 const struct stat *status)
{
    (void)status;
    struct sp_bytes wanted = SP_CONTAINER_OF(finder, struct supplement_finder, finder)->id, own;
    const char *further = read_supplement_link(file, &own);
    bool matches = sp_bytes_equal(file->build_id, wanted) ||
                   (further && !*further && sp_bytes_equal(own, wanted));
    return matches ? SP_GRADE_PERFECT : SP_GRADE_WRONG;
}

struct sp_error *sp_debug_info_open_supplement(struct sp_debug_info *info,
                                               const struct sp_elf_file *referrer)
{
    struct supplement_finder self = {{.search = &info->module->search, .grade = grade_supplement},
                                     {0}};
    struct sp_finder *finder = &self.finder;
    const char *name = read_supplement_link(referrer, &self.id);
    if (!name || !*name)
        return NULL;
    const struct sp_key key = sp_file_key(&(struct sp_file_identity){.build_id = self.id});
    sp_finder_try_attachment(finder, SP_FILE_DEBUG, key.text);
    if (*name == '/')
        sp_finder_try_recorded(finder, "%s", name);
    else
        sp_finder_try_beside(finder, info, name);
    /* A relative name counts from where the debug file really is, not from a link to it. */
    char real_path[PATH_MAX];
    if (*name != '/' && realpath(info->path, real_path))
        sp_finder_try(finder, "%.*s%s", sp_directory_length(real_path), real_path, name);
    sp_finder_try_beside(finder, info, sp_base_name(name));
    sp_finder_try_build_id(finder, self.id, SP_FILE_DEBUG);
    sp_finder_try_name(finder, name);
    if (strstr(name, "/.dwz/"))
        sp_finder_try_name(finder, strstr(name, "/.dwz/"));
    sp_finder_try_debuginfod(finder, self.id, SP_FILE_DEBUG);
    const struct sp_elf_file *file;
    SP_TRY(sp_debug_info_add_part(
        info, finder, (struct sp_debug_part){.role = SP_FILE_DEBUG, .name = key.text}, &file));
    if (!file)
        return sp_debug_info_note_missing(info, name);
    struct sp_dwarf_sections sections;
    SP_TRY(sp_read_dwarf_sections(file, "", &info->copies, &sections));
    return sp_debug_info_add_dwarf(info, &sections, &info->dwarf->supplement);
}
