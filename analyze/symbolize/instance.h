/* gcc spells every lambda of a function with the same parameters alike, as "main()::<lambda(int)>",
 * so templates of two of them have one name, file and line. */
#pragma once

#include "analyze/symbolize/declaration.h"

/* Mixes into `*mark` the source positions of the unnamed types that are template arguments of the
 * function or of what encloses it. Without any, it stays as it is. */
SP_MUST_CHECK struct sp_error *
sp_mark_instance(struct sp_scopes *scopes, const struct sp_declaration *function, uint64_t *mark);
