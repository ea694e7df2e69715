/* Collects the files that Callgrind writes, as attachments. It reads no counts in them. */
#pragma once

#include "recorder/backend/backend.h"

/* Makes `directory`, which the command has been given (command.h). With `paused` or `regions`, the
 * command gets the agent, which passes its marks on to Valgrind. */
SP_MUST_CHECK struct sp_error *sp_callgrind_backend_create(const char *directory, bool paused,
                                                           bool regions,
                                                           struct sp_backend **backend);
