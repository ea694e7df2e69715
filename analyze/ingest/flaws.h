/* Counts the samples whose stacks are cut, or end in nameless generated code, and turns the counts
 * into diagnostics. */
#pragma once

#include "analyze/ingest/batch.h"
#include "analyze/ingest/locator.h"

struct sp_flaw_count {
    uint64_t samples, weight; /* since the last report */
    uint64_t all_samples;
};

/* Zeroed, it is empty. */
struct sp_flaws {
    struct sp_interner kinds;
    SP_VECTOR(struct sp_flaw_count) counts; /* by kind */
};

SP_MUST_CHECK struct sp_error *sp_flaws_count(struct sp_flaws *flaws,
                                              const struct sp_locator *locator,
                                              const struct sp_copy_policy *policy,
                                              const struct sp_measurement *measurement,
                                              const struct sp_stack_finding *stack);
/* Stores what has been counted since the last time. */
SP_MUST_CHECK struct sp_error *sp_flaws_report(struct sp_flaws *flaws,
                                               const struct sp_locator *locator);
void sp_flaws_free(struct sp_flaws *flaws);
