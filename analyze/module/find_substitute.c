/* What serves where the very file that was mapped is not to be had: a binary that the user vouches
 * for, or the debug file alone. Either must fit the mapping. */
#include "analyze/module/finder.h"
#include "analyze/module/module_files.h"
#include "formats/base/text.h"

/* The recording does not say which its machine had. */
static const uint64_t page_sizes[] = {4096, 16384, 65536};

struct substitute_finder {
    struct sp_finder finder;
    const struct sp_map_record *mapping;
};

static bool is_code(const struct sp_elf_segment *segment)
{
    return segment->type == PT_LOAD && segment->flags & PF_X;
}

static uint64_t image_end(const struct sp_elf_file *file)
{
    uint64_t end = 0;
    SP_FOR_EACH (segment, &file->segments) {
        if (segment->type == PT_LOAD)
            end = SP_MAX(end, segment->address + segment->memory_size);
    }
    return end;
}

/* The page size under which the mapping is as large as the segment's would be, or 0. A loader first
 * reserves room for the whole image with the mapping of the first segment. */
static uint64_t fitting_page_size(const struct sp_elf_file *file,
                                  const struct sp_elf_segment *segment,
                                  const struct sp_map_record *mapping)
{
    bool is_first = segment == sp_elf_file_segment(file, PT_LOAD);
    for (size_t i = 0; i < SP_COUNT_OF(page_sizes); i++) {
        uint64_t page = page_sizes[i], start = segment->address / page * page;
        uint64_t spare = mapping->size - (segment->address + segment->memory_size - start);
        uint64_t spare_of_image = mapping->size - (image_end(file) - start);
        bool is_in_place = file->type != ET_EXEC || mapping->start == start;
        if (is_in_place && (mapping->start | mapping->size) % page == 0 &&
            (spare < page || (is_first && !mapping->offset && spare_of_image < page)))
            return page;
    }
    return 0;
}

static unsigned grade_vouched(struct sp_finder *finder, const struct sp_elf_file *file,
                              const struct stat *status)
{
    (void)status;
    const struct sp_map_record *mapping =
        SP_CONTAINER_OF(finder, struct substitute_finder, finder)->mapping;
    if (!sp_elf_file_has_code(file))
        return SP_GRADE_WRONG;
    SP_FOR_EACH (segment, &file->segments) {
        uint64_t page = is_code(segment) ? fitting_page_size(file, segment, mapping) : 0;
        if (page && segment->offset / page * page == mapping->offset)
            return SP_GRADE_PERFECT;
    }
    return SP_GRADE_WRONG;
}

struct sp_error *sp_module_find_vouched_binary(struct sp_module *module,
                                               const struct sp_map_record *mapping)
{
    const struct sp_module_search *search = &module->search;
    struct substitute_finder self = {{.search = search, .grade = grade_vouched}, mapping};
    const char *path = module->info.path;
    sp_finder_try_attachment(&self.finder, SP_FILE_BINARY, module->key);
    if (search->sysroot)
        sp_finder_try_recorded(&self.finder, "%s", path);
    for (size_t i = 0; i < search->debug_directory_count; i++) {
        sp_finder_try(&self.finder, "%s/%s", search->debug_directories[i], path);
        sp_finder_try(&self.finder, "%s/%s", search->debug_directories[i], sp_base_name(path));
    }
    return sp_finder_finish(&self.finder, &module->binary, &module->binary_path);
}

/* A debug file has the addresses and sizes of the segments, but not their offsets in the binary.
 * Those follow from the mapping, if that is of the only segment of code. Whoever gives no mapping
 * has addresses already. */
static bool find_code_shift(const struct sp_elf_file *file, const struct sp_map_record *mapping,
                            uint64_t *shift)
{
    uint64_t page = 0;
    size_t count = 0;
    *shift = 0;
    if (!mapping->size)
        return true;
    SP_FOR_EACH (segment, &file->segments) {
        if (!is_code(segment))
            continue;
        count++;
        page = fitting_page_size(file, segment, mapping);
        if (page)
            *shift = segment->address / page * page - mapping->offset;
    }
    return count == 1 && page;
}

static unsigned grade_lone_debug_file(struct sp_finder *finder, const struct sp_elf_file *file,
                                      const struct stat *status)
{
    (void)status;
    const struct sp_map_record *mapping =
        SP_CONTAINER_OF(finder, struct substitute_finder, finder)->mapping;
    uint64_t shift;
    if (!sp_is_recorded_build_id(mapping->file.build_id, file->build_id) ||
        !find_code_shift(file, mapping, &shift))
        return SP_GRADE_WRONG;
    if (sp_elf_file_section(file, ".debug_info"))
        return SP_GRADE_PERFECT;
    return sp_elf_file_section(file, ".symtab") ? 1 : SP_GRADE_WRONG;
}

struct sp_error *sp_module_find_lone_debug_file(struct sp_module *module,
                                                const struct sp_map_record *mapping)
{
    struct substitute_finder self = {{.search = &module->search, .grade = grade_lone_debug_file},
                                     mapping};
    sp_finder_try_debug_places(&self.finder, module, mapping->file.build_id);
    sp_finder_try_debuginfod(&self.finder, mapping->file.build_id, SP_FILE_DEBUG);
    SP_TRY(sp_finder_finish(&self.finder, &module->binary, &module->binary_path));
    if (module->binary)
        module->is_debug_file_alone = find_code_shift(module->binary, mapping, &module->code_shift);
    return NULL;
}
