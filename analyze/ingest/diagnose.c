#include "analyze/ingest/diagnose.h"

#define INFO SP_SEVERITY_INFO
#define WARNING SP_SEVERITY_WARNING

static struct sp_error *add(struct sp_analysis *analysis, int64_t run_id,
                            const struct sp_note_record *note)
{
    const struct sp_diagnostic_row row = {
        run_id,
        note->kind,
        note->subject ? note->subject : "",
        note->severity == INFO ? "info" : "warning",
        sp_null_if_zero((int64_t)SP_MIN(note->samples, UINT32_MAX)),
        note->advice};
    return sp_store_add(analysis->store, SP_TABLE_DIAGNOSTICS, &row);
}

struct sp_error *sp_diagnose(struct sp_run *run, const struct sp_note_record *note)
{
    return add(run->analysis, run->row.run_id, note);
}

struct sp_error *sp_diagnose_event(struct sp_analysis *analysis, const struct sp_tally *tally,
                                   const struct sp_note_record *note, uint64_t weight)
{
    SP_TRY(add(analysis, tally->row.run_id, note));
    const struct sp_diagnostic_event_row row = {.run_id = tally->row.run_id,
                                                .kind = note->kind,
                                                .subject = note->subject ? note->subject : "",
                                                .event_id = tally->row.event_id,
                                                .samples = (int64_t)note->samples,
                                                .weight = (int64_t)weight};
    return sp_store_add(analysis->store, SP_TABLE_DIAGNOSTIC_EVENTS, &row);
}

struct sp_error *sp_diagnose_gap(struct sp_run *run, const struct sp_record *record)
{
    static const struct {
        const char *reason;
        struct sp_note_record note;
    } reasons[] = {
        [SP_GAP_LOST] = {"lost",
                         {WARNING, "lost_samples", "",
                          "Samples came faster than they could be saved; the view gaps says when. "
                          "Lower -F or --stack-size, or write to a faster disk.",
                          0}},
        [SP_GAP_THROTTLED] = {"throttled",
                              {WARNING, "throttled", "",
                               "The kernel stopped sampling at times, as the rate was above "
                               "kernel.perf_event_max_sample_rate. Lower -F.",
                               0}},
        [SP_GAP_PAUSED] = {"paused", {0}},
        [SP_GAP_DAMAGED] = {"damaged",
                            {WARNING, "damaged_input", "",
                             "Part of the input is damaged and was left out; the view gaps says "
                             "when. Analyze a fresh copy of the file by itself, or record again.",
                             0}},
    };
    const struct sp_gap_record *gap = &record->gap;
    uint32_t reason = gap->reason && gap->reason < SP_COUNT_OF(reasons) ? gap->reason : SP_GAP_LOST;
    struct sp_note_record note = reasons[reason].note;
    note.samples = SP_MIN(gap->samples, UINT32_MAX);
    if (note.kind)
        SP_TRY(sp_diagnose(run, &note));
    const struct sp_gap_row row = {run->row.run_id,
                                   sp_run_time(run, SP_MIN(gap->start_ns, record->time_ns)),
                                   sp_run_time(run, record->time_ns), reasons[reason].reason,
                                   sp_null_if_zero((int64_t)note.samples)};
    return sp_store_add(run->analysis->store, SP_TABLE_GAPS, &row);
}

struct sp_error *sp_diagnose_kernel_excluded(struct sp_run *run)
{
    return sp_diagnose(
        run, &(struct sp_note_record){INFO, "kernel_excluded", "",
                                      "Time in the kernel was not sampled. Record as root, or with "
                                      "kernel.perf_event_paranoid at 1, to see it.",
                                      0});
}

struct sp_error *sp_diagnose_region(struct sp_run *run, enum sp_region_fault fault,
                                    const char *name)
{
    static const struct sp_note_record notes[] = {
        [SP_REGION_NOT_BEGUN] = {WARNING, "unbalanced_regions", "sp_region_end",
                                 "It was called with no region open, and was ignored. Pair each "
                                 "call with an sp_region_begin in the same thread.",
                                 0},
        [SP_REGION_NOT_ENDED] = {WARNING, "unbalanced_regions", NULL,
                                 "This region was still open when its thread ended, and ends "
                                 "there. Call sp_region_end on every path.",
                                 0},
        [SP_REGION_TOO_DEEP] = {WARNING, "unbalanced_regions", "sp_region_begin",
                                "Regions nested more than 256 deep were ignored. Look for a "
                                "missing sp_region_end.",
                                0},
    };
    struct sp_note_record note = notes[fault];
    note.subject = note.subject ? note.subject : name;
    return sp_diagnose(run, &note);
}

struct module_count {
    uint64_t samples, weight, nameless_leaves, nameless_weight;
    const struct sp_stack_weight *last_stack;
};

