#include <errno.h>
#include <fcntl.h>

#include "analyze/module/module_files.h"
#include "formats/base/file.h"
#include "formats/base/text.h"
#include "formats/spool/binary_cache.h"

#define DELETED " (deleted)"

enum {
    SMALLEST_PAGE = 4096,
    LARGEST_PAGE = 65536,
};

const struct sp_elf_file *sp_module_file_with(const struct sp_module *module, const char *section)
{
    if (sp_elf_file_section(module->binary, section))
        return module->binary;
    return sp_elf_file_section(module->debug, section) ? module->debug : NULL;
}

static const char *best_source_of_names(const struct sp_module *module)
{
    static const struct {
        const char *section, *source;
    } sources[] = {
        {".debug_info", "dwarf"},
        {".symtab", "symtab"},
        {".gnu_debugdata", "minidebuginfo"},
        {".gopclntab", "gopclntab"},
        {".data.rel.ro.gopclntab", "gopclntab"},
        {".dynsym", "dynsym"},
    };
    for (size_t i = 0; i < SP_COUNT_OF(sources); i++)
        if (sp_module_file_with(module, sources[i].section))
            return sources[i].source;
    return NULL;
}

static struct sp_error *set_build_id(struct sp_module *module, struct sp_bytes id)
{
    if (!id.size)
        return NULL;
    struct sp_key hex = sp_file_key(&(struct sp_file_identity){.build_id = id});
    SP_TRY_ALLOC(module->info.build_id = sp_arena_string(&module->strings, hex.text));
    return NULL;
}

static struct sp_error *create(const struct sp_module_search *search, const char *path,
                               const struct sp_file_identity *identity, struct sp_module **created)
{
    struct sp_module *module = *created = calloc(1, sizeof *module);
    SP_TRY_ALLOC(module);
    module->search = *search;
    size_t length = strlen(path) - (sp_ends_with(path, DELETED) ? strlen(DELETED) : 0);
    SP_TRY_ALLOC(module->info.path = sp_arena_copy(&module->strings, path, length));
    module->info.name = sp_base_name(module->info.path);
    struct sp_exact_key key = sp_file_exact_key(identity);
    SP_TRY_ALLOC(module->general_key =
                     sp_arena_string(&module->strings, sp_file_key(identity).text));
    SP_TRY_ALLOC(module->key = sp_arena_string(&module->strings, *key.text ? key.text : path));
    return set_build_id(module, identity->build_id);
}

static struct sp_error *describe_files(struct sp_module *module)
{
    if (!module->is_debug_file_alone)
        SP_TRY(sp_module_find_debug_file(module));
    SP_FOR_EACH (section, &module->binary->sections)
        if (section->flags & SHF_EXECINSTR &&
            (sp_starts_with(section->name, ".plt") || strcmp(section->name, ".iplt") == 0))
            SP_TRY(sp_vector_push(&module->plt_sections, section));
    struct sp_module_info *info = &module->info;
    info->found = !module->is_debug_file_alone;
    info->symbols_from = best_source_of_names(module);
    info->arch = module->binary->machine;
    info->is_64_bit = module->binary->is_64_bit;
    info->has_debug_frame = sp_module_file_with(module, ".debug_frame");
    info->entry_address = module->binary->entry;
    return set_build_id(module, module->binary->build_id);
}

struct sp_error *sp_module_open(const struct sp_module_search *search,
                                const struct sp_map_record *mapping, struct sp_module **module)
{
    SP_AUTO(sp_module_destroy) struct sp_module *opened = NULL;
    SP_TRY(create(search, mapping->path, &mapping->file, &opened));
    SP_TRY(sp_module_find_binary(opened, mapping));
    if (opened->binary)
        SP_TRY(describe_files(opened));
    *module = SP_TAKE(opened);
    return NULL;
}

struct sp_error *sp_module_open_path(const struct sp_module_search *search, const char *path,
                                     struct sp_module **module)
{
    SP_AUTO_CLOSE int fd = sp_open_regular(AT_FDCWD, path, NULL);
    if (fd < 0 && errno == EINVAL)
        return sp_error_new("%s is not a regular file", path);
    SP_AUTO_FREE char *real_path = fd < 0 ? NULL : realpath(path, NULL);
    if (!real_path)
        return sp_error_os(errno, "cannot open %s", path);
    SP_AUTO(sp_module_destroy) struct sp_module *opened = NULL;
    SP_TRY(create(search, real_path, &(struct sp_file_identity){0}, &opened));
    opened->binary_path = SP_TAKE(real_path);
    SP_TRY(sp_elf_file_map(fd, &opened->binary));
    if (!opened->binary)
        return sp_error_bad_data("%s is not a little-endian ELF file", path);
    if (opened->binary->type == ET_REL)
        return sp_error_bad_data("%s is an object file, which has no addresses; link it", path);
    SP_TRY(describe_files(opened));
    *module = SP_TAKE(opened);
    return NULL;
}

void sp_module_destroy(struct sp_module *module)
{
    if (!module)
        return;
    sp_elf_file_destroy(module->binary);
    sp_elf_file_destroy(module->debug);
    free(module->binary_path);
    free(module->debug_path);
    sp_vector_free(&module->plt_sections);
    sp_arena_free(&module->strings);
    free(module);
}

const struct sp_module_info *sp_module_info(const struct sp_module *module)
{
    return &module->info;
}

/* lld and mold pack segments, so the first page of code also holds the end of the segment before.
 * What is mapped executable from that page has the addresses of the code. */
static unsigned claim_on_offset(const struct sp_elf_segment *segment, uint64_t offset)
{
    if (segment->type != PT_LOAD || offset >= segment->offset + segment->stored.size)
        return 0;
    if (!(segment->flags & PF_X))
        return offset >= segment->offset;
    uint64_t page = SP_MIN(SP_MAX(segment->alignment, SMALLEST_PAGE), LARGEST_PAGE);
    return offset >= segment->offset ? 3 : offset >= segment->offset / page * page ? 2 : 0;
}

uint64_t sp_module_address_of(const struct sp_module *module, uint64_t file_offset)
{
    uint64_t address = file_offset;
    unsigned best = 0;
    if (!module->binary)
        return address;
    if (module->is_debug_file_alone)
        return file_offset + module->code_shift;
    SP_FOR_EACH (segment, &module->binary->segments) {
        unsigned claim = claim_on_offset(segment, file_offset);
        if (claim > best) {
            best = claim;
            address = file_offset - segment->offset + segment->address;
        }
    }
    return address;
}

size_t sp_module_read(const struct sp_module *module, uint64_t address, void *bytes, size_t size)
{
    if (!module->binary)
        return 0;
    struct sp_bytes held = sp_elf_file_bytes_at(module->binary, address);
    size = SP_MIN(size, held.size);
    if (size)
        memcpy(bytes, held.data, size);
    return size;
}

const struct sp_elf_section *sp_module_plt_at(const struct sp_module *module, uint64_t address)
{
    SP_FOR_EACH (section, &module->plt_sections)
        if (address - (*section)->address < (*section)->size)
            return *section;
    return NULL;
}

bool sp_module_in_plt(const struct sp_module *module, uint64_t address)
{
    return sp_module_plt_at(module, address);
}
