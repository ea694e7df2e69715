/* The last step of a selection, if a filter matches nothing: saying what there is instead, so that
 * the next try can match. Only this step pays for reading the samples once more. */
#pragma once

#include <errno.h>

#include "analyze/query/predicate.h"

/* These errors have this `errnum`. */
#define SP_MATCHED_NOTHING ENODATA

SP_MAKES_ERROR struct sp_error *sp_no_such_run(const struct sp_loader *loader, const char *word);
SP_MAKES_ERROR struct sp_error *sp_no_such_event(const struct sp_loader *loader, const char *name);

/* No sample passed, and `furthest` is the last test that any reached. That nothing leaked, or that
 * a timed region was never sampled, is an answer: the result is then NULL, and `notice` may grow.
 */
SP_MUST_CHECK struct sp_error *sp_explain_no_samples(const struct sp_loader *loader,
                                                     const struct sp_filter *filter,
                                                     const struct sp_predicate *predicate,
                                                     enum sp_stage furthest,
                                                     struct sp_buffer *notice);

/* Adds to `notice` which of --hide-module, --hide, --ignore and --mine match nothing. */
SP_MUST_CHECK struct sp_error *sp_explain_idle_options(const struct sp_profile *profile,
                                                       const struct sp_filter *filter,
                                                       const struct sp_predicate *predicate,
                                                       struct sp_buffer *notice);

/* Ends the clause that `notice` holds, if any. */
void sp_begin_clause(struct sp_buffer *notice);
