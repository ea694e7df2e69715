/* The first step of a selection: reading a database into a profile. The loader knows no filter. It
 * checks every id and weight, so that later steps need not.
 *
 * The small tables are read at once. Stacks and regions are read on demand, because many reports
 * need neither. Samples and totals are never kept: they are read anew for each question. */
#pragma once

#include "analyze/query/database.h"
#include "formats/profile/totals.h"

struct sp_loader;

/* Fills the tables of an empty `profile`, from `runs` to `functions`. Both arguments must outlive
 * the loader, and destroying it empties the profile. */
SP_MUST_CHECK struct sp_error *sp_loader_create(const struct sp_database *database,
                                                struct sp_profile *profile,
                                                struct sp_loader **loader);
void sp_loader_destroy(struct sp_loader *loader);
SP_DEFINE_AUTO(struct sp_loader, sp_loader_destroy)

const struct sp_database *sp_loader_database(const struct sp_loader *loader);
struct sp_profile *sp_loader_profile(const struct sp_loader *loader);

/* A copy that is valid UTF-8 and lives as long as the profile; NULL without memory. */
const char *sp_loader_keep_text(struct sp_loader *loader, const char *text);

/* The labels, diagnostics and gaps of the selected runs. */
SP_MUST_CHECK struct sp_error *sp_load_run_notes(struct sp_loader *loader);
SP_MUST_CHECK struct sp_error *sp_load_regions(struct sp_loader *loader);
SP_MUST_CHECK struct sp_error *sp_load_frames(struct sp_loader *loader);

/* Sees each stack as it is stored, leaf first. It may change the frames and lower `*depth`, but not
 * to 0. */
typedef struct sp_error *sp_stack_editor(void *context, uint32_t stack_id, uint32_t *frame_ids,
                                         uint32_t *depth);
/* The frames must have been loaded. */
SP_MUST_CHECK struct sp_error *sp_load_stacks(struct sp_loader *loader, sp_stack_editor *edit,
                                              void *context);

/* Visits every sample of the selected events. */
SP_MUST_CHECK struct sp_error *sp_read_samples(const struct sp_loader *loader,
                                               enum sp_sample_order order, sp_sample_visitor *visit,
                                               void *context);

/* Visits the cpu, off-cpu and runnable samples of the selected runs, by thread and time. */
SP_MUST_CHECK struct sp_error *sp_read_wall_time(const struct sp_loader *loader,
                                                 sp_sample_visitor *visit, void *context);

/* Fills an empty `totals` from the stored ones of an event, or for 0 of all that are selected. */
SP_MUST_CHECK struct sp_error *sp_read_stored_totals(const struct sp_loader *loader,
                                                     uint32_t event_id, enum sp_totals_kind kind,
                                                     struct sp_totals *totals);
