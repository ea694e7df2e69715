#include "analyze/unwind/sites.h"

#include "analyze/module/cfi_view.h"
#include "analyze/unwind/cfi.h"

enum {
    CODE_WINDOW = 16,
    /* The start-up code of a program or a loader, which often has no CFI, is no longer. */
    ENTRY_CODE_SIZE = 128,
};

struct sp_site_table {
    struct sp_map by_offset;
    struct sp_cfi_view eh_frame, debug_frame;
    bool debug_opened;
    struct sp_symbol_table *symbols;
};

void sp_sites_free(struct sp_sites *sites)
{
    SP_FOR_EACH (entry, &sites->tables) {
        struct sp_site_table *table = *entry;
        if (!table)
            continue;
        sp_map_free(&table->by_offset);
        sp_cfi_view_close(&table->eh_frame);
        sp_cfi_view_close(&table->debug_frame);
        if (table->symbols)
            sp_symbol_table_destroy(table->symbols);
    }
    sp_vector_free(&sites->tables);
    sp_map_free(&sites->generated);
    sp_arena_free(&sites->storage);
}

const struct sp_architecture *sp_architecture_of(enum sp_arch arch)
{
    return arch == SP_ARCH_X86_64 ? &sp_x86_64 : arch == SP_ARCH_AARCH64 ? &sp_aarch64 : NULL;
}

static const struct sp_architecture *binary_architecture(const struct sp_binary *binary)
{
    const struct sp_module_info *info = binary->module ? sp_module_info(binary->module) : NULL;
    return info && info->found && info->is_64_bit ? sp_architecture_of(info->arch) : NULL;
}

const struct sp_architecture *sp_site_architecture(const struct sp_site *site)
{
    return site->is_jit ? NULL : binary_architecture(site->binary);
}

struct sp_code sp_site_code(const struct sp_site *site, uint64_t address, size_t before,
                            size_t after, uint8_t *buffer)
{
    const struct sp_module *module = site->binary->module;
    size_t got =
        before <= address ? sp_module_read(module, address - before, buffer, before + after) : 0;
    if (got > before)
        return (struct sp_code){buffer + before, before, got - before};
    /* The address is at the edge of its segment. */
    size_t reached = before;
    while (reached &&
           sp_module_read(module, address - reached, buffer + before - reached, reached) != reached)
        reached /= 2;
    return (struct sp_code){buffer + before, reached,
                            sp_module_read(module, address, buffer + before, after)};
}

void sp_site_check_arrival(struct sp_site *site)
{
    const struct sp_architecture *architecture = sp_site_architecture(site);
    site->arrival = SP_ARRIVAL_CALL;
    if (!architecture)
        return;
    uint8_t buffer[2 * CODE_WINDOW];
    int64_t distance;
    struct sp_code code = sp_site_code(site, site->address + 1, CODE_WINDOW, CODE_WINDOW, buffer);
    if (site->rule.signal_frame || architecture->in_signal_return(code))
        site->arrival = SP_ARRIVAL_SIGNAL_RETURN;
    else if (architecture->call_before(code, &distance) != SP_NOT_A_CALL)
        return;
    else if (architecture->ends_coroutine && architecture->ends_coroutine(code))
        site->arrival = SP_ARRIVAL_COROUTINE_END;
    else
        site->arrival = SP_ARRIVAL_OTHER;
}

static struct sp_error *table_of(const struct sp_scene *scene, struct sp_binary *binary,
                                 struct sp_site_table **table)
{
    struct sp_sites *sites = scene->sites;
    if (binary->number >= sites->tables.count)
        SP_TRY(sp_vector_resize(&sites->tables, binary->number + 1));
    if ((*table = sites->tables.items[binary->number]))
        return NULL;
    SP_TRY(sp_binaries_open(scene->tasks->context->binaries, binary));
    SP_TRY_ALLOC(*table = sp_arena_allocate(&sites->storage, sizeof **table));
    sites->tables.items[binary->number] = *table;
    return binary_architecture(binary) ? sp_cfi_view_eh_frame(binary->module, &(*table)->eh_frame)
                                       : NULL;
}

struct sp_error *sp_site_symbol(struct sp_sites *sites, const struct sp_site *site,
                                const struct sp_symbol **symbol)
{
    struct sp_site_table *table = sites->tables.items[site->binary->number];
    if (!table->symbols)
        SP_TRY(sp_symbol_table_create(site->binary->module, &table->symbols));
    *symbol = sp_symbol_table_find(table->symbols, site->address);
    return NULL;
}

/* Go's CFI does not say where its runtime starts a stack, or leaves one for another. */
static struct sp_error *correct_go_rule(struct sp_sites *sites, struct sp_site *site)
{
    static const struct {
        const char *name;
        enum sp_rule_kind kind;
    } functions[] = {
        {"runtime.goexit", SP_RULE_OUTERMOST},
        {"runtime.mstart", SP_RULE_OUTERMOST},
        {"runtime.rt0_go", SP_RULE_OUTERMOST},
        {"runtime.systemstack", SP_RULE_SWITCHES_STACK},
        {"runtime.morestack", SP_RULE_SWITCHES_STACK},
        {"runtime.mcall", SP_RULE_SWITCHES_STACK},
        {"runtime.asmcgocall", SP_RULE_SWITCHES_STACK},
        {"runtime.cgocallback", SP_RULE_SWITCHES_STACK},
        {"runtime.nanotime1", SP_RULE_SWITCHES_STACK},
        {"runtime.walltime", SP_RULE_SWITCHES_STACK},
        {"time.now", SP_RULE_SWITCHES_STACK},
    };
    const struct sp_symbol *symbol;
    SP_TRY(sp_site_symbol(sites, site, &symbol));
    for (size_t i = 0; symbol && i < SP_COUNT_OF(functions); i++) {
        size_t length = strlen(functions[i].name);
        if (strncmp(symbol->name, functions[i].name, length) == 0 &&
            (!symbol->name[length] || strcmp(symbol->name + length, ".abi0") == 0))
            site->rule = (struct sp_rule){.kind = functions[i].kind};
    }
    return NULL;
}

