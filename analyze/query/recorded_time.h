/* When a run was being recorded. Pauses do not count, nor do rotated files that are absent. */
#pragma once

#include "analyze/query/database.h"
#include "formats/profile/profile.h"

/* For how long, within the window. */
SP_MUST_CHECK struct sp_error *sp_recorded_time(const struct sp_database *database, uint32_t run_id,
                                                struct sp_window window, int64_t *ns);

/* When its first file begins. */
SP_MUST_CHECK struct sp_error *sp_recorded_start(const struct sp_database *database,
                                                 uint32_t run_id, int64_t *ns);
