/* Finds .dwo and .dwp files. One is right if it holds a unit with the skeleton's ID. */
#include <inttypes.h>
#include <stdio.h>

#include "analyze/module/debug_parts.h"
#include "analyze/module/module_files.h"
#include "formats/base/text.h"
#include "formats/spool/binary_cache.h"

struct split_finder {
    struct sp_finder finder;
    struct sp_unit *skeleton;
};

/* gcc gives each type unit a section of its own, before the one that is wanted. */
static struct sp_error *read_split_sections(const struct sp_elf_file *file,
                                            struct sp_section_copies *copies,
                                            struct sp_dwarf_sections *sections,
                                            struct sp_bytes *package_index)
{
    SP_TRY(sp_read_dwarf_sections(file, ".dwo", copies, sections));
    SP_TRY(sp_read_location_sections(file, ".dwo", copies, sections));
    SP_FOR_EACH (section, &file->sections)
        if (strcmp(section->name, ".debug_info.dwo") == 0 && !(section->flags & SHF_GROUP) &&
            section != sp_elf_file_section(file, section->name))
            SP_TRY(sp_section_contents(file, section, copies, &sections->info));
    return sp_section_contents(file, sp_elf_file_section(file, ".debug_cu_index"), copies,
                               package_index);
}

static struct sp_error *holds_split_unit(const struct sp_elf_file *file, struct sp_unit *skeleton,
                                         bool *holds)
{
    SP_AUTO_SECTION_COPIES struct sp_section_copies copies = {0};
    SP_AUTO(sp_dwarf_destroy) struct sp_dwarf *dwarf = NULL;
    struct sp_dwarf_sections sections;
    struct sp_bytes index;
    struct sp_unit *split;
    SP_TRY(read_split_sections(file, &copies, &sections, &index));
    SP_TRY(sp_dwarf_create(&sections, &dwarf));
    SP_TRY(sp_dwarf_join_split_unit(dwarf, skeleton, &split));
    *holds = split && !index.size;
    return NULL;
}

static unsigned grade_dwo(struct sp_finder *finder, const struct sp_elf_file *file,
                          const struct stat *status)
{
    (void)status;
    bool holds = false;
    finder->error = holds_split_unit(
        file, SP_CONTAINER_OF(finder, struct split_finder, finder)->skeleton, &holds);
    return holds ? SP_GRADE_PERFECT : SP_GRADE_WRONG;
}

static struct sp_error *find_dwo(struct sp_debug_info *info, struct sp_unit *skeleton,
                                 const struct sp_elf_file **file)
{
    struct split_finder self = {{.search = &info->module->search, .grade = grade_dwo}, skeleton};
    struct sp_finder *finder = &self.finder;
    const char *name = skeleton->dwo_name;
    char key[32];
    snprintf(key, sizeof key, "%016" PRIx64 ".dwo", skeleton->dwo_id);
    sp_finder_try_attachment(finder, SP_FILE_DEBUG_PART, key);
    if (*name == '/')
        sp_finder_try_recorded(finder, "%s", name);
    else if (skeleton->directory)
        sp_finder_try_recorded(finder, "%s/%s", skeleton->directory, name);
    sp_finder_try_beside(finder, info, name);
    sp_finder_try_beside(finder, info, sp_base_name(name));
    sp_finder_try_name(finder, name);
    return sp_debug_info_add_part(
        info, finder, (struct sp_debug_part){.role = SP_FILE_DEBUG_PART, .name = key}, file);
}

struct package_finder {
    struct sp_finder finder;
    struct sp_dwarf *dwarf;
};

/* A package has no ID of its own. The best is the one with most of our units. */
static unsigned grade_package(struct sp_finder *finder, const struct sp_elf_file *file,
                              const struct stat *status)
{
    (void)status;
    const struct sp_elf_section *index = sp_elf_file_section(file, ".debug_cu_index");
    struct sp_dwarf *dwarf = SP_CONTAINER_OF(finder, struct package_finder, finder)->dwarf;
    size_t wanted = 0, held = 0;
    for (size_t i = 0; index && i < dwarf->units.count && !finder->error; i++) {
        struct sp_unit *unit = &dwarf->units.items[i];
        struct sp_dwarf_sections none = {0};
        finder->error = sp_unit_load(unit);
        wanted += unit->dwo_name != NULL;
        held +=
            unit->dwo_name && (index->flags & SHF_COMPRESSED ||
                               sp_dwarf_select_from_package(index->stored, unit->dwo_id, &none));
    }
    return held ? (unsigned)(1 + (SP_GRADE_PERFECT - 1) * held / wanted) : SP_GRADE_WRONG;
}

static struct sp_error *open_package(struct sp_debug_info *info)
{
    const struct sp_module *module = info->module;
    struct package_finder self = {{.search = &module->search, .grade = grade_package}, info->dwarf};
    struct sp_finder *finder = &self.finder;
    SP_AUTO_BUFFER struct sp_buffer key = {0};
    sp_buffer_printf(&key, "%s.dwp", module->key);
    struct sp_debug_part part = {.role = SP_FILE_DEBUG_PART, .name = sp_buffer_string(&key)};
    SP_TRY_ALLOC(part.name);
    info->package_sought = true;
    sp_finder_try_attachment(finder, part.role, part.name);
    if (*module->general_key && !sp_finder_is_done(finder))
        sp_finder_try_copy(finder, sp_binary_cache_open_beside(module->key, SP_CACHED_PACKAGE));
    sp_finder_try_recorded(finder, "%s.dwp", module->info.path);
    sp_finder_try(finder, "%s.dwp", info->path);
    sp_finder_try_name(finder, module->info.path);
    const struct sp_elf_file *file;
    SP_TRY(sp_debug_info_add_part(info, finder, part, &file));
    return file ? read_split_sections(file, &info->copies, &info->package, &info->package_index)
                : NULL;
}

struct sp_error *sp_debug_info_full_unit(struct sp_debug_info *info, struct sp_unit *unit,
                                         struct sp_unit **full)
{
    *full = unit;
    if (!unit->dwo_name)
        return NULL;
    if (!info->package_sought)
        SP_TRY(open_package(info));
    struct sp_dwarf_sections sections = info->package;
    if (!sp_dwarf_select_from_package(info->package_index, unit->dwo_id, &sections)) {
        const struct sp_elf_file *file;
        struct sp_bytes no_index;
        SP_TRY(find_dwo(info, unit, &file));
        if (!file)
            return sp_debug_info_note_missing(info, unit->dwo_name);
        SP_TRY(read_split_sections(file, &info->copies, &sections, &no_index));
    }
    struct sp_dwarf *dwarf;
    struct sp_unit *split;
    SP_TRY(sp_debug_info_add_dwarf(info, &sections, &dwarf));
    SP_TRY(sp_dwarf_join_split_unit(dwarf, unit, &split));
    if (!split)
        return sp_debug_info_note_missing(info, unit->dwo_name);
    *full = split;
    return NULL;
}
