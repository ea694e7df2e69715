#include "analyze/values/plan.h"

#include <pthread.h>

#include "analyze/symbolize/declaration.h"
#include "analyze/symbolize/symbolizer.h"
#include "analyze/values/call_plan.h"
#include "analyze/values/parameters.h"
#include "formats/base/name_pattern.h"

/* The names of the analysis come from other symbolizers, on other threads, and too late. */
struct planned_module {
    struct sp_symbolizer *symbolizer;
    struct sp_subprograms subprograms;
};

struct sp_planner {
    regex_t pattern;
    pthread_mutex_t lock;
    struct sp_map modules; /* by the binary's number */
    struct sp_map plans;   /* by the site's */
    sp_named_frames frames;
    struct sp_arena arena;
};

static const struct sp_argument_plan one_frame = {.frame_count = 1};
static const struct sp_argument_plan no_frame = {0};

struct sp_error *sp_planner_create(const char *pattern, struct sp_planner **planner)
{
    SP_AUTO_FREE struct sp_planner *new = calloc(1, sizeof *new);
    SP_TRY_ALLOC(new);
    SP_TRY(sp_error_context(sp_compile_name_pattern(pattern, &new->pattern),
                            "--values '%s' is not a regular expression", pattern));
    new->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    *planner = SP_TAKE(new);
    return NULL;
}

void sp_planner_destroy(struct sp_planner *planner)
{
    if (!planner)
        return;
    SP_MAP_FOR_EACH (entry, &planner->modules) {
        struct planned_module *module = entry->pointer;
        if (!module)
            continue;
        sp_subprograms_free(&module->subprograms);
        sp_symbolizer_destroy(module->symbolizer);
    }
    sp_map_free(&planner->modules);
    sp_map_free(&planner->plans);
    sp_vector_free(&planner->frames);
    sp_arena_free(&planner->arena);
    regfree(&planner->pattern);
    free(planner);
}

static struct sp_error *open_module(struct sp_planner *planner, const struct sp_binary *binary,
                                    struct planned_module **opened)
{
    struct sp_map_entry *entry = sp_map_insert(&planner->modules, binary->number);
    SP_TRY_ALLOC(entry);
    *opened = entry->pointer;
    if (*opened)
        return NULL;
    SP_AUTO(sp_symbolizer_destroy) struct sp_symbolizer *symbolizer = NULL;
    SP_TRY(sp_symbolizer_create(binary->module, &symbolizer));
    struct sp_code_index *code = sp_symbolizer_code(symbolizer);
    if (code->info)
        SP_TRY(sp_debug_info_read_locations(code->info));
    struct planned_module *module = sp_arena_allocate(&planner->arena, sizeof *module);
    SP_TRY_ALLOC(module);
    module->subprograms.code = code;
    module->subprograms.symbols = sp_symbolizer_symbols(symbolizer);
    module->symbolizer = SP_TAKE(symbolizer);
    *opened = entry->pointer = module;
    return NULL;
}

static size_t count_inlined_calls(const struct sp_code_place *place)
{
    size_t count = 0;
    for (uint32_t number = place->innermost_call; number; count++)
        number = place->function->calls.items[number - 1].caller;
    return count;
}

static struct sp_error *plan_frames(struct sp_planner *planner, const struct sp_code_place *place,
                                    const struct sp_code_point *point,
                                    struct sp_argument_plan *plan)
{
    /* An inlined call without a name has no frame, and the others could not be told apart. */
    if (count_inlined_calls(place) + 1 != planner->frames.count)
        return NULL;
    SP_AUTO_VECTOR sp_planned_fields fields = {0};
    uint32_t number = place->innermost_call;
    for (uint32_t level = 0; level < planner->frames.count; level++) {
        uint64_t offset = place->function->offset;
        if (number) {
            offset = place->function->calls.items[number - 1].offset;
            number = place->function->calls.items[number - 1].caller;
        }
        int outcome =
            regexec(&planner->pattern, planner->frames.items[level].name.function, 0, NULL, 0);
        if (outcome == REG_ESPACE)
            return sp_error_no_memory();
        struct sp_die function;
        if (outcome == 0 && sp_die_read(place->unit, offset, &function))
            SP_TRY(sp_plan_parameters(point, &function, level, &fields));
    }
    plan->field_count = fields.count;
    if (fields.count)
        SP_TRY_ALLOC(plan->fields = sp_arena_copy(&planner->arena, fields.items,
                                                  fields.count * sizeof *fields.items));
    return NULL;
}

