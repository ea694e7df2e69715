/* Reads the stored values of arguments, for the samples that a profile selects. */
#pragma once

#include "analyze/query/database.h"
#include "formats/base/interner.h"
#include "formats/profile/profile.h"

/* The texts that the visitor gets are kept in `texts`. */
SP_MUST_CHECK struct sp_error *sp_scan_arguments(const struct sp_database *database,
                                                 const struct sp_profile *profile,
                                                 struct sp_interner *texts,
                                                 sp_argument_visitor *visit, void *context);
