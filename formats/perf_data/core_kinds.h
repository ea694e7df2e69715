/* A hybrid CPU has a PMU for each kind of core, and perf opens an event once on each of them:
 * `cycles` becomes cpu_atom/cycles/ and cpu_core/cycles/. Those are parts of one event. */
#pragma once

#include "formats/perf_data/file.h"

/* Gives the parts of an event the `layout.event` of the first, which gets the name without a PMU.
 * A part that was recorded alone keeps its name, and is marked `on_one_kind_of_core`. */
SP_MUST_CHECK struct sp_error *sp_perf_join_core_kinds(struct sp_perf_file *file);
