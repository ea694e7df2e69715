/* For how long a run was being recorded. */
#pragma once

#include "analyze/query/database.h"
#include "analyze/query/filter.h"

/* Within the filter's --from and --to. Pauses do not count, nor do rotated files that are absent.
 */
SP_MUST_CHECK struct sp_error *sp_recorded_time(const struct sp_database *database, uint32_t run_id,
                                                const struct sp_filter *filter, int64_t *ns);
