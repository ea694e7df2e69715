/* Counts the samples of a run whose stacks are cut or end in nameless generated code, and turns the
 * counts into diagnostics. */
#pragma once

#include "analyze/ingest/tally.h"

struct sp_run;
struct sp_measurement;

struct sp_flaw_count {
    uint64_t samples, weight;
};

/* Zeroed, it is empty. */
struct sp_flaws {
    struct sp_interner kinds;
    SP_VECTOR(struct sp_flaw_count) counts; /* by kind */
};

SP_MUST_CHECK struct sp_error *sp_flaws_count(struct sp_run *run, const struct sp_tally *tally,
                                              const struct sp_measurement *measurement,
                                              struct sp_stack_finding stack);
SP_MUST_CHECK struct sp_error *sp_flaws_report(struct sp_run *run);
void sp_flaws_free(struct sp_flaws *flaws);
