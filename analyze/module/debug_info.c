#include "analyze/module/debug_info.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "analyze/module/decompress.h"
#include "analyze/module/finder.h"
#include "analyze/module/module_files.h"
#include "formats/base/text.h"

/* A file beside the binary and its debug file. */
struct part {
    struct sp_elf_file *file;
    enum sp_file_role role;
    const char *name; /* as an attachment */
};

struct sp_debug_info {
    const struct sp_module *module;
    const char *path; /* of the file with the DWARF, or else of the binary as it was mapped */
    struct sp_dwarf *dwarf;
    SP_VECTOR(struct sp_dwarf *) all_dwarf;
    SP_VECTOR(struct part) parts;
    struct sp_section_copies copies;
    struct sp_arena strings;

    bool package_sought;
    struct sp_dwarf_sections package;
    struct sp_bytes package_index;

    const char *missing_file; /* the first in the alphabet, so that the order of use is no matter */
    const char *problem;
};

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

static struct sp_error *read_sections(const struct sp_elf_file *file, const char *suffix,
                                      struct sp_section_copies *copies,
                                      struct sp_dwarf_sections *sections)
{
    for (size_t i = 0; i < SP_COUNT_OF(section_table); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s%s", section_table[i].name, suffix);
        struct sp_bytes *contents = (void *)((char *)sections + section_table[i].offset);
        SP_TRY(sp_section_contents(file, sp_elf_file_section(file, name), copies, contents));
    }
    return NULL;
}

static struct sp_error *add_dwarf(struct sp_debug_info *info,
                                  const struct sp_dwarf_sections *sections, struct sp_dwarf **dwarf)
{
    SP_TRY(sp_vector_reserve(&info->all_dwarf, 1));
    SP_TRY(sp_dwarf_create(sections, dwarf));
    return sp_vector_push(&info->all_dwarf, *dwarf);
}

/* `*file` is NULL if the finder found none. */
static struct sp_error *add_part(struct sp_debug_info *info, struct sp_finder *finder,
                                 struct part part, const struct sp_elf_file **file)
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

static struct sp_error *note_missing(struct sp_debug_info *info, const char *name)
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

static void try_beside(struct sp_finder *finder, const struct sp_debug_info *info, const char *name)
{
    const char *mapped = info->module->info.path;
    sp_finder_try_recorded(finder, "%.*s%s", sp_directory_length(mapped), mapped, name);
    if (strcmp(info->path, mapped) != 0)
        sp_finder_try(finder, "%.*s%s", sp_directory_length(info->path), info->path, name);
}

/* The dwz file. */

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

static struct sp_error *open_supplement(struct sp_debug_info *info, const struct sp_elf_file *main)
{
    struct supplement_finder self = {{.search = &info->module->search, .grade = grade_supplement},
                                     {0}};
    struct sp_finder *finder = &self.finder;
    const char *name = read_supplement_link(main, &self.id);
    if (!name || !*name)
        return NULL;
    const struct sp_key key = sp_file_key(&(struct sp_file_identity){.build_id = self.id});
    sp_finder_try_attachment(finder, SP_FILE_DEBUG, key.text);
    if (*name == '/')
        sp_finder_try_recorded(finder, "%s", name);
    else
        try_beside(finder, info, name);
    /* A relative name counts from where the debug file really is, not from a link to it. */
    char real_path[PATH_MAX];
    if (*name != '/' && realpath(info->path, real_path))
        sp_finder_try(finder, "%.*s%s", sp_directory_length(real_path), real_path, name);
    try_beside(finder, info, sp_base_name(name));
    sp_finder_try_build_id(finder, self.id, SP_FILE_DEBUG);
    sp_finder_try_name(finder, name);
    if (strstr(name, "/.dwz/"))
        sp_finder_try_name(finder, strstr(name, "/.dwz/"));
    sp_finder_try_debuginfod(finder, self.id, SP_FILE_DEBUG);
    const struct sp_elf_file *file;
    SP_TRY(add_part(info, finder, (struct part){.role = SP_FILE_DEBUG, .name = key.text}, &file));
    if (!file)
        return note_missing(info, name);
    struct sp_dwarf_sections sections;
    SP_TRY(read_sections(file, "", &info->copies, &sections));
    return add_dwarf(info, &sections, &info->dwarf->supplement);
}

/* Split DWARF. A file is right if it holds a unit with the skeleton's ID. */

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
    SP_TRY(read_sections(file, ".dwo", copies, sections));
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
    try_beside(finder, info, name);
    try_beside(finder, info, sp_base_name(name));
    sp_finder_try_name(finder, name);
    return add_part(info, finder, (struct part){.role = SP_FILE_DEBUG_PART, .name = key}, file);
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
    struct part part = {.role = SP_FILE_DEBUG_PART, .name = sp_buffer_string(&key)};
    SP_TRY_ALLOC(part.name);
    info->package_sought = true;
    sp_finder_try_attachment(finder, part.role, part.name);
    sp_finder_try_recorded(finder, "%s.dwp", module->info.path);
    sp_finder_try(finder, "%s.dwp", info->path);
    sp_finder_try_name(finder, module->info.path);
    const struct sp_elf_file *file;
    SP_TRY(add_part(info, finder, part, &file));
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
            return note_missing(info, unit->dwo_name);
        SP_TRY(read_split_sections(file, &info->copies, &sections, &no_index));
    }
    struct sp_dwarf *dwarf;
    struct sp_unit *split;
    SP_TRY(add_dwarf(info, &sections, &dwarf));
    SP_TRY(sp_dwarf_join_split_unit(dwarf, unit, &split));
    if (!split)
        return note_missing(info, unit->dwo_name);
    *full = split;
    return NULL;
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
    SP_TRY(read_sections(file, "", &info->copies, &sections));
    SP_TRY(add_dwarf(info, &sections, &info->dwarf));
    sp_elf_file_code_extent(module->binary, &info->dwarf->code_start, &info->dwarf->code_end);
    SP_TRY(open_supplement(info, file));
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
    if (module->binary)
        SP_TRY(visitor->visit(visitor, SP_FILE_BINARY, module->key, module->binary->bytes));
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
