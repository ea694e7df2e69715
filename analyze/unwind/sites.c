#include "analyze/unwind/sites.h"

#include <assert.h>
#include <pthread.h>

#include "analyze/module/cfi_view.h"
#include "analyze/module/routine_index.h"
#include "analyze/unwind/cfi.h"
#include "analyze/unwind/go.h"
#include "formats/base/map.h"

/* Stands for a layout in the cache's entries of generated code. No process has it. */
#define GENERATED_LAYOUT UINT64_MAX

enum {
    CODE_WINDOW = 16,
    /* The start-up code of a program or a loader, which often has no CFI, is no longer. */
    ENTRY_CODE_SIZE = 128,
    SITES_A_PAGE = 4096,
    MOST_PAGES = 1 << 14,
};

struct file_sites {
    struct sp_map by_offset;
    struct sp_cfi_view eh_frame, debug_frame;
    bool debug_opened;
    struct sp_symbol_table *symbols;
    struct sp_routine_index routines;
};

struct sp_site_table {
    struct sp_binaries *binaries;
    /* Sites never move, so one whose number is known can be read without the lock. */
    struct sp_site *pages[MOST_PAGES];

    pthread_mutex_t lock;
    uint32_t last_number;
    SP_VECTOR(struct file_sites *) files; /* by binary */
    struct sp_map generated;
    struct sp_map read_frames; /* by twice the site's number, plus 1 for an exact PC */
    struct sp_interner rules, frames;
    struct sp_arena storage;
};

struct sp_error *sp_site_table_create(struct sp_binaries *binaries, struct sp_site_table **table)
{
    SP_TRY_ALLOC(*table = calloc(1, sizeof **table));
    (*table)->binaries = binaries;
    /* It is held for a microsecond at a time, which is not worth sleeping for. */
    (*table)->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    return NULL;
}

void sp_site_table_destroy(struct sp_site_table *table)
{
    if (!table)
        return;
    SP_FOR_EACH (entry, &table->files) {
        struct file_sites *file = *entry;
        if (!file)
            continue;
        sp_map_free(&file->by_offset);
        sp_cfi_view_close(&file->eh_frame);
        sp_cfi_view_close(&file->debug_frame);
        sp_routine_index_free(&file->routines);
        if (file->symbols)
            sp_symbol_table_destroy(file->symbols);
    }
    for (size_t page = 0; page < MOST_PAGES && table->pages[page]; page++)
        free(table->pages[page]);
    sp_vector_free(&table->files);
    sp_map_free(&table->generated);
    sp_map_free(&table->read_frames);
    sp_interner_free(&table->rules);
    sp_interner_free(&table->frames);
    sp_arena_free(&table->storage);
    free(table);
}

const struct sp_site *sp_site_numbered(const struct sp_site_table *table, uint32_t number)
{
    return &table->pages[number / SITES_A_PAGE][number % SITES_A_PAGE];
}

/* The rule is copied. */
static struct sp_error *add_site(struct sp_site_table *table, struct sp_site site, uint32_t *number)
{
    uint32_t rule_number;
    SP_TRY(sp_intern(&table->rules, site.rule, sizeof *site.rule, &rule_number));
    site.rule = (const struct sp_rule *)table->rules.keys.items[rule_number].data;
    site.number = table->last_number + 1;
    if (site.number / SITES_A_PAGE == MOST_PAGES)
        return sp_error_bad_data("there are more code addresses than the limit of %d",
                                 MOST_PAGES * SITES_A_PAGE - 1);
    struct sp_site **page = &table->pages[site.number / SITES_A_PAGE];
    if (!*page)
        SP_TRY_ALLOC(*page = malloc(SITES_A_PAGE * sizeof **page));
    (*page)[site.number % SITES_A_PAGE] = site;
    table->last_number = site.number;
    *number = site.number;
    return NULL;
}

