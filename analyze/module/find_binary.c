/* Finds the very file that was mapped. */
#include <errno.h>
#include <sys/auxv.h>

#include "analyze/module/finder.h"
#include "analyze/module/module_files.h"
#include "formats/base/clock.h"
#include "formats/spool/binary_cache.h"

enum {
    PERF_BUILD_ID_SIZE = 20,
};

struct binary_finder {
    struct sp_finder finder;
    const struct sp_file_identity *wanted;
    bool at_mapped_path;
};

bool sp_is_recorded_build_id(struct sp_bytes recorded, struct sp_bytes actual)
{
    uint8_t as_perf_writes[PERF_BUILD_ID_SIZE] = {0};
    if (!actual.size)
        return false;
    memcpy(as_perf_writes, actual.data, SP_MIN(actual.size, sizeof as_perf_writes));
    return sp_bytes_equal(recorded, actual) ||
           sp_bytes_equal(recorded, (struct sp_bytes){as_perf_writes, sizeof as_perf_writes});
}

static unsigned grade_binary(struct sp_finder *finder, const struct sp_elf_file *file,
                             const struct stat *status)
{
    const struct binary_finder *self = SP_CONTAINER_OF(finder, struct binary_finder, finder);
    const struct sp_file_identity *wanted = self->wanted;
    if (!sp_elf_file_has_code(file) ||
        (wanted->build_id.size && !sp_is_recorded_build_id(wanted->build_id, file->build_id)))
        return SP_GRADE_WRONG;
    bool same_size = !wanted->size || wanted->size == file->bytes.size;
    if (!status ||
        (same_size && (!wanted->mtime_ns || wanted->mtime_ns == sp_timespec_ns(status->st_mtim))))
        return SP_GRADE_PERFECT;
    if (!wanted->build_id.size)
        return SP_GRADE_WRONG;
    /* A build ID does not cover the names of statics. A copy may just have a new time, whereas the
     * file at the mapped path was written again. */
    return 1 + 2 * same_size + !self->at_mapped_path;
}

/* Ours serves if it has the recorded build ID. Its section headers come last. */
static void try_own_vdso(struct sp_finder *finder)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (header && header->e_ident[EI_CLASS] == ELFCLASS64) {
        size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
        sp_finder_try_memory(finder, (struct sp_bytes){(const uint8_t *)header, size});
    }
}

static struct sp_error *explain(struct sp_module *module, bool has_identity, int errnum)
{
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    const char *path = module->info.path;
    if (*path != '/')
        sp_buffer_printf(&text, "the recording holds no copy of %s", path);
    else if (errnum == EINVAL)
        sp_buffer_printf(&text, "%s is not a regular file", path);
    else if (errnum)
        sp_buffer_printf(&text, "cannot open %s: %s", path, strerror(errnum));
    else if (has_identity)
        sp_buffer_printf(&text, "%s is not the file that was recorded", path);
    else
        sp_buffer_printf(&text, "%s cannot be shown to be the file that was recorded", path);
    const struct sp_module_search *search = &module->search;
    if (module->is_debug_file_alone)
        sp_buffer_text(&text, "; its debug file gives names, but unwinding needs the binary");
    else if (*path == '/' && !has_identity && (search->sysroot || search->debug_directory_count))
        sp_buffer_text(&text,
                       "; no file of that name in --debug-dir or --sysroot fits its mapping");
    sp_buffer_text(
        &text, *path == '/' ? "; give a copy with --debug-dir or --sysroot, or record with --embed"
                            : "; record with sp-rec --embed");
    SP_TRY_ALLOC(sp_buffer_string(&text));
    SP_TRY_ALLOC(module->info.problem = sp_arena_copy(&module->strings, text.data, text.size));
    return NULL;
}

struct sp_error *sp_module_find_binary(struct sp_module *module,
                                       const struct sp_map_record *mapping)
{
    const struct sp_file_identity *wanted = &mapping->file;
    struct binary_finder self = {{.search = &module->search, .grade = grade_binary}, wanted, false};
    struct sp_finder *finder = &self.finder;
    const char *path = module->info.path;
    bool doubted = mapping->flags & SP_MAP_UNVERIFIED || strcmp(path, mapping->path) != 0;
    bool has_identity = wanted->build_id.size || wanted->size;

    if (*module->general_key || !doubted) {
        sp_finder_try_attachment(finder, SP_FILE_BINARY, module->key);
        sp_finder_try_attachment(finder, SP_FILE_BINARY, module->general_key);
    }
    /* Only a build ID outweighs the recorder's doubt about the path. */
    if (*path == '/' && (wanted->build_id.size || !doubted)) {
        self.at_mapped_path = true;
        sp_finder_try_recorded(finder, "%s", path);
        self.at_mapped_path = false;
    }
    int errnum = finder->last_errnum;
    if (has_identity) {
        /* Without a build ID, the copy under the sysroot cannot be told from another file. */
        if (!wanted->build_id.size && !doubted && *path == '/' && module->search.sysroot)
            sp_finder_try(finder, "%s", path);
        if (!sp_finder_is_done(finder))
            sp_finder_try_copy(finder, sp_binary_cache_open(wanted));
        sp_finder_try_build_id(finder, wanted->build_id, SP_FILE_BINARY);
        sp_finder_try_name(finder, path);
    }
    if (wanted->build_id.size && strcmp(path, "[vdso]") == 0)
        try_own_vdso(finder);
    if (!finder->best)
        sp_finder_try_debuginfod(finder, wanted->build_id, SP_FILE_BINARY);
    SP_TRY(sp_finder_finish(finder, &module->binary, &module->binary_path));
    if (!has_identity && doubted && *path == '/') {
        if (!module->binary)
            SP_TRY(sp_module_find_vouched_binary(module, mapping));
        module->info.is_vouched_for = module->binary;
    }
    if (module->binary)
        return NULL;
    if (wanted->build_id.size)
        SP_TRY(sp_module_find_lone_debug_file(module, mapping));
    return explain(module, has_identity, errnum);
}
