#include "analyze/ingest/locator.h"

#define JIT_MODULE "[jit]"
#define KERNEL_MODULE "[kernel]"

/* Locations in no module. */
enum placeholder {
    NO_STACK,
    UNKNOWN_CODE,
    FIRST_UNSAMPLED /* one for each cause */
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
    sp_name_pool_destroy(locator->pool);
    sp_vector_free(&locator->module_ids);
    sp_vector_free(&locator->origins);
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

static struct sp_error *locate_in_file(struct sp_locator *locator, struct sp_site *site)
{
    /* A build ID does not cover the names of static functions, so two files may share one. */
    const struct sp_file_identity *file = &site->binary->mapping.file;
    struct sp_location location = {.address = site->address,
                                   .variant = variant_of(file->size, file->mtime_ns)};
    bool is_new;
    SP_TRY(file_module(locator, site->binary, &location.module_id));
    SP_TRY(sp_catalog_location(locator->catalog, &location, &site->tag, &is_new));
    return is_new ? sp_name_pool_request(locator->pool, site->binary, site->address, site->tag)
                  : NULL;
}

static struct sp_error *locate_generated(struct sp_locator *locator, struct sp_site *site)
{
    if (!locator->jit_module_id) {
        const struct sp_module_row row = {.module = JIT_MODULE,
                                          .symbols_from = "jit",
                                          .identity = JIT_MODULE,
                                          .mtime_ns = SP_NULL};
        SP_TRY(add_module(locator, row, NULL, SP_FRAME_JIT, &locator->jit_module_id));
    }
    struct sp_frame_names names = {.function = "[unnamed generated code]", .unnamed = !site->code};
    if (site->code) {
        names.function = names.symbol = site->code->name;
        sp_jit_source_line(site->code, site->address, &names.file, &names.line);
        names.function_file = names.file;
    }
    uint64_t variant = sp_hash(names.function, strlen(names.function)) + names.line;
    if (names.file)
        variant += sp_hash(names.file, strlen(names.file));
    const struct sp_location location = {locator->jit_module_id, SP_FRAME_JIT, site->address,
                                         variant & INT64_MAX};
    bool is_new;
    SP_TRY(sp_catalog_location(locator->catalog, &location, &site->tag, &is_new));
    return is_new ? sp_catalog_name(locator->catalog, site->tag, &names, 1) : NULL;
}

static struct sp_error *locate_placeholder(struct sp_locator *locator, uint32_t placeholder,
                                           uint32_t *id)
{
    struct sp_frame_names names = {.function = "[no stack]", .unnamed = true};
    if (placeholder == UNKNOWN_CODE)
        names.function = "[unknown]";
    else if (placeholder >= FIRST_UNSAMPLED)
        names = (struct sp_frame_names){.function = unsampled_names[placeholder - FIRST_UNSAMPLED]};
    bool is_new;
    SP_TRY(sp_catalog_location(locator->catalog, &(struct sp_location){.variant = placeholder}, id,
                               &is_new));
    return is_new ? sp_catalog_name(locator->catalog, *id, &names, 1) : NULL;
}

static struct sp_error *locate_kernel_frames(struct sp_locator *locator,
                                             struct sp_kernel_names *kernel,
                                             const struct sp_sample_record *sample, size_t *count)
{
    *count = SP_MIN(sample->kernel_chain_length, SP_MAX_CHAIN_LENGTH);
    const uint64_t *chain = *count ? sample->kernel_chain : &sample->ip;
    if (!*count && sample->flags & SP_SAMPLE_IN_KERNEL && sample->ip)
        *count = 1;
    if (*count && !kernel->module_id) {
        SP_AUTO_BUFFER struct sp_buffer identity = {0};
        sp_buffer_printf(&identity, KERNEL_MODULE " %s", kernel->release ? kernel->release : "");
        const struct sp_module_row row = {.module = KERNEL_MODULE,
                                          .symbols_from = "kallsyms",
                                          .identity = sp_buffer_string(&identity),
                                          .mtime_ns = SP_NULL};
        SP_TRY_ALLOC(row.identity);
        SP_TRY(add_module(locator, row, NULL, SP_FRAME_KERNEL, &kernel->module_id));
    }
    for (size_t i = 0; i < *count; i++)
        SP_TRY(sp_kernel_locate(kernel, chain[i] - (i > 0), &locator->location_ids[i]));
    return NULL;
}

static inline struct sp_error *locate_site(struct sp_locator *locator, struct sp_site *site,
                                           uint32_t *id)
{
    if (SP_UNLIKELY(!site))
        return locate_placeholder(locator, UNKNOWN_CODE, id);
    if (SP_UNLIKELY(!site->tag))
        SP_TRY(site->is_jit ? locate_generated(locator, site) : locate_in_file(locator, site));
    *id = site->tag;
    return NULL;
}

struct sp_error *sp_locate_stack(struct sp_locator *locator, struct sp_kernel_names *kernel,
                                 const struct sp_sample_record *sample, const struct sp_walk *walk,
                                 uint32_t *stack_id)
{
    size_t count;
    SP_TRY(locate_kernel_frames(locator, kernel, sample, &count));
    for (size_t i = 0; i < walk->depth; i++)
        if (!walk->sites[i] || !walk->sites[i]->is_agent)
            SP_TRY(locate_site(locator, walk->sites[i], &locator->location_ids[count++]));
    return count ? sp_catalog_stack(locator->catalog, locator->location_ids, count, stack_id)
                 : sp_locate_no_stack(locator, stack_id);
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
