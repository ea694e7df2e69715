#include "analyze/ingest/locator.h"

#include "analyze/goroutine/callers.h"
#include "analyze/module/generated_memory.h"
#include "analyze/unwind/python_merge.h"
#include "analyze/unwind/recovery.h"
#include "formats/base/text.h"
#include "formats/jit/names.h"

#define JIT_MODULE "[jit]"
#define KERNEL_MODULE "[kernel]"
#define PYTHON_MODULE "[python]"

/* In place of a location's id, for a frame that is left out. */
#define LEFT_OUT UINT32_MAX

/* Locations in no module. */
enum placeholder {
    NO_STACK,
    UNKNOWN_CODE,
    FIRST_UNSAMPLED, /* one for each cause */
    PYTHON_MISSING = 512,
    MISSING_FRAMES,
};

/* schema/assessment.sql has the advice for each. */
static const char *const unsampled_names[SP_UNSAMPLED_CAUSE_COUNT] = {
    [SP_UNSAMPLED_UNKNOWN] = "[unsampled]",
    [SP_UNSAMPLED_KERNEL] = "[unsampled: kernel]",
    [SP_UNSAMPLED_SHORT_TASKS] = "[unsampled: short tasks]",
    [SP_UNSAMPLED_LOST] = "[unsampled: lost]",
    [SP_UNSAMPLED_THROTTLED] = "[unsampled: throttled]",
    [SP_UNSAMPLED_MISSED_TICKS] = "[unsampled: missed ticks]",
    [SP_UNSAMPLED_BETWEEN_TICKS] = "[unsampled: between ticks]",
    [SP_UNSAMPLED_NO_TIMER] = "[unsampled: no timer]",
    [SP_UNSAMPLED_EXIT] = "[unsampled: exit]",
};

void sp_locator_free(struct sp_locator *locator)
{
    sp_vector_free(&locator->location_by_site);
    sp_vector_free(&locator->module_ids);
    sp_vector_free(&locator->origins);
    sp_python_code_table_free(&locator->python_codes);
    sp_named_frame_table_free(&locator->named_frames);
    sp_interner_free(&locator->stated_module_names);
}

static struct sp_error *add_module(struct sp_locator *locator, struct sp_module_row row,
                                   const struct sp_binary *binary, enum sp_frame_kind kind,
                                   uint32_t *id)
{
    SP_TRY(sp_catalog_module(locator->catalog, row, id));
    if (*id >= locator->origins.count)
        SP_TRY(sp_vector_resize(&locator->origins, *id + 1));
    if (!locator->origins.items[*id].name)
        locator->origins.items[*id] = (struct sp_module_origin){row.module, binary, kind};
    return NULL;
}

static struct sp_error *file_module(struct sp_locator *locator, const struct sp_binary *binary,
                                    uint32_t *id)
{
    if (binary->number >= locator->module_ids.count)
        SP_TRY(sp_vector_resize(&locator->module_ids, binary->number + 1));
    if ((*id = locator->module_ids.items[binary->number]))
        return NULL;
    const struct sp_module_info *info = sp_module_info(binary->module);
    const struct sp_file_identity *file = &binary->mapping.file;
    /* With better symbols, the same binary has other functions. */
    SP_AUTO_BUFFER struct sp_buffer identity = {0};
    sp_buffer_printf(&identity, "%s %s %s",
                     info->build_id ? info->build_id : sp_file_key(file).text,
                     info->symbols_from ? info->symbols_from
                     : info->found      ? "none"
                                        : "missing",
                     info->build_id ? info->name : info->path);
    const struct sp_module_row row = {.module = info->name,
                                      .path = info->path,
                                      .build_id = info->build_id,
                                      .symbols_from = info->symbols_from,
                                      .identity = sp_buffer_string(&identity),
                                      .mtime_ns = sp_null_if_zero((int64_t)file->mtime_ns)};
    SP_TRY_ALLOC(row.identity);
    SP_TRY(add_module(locator, row, binary, SP_FRAME_USER, id));
    locator->module_ids.items[binary->number] = *id;
    return NULL;
}

/* Never negative, so that it cannot read as NULL. */
static uint64_t variant_of(uint64_t a, uint64_t b)
{
    return sp_hash((const uint64_t[]){a, b}, 2 * sizeof a) >> 33;
}