/* A clone has its original's name in the DWARF, but not a public symbol. */
static const char *public_name_of(const struct planned_module *module, uint64_t entry)
{
    const struct sp_symbol *symbol = sp_symbol_table_at(module->subprograms.symbols, entry, false);
    if (!symbol || symbol->type != STT_FUNC || symbol->is_old_version)
        return NULL;
    return symbol->binding == STB_LOCAL ? NULL : symbol->name;
}

static struct sp_error *make_plan(struct sp_planner *planner, struct sp_code_point point,
                                  struct sp_argument_plan *plan)
{
    const struct sp_site *site = point.site;
    struct planned_module *module;
    SP_TRY(open_module(planner, site->binary, &module));
    planner->frames.count = 0;
    SP_TRY(sp_symbolizer_resolve(module->symbolizer, site->address, &planner->frames));
    plan->frame_count = (uint32_t)planner->frames.count;

    struct sp_code_place place;
    struct sp_subprogram *subprogram;
    SP_TRY(sp_code_index_find(module->subprograms.code, site->address, &place));
    SP_TRY(sp_subprogram_at(&module->subprograms, &place, &subprogram));
    if (!subprogram || !sp_site_architecture(site))
        return NULL;
    if (!subprogram->copies) {
        SP_TRY(sp_copy_table_create(site->binary->module, &subprogram->die, subprogram->entry,
                                    &subprogram->copies));
        subprogram->has_no_tail_call = sp_copy_table_has_no_tail_call(subprogram->copies);
    }
    plan->copies = sp_copy_table_at(subprogram->copies, site->address);
    plan->changing_registers = sp_copy_table_changing_at(subprogram->copies, site->address);
    bool may_reenter = false;
    if (!subprogram->has_no_tail_call)
        SP_TRY(sp_subprogram_may_reenter(&module->subprograms, subprogram, &may_reenter));
    plan->is_entered_once = !may_reenter;
    plan->entry = subprogram->entry;
    plan->public_name = public_name_of(module, subprogram->entry);
    point.subprogram = subprogram;
    SP_TRY(sp_plan_call(&point, &plan->call));
    return plan_frames(planner, &place, &point, plan);
}

static struct sp_error *find_or_make_plan(struct sp_planner *planner, struct sp_code_point point,
                                          const struct sp_argument_plan **plan)
{
    *plan = sp_map_pointer(&planner->plans, point.site->number);
    if (*plan)
        return NULL;
    struct sp_argument_plan *new = sp_arena_allocate(&planner->arena, sizeof *new);
    SP_TRY_ALLOC(new);
    SP_TRY(make_plan(planner, point, new));
    *plan = new;
    return sp_map_set_pointer(&planner->plans, point.site->number, new);
}

struct sp_error *sp_planner_plan(struct sp_planner *planner, const struct sp_address_space *space,
                                 const struct sp_site *site, uint64_t bias,
                                 const struct sp_argument_plan **plan)
{
    if (site->is_agent || site->is_jit) {
        *plan = site->is_agent ? &no_frame : &one_frame;
        return NULL;
    }
    const struct sp_code_point point = {
        .site = site, .space = space, .bias = bias, .arena = &planner->arena};
    pthread_mutex_lock(&planner->lock);
    struct sp_error *error = find_or_make_plan(planner, point, plan);
    pthread_mutex_unlock(&planner->lock);
    return error;
}
