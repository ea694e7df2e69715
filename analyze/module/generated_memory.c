#include "analyze/module/generated_memory.h"

#include "formats/base/text.h"

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "[anon",     "[heap]",        "[stack",
                                           "/SYSV",  "/dev/zero", "/anon_hugepage"};
    for (size_t i = 0; i < SP_COUNT_OF(prefixes); i++)
        if (sp_starts_with(path, prefixes[i]))
            return true;
    return !*path;
}

/* A runtime writes its code through a second mapping of a memfd. One that holds a library has an
 * identity, unless the recorder could not look into it: then only the name tells. */
static bool is_runtime_memfd(const struct sp_map_record *mapping)
{
    const char *path = mapping->path;
    if (!sp_starts_with(path, "/memfd:") || mapping->file.size)
        return false;
    return !(mapping->flags & SP_MAP_UNVERIFIED) || strstr(path, "doublemapper") ||
           strcasestr(path, "jit");
}

bool sp_is_pe_library(const char *path)
{
    return sp_ends_with(path, ".dll") || sp_ends_with(path, ".dll (deleted)");
}

bool sp_is_generated_memory(const struct sp_map_record *mapping)
{
    if (is_anonymous(mapping->path))
        return true;
    return !mapping->file.build_id.size &&
           (is_runtime_memfd(mapping) || sp_is_pe_library(mapping->path));
}
