/* What would give a process's generated code its names, or its stacks their callers. The advice is
 * for the runtime that the process runs, and leaves out what it does already. */
#pragma once

#include "analyze/process/snapshot.h"

/* The texts are static. */
const char *sp_advice_on_unnamed_code(const struct sp_process_snapshot *process);
const char *sp_advice_on_missing_callers(const struct sp_process_snapshot *process);
