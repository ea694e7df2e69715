/* The second step of a selection: a filter, compiled against one profile. Names, patterns and SQL
 * are matched once, into tables by id, so that testing a sample takes a few lookups.
 *
 * Some filters are about stacks or regions, so those are loaded through the predicate. */
#pragma once

#include "analyze/query/filter.h"
#include "analyze/query/hiding.h"
#include "analyze/query/load.h"

/* The tests that a sample must pass, in order. */
enum sp_stage {
    SP_STAGE_THREAD,
    SP_STAGE_TIME,
    SP_STAGE_REGION,
    SP_STAGE_WHERE,
    SP_STAGE_FOCUS,
    SP_STAGE_IGNORE,
    SP_STAGE_HEAP, /* last, as failing it alone is an answer, and no mistake */
    SP_STAGE_PASSED,
};

struct sp_predicate;

/* The runs and events must have been chosen. Sets `selected` on the profile's threads. If the
 * filter can drop samples, it loads what testing them needs. Both arguments outlive the result. */
SP_MUST_CHECK struct sp_error *sp_predicate_compile(struct sp_loader *loader,
                                                    const struct sp_filter *filter,
                                                    struct sp_predicate **predicate);
void sp_predicate_destroy(struct sp_predicate *predicate);
SP_DEFINE_AUTO(struct sp_predicate, sp_predicate_destroy)

/* Load the stacks without their hidden frames, and the regions with `selected` set. Repeating them
 * is free. */
SP_MUST_CHECK struct sp_error *sp_predicate_load_stacks(struct sp_predicate *predicate);
SP_MUST_CHECK struct sp_error *sp_predicate_load_regions(struct sp_predicate *predicate);

/* The first test that the sample fails. It cuts a wait to the time window. Only for a filter that
 * can drop samples. */
enum sp_stage sp_predicate_test(const struct sp_predicate *predicate,
                                struct sp_profile_sample *sample);

const struct sp_hiding *sp_predicate_hiding(const struct sp_predicate *predicate);
/* Whether --ignore matches any function. */
bool sp_predicate_ignores_any(const struct sp_predicate *predicate);
/* Whether --focus matches the function. Without --focus, it matches none. */
bool sp_predicate_focuses_on(const struct sp_predicate *predicate, uint32_t function_id);
/* Whether a loaded stack's leaf had no symbol, before any frame was hidden. */
bool sp_predicate_leaf_is_unnamed(const struct sp_predicate *predicate, uint32_t stack_id);
