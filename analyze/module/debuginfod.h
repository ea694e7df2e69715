/* The only code that may use the network. libdebuginfod is loaded at the first call, as it and the
 * libraries behind it would otherwise slow every start. */
#pragma once

#include "formats/spool/record.h"

/* Asks the servers in DEBUGINFOD_URLS for SP_FILE_BINARY or SP_FILE_DEBUG. `*path` is the file in
 * the client's cache, which the caller frees, or NULL if no server gave it. */
SP_MUST_CHECK struct sp_error *sp_debuginfod_fetch(struct sp_bytes build_id, enum sp_file_role role,
                                                   char **path);
