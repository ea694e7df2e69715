/* What the page says about how a run was recorded and how far to trust it: the facts, gaps and
 * diagnostics that `info` prints. */
#pragma once

#include <jansson.h>

#include "formats/profile/profile.h"

/* A `Run` of page/profile.js; NULL without memory. */
json_t *sp_html_describe_run(const struct sp_profile *profile, const struct sp_profile_run *run,
                             size_t side, double scale);