static struct sp_error *locate_in_file(struct sp_locator *locator, const struct sp_site *site,
                                       enum sp_frame_detail detail, uint32_t *id)
{
    /* A build ID does not cover the names of static functions, so two files may share one. */
    const struct sp_file_identity *file = &site->binary->mapping.file;
    struct sp_location location = {.address = site->address,
                                   .variant = variant_of(file->size, file->mtime_ns)};
    if (detail != SP_DETAIL_ALL) {
        location.variant = variant_of(location.variant + detail, site->address);
        location.address = (uint64_t)SP_NULL;
    }
    bool is_new;
    SP_TRY(file_module(locator, site->binary, &location.module_id));
    SP_TRY(sp_catalog_location(locator->catalog, &location, id, &is_new));
    return is_new ? sp_namer_request(locator->namer, site->binary, site->address, detail, *id)
                  : NULL;
}

/* The text is copied, so that the sites can be freed before the names are stored. */
static struct sp_error *keep_text(struct sp_locator *locator, const char **text)
{
    if (*text)
        SP_TRY_ALLOC(*text = sp_namer_keep_text(locator->namer, *text));
    return NULL;
}

static struct sp_error *locate_named(struct sp_locator *locator, struct sp_location location,
                                     struct sp_frame_names names, uint32_t *id)
{
    bool is_new;
    SP_TRY(sp_catalog_location(locator->catalog, &location, id, &is_new));
    if (!is_new)
        return NULL;
    SP_TRY(keep_text(locator, &names.function));
    SP_TRY(keep_text(locator, &names.signature));
    SP_TRY(keep_text(locator, &names.file));
    SP_TRY(keep_text(locator, &names.function_file));
    SP_TRY(keep_text(locator, &names.symbol));
    struct sp_given_name *name;
    SP_TRY(sp_namer_reserve(locator->namer, *id, &name));
    *name = (struct sp_given_name){names, location};
    return NULL;
}

/* The function is the same in every tier, whether or not that has lines. The symbol tells which. */
static struct sp_error *locate_reported(struct sp_locator *locator, const struct sp_site *site,
                                        uint32_t *id)
{
    const struct sp_generated_name *name = site->generated;
    struct sp_jit_script script = sp_jit_script_in(name->function);
    SP_AUTO_BUFFER struct sp_buffer function = {0};
    SP_AUTO_BUFFER struct sp_buffer path = {0};
    sp_jit_append_function(&function, name->function);
    sp_buffer_append(&path, script.path.data, script.path.size);
    SP_TRY_ALLOC(sp_buffer_string(&function) && sp_buffer_string(&path));
    const struct sp_frame_names names = {.function = sp_buffer_string(&function),
                                         .function_file =
                                             path.size ? sp_buffer_string(&path) : NULL,
                                         .function_line = script.line,
                                         .symbol = name->function,
                                         .file = name->file,
                                         .line = name->line};
    uint64_t variant = sp_hash(names.symbol, strlen(names.symbol)) + names.line;
    if (names.file)
        variant += sp_hash(names.file, strlen(names.file));
    const struct sp_location location = {locator->jit_module_id, SP_FRAME_JIT, site->address,
                                         variant & INT64_MAX};
    return locate_named(locator, location, names, id);
}

static struct sp_error *locate_generated(struct sp_locator *locator, const struct sp_site *site,
                                         uint32_t *id)
{
    if (!locator->jit_module_id) {
        const struct sp_module_row row = {.module = JIT_MODULE,
                                          .symbols_from = "jit",
                                          .identity = JIT_MODULE,
                                          .mtime_ns = SP_NULL};
        SP_TRY(add_module(locator, row, NULL, SP_FRAME_JIT, &locator->jit_module_id));
    }
    if (site->generated)
        return locate_reported(locator, site, id);
    struct sp_frame_names names = {.function = "[unnamed generated code]", .unnamed = true};
    const char *path = site->binary->mapping.path;
    SP_AUTO_BUFFER struct sp_buffer text = {0};
    if (sp_is_pe_library(path)) {
        sp_buffer_printf(&text, "[unnamed code of %s]", sp_base_name(path));
        SP_TRY_ALLOC(names.function = sp_buffer_string(&text));
    }
    uint64_t variant = sp_hash(names.function, strlen(names.function));
    const struct sp_location location = {locator->jit_module_id, SP_FRAME_JIT, site->address,
                                         variant & INT64_MAX};
    return locate_named(locator, location, names, id);
}

