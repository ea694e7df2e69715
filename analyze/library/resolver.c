/* From files and offsets to frames: a module and a symbolizer for each file that is asked about. */
#include "analyze/library/file_table.h"
#include "analyze/library/name_index.h"
#include "analyze/library/options.h"
#include "analyze/symbolize/symbolizer.h"
#include "formats/base/public_error.h"

struct opened_file {
    bool is_sought;
    struct sp_module *module;
    struct sp_symbolizer *symbolizer; /* NULL if the file is not to be had */
    struct sp_error *absence;         /* then: why */
    const char *problem;              /* the symbolizer's last, which may change */
    struct sp_name_index names;
};

struct sp_resolver {
    struct sp_library_options options;
    struct sp_code_file_table table;
    SP_VECTOR(struct opened_file) files; /* by their numbers in the table */
    struct sp_arena problems;
    sp_named_frames named;
    SP_VECTOR(struct sp_frame) frames; /* of the last batch */
};

static struct sp_error *parse_build_id(const char *hex, uint8_t *bytes, size_t *size)
{
    size_t digits = strlen(hex);
    *size = digits / 2;
    if (digits % 2 || *size > SP_MAX_BUILD_ID_SIZE ||
        strspn(hex, "0123456789abcdefABCDEF") != digits)
        return sp_error_usage("'%.40s' is not a build ID, which is up to %d bytes in hex", hex,
                              SP_MAX_BUILD_ID_SIZE);
    for (size_t i = 0; i < *size; i++) {
        const char pair[] = {hex[2 * i], hex[2 * i + 1], '\0'};
        bytes[i] = (uint8_t)strtoul(pair, NULL, 16);
    }
    return NULL;
}

static struct sp_error *find_module(const struct sp_module_search *search,
                                    const struct sp_code_file *file, struct sp_module **module)
{
    if (!file->path && !file->build_id)
        return sp_error_usage("a file needs a path or a build ID");
    if (!file->build_id && !file->size)
        return sp_module_open_path(search, file->path, module);

    uint8_t id[SP_MAX_BUILD_ID_SIZE];
    struct sp_map_record wanted = {
        .path = file->path ? file->path : file->build_id,
        .file = {.build_id.data = id, .size = file->size, .mtime_ns = file->mtime_ns}};
    if (file->build_id)
        SP_TRY(parse_build_id(file->build_id, id, &wanted.file.build_id.size));
    SP_AUTO_FREE char *absolute = NULL;
    if (file->path && *file->path != '/')
        absolute = realpath(file->path, NULL);
    if (absolute)
        wanted.path = absolute;
    SP_TRY(sp_module_open(search, &wanted, module));
    const struct sp_module_info *info = sp_module_info(*module);
    if (info->found || info->symbols_from)
        return NULL;
    return sp_error_new("%s is missing, or is another file now; give a copy or its debug file with "
                        "--debug-dir or --sysroot",
                        wanted.path);
}

/* `*opened` is valid until the next call. */
static struct sp_error *open_file(struct sp_resolver *self, const struct sp_code_file *file,
                                  struct opened_file **opened)
{
    uint32_t number;
    SP_TRY(sp_code_file_table_add(&self->table, file, &number));
    SP_TRY(sp_vector_resize(&self->files, self->table.files.count));
    struct opened_file *entry = &self->files.items[number];
    *opened = entry;
    if (entry->is_sought)
        return NULL;

    SP_AUTO(sp_module_destroy) struct sp_module *module = NULL;
    struct sp_error *error =
        find_module(&self->options.search, self->table.files.items[number], &module);
    if (!error)
        error = sp_symbolizer_create(module, &entry->symbolizer);
    if (error && error->kind == SP_ERROR_NO_MEMORY)
        return error;
    entry->is_sought = true;
    entry->absence = error;
    entry->module = SP_TAKE(module);
    return NULL;
}

static struct sp_error *note_problem(struct sp_resolver *self, struct opened_file *file)
{
    const char *problem = sp_symbolizer_problem(file->symbolizer);
    if (problem && (!file->problem || strcmp(problem, file->problem) != 0))
        SP_TRY_ALLOC(file->problem = sp_arena_string(&self->problems, problem));
    return NULL;
}