static void count_by_module(const struct sp_catalog *catalog, const struct sp_tally *tally,
                            const uint32_t *module_of_location, struct module_count *counts)
{
    SP_FOR_EACH (stack, &tally->stacks) {
        size_t depth;
        const uint32_t *locations = sp_catalog_stack_locations(catalog, stack->stack_id, &depth);
        for (size_t i = 0; module_of_location && i < depth; i++) {
            struct module_count *count = &counts[module_of_location[locations[i]]];
            if (count->last_stack == stack)
                continue;
            count->samples += stack->samples;
            count->weight += stack->weight;
            count->last_stack = stack;
        }
        const struct sp_catalog_function *leaf = sp_leaf_function(catalog, stack->stack_id);
        if (leaf->unnamed) {
            counts[leaf->module_id].nameless_leaves += stack->samples;
            counts[leaf->module_id].nameless_weight += stack->weight;
        }
    }
}

/* What is wrong with the module as a whole; `kind` is NULL if nothing is. */
static struct sp_note_record trouble_with(const struct sp_analysis *analysis,
                                          const struct sp_module_origin *origin)
{
    if (!origin || !origin->binary)
        return (struct sp_note_record){0};
    const struct sp_module_info *info = sp_module_info(origin->binary->module);
    if (!info->found)
        return (struct sp_note_record){WARNING, "missing_binary", info->path,
                                       info->problem ? info->problem : "The file was not found.",
                                       0};
    const char *problem = sp_name_pool_problem(analysis->locator.pool, origin->binary);
    return (struct sp_note_record){WARNING, problem ? "unreadable_debug_info" : NULL, info->path,
                                   problem, 0};
}

#define NO_SYMBOLS "Samples fell in code without symbols, shown as module+0xSTART. "

static const char *advice_on_symbols(const struct sp_analysis *analysis,
                                     const struct sp_module_origin *origin)
{
    if (origin->kind == SP_FRAME_KERNEL)
        return "These addresses are not among the kernel's symbols, or the recorder could not read "
               "those. Reading them needs CAP_SYSLOG, and kernel.kptr_restrict below 2.";
    const char *source =
        origin->binary ? sp_module_info(origin->binary->module)->symbols_from : NULL;
    if (source && (strcmp(source, "dwarf") == 0 || strcmp(source, "symtab") == 0))
        return NO_SYMBOLS "The module's symbols were read, and do not cover this code.";
    if (analysis->binaries.search.debuginfod)
        return NO_SYMBOLS
            "No debuginfod server has its debug file. Install that, or do not strip it.";
    return NO_SYMBOLS
        "Install its debug file, give --debuginfod or the --debug-dir that has it, or "
        "do not strip it.";
}

static struct sp_error *report_module(struct sp_analysis *analysis, const struct sp_tally *tally,
                                      const struct sp_module_origin *origin,
                                      const struct module_count *count)
{
    struct sp_note_record trouble = trouble_with(analysis, origin);
    trouble.samples = count->samples;
    if (trouble.kind && count->samples)
        SP_TRY(sp_diagnose_event(analysis, tally, &trouble, count->weight));
    /* What generated code lacks depends on its process, so that is among the run's flaws. */
    if (!origin || origin->kind == SP_FRAME_JIT || !count->nameless_leaves ||
        (origin->binary && !sp_binary_is_readable(origin->binary)))
        return NULL;
    const struct sp_note_record note = {INFO, "no_symbols", origin->name,
                                        advice_on_symbols(analysis, origin),
                                        count->nameless_leaves};
    return sp_diagnose_event(analysis, tally, &note, count->nameless_weight);
}

/* Left NULL if no module has trouble, which spares a walk over every frame. */
static struct sp_error *index_modules(const struct sp_analysis *analysis,
                                      uint32_t **module_of_location)
{
    const struct sp_catalog *catalog = &analysis->catalog;
    bool any = false;
    for (uint32_t id = 1; id <= catalog->modules.keys.count; id++)
        any |= trouble_with(analysis, sp_locator_origin(&analysis->locator, id)).kind != NULL;
    if (!any)
        return NULL;
    SP_TRY_ALLOC(*module_of_location = calloc(catalog->spans.count + 1, sizeof(uint32_t)));
    for (uint32_t id = 1; id <= catalog->spans.count; id++)
        (*module_of_location)[id] = sp_catalog_location_of(catalog, id)->module_id;
    return NULL;
}

struct sp_error *sp_diagnose_modules(struct sp_analysis *analysis)
{
    size_t module_count = analysis->catalog.modules.keys.count;
    SP_AUTO_FREE uint32_t *module_of_location = NULL;
    SP_TRY(index_modules(analysis, &module_of_location));
    SP_FOR_EACH (tally, &analysis->tallies.all) {
        SP_AUTO_FREE struct module_count *counts = calloc(module_count + 1, sizeof *counts);
        SP_TRY_ALLOC(counts);
        count_by_module(&analysis->catalog, *tally, module_of_location, counts);
        for (uint32_t id = 1; id <= module_count; id++)
            SP_TRY(report_module(analysis, *tally, sp_locator_origin(&analysis->locator, id),
                                 &counts[id]));
    }
    return NULL;
}