static struct sp_error *locate_placeholder(struct sp_locator *locator, uint32_t placeholder,
                                           uint32_t *id)
{
    struct sp_frame_names names = {.function = "[no stack]", .unnamed = true};
    if (placeholder == UNKNOWN_CODE)
        names.function = "[unknown]";
    else if (placeholder == MISSING_FRAMES)
        names = (struct sp_frame_names){.function = "[frames missing]"};
    else if (placeholder >= FIRST_UNSAMPLED)
        names = (struct sp_frame_names){.function = unsampled_names[placeholder - FIRST_UNSAMPLED]};
    return locate_named(locator, (struct sp_location){.variant = placeholder}, names, id);
}

static struct sp_error *locate_python_line(struct sp_locator *locator, struct sp_frame_names names,
                                           uint32_t *id)
{
    if (!locator->python_module_id) {
        const struct sp_module_row row = {.module = PYTHON_MODULE,
                                          .symbols_from = "python",
                                          .identity = PYTHON_MODULE,
                                          .mtime_ns = SP_NULL};
        SP_TRY(add_module(locator, row, NULL, SP_FRAME_PYTHON, &locator->python_module_id));
    }
    const uint64_t parts[] = {sp_hash(names.function, strlen(names.function)),
                              names.file ? sp_hash(names.file, strlen(names.file)) : 0,
                              names.function_line, names.line};
    const struct sp_location location = {locator->python_module_id, SP_FRAME_PYTHON, 0,
                                         sp_hash(parts, sizeof parts) & INT64_MAX};
    return locate_named(locator, location, names, id);
}

static struct sp_error *locate_python(struct sp_locator *locator, struct sp_python_frame frame,
                                      uint32_t *id)
{
    if (frame.code == SP_PYTHON_ENTRY) {
        const struct sp_frame_names names = {.function = "[Python frames missing]"};
        return locate_named(locator, (struct sp_location){.variant = PYTHON_MISSING}, names, id);
    }
    uint64_t *known_id;
    SP_TRY(sp_python_location_slot(&locator->python_codes, frame, &known_id));
    if (!known_id) {
        const struct sp_frame_names names = {.function = SP_UNKNOWN_PYTHON_FUNCTION,
                                             .unnamed = true};
        return locate_python_line(locator, names, id);
    }
    if (!*known_id) {
        SP_TRY(
            locate_python_line(locator, sp_python_frame_names(&locator->python_codes, frame), id));
        *known_id = *id;
    }
    *id = (uint32_t)*known_id;
    return NULL;
}

static struct sp_error *add_kernel_module(struct sp_locator *locator)
{
    const char *release = locator->kernel->run->kernel;
    SP_AUTO_BUFFER struct sp_buffer identity = {0};
    sp_buffer_printf(&identity, KERNEL_MODULE " %s", release ? release : "");
    const struct sp_module_row row = {.module = KERNEL_MODULE,
                                      .symbols_from = "kallsyms",
                                      .identity = sp_buffer_string(&identity),
                                      .mtime_ns = SP_NULL};
    SP_TRY_ALLOC(row.identity);
    return add_module(locator, row, NULL, SP_FRAME_KERNEL, &locator->kernel->module_id);
}

static struct sp_error *locate_new_site(struct sp_locator *locator, uint32_t number, uint32_t *id)
{
    if (!number)
        return locate_placeholder(locator, UNKNOWN_CODE, id);
    if (number == SP_MISSING_FRAMES)
        return locate_placeholder(locator, MISSING_FRAMES, id);
    if (number & SP_SITE_WITHOUT_LINE) {
        enum sp_frame_detail detail =
            number & SP_SITE_WITHOUT_INLINED ? SP_DETAIL_OUTER_FUNCTION : SP_DETAIL_FUNCTIONS;
        number &= ~(SP_SITE_WITHOUT_LINE | SP_SITE_WITHOUT_INLINED);
        return locate_in_file(locator, sp_site_numbered(locator->sites, number), detail, id);
    }
    const struct sp_site *site = sp_site_numbered(locator->sites, number);
    if (site->is_agent)
        *id = LEFT_OUT;
    else if (site->is_jit)
        SP_TRY(locate_generated(locator, site, id));
    else
        SP_TRY(locate_in_file(locator, site, SP_DETAIL_ALL, id));
    if (number >= locator->location_by_site.count)
        SP_TRY(sp_vector_resize(&locator->location_by_site, number + 1));
    locator->location_by_site.items[number] = *id;
    return NULL;
}

