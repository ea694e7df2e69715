/* The reasons to doubt a run, each with its advice. schema/assessment.sql adds those that depend on
 * the whole run, and weighs those that are only a matter of degree. */
#pragma once

#include "analyze/ingest/run.h"

SP_MUST_CHECK struct sp_error *sp_diagnose(struct sp_run *run, const struct sp_note_record *note);

/* Stores the gap too. */
SP_MUST_CHECK struct sp_error *sp_diagnose_gap(struct sp_run *run, const struct sp_record *record);
SP_MUST_CHECK struct sp_error *sp_diagnose_kernel_excluded(struct sp_run *run);

enum sp_region_fault {
    SP_REGION_NOT_BEGUN,
    SP_REGION_NOT_ENDED,
    SP_REGION_TOO_DEEP
};
SP_MUST_CHECK struct sp_error *sp_diagnose_region(struct sp_run *run, enum sp_region_fault fault,
                                                  const char *name);

/* A diagnostic that affects `note->samples` samples of one event, with this weight in all. */
SP_MUST_CHECK struct sp_error *sp_diagnose_event(struct sp_analysis *analysis,
                                                 const struct sp_tally *tally,
                                                 const struct sp_note_record *note,
                                                 uint64_t weight);

/* Reports, for every run, the modules that lack names. Every location is named by now. */
SP_MUST_CHECK struct sp_error *sp_diagnose_modules(struct sp_analysis *analysis);
