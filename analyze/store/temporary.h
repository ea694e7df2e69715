/* The file of a database that nobody is to keep. */
#pragma once

#include "formats/base/staged_file.h"

/* An empty file in the temporary directory, at `staging_path`. It is never published, so destroying
 * it or a signal removes it. */
SP_MUST_CHECK struct sp_error *sp_create_temporary_database(struct sp_staged_file **file);
