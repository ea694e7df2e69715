/* Collects the files that Callgrind writes, as attachments. It reads nothing in them. */
#pragma once

#include "recorder/backend/backend.h"

/* Makes `directory`, which the command has been given (command.h). With `paused`, the command gets
 * the agent, which passes sp_resume and sp_pause on to Valgrind. */
SP_MUST_CHECK struct sp_error *sp_callgrind_backend_create(const char *directory, bool paused,
                                                           struct sp_backend **backend);
