#include "analyze/module/debug_info.h"

#include <stdio.h>

#include "analyze/module/debug_parts.h"
#include "analyze/module/module_files.h"
#include "formats/base/text.h"

static const struct {
    const char *name;
    size_t offset;
} section_table[] = {
#define SECTION(name)                                                                              \
    {                                                                                              \
        ".debug_" #name, offsetof(struct sp_dwarf_sections, name)                                  \
    }
    SECTION(info), SECTION(abbrev),   SECTION(str),    SECTION(str_offsets), SECTION(line),
    SECTION(addr), SECTION(line_str), SECTION(ranges), SECTION(rnglists),    SECTION(aranges),
#undef SECTION
};

static struct sp_error *read_section(const struct sp_elf_file *file, const char *stem,
                                     const char *suffix, struct sp_section_copies *copies,
                                     struct sp_bytes *contents)
{
    char name[32];
    snprintf(name, sizeof name, "%s%s", stem, suffix);
    return sp_section_contents(file, sp_elf_file_section(file, name), copies, contents);
}

struct sp_error *sp_read_dwarf_sections(const struct sp_elf_file *file, const char *suffix,
                                        struct sp_section_copies *copies,
                                        struct sp_dwarf_sections *sections)
{
    *sections = (struct sp_dwarf_sections){0};
    for (size_t i = 0; i < SP_COUNT_OF(section_table); i++) {
        struct sp_bytes *contents = (void *)((char *)sections + section_table[i].offset);
        SP_TRY(read_section(file, section_table[i].name, suffix, copies, contents));
    }
    return NULL;
}

struct sp_error *sp_read_location_sections(const struct sp_elf_file *file, const char *suffix,
                                           struct sp_section_copies *copies,
                                           struct sp_dwarf_sections *sections)
{
    SP_TRY(read_section(file, ".debug_loc", suffix, copies, &sections->loc));
    return read_section(file, ".debug_loclists", suffix, copies, &sections->loclists);
}

struct sp_error *sp_debug_info_read_locations(struct sp_debug_info *info)
{
    const struct sp_elf_file *file = sp_module_file_with(info->module, ".debug_info");
    info->dwarf->keeps_every_line_row = true;
    return sp_read_location_sections(file, "", &info->copies, &info->dwarf->sections);
}

struct sp_error *sp_debug_info_add_dwarf(struct sp_debug_info *info,
                                         const struct sp_dwarf_sections *sections,
                                         struct sp_dwarf **dwarf)
{
    SP_TRY(sp_vector_reserve(&info->all_dwarf, 1));
    SP_TRY(sp_dwarf_create(sections, dwarf));
    return sp_vector_push(&info->all_dwarf, *dwarf);
}

struct sp_error *sp_debug_info_add_part(struct sp_debug_info *info, struct sp_finder *finder,
                                        struct sp_debug_part part, const struct sp_elf_file **file)
{
    SP_AUTO(sp_elf_file_destroy) struct sp_elf_file *found = NULL;
    SP_AUTO_FREE char *path = NULL;
    SP_TRY(sp_finder_finish(finder, &found, &path));
    *file = part.file = found;
    if (!found)
        return NULL;
    SP_TRY_ALLOC(part.name = sp_arena_string(&info->strings, part.name));
    SP_TRY(sp_vector_push(&info->parts, part));
    found = NULL;
    return NULL;
}

struct sp_error *sp_debug_info_note_missing(struct sp_debug_info *info, const char *name)
{
    if (info->missing_file && strcmp(info->missing_file, name) <= 0)
        return NULL;
    info->missing_file = name;
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    sp_buffer_printf(&text,
                     "%s, a part of the debug information, is missing or from another build, so "
                     "names come from symbols, without inlined functions; put it%s beside the "
                     "binary or in a --debug-dir",
                     name, sp_ends_with(name, ".dwo") ? ", or the .dwp file," : "");
    SP_TRY(sp_buffer_check(&text));
    SP_TRY_ALLOC(info->problem = sp_arena_copy(&info->strings, text.data, text.size));
    return NULL;
}

void sp_finder_try_beside(struct sp_finder *finder, const struct sp_debug_info *info,
                          const char *name)
{
    const char *mapped = info->module->info.path;
    sp_finder_try_recorded(finder, "%.*s%s", sp_directory_length(mapped), mapped, name);
    if (strcmp(info->path, mapped) != 0)
        sp_finder_try(finder, "%.*s%s", sp_directory_length(info->path), info->path, name);
}

struct sp_error *sp_debug_info_open(const struct sp_module *module, struct sp_debug_info **opened)
{
    *opened = NULL;
    const struct sp_elf_file *file = sp_module_file_with(module, ".debug_info");
    if (!file)
        return NULL;
    SP_AUTO(sp_debug_info_destroy) struct sp_debug_info *info = calloc(1, sizeof *info);
    SP_TRY_ALLOC(info);
    const char *path = file == module->binary ? module->binary_path : module->debug_path;
    info->module = module;
    info->path = path ? path : module->info.path;
    struct sp_dwarf_sections sections;
    SP_TRY(sp_read_dwarf_sections(file, "", &info->copies, &sections));
    SP_TRY(sp_debug_info_add_dwarf(info, &sections, &info->dwarf));
    sp_elf_file_code_extent(module->binary, &info->dwarf->code_start, &info->dwarf->code_end);
    SP_TRY(sp_debug_info_open_supplement(info, file));
    *opened = SP_TAKE(info);
    return NULL;
}

void sp_debug_info_destroy(struct sp_debug_info *info)
{
    if (!info)
        return;
    SP_FOR_EACH (dwarf, &info->all_dwarf)
        sp_dwarf_destroy(*dwarf);
    SP_FOR_EACH (part, &info->parts)
        sp_elf_file_destroy(part->file);
    sp_vector_free(&info->all_dwarf);
    sp_vector_free(&info->parts);
    sp_section_copies_free(&info->copies);
    sp_arena_free(&info->strings);
    free(info);
}

struct sp_dwarf *sp_debug_info_dwarf(const struct sp_debug_info *info)
{
    return info->dwarf;
}

const char *sp_debug_info_problem(const struct sp_debug_info *info)
{
    bool damaged = info->copies.damaged;
    SP_FOR_EACH (dwarf, &info->all_dwarf)
        damaged |= (*dwarf)->damaged;
    if (info->problem || !damaged)
        return info->problem;
    return "some of the debug information is damaged or of an unknown kind, so lines and inlined "
           "functions may be missing; rebuild or reinstall it";
}

struct sp_error *sp_module_each_file(const struct sp_module *module,
                                     struct sp_module_file_visitor *visitor)
{
    enum sp_file_role role = module->is_debug_file_alone ? SP_FILE_DEBUG : SP_FILE_BINARY;
    if (module->binary)
        SP_TRY(visitor->visit(visitor, role, module->key, module->binary->bytes));
    if (module->debug)
        SP_TRY(visitor->visit(visitor, SP_FILE_DEBUG, module->key, module->debug->bytes));
    SP_AUTO(sp_debug_info_destroy) struct sp_debug_info *info = NULL;
    SP_TRY(sp_debug_info_open(module, &info));
    if (!info)
        return NULL;
    SP_FOR_EACH (unit, &info->dwarf->units) {
        struct sp_unit *full;
        SP_TRY(sp_unit_load(unit));
        SP_TRY(sp_debug_info_full_unit(info, unit, &full));
    }
    SP_FOR_EACH (part, &info->parts)
        SP_TRY(visitor->visit(visitor, part->role, part->name, part->file->bytes));
    return NULL;
}