static struct sp_error *find_rule(struct sp_sites *sites, struct sp_site_table *table,
                                  const struct sp_architecture *architecture, struct sp_site *site)
{
    const struct sp_module_info *info = sp_module_info(site->binary->module);
    SP_TRY(sp_cfi_compile(table->eh_frame.cfi, site->address, architecture, &sites->storage,
                          &site->rule));
    bool in_eh_frame = site->rule.kind != SP_RULE_NONE;
    if (!in_eh_frame && info->has_debug_frame) {
        if (!table->debug_opened)
            SP_TRY(sp_cfi_view_debug_frame(site->binary->module, &table->debug_frame));
        table->debug_opened = true;
        SP_TRY(sp_cfi_compile(table->debug_frame.cfi, site->address, architecture, &sites->storage,
                              &site->rule));
    }
    if (!in_eh_frame)
        SP_TRY(correct_go_rule(sites, site));
    /* Some signal trampolines have no CFI, and some have CFI that only follows the frame record. */
    if (site->rule.kind != SP_RULE_GENERAL) {
        uint8_t buffer[2 * CODE_WINDOW];
        site->in_signal_return = architecture->in_signal_return(
            sp_site_code(site, site->address, CODE_WINDOW, CODE_WINDOW, buffer));
    }
    if (site->rule.kind != SP_RULE_NONE || !info->entry_address ||
        site->address - info->entry_address >= ENTRY_CODE_SIZE)
        return NULL;
    struct sp_rule at_entry;
    SP_TRY(sp_cfi_compile(table->eh_frame.cfi, info->entry_address, architecture, &sites->storage,
                          &at_entry));
    site->near_entry = at_entry.kind == SP_RULE_NONE;
    return NULL;
}

static struct sp_error *file_site(const struct sp_scene *scene, struct sp_site_table *table,
                                  struct sp_binary *binary, uint64_t offset, struct sp_site **site)
{
    if ((*site = sp_map_pointer(&table->by_offset, offset)))
        return NULL;
    SP_TRY_ALLOC(*site = sp_arena_allocate(&scene->sites->storage, sizeof **site));
    (*site)->binary = binary;
    (*site)->address = sp_module_address_of(binary->module, offset);
    (*site)->is_agent = binary->mapping.flags & SP_MAP_AGENT;
    const struct sp_architecture *architecture = binary_architecture(binary);
    if (architecture && architecture->arch == scene->tasks->arch)
        SP_TRY(find_rule(scene->sites, table, architecture, *site));
    return sp_map_set_pointer(&table->by_offset, offset, *site);
}

static struct sp_error *find_generated_rule(const struct sp_scene *scene, const struct sp_jit *jit,
                                            struct sp_site *site)
{
    const struct sp_architecture *architecture = sp_architecture_of(scene->tasks->arch);
    SP_AUTO_CFI_VIEW struct sp_cfi_view view = {0};
    SP_TRY(sp_jit_unwind_image(jit, site->code, &view.image));
    if (!view.image.size || !architecture)
        return NULL;
    SP_TRY(sp_cfi_view_image(&view));
    return sp_cfi_compile(view.cfi, site->address, architecture, &scene->sites->storage,
                          &site->rule);
}

static struct sp_error *generated_site(const struct sp_scene *scene, const struct sp_range *mapping,
                                       const struct sp_generated_code *found, uint64_t address,
                                       struct sp_site **site)
{
    const struct sp_jit_code *code = found->code;
    const uint64_t identity[] = {(uint64_t)found->process_id, code ? code->number + 1ULL : 0,
                                 address};
    uint64_t key = sp_hash(identity, sizeof identity);
    if ((*site = sp_map_pointer(&scene->sites->generated, key))) {
        (*site)->code = code; /* the process's map may have been read again */
        return NULL;
    }
    SP_TRY_ALLOC(*site = sp_arena_allocate(&scene->sites->storage, sizeof **site));
    **site = (struct sp_site){.arrival = SP_ARRIVAL_CALL,
                              .is_jit = true,
                              .address = address,
                              .binary = mapping->value,
                              .code = code};
    if (code && code->from_jitdump)
        SP_TRY(find_generated_rule(scene, found->jit, *site));
    return sp_map_set_pointer(&scene->sites->generated, key, *site);
}

struct sp_error *sp_site_look_up(const struct sp_scene *scene, uint64_t address,
                                 struct sp_site **site)
{
    const struct sp_range *mapping = sp_range_map_find(&scene->process->mappings, address);
    *site = NULL;
    if (!mapping)
        return NULL;
    struct sp_binary *binary = mapping->value;
    struct sp_site_table *table;
    SP_TRY(table_of(scene, binary, &table));
    /* Generated code may also live in a memfd or a deleted file. It changes with time alone, so it
     * is not remembered as recent. */
    if (!sp_binary_is_readable(binary)) {
        struct sp_generated_code found;
        SP_TRY(
            sp_tasks_generated_code(scene->tasks, scene->process, address, scene->time_ns, &found));
        if (found.code || binary->anonymous)
            return generated_site(scene, mapping, &found, address, site);
    }
    SP_TRY(file_site(scene, table, binary, address - mapping->start + mapping->offset, site));
    if (sp_binary_is_readable(binary))
        *sp_recent_site(scene->sites, address) =
            (struct sp_recent_site){address, scene->process->layout, *site};
    return NULL;
}