struct sp_error *sp_locate_stack(struct sp_locator *locator, const struct sp_unwound_frames *frames,
                                 uint32_t *stack_id)
{
    uint32_t *ids = locator->location_ids;
    size_t count = 0;
    if (frames->kernel_depth && !locator->kernel->module_id)
        SP_TRY(add_kernel_module(locator));
    for (size_t i = 0; i < frames->kernel_depth; i++)
        SP_TRY(sp_kernel_locate(locator->kernel, frames->kernel_addresses[i], &ids[count++]));
    for (size_t i = 0; i < frames->depth; i++) {
        uint32_t number = frames->sites[i], id = 0;
        if (SP_LIKELY(number < locator->location_by_site.count))
            id = locator->location_by_site.items[number];
        else if (number & SP_PYTHON_SITE)
            SP_TRY(locate_python(locator, frames->python[number - SP_PYTHON_SITE], &id));
        if (SP_UNLIKELY(!id))
            SP_TRY(locate_new_site(locator, number, &id));
        if (id != LEFT_OUT)
            ids[count++] = id;
    }
    if (!count)
        return sp_locate_no_stack(locator, stack_id);
    return sp_catalog_stack(locator->catalog, ids, count, stack_id);
}

static struct sp_error *stated_module(struct sp_locator *locator,
                                      const struct sp_stated_frame *frame, uint32_t *id)
{
    uint32_t name;
    SP_TRY(sp_intern_string(&locator->stated_module_names, sp_base_name(frame->module), &name));
    SP_AUTO_BUFFER struct sp_buffer identity = {0};
    sp_buffer_printf(&identity, "named %s", frame->module);
    const struct sp_module_row row = {.module =
                                          sp_interned_string(&locator->stated_module_names, name),
                                      .path = frame->module,
                                      .symbols_from = "input",
                                      .identity = sp_buffer_string(&identity),
                                      .mtime_ns = SP_NULL};
    SP_TRY_ALLOC(row.identity);
    return add_module(locator, row, NULL, frame->kind, id);
}

static uint64_t hash_of_text(const char *text)
{
    return text ? sp_hash(text, strlen(text)) : 0;
}

/* It has no address, so its names tell it from any other. */
static struct sp_error *locate_stated(struct sp_locator *locator, struct sp_stated_frame *frame)
{
    const struct sp_frame_names *names = &frame->names;
    const uint64_t parts[] = {hash_of_text(names->function), hash_of_text(names->symbol),
                              hash_of_text(names->function_file), hash_of_text(names->file),
                              names->line};
    struct sp_location location = {.kind = frame->kind,
                                   .variant = sp_hash(parts, sizeof parts) & INT64_MAX};
    if (frame->module) {
        SP_TRY(stated_module(locator, frame, &location.module_id));
        location.address = (uint64_t)SP_NULL;
    }
    return locate_named(locator, location, *names, &frame->location_id);
}

struct sp_error *sp_locate_stated_stack(struct sp_locator *locator,
                                        const struct sp_stated_stack *stack, uint32_t *stack_id)
{
    if (!stack->depth)
        return sp_locate_no_stack(locator, stack_id);
    uint32_t *ids = locator->location_ids;
    for (size_t i = 0; i < stack->depth; i++) {
        struct sp_stated_frame *frame = stack->frames[i];
        if (!frame) {
            SP_TRY(locate_placeholder(locator, UNKNOWN_CODE, &ids[i]));
            continue;
        }
        if (!frame->location_id)
            SP_TRY(locate_stated(locator, frame));
        ids[i] = frame->location_id;
    }
    return sp_catalog_stack(locator->catalog, ids, stack->depth, stack_id);
}

struct sp_error *sp_locate_no_stack(struct sp_locator *locator, uint32_t *stack_id)
{
    uint32_t location_id;
    SP_TRY(locate_placeholder(locator, NO_STACK, &location_id));
    return sp_catalog_stack(locator->catalog, &location_id, 1, stack_id);
}

struct sp_error *sp_locate_unsampled(struct sp_locator *locator, enum sp_unsampled_cause cause,
                                     uint32_t *stack_id)
{
    uint32_t location_id;
    SP_TRY(locate_placeholder(locator, FIRST_UNSAMPLED + cause, &location_id));
    return sp_catalog_stack(locator->catalog, &location_id, 1, stack_id);
}

const struct sp_module_origin *sp_locator_origin(const struct sp_locator *locator,
                                                 uint32_t module_id)
{
    if (module_id >= locator->origins.count || !locator->origins.items[module_id].name)
        return NULL;
    return &locator->origins.items[module_id];
}