const struct sp_architecture *sp_architecture_of(enum sp_arch arch)
{
    switch (arch) {
    case SP_ARCH_X86_64:
        return &sp_x86_64;
    case SP_ARCH_AARCH64:
        return &sp_aarch64;
    default:
        return NULL;
    }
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

enum sp_call_kind sp_site_call(const struct sp_site *site, uint64_t *target)
{
    uint8_t buffer[2 * CODE_WINDOW];
    int64_t distance = 0;
    struct sp_code code = sp_site_code(site, site->address + 1, CODE_WINDOW, CODE_WINDOW, buffer);
    enum sp_call_kind kind = sp_site_architecture(site)->call_before(code, &distance);
    *target = kind == SP_DIRECT_CALL ? site->address + 1 + (uint64_t)distance : 0;
    return kind;
}

bool sp_site_calls_directly(const struct sp_site *site, uint64_t *target)
{
    /* What looked like its opcode may belong to the instruction before a short indirect call. */
    return sp_site_architecture(site) && sp_site_call(site, target) == SP_DIRECT_CALL &&
           sp_module_text(site->binary->module, *target, &(struct sp_text){0});
}

static struct sp_error *open_file(struct sp_site_table *table, struct sp_binary *binary,
                                  struct file_sites **file)
{
    if (binary->number >= table->files.count)
        SP_TRY(sp_vector_resize(&table->files, binary->number + 1));
    *file = table->files.items[binary->number];
    if (*file)
        return NULL;
    SP_TRY(sp_binaries_open(table->binaries, binary));
    SP_TRY_ALLOC(*file = sp_arena_allocate(&table->storage, sizeof **file));
    table->files.items[binary->number] = *file;
    if (!binary_architecture(binary))
        return NULL;
    return sp_cfi_view_eh_frame(binary->module, &(*file)->eh_frame);
}

static struct sp_error *open_symbols(struct file_sites *file, const struct sp_module *module)
{
    if (file->symbols)
        return NULL;
    SP_TRY(sp_symbol_table_create(module, &file->symbols));
    sp_routine_index_open(&file->routines, module, file->symbols);
    return NULL;
}

static struct sp_error *read_frame(struct sp_site_table *table, const struct sp_site *site,
                                   bool exact, const struct sp_site_frame **out)
{
    uint64_t key = UINT64_C(2) * site->number + exact;
    *out = sp_map_pointer(&table->read_frames, key);
    if (*out)
        return NULL;
    struct file_sites *file = table->files.items[site->binary->number];
    struct sp_routine routine;
    struct sp_text text;
    struct sp_found_frame found = {0};
    SP_TRY(open_symbols(file, site->binary->module));
    SP_TRY(sp_routine_index_find(&file->routines, site->address, &routine));
    if (sp_module_text(site->binary->module, site->address, &text))
        SP_TRY(sp_find_frame(&text, routine, site->address + !exact, exact, &found));

    uint32_t number;
    struct sp_site_frame *frame = sp_arena_allocate(&table->storage, sizeof *frame);
    SP_TRY_ALLOC(frame);
    SP_TRY(sp_intern(&table->frames, &found, sizeof found, &number));
    frame->found = (const struct sp_found_frame *)table->frames.keys.items[number].data;
    frame->routine = routine;
    *out = frame;
    return sp_map_set_pointer(&table->read_frames, key, frame);
}

struct sp_error *sp_site_read_frame(struct sp_site_table *table, const struct sp_site *site,
                                    bool exact, const struct sp_site_frame **frame)
{
    pthread_mutex_lock(&table->lock);
    struct sp_error *error = read_frame(table, site, exact, frame);
    pthread_mutex_unlock(&table->lock);
    return error;
}

static struct sp_error *find_go_function(struct sp_routine_index *routines,
                                         const struct sp_site *site,
                                         struct sp_go_function *function)
{
    struct sp_routine routine;
    struct sp_go_place place;
    SP_TRY(sp_routine_index_find(routines, site->address, &routine));
    int64_t size = 0;
    if (site->rule->kind == SP_RULE_SIMPLE && site->rule->cfa_register == sp_x86_64.sp)
        size = site->rule->cfa_offset;
    else if (site->rule->kind == SP_RULE_NONE &&
             sp_go_table_find(&routines->go_table, site->address, &place) && place.stack_size >= 0)
        size = place.stack_size + (int64_t)sizeof(uint64_t);
    *function = (struct sp_go_function){routine.start, (uint32_t)SP_MAX(size, 0)};
    return NULL;
}

struct sp_error *sp_site_go_function(struct sp_site_table *table, const struct sp_site *site,
                                     struct sp_go_function *function)
{
    pthread_mutex_lock(&table->lock);
    struct sp_error *error =
        find_go_function(&table->files.items[site->binary->number]->routines, site, function);
    pthread_mutex_unlock(&table->lock);
    return error;
}

static bool ends_call(const struct sp_site *site)
{
    uint64_t target;
    return sp_site_call(site, &target) != SP_NOT_A_CALL;
}

static struct sp_error *correct_go_rule(struct file_sites *file, struct sp_site *site,
                                        struct sp_rule *rule)
{
    SP_TRY(open_symbols(file, site->binary->module));
    const char *function = sp_routine_index_go_name(&file->routines, site->address);
    site->is_go = function;
    enum sp_rule_kind kind = function ? sp_go_rule_kind(function, ends_call(site)) : SP_RULE_NONE;
    if (kind != SP_RULE_NONE)
        *rule = (struct sp_rule){.kind = kind};
    return NULL;
}

static struct sp_error *find_rule(struct sp_site_table *table, struct file_sites *file,
                                  const struct sp_architecture *architecture, struct sp_site *site,
                                  struct sp_rule *rule)
{
    const struct sp_module_info *info = sp_module_info(site->binary->module);
    SP_TRY(sp_cfi_compile(file->eh_frame.cfi, site->address, architecture, &table->storage, rule));
    if (rule->kind != SP_RULE_NONE)
        return NULL;
    if (info->has_debug_frame) {
        if (!file->debug_opened)
            SP_TRY(sp_cfi_view_debug_frame(site->binary->module, &file->debug_frame));
        file->debug_opened = true;
        SP_TRY(sp_cfi_compile(file->debug_frame.cfi, site->address, architecture, &table->storage,
                              rule));
    }
    SP_TRY(correct_go_rule(file, site, rule));
    if (rule->kind != SP_RULE_NONE || !info->entry_address ||
        site->address - info->entry_address >= ENTRY_CODE_SIZE)
        return NULL;
    struct sp_rule at_entry;
    SP_TRY(sp_cfi_compile(file->eh_frame.cfi, info->entry_address, architecture, &table->storage,
                          &at_entry));
    site->near_entry = at_entry.kind == SP_RULE_NONE;
    return NULL;
}

static enum sp_return_kind find_return_kind(const struct sp_architecture *architecture,
                                            const struct sp_site *site)
{
    uint8_t buffer[2 * CODE_WINDOW];
    int64_t distance;
    struct sp_code code = sp_site_code(site, site->address + 1, CODE_WINDOW, CODE_WINDOW, buffer);
    if (site->rule->signal_frame || architecture->in_signal_return(code))
        return SP_RETURN_FROM_SIGNAL;
    if (architecture->call_before(code, &distance) != SP_NOT_A_CALL)
        return SP_RETURN_AFTER_CALL;
    if (architecture->ends_coroutine && architecture->ends_coroutine(code))
        return SP_RETURN_FROM_COROUTINE;
    return SP_RETURN_ELSEWHERE;
}

static struct sp_error *describe_file_site(struct sp_site_table *table, struct file_sites *file,
                                           enum sp_arch arch, struct sp_site *site,
                                           struct sp_rule *rule)
{
    const struct sp_architecture *architecture = binary_architecture(site->binary);
    if (!architecture)
        return NULL;
    if (architecture->arch == arch) {
        SP_TRY(find_rule(table, file, architecture, site, rule));
        /* Some signal trampolines have no CFI, and some have CFI that only follows the frame
         * record. */
        uint8_t buffer[2 * CODE_WINDOW];
        if (rule->kind != SP_RULE_GENERAL)
            site->in_signal_return = architecture->in_signal_return(
                sp_site_code(site, site->address, CODE_WINDOW, CODE_WINDOW, buffer));
    }
    site->return_kind = find_return_kind(architecture, site);
    return NULL;
}

static struct sp_error *find_file_site(struct sp_site_table *table, enum sp_arch arch,
                                       struct sp_binary *binary, uint64_t offset, uint32_t *number)
{
    struct file_sites *file;
    SP_TRY(open_file(table, binary, &file));
    struct sp_map_entry *entry = sp_map_insert(&file->by_offset, offset);
    SP_TRY_ALLOC(entry);
    *number = (uint32_t)entry->value;
    if (*number)
        return NULL;
    struct sp_rule rule = {0};
    struct sp_site site = {.rule = &rule,
                           .binary = binary,
                           .address = sp_module_address_of(binary->module, offset),
                           .is_agent = binary->mapping.flags & SP_MAP_AGENT};
    SP_TRY(describe_file_site(table, file, arch, &site, &rule));
    SP_TRY(add_site(table, site, number));
    entry->value = *number;
    return NULL;
}

static struct sp_error *describe_generated_site(struct sp_site_table *table, enum sp_arch arch,
                                                const struct sp_generated_code *found,
                                                struct sp_site *site, struct sp_rule *rule)
{
    struct sp_generated_name *name = sp_arena_allocate(&table->storage, sizeof *name);
    SP_TRY_ALLOC(name);
    SP_TRY_ALLOC(name->function = sp_arena_string(&table->storage, found->code->name));
    sp_jit_source_line(found->code, site->address, &name->file, &name->line);
    if (name->file)
        SP_TRY_ALLOC(name->file = sp_arena_string(&table->storage, name->file));
    name->code_size = found->code->size;
    site->generated = name;

    const struct sp_architecture *architecture = sp_architecture_of(arch);
    SP_AUTO_CFI_VIEW struct sp_cfi_view view = {0};
    SP_TRY(sp_jit_unwind_image(found->jit, found->code, &view.image));
    if (!view.image.size || !architecture)
        return NULL;
    SP_TRY(sp_cfi_view_image(&view));
    return sp_cfi_compile(view.cfi, site->address, architecture, &table->storage, rule);
}

static struct sp_error *find_generated_site(struct sp_site_table *table, enum sp_arch arch,
                                            const struct sp_generated_code *found, uint64_t key,
                                            struct sp_site site, uint32_t *number)
{
    struct sp_map_entry *entry = sp_map_insert(&table->generated, key);
    SP_TRY_ALLOC(entry);
    *number = (uint32_t)entry->value;
    if (*number)
        return NULL;
    struct sp_rule rule = {0};
    site.rule = &rule;
    if (found->code)
        SP_TRY(describe_generated_site(table, arch, found, &site, &rule));
    SP_TRY(add_site(table, site, number));
    entry->value = *number;
    return NULL;
}

/* A map that is read again may give another piece of code the same number, so the name counts too.
 */
static uint64_t key_of_generated(const struct sp_generated_code *found, uint64_t address)
{
    uint64_t identity[] = {(uint64_t)found->process_id, address, 0, 0};
    if (found->code) {
        identity[2] = found->code->number + UINT64_C(1);
        identity[3] = sp_hash(found->code->name, strlen(found->code->name));
    }
    return sp_hash(identity, sizeof identity);
}

/* Generated code changes with time alone, so the cache has it under what it is, and not where. */
static struct sp_error *generated_site(const struct sp_address_space *space,
                                       const struct sp_binary *binary,
                                       const struct sp_generated_code *found, uint64_t address,
                                       const struct sp_site **site)
{
    struct sp_site_table *table = space->cache->table;
    uint64_t key = key_of_generated(found, address);
    struct sp_cached_site *cached = sp_cache_slot(space->cache, key);
    if (cached->address != key || cached->layout != GENERATED_LAYOUT) {
        const struct sp_site model = {.is_jit = true, .address = address, .binary = binary};
        uint32_t number = 0;
        pthread_mutex_lock(&table->lock);
        struct sp_error *error =
            find_generated_site(table, space->process->arch, found, key, model, &number);
        pthread_mutex_unlock(&table->lock);
        SP_TRY(error);
        *cached = (struct sp_cached_site){key, GENERATED_LAYOUT, .number = number};
    }
    *site = sp_site_numbered(table, cached->number);
    return NULL;
}

static enum sp_short_rule_kind short_rule_kind(const struct sp_site *site)
{
    const struct sp_rule *rule = site->rule;
    if (site->in_signal_return || rule->signal_frame)
        return SP_SHORT_RULE_NONE;
    if (rule->kind == SP_RULE_OUTERMOST)
        return SP_SHORT_RULE_OUTERMOST;
    if (rule->kind != SP_RULE_SIMPLE)
        return SP_SHORT_RULE_NONE;
    const struct sp_architecture *architecture = sp_site_architecture(site);
    assert(architecture);
    if (rule->cfa_register == architecture->sp)
        return SP_SHORT_RULE_FROM_SP;
    if (rule->cfa_register == architecture->fp)
        return SP_SHORT_RULE_FROM_FP;
    return SP_SHORT_RULE_NONE;
}

static struct sp_error *look_up(const struct sp_address_space *space, uint64_t address,
                                const struct sp_site **site)
{
    const struct sp_process_snapshot *process = space->process;
    struct sp_site_table *table = space->cache->table;
    const struct sp_range *mapping = sp_range_map_find(&process->mappings, address);
    *site = NULL;
    if (!mapping)
        return NULL;
    struct sp_binary *binary = mapping->value;
    if (!binary->anonymous) {
        uint64_t offset = address - mapping->start + mapping->offset;
        uint32_t number = 0;
        pthread_mutex_lock(&table->lock);
        struct sp_error *error = find_file_site(table, process->arch, binary, offset, &number);
        pthread_mutex_unlock(&table->lock);
        SP_TRY(error);
        *site = sp_site_numbered(table, number);
    }
    if (*site && sp_binary_is_readable(binary)) {
        *sp_cache_slot(space->cache, address) =
            (struct sp_cached_site){.address = address,
                                    .layout = process->layout,
                                    .number = (*site)->number,
                                    .cfa_offset = (*site)->rule->cfa_offset,
                                    .return_offset = (*site)->rule->return_offset,
                                    .fp_offset = (*site)->rule->fp_offset,
                                    .kind = short_rule_kind(*site),
                                    .follows_call = (*site)->return_kind == SP_RETURN_AFTER_CALL};
        return NULL;
    }
    /* Generated code may also live in a memfd or a deleted file. */
    struct sp_generated_code found = sp_find_generated_code(process, address, space->time_ns);
    if (found.code || binary->anonymous)
        return generated_site(space, binary, &found, address, site);
    return NULL;
}

struct sp_error *sp_site_at(const struct sp_address_space *space, uint64_t address,
                            const struct sp_site **site)
{
    const struct sp_cached_site *cached = sp_cache_slot(space->cache, address);
    if (cached->address != address || cached->layout != space->process->layout)
        return look_up(space, address, site);
    *site = sp_site_numbered(space->cache->table, cached->number);
    return NULL;
}
