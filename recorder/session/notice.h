#pragma once

#include "formats/base/error.h"

/* One line on stderr, with nothing in it that a terminal would obey. */
SP_PRINTF(1) void sp_rec_notice(const char *format, ...);

/* Prints the error and destroys it. */
void sp_rec_report(struct sp_error *error);
