/* perf's names for the kernel's generic events. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

/* NULL for any other event. */
const char *sp_perf_event_name(const struct perf_event_attr *attr);

/* Sets `type` and `config`. Takes perf's other spellings too, such as "cs". */
bool sp_perf_event_from_name(const char *name, struct perf_event_attr *attr);
