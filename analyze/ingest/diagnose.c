#include "analyze/ingest/diagnose.h"

#define INFO SP_SEVERITY_INFO
#define WARNING SP_SEVERITY_WARNING

/* Where the subject is NULL, it is the module in which the stack ends. */
static const struct sp_note_record ending_notes[SP_ENDING_COUNT] = {
    [SP_END_STACK_SIZE] =
        {INFO, "truncated_stacks", "stack size",
         "The stack was deeper than its copy, so the outermost callers are missing. Raise "
         "--stack-size if it is below the maximum; past that, build with -fno-omit-frame-pointer.",
         0},
    [SP_END_UNTOUCHED_PAGE] =
        {INFO, "truncated_stacks", "untouched page",
         "The kernel's copy stops at a stack page that was never touched, such as part of a large "
         "local buffer. Build with -fstack-clash-protection or -fno-omit-frame-pointer.",
         0},
    [SP_END_OTHER_STACK] = {INFO, "truncated_stacks", "alternate signal stack",
                            "A signal handler ran on a stack of its own, and only that one is "
                            "copied. Build with -fno-omit-frame-pointer to see past it.",
                            0},
    [SP_END_DEPTH_LIMIT] = {INFO, "truncated_stacks", "depth limit",
                            "The stack has more than the limit of 8,192 frames.", 0},
    [SP_END_NO_UNWIND_INFO] =
        {INFO, "no_unwind_info", NULL,
         "Stacks end here, in code with neither usable CFI nor a frame pointer to trust. Build it "
         "with -fasynchronous-unwind-tables, or install its debug file; have a JIT keep frame "
         "pointers.",
         0},
    [SP_END_BROKEN] = {INFO, "broken_stacks", NULL,
                       "Unwinding led to no valid caller here, so the callers are left out. The "
                       "code switches stacks, or its CFI is wrong.",
                       0},
    [SP_END_MAPPINGS_LOST] = {WARNING, "mappings_lost", "",
                              "What these processes had mapped was in records that are lost, so "
                              "their frames have no names. Record again.",
                              0},
    [SP_END_UNSUPPORTED] = {WARNING, "unsupported_architecture", NULL,
                            "Only 64-bit x86 and Arm code is unwound, so these samples have their "
                            "leaf frame and no callers. Profile a 64-bit build.",
                            0},
    [SP_END_NO_REGISTERS] =
        {INFO, "no_callers", "",
         "These samples have no stack copy, so their callers are missing, or follow frame pointers "
         "unchecked. Record with sp-rec, or with perf record --call-graph dwarf.",
         0},
};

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

struct sp_error *sp_diagnose_gap(struct sp_run *run, const struct sp_record *record)
{
    static const struct {
        const char *reason;
        struct sp_note_record note;
    } reasons[] = {
        [SP_GAP_LOST] = {"lost",
                         {WARNING, "lost_samples", "",
                          "Samples came faster than they could be saved; the view gaps says when. "
                          "Lower -F or --stack-size, raise ulimit -l, or write to a faster disk.",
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
    return sp_diagnose(run, &(struct sp_note_record){INFO, "kernel_excluded", "",
                                                     "Time in the kernel was not sampled. Record "
                                                     "as root, or with CAP_PERFMON, to see it.",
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

static const struct sp_module_origin *origin_of(const struct sp_analysis *analysis,
                                                uint32_t module_id)
{
    const struct sp_locator *locator = &analysis->locator;
    return module_id < locator->origins.count && locator->origins.items[module_id].name
               ? &locator->origins.items[module_id]
               : NULL;
}

/* The key is the id of the module in which the stack ends, then the ending. */
struct sp_error *sp_diagnose_count_ending(struct sp_run *run, struct sp_stack_finding stack)
{
    const struct sp_catalog *catalog = &run->analysis->catalog;
    size_t count;
    const uint32_t *locations = sp_catalog_stack_locations(catalog, stack.stack_id, &count);
    uint64_t module_id = sp_catalog_location_of(catalog, locations[count - 1])->module_id;
    struct sp_map_entry *entry =
        sp_map_insert(&run->samples_by_ending, module_id << 32 | stack.ending);
    SP_TRY_ALLOC(entry);
    entry->value++;
    return NULL;
}

struct sp_error *sp_diagnose_endings(struct sp_run *run)
{
    SP_MAP_FOR_EACH (entry, &run->samples_by_ending) {
        struct sp_note_record note = ending_notes[(uint32_t)entry->key];
        const struct sp_module_origin *origin = origin_of(run->analysis, entry->key >> 32);
        note.samples = entry->value;
        if (!note.subject && origin)
            note.subject = origin->name;
        if (note.kind)
            SP_TRY(sp_diagnose(run, &note));
    }
    return NULL;
}

struct module_count {
    uint64_t samples, nameless_leaves;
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
            count->samples += count->last_stack == stack ? 0 : stack->samples;
            count->last_stack = stack;
        }
        const struct sp_catalog_function *leaf = sp_leaf_function(catalog, stack->stack_id);
        counts[leaf->module_id].nameless_leaves += leaf->unnamed ? stack->samples : 0;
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

static struct sp_error *report_module(struct sp_analysis *analysis, int64_t run_id,
                                      const struct sp_module_origin *origin,
                                      const struct module_count *count)
{
    static const char *const advice_by_kind[] = {
        [SP_FRAME_USER] = "Samples fell in code without symbols, shown as module+0xSTART. Install "
                          "its debug file, give --debug-dir or --debuginfod, or do not strip it.",
        [SP_FRAME_KERNEL] = "The kernel's symbols could not be read. Record as root, or lower "
                            "kernel.kptr_restrict.",
        [SP_FRAME_JIT] = "Samples fell in generated code without names. Have the runtime write a "
                         "perf map or a jitdump, as node --perf-basic-prof does.",
    };
    struct sp_note_record trouble = trouble_with(analysis, origin);
    trouble.samples = count->samples;
    if (trouble.kind && count->samples)
        SP_TRY(add(analysis, run_id, &trouble));
    if (!origin || !count->nameless_leaves ||
        (origin->binary && !sp_binary_is_readable(origin->binary)))
        return NULL;
    return add(analysis, run_id,
               &(struct sp_note_record){INFO, "no_symbols", origin->name,
                                        advice_by_kind[origin->kind], count->nameless_leaves});
}

/* Left NULL if no module has trouble, which spares a walk over every frame. */
static struct sp_error *index_modules(const struct sp_analysis *analysis,
                                      uint32_t **module_of_location)
{
    const struct sp_catalog *catalog = &analysis->catalog;
    bool any = false;
    for (uint32_t id = 1; id <= catalog->modules.keys.count; id++)
        any |= trouble_with(analysis, origin_of(analysis, id)).kind != NULL;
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
            SP_TRY(report_module(analysis, (*tally)->row.run_id, origin_of(analysis, id),
                                 &counts[id]));
    }
    return NULL;
}
