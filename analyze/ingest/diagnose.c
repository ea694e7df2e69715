#include "analyze/ingest/diagnose.h"

#define INFO SP_SEVERITY_INFO
#define WARNING SP_SEVERITY_WARNING

struct sp_diagnostic_row sp_row_of_note(int64_t run_id, const struct sp_note_record *note)
{
    return (struct sp_diagnostic_row){
        .run_id = run_id,
        .kind = note->kind,
        .subject = note->subject ? note->subject : "",
        .severity = note->severity == INFO ? "info" : "warning",
        .samples = sp_null_if_zero((int64_t)SP_MIN(note->samples, UINT32_MAX)),
        .advice = note->advice};
}

struct sp_error *sp_diagnose_event(struct sp_store *store, const struct sp_tally *tally,
                                   const struct sp_note_record *note, uint64_t weight)
{
    const struct sp_diagnostic_row diagnostic = sp_row_of_note(tally->row.run_id, note);
    SP_TRY(sp_store_add(store, &diagnostic));
    const struct sp_diagnostic_event_row share = {.run_id = diagnostic.run_id,
                                                  .kind = diagnostic.kind,
                                                  .subject = diagnostic.subject,
                                                  .event_id = tally->row.event_id,
                                                  .samples = (int64_t)note->samples,
                                                  .weight = (int64_t)weight};
    return sp_store_add(store, &share);
}

struct module_count {
    uint64_t samples, weight, nameless_leaves, nameless_weight;
    const struct sp_weighted_stack *last_stack;
};

static void count_passing_samples(const struct sp_catalog *catalog, const struct sp_tally *tally,
                                  struct module_count *counts)
{
    SP_FOR_EACH (stack, &tally->stacks) {
        size_t depth;
        const uint32_t *locations = sp_catalog_stack_locations(catalog, stack->stack_id, &depth);
        for (size_t i = 0; i < depth; i++) {
            struct module_count *count =
                &counts[sp_catalog_location_of(catalog, locations[i])->module_id];
            if (count->last_stack == stack)
                continue;
            count->samples += stack->samples;
            count->weight += stack->weight;
            count->last_stack = stack;
        }
    }
}

static void count_nameless_leaves(const struct sp_catalog *catalog, const struct sp_tally *tally,
                                  struct module_count *counts)
{
    SP_FOR_EACH (stack, &tally->stacks) {
        if (!sp_catalog_leaf_is_unnamed(catalog, stack->stack_id))
            continue;
        size_t depth;
        uint32_t leaf_id = sp_catalog_stack_locations(catalog, stack->stack_id, &depth)[0];
        struct module_count *count = &counts[sp_catalog_location_of(catalog, leaf_id)->module_id];
        count->nameless_leaves += stack->samples;
        count->nameless_weight += stack->weight;
    }
}

/* What is wrong with the module as a whole; `kind` is NULL if nothing is. */
static struct sp_note_record trouble_with(const struct sp_locator *locator,
                                          const struct sp_module_origin *origin)
{
    if (!origin || !origin->binary)
        return (struct sp_note_record){0};
    const struct sp_module_info *info = sp_module_info(origin->binary->module);
    if (!info->found)
        return (struct sp_note_record){WARNING, "missing_binary", info->path,
                                       info->problem ? info->problem : "The file was not found.",
                                       0};
    const char *problem = sp_namer_problem(locator->namer, origin->binary);
    if (!problem && info->is_vouched_for)
        return (struct sp_note_record){INFO, "unverified_binary", info->path,
                                       "The recording has no build ID for it. The file that you "
                                       "gave fits its mapping, and is used on your word: if it is "
                                       "another build, its names are wrong.",
                                       0};
    return (struct sp_note_record){WARNING, problem ? "unreadable_debug_info" : NULL, info->path,
                                   problem, 0};
}

#define NO_SYMBOLS "Samples fell in code without symbols, shown as module+0xSTART. "

static const char *advice_on_symbols(const struct sp_module_origin *origin, bool asks_debuginfod)
{
    if (origin->kind == SP_FRAME_PYTHON)
        return "The names of these Python functions were lost, or lie past the recorder's limit of "
               "64 MiB for them.";
    if (origin->kind == SP_FRAME_KERNEL)
        return "These addresses are not among the kernel's symbols, or the recorder could not read "
               "those. Reading them needs CAP_SYSLOG, and kernel.kptr_restrict below 2.";
    if (!origin->binary)
        return NO_SYMBOLS "Valgrind names code as it runs: install the debug file, or do not strip "
                          "the binary, and record again.";
    const char *source = sp_module_info(origin->binary->module)->symbols_from;
    if (source && (strcmp(source, "dwarf") == 0 || strcmp(source, "symtab") == 0))
        return NO_SYMBOLS "The module's symbols were read, and do not cover this code.";
    if (asks_debuginfod)
        return NO_SYMBOLS
            "No debuginfod server has its debug file. Install that, or do not strip it.";
    return NO_SYMBOLS
        "Install its debug file, give --debuginfod or the --debug-dir that has it, or "
        "do not strip it.";
}

static struct sp_error *report_module(const struct sp_locator *locator,
                                      const struct sp_tally *tally,
                                      const struct sp_module_origin *origin,
                                      const struct module_count *count, bool asks_debuginfod)
{
    struct sp_store *store = locator->catalog->store;
    struct sp_note_record trouble = trouble_with(locator, origin);
    trouble.samples = count->samples;
    if (trouble.kind && count->samples)
        SP_TRY(sp_diagnose_event(store, tally, &trouble, count->weight));
    /* What generated code lacks depends on its process, so that is among the run's flaws. */
    if (!origin || origin->kind == SP_FRAME_JIT || !count->nameless_leaves ||
        (origin->binary && !sp_binary_is_readable(origin->binary)))
        return NULL;
    const struct sp_note_record note = {INFO, "no_symbols", origin->name,
                                        advice_on_symbols(origin, asks_debuginfod),
                                        count->nameless_leaves};
    return sp_diagnose_event(store, tally, &note, count->nameless_weight);
}

static bool any_module_has_trouble(const struct sp_locator *locator)
{
    for (uint32_t id = 1; id < locator->origins.count; id++) {
        if (trouble_with(locator, sp_locator_origin(locator, id)).kind)
            return true;
    }
    return false;
}

struct sp_error *sp_diagnose_modules(const struct sp_locator *locator,
                                     const struct sp_tallies *tallies, bool asks_debuginfod)
{
    /* Usually none has, which spares a walk over every frame. */
    bool has_trouble = any_module_has_trouble(locator);
    size_t module_count = locator->origins.count;
    SP_FOR_EACH (tally, &tallies->all) {
        if (!(*tally)->stacks.count)
            continue;
        SP_AUTO_FREE struct module_count *counts = calloc(module_count + 1, sizeof *counts);
        SP_TRY_ALLOC(counts);
        count_nameless_leaves(locator->catalog, *tally, counts);
        if (has_trouble)
            count_passing_samples(locator->catalog, *tally, counts);
        for (uint32_t id = 1; id < module_count; id++)
            SP_TRY(report_module(locator, *tally, sp_locator_origin(locator, id), &counts[id],
                                 asks_debuginfod));
    }
    return NULL;
}
