/* Carries a summation over to the database's four tables of totals. */
#pragma once

#include "analyze/store/store.h"
#include "formats/profile/summation.h"

struct sp_summed_frame sp_summed_frame_of(const struct sp_frame_row *frame);

/* Adds the sums to the event's rows, and clears the summation. */
SP_MUST_CHECK struct sp_error *sp_store_totals(struct sp_store *store, int64_t event_id,
                                               struct sp_summation *summation);