/* Appends the frames, and leaves `result->frames` unset, as they may yet move. */
static struct sp_error *resolve_one(struct sp_resolver *self, struct opened_file *file,
                                    uint64_t offset, struct sp_resolution *result)
{
    if (file->absence) {
        *result = (struct sp_resolution){.problem = file->absence->message};
        return NULL;
    }
    self->named.count = 0;
    SP_TRY(sp_symbolizer_resolve(file->symbolizer, offset, &self->named));
    for (size_t i = 0; i < self->named.count; i++) {
        const struct sp_named_frame *named = &self->named.items[i];
        const struct sp_frame frame = {.function = named->name.function,
                                       .signature = named->name.signature,
                                       .symbol = named->symbol,
                                       .module = sp_module_info(file->module)->name,
                                       .file = named->file,
                                       .kind = "user",
                                       .offset = offset,
                                       .line = named->line,
                                       .is_inlined = i + 1 < self->named.count};
        SP_TRY(sp_vector_push(&self->frames, frame));
    }
    SP_TRY(note_problem(self, file));
    *result = (struct sp_resolution){.frame_count = self->named.count, .problem = file->problem};
    return NULL;
}

static struct sp_error *resolve(struct sp_resolver *self, const struct sp_code_address *addresses,
                                size_t count, struct sp_resolution *results)
{
    self->frames.count = 0;
    const struct sp_code_file *last = NULL;
    struct opened_file *file = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!addresses[i].file) {
            results[i] = (struct sp_resolution){.problem = "the address is in no file's code"};
            continue;
        }
        if (addresses[i].file != last)
            SP_TRY(open_file(self, addresses[i].file, &file));
        last = addresses[i].file;
        SP_TRY(resolve_one(self, file, addresses[i].offset, &results[i]));
    }
    size_t first = 0;
    for (size_t i = 0; i < count; i++) {
        if (results[i].frame_count)
            results[i].frames = &self->frames.items[first];
        first += results[i].frame_count;
    }
    return NULL;
}

int sp_resolve(struct sp_resolver *resolver, const struct sp_code_address *addresses, size_t count,
               struct sp_resolution *results, char **error)
{
    return sp_publish_error(resolve(resolver, addresses, count, results), error);
}

static struct sp_error *find(struct sp_resolver *self, const struct sp_code_file *wanted,
                             const char *name, uint64_t *offsets, size_t capacity, size_t *count)
{
    if (!wanted)
        return sp_error_usage("no file is given to look for %s in", name);
    struct opened_file *file;
    SP_TRY(open_file(self, wanted, &file));
    if (file->absence)
        return sp_error_new("%s", file->absence->message);
    if (!file->names.starts.count)
        SP_TRY(sp_name_index_fill(&file->names, sp_symbolizer_symbols(file->symbolizer)));
    *count = sp_name_index_find(&file->names, name, offsets, capacity);
    return NULL;
}

ssize_t sp_resolver_find(struct sp_resolver *resolver, const struct sp_code_file *file,
                         const char *name, uint64_t *offsets, size_t capacity, char **error)
{
    size_t count = 0;
    if (sp_publish_error(find(resolver, file, name, offsets, capacity, &count), error) != 0)
        return -1;
    return (ssize_t)count;
}

struct sp_resolver *sp_resolver_create(const char *const *options, char **error)
{
    struct sp_resolver *resolver = calloc(1, sizeof *resolver);
    struct sp_error *failure = resolver
                                   ? sp_library_options_parse(options, false, &resolver->options)
                                   : sp_error_no_memory();
    if (sp_publish_error(failure, error) != 0)
        sp_resolver_destroy(SP_TAKE(resolver));
    return resolver;
}

void sp_resolver_destroy(struct sp_resolver *resolver)
{
    if (!resolver)
        return;
    SP_FOR_EACH (file, &resolver->files) {
        sp_name_index_free(&file->names);
        sp_symbolizer_destroy(file->symbolizer);
        sp_module_destroy(file->module);
        sp_error_destroy(file->absence);
    }
    sp_vector_free(&resolver->files);
    sp_vector_free(&resolver->named);
    sp_vector_free(&resolver->frames);
    sp_arena_free(&resolver->problems);
    sp_code_file_table_free(&resolver->table);
    sp_library_options_free(&resolver->options);
    free(resolver);
}
