/* What the page says about one run: the Run of page/profile.js. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/profile/profile.h"

void sp_html_append_run(struct sp_buffer *json, const struct sp_profile *profile,
                        const struct sp_profile_run *run, size_t side);
