/* Finds the separate file that has a stripped binary's DWARF or symbols. */
#include <libdeflate.h>

#include "analyze/module/finder.h"
#include "analyze/module/module_files.h"
#include "formats/base/cursor.h"
#include "formats/spool/binary_cache.h"

struct debug_finder {
    struct sp_finder finder;
    const struct sp_elf_file *binary;
    const char *link; /* the name in .gnu_debuglink, or NULL */
    uint32_t link_crc;
};

static void read_debuglink(struct debug_finder *self)
{
    const struct sp_elf_section *section = sp_elf_file_section(self->binary, ".gnu_debuglink");
    if (!section)
        return;
    struct sp_cursor cursor = sp_cursor_over(section->stored.data, section->stored.size);
    const char *name = sp_cursor_string(&cursor);
    sp_cursor_take(&cursor, -cursor.offset & 3);
    self->link_crc = sp_cursor_u32(&cursor);
    self->link = cursor.failed || !*name ? NULL : name;
}

static unsigned grade_debug_file(struct sp_finder *finder, const struct sp_elf_file *file,
                                 const struct stat *status)
{
    const struct debug_finder *self = SP_CONTAINER_OF(finder, struct debug_finder, finder);
    bool belongs;
    if (self->binary->build_id.size && file->build_id.size)
        belongs = sp_bytes_equal(self->binary->build_id, file->build_id);
    else
        belongs = !status || (self->link && libdeflate_crc32(0, file->bytes.data,
                                                             file->bytes.size) == self->link_crc);
    if (!belongs)
        return SP_GRADE_WRONG;
    if (sp_elf_file_section(file, ".debug_info"))
        return SP_GRADE_PERFECT;
    /* Without DWARF, it must have something that the binary lacks. */
    return (sp_elf_file_section(file, ".symtab") && !sp_elf_file_section(self->binary, ".symtab")) +
           (sp_elf_file_section(file, ".debug_frame") &&
            !sp_elf_file_section(self->binary, ".debug_frame"));
}

static void try_debuglink(struct sp_finder *finder, const struct sp_module *module,
                          const char *link)
{
    const char *path = module->info.path, *found = module->binary_path;
    int length = sp_directory_length(path);
    sp_finder_try_recorded(finder, "%.*s%s", length, path, link);
    sp_finder_try_recorded(finder, "%.*s.debug/%s", length, path, link);
    sp_finder_try_recorded(finder, "/usr/lib/debug/%.*s%s", length, path, link);
    if (found && strcmp(found, path) != 0) {
        sp_finder_try(finder, "%.*s%s", sp_directory_length(found), found, link);
        sp_finder_try(finder, "%.*s.debug/%s", sp_directory_length(found), found, link);
    }
    for (size_t i = 0; i < module->search.debug_directory_count; i++)
        sp_finder_try(finder, "%s/%.*s%s", module->search.debug_directories[i], length, path, link);
    sp_finder_try_name(finder, link);
}

void sp_finder_try_debug_places(struct sp_finder *finder, const struct sp_module *module,
                                struct sp_bytes build_id)
{
    sp_finder_try_attachment(finder, SP_FILE_DEBUG, module->key);
    sp_finder_try_attachment(finder, SP_FILE_DEBUG, module->general_key);
    if (*module->general_key && !sp_finder_is_done(finder))
        sp_finder_try_copy(finder, sp_binary_cache_open_beside(module->key, SP_CACHED_DEBUG_FILE));
    sp_finder_try_build_id(finder, build_id, SP_FILE_DEBUG);
    sp_finder_try_name(finder, module->info.path);
    sp_finder_try_recorded(finder, "%s.debug", module->info.path);
}

struct sp_error *sp_module_find_debug_file(struct sp_module *module)
{
    if (sp_elf_file_section(module->binary, ".debug_info"))
        return NULL;
    struct debug_finder self = {.finder = {.search = &module->search, .grade = grade_debug_file},
                                .binary = module->binary};
    struct sp_finder *finder = &self.finder;
    read_debuglink(&self);
    sp_finder_try_debug_places(finder, module, module->binary->build_id);
    if (self.link)
        try_debuglink(finder, module, self.link);
    sp_finder_try_debuginfod(finder, module->binary->build_id, SP_FILE_DEBUG);
    return sp_finder_finish(finder, &module->debug, &module->debug_path);
}
