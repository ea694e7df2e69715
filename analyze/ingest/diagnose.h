/* Diagnostics are the reasons to doubt a run, each with its advice. These are the ones that follow
 * from the modules that its stacks pass through. schema/assessment.sql adds those that depend on
 * the whole run, and weighs those that are only a matter of degree. */
#pragma once

#include "analyze/ingest/locator.h"
#include "analyze/ingest/tally.h"

/* The row borrows the note's text. */
struct sp_diagnostic_row sp_row_of_note(int64_t run_id, const struct sp_note_record *note);

/* A diagnostic that affects `note->samples` samples of one event, with this weight in all. */
SP_MUST_CHECK struct sp_error *sp_diagnose_event(struct sp_store *store,
                                                 const struct sp_tally *tally,
                                                 const struct sp_note_record *note,
                                                 uint64_t weight);

/* Reports the modules that lack names, for what the tallies hold. Every location is named by now.
 */
SP_MUST_CHECK struct sp_error *sp_diagnose_modules(const struct sp_locator *locator,
                                                   const struct sp_tallies *tallies,
                                                   bool asks_debuginfod);
