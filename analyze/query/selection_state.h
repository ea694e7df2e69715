/* What the files that make a selection share. Nothing outside this folder includes it. */
#pragma once

#include "analyze/query/selection.h"
#include "formats/base/interner.h"

/* Times and weights beyond this are refused, so that adding two cannot overflow. */
#define SP_LARGEST_QUANTITY (INT64_C(1) << 61)

enum sp_stack_mark {
    SP_STACK_IN_FOCUS = 1,
    SP_STACK_UNNAMED = 2,
};

/* The tests that a sample must pass, in order. */
enum sp_stage {
    SP_STAGE_THREAD,
    SP_STAGE_TIME,
    SP_STAGE_REGION,
    SP_STAGE_WHERE,
    SP_STAGE_FOCUS,
    SP_STAGE_HEAP, /* last, as failing it alone is an answer, and no mistake */
    SP_STAGE_PASSED,
};

struct sp_selection {
    struct sp_profile profile;
    const struct sp_database *database;
    const struct sp_filter *filter;
    int64_t from_ns, to_ns;

    struct sp_interner texts;
    struct sp_arena stack_storage;
    struct sp_buffer notice;
    bool has_stacks, has_regions;
    uint32_t hidden_function_id; /* stands for a stack that --hide-module left empty */

    /* By id; each is empty unless its filter is in use. */
    SP_VECTOR(bool) hidden_modules;
    SP_VECTOR(bool) focused_functions;
    SP_VECTOR(bool) regions_within;
    SP_VECTOR(bool) samples_where;
    SP_VECTOR(int64_t) run_peaks_ns;

    SP_VECTOR(uint8_t) stack_marks;
};

/* tables.c: everything but frames, stacks and regions. The notes are those of the selected runs. */
SP_MUST_CHECK struct sp_error *sp_load_tables(struct sp_selection *selection);
SP_MUST_CHECK struct sp_error *sp_load_run_notes(struct sp_selection *selection);

/* choice.c */
SP_MUST_CHECK struct sp_error *sp_choose_runs_and_events(struct sp_selection *selection,
                                                         enum sp_scope scope);

/* matching.c: finds what the filters name. */
void sp_match_threads(struct sp_selection *selection);
SP_MUST_CHECK struct sp_error *sp_match_code(struct sp_selection *selection);
SP_MUST_CHECK struct sp_error *sp_match_conditions(struct sp_selection *selection);
bool sp_process_matches(const struct sp_filter *filter, const struct sp_profile_process *process);

/* samples.c */
struct sp_error *sp_visit_samples(const struct sp_profile *profile, enum sp_sample_order order,
                                  sp_sample_visitor *visit, void *context);
/* Visits the samples of the selected events, whatever the other filters say. */
SP_MUST_CHECK struct sp_error *sp_visit_unfiltered(const struct sp_selection *selection,
                                                   enum sp_sample_order order,
                                                   sp_sample_visitor *visit, void *context);
/* The first test that the sample fails. It cuts a wait to the time window. */
enum sp_stage sp_sift_sample(const struct sp_selection *selection,
                             struct sp_profile_sample *sample);

/* regions.c */
bool sp_any_region_selected(const struct sp_selection *selection);

/* heap.c */
SP_MUST_CHECK struct sp_error *sp_find_heap_peaks(struct sp_selection *selection);
bool sp_in_heap_view(const struct sp_selection *selection, const struct sp_profile_sample *sample);

/* nothing.c: errors that say what there is. */
SP_MAKES_ERROR struct sp_error *sp_no_such_run(const struct sp_selection *selection,
                                               const char *word);
SP_MAKES_ERROR struct sp_error *sp_no_such_event(const struct sp_selection *selection,
                                                 const char *name);
/* `stage` is the furthest that any sample reached. */
SP_MAKES_ERROR struct sp_error *sp_no_sample_passed(struct sp_selection *selection,
                                                    enum sp_stage stage);
SP_MUST_CHECK struct sp_error *sp_list_modules(const struct sp_selection *selection,
                                               struct sp_buffer *text);

/* Starts another sentence of the notice. */
struct sp_buffer *sp_next_notice(struct sp_selection *selection);

static inline bool sp_run_is_selected(const struct sp_profile *profile, uint32_t run_id)
{
    return profile->runs.items[run_id].selected;
}
