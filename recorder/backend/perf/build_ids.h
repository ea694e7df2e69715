/* Whether the kernel may be asked for the build ID of each mapping.
 *
 * From Linux 5.12 on, many kernels also set the build-ID flag in the records of events that did not
 * ask for it. Our asking would then spoil every other recording of the same processes. */
#pragma once

#include <stdbool.h>

bool sp_perf_build_ids_are_safe(void);
